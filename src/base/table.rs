use std::fmt;

/// Rows of text, shown aligned in a terminal and as HTML in a notebook.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Table {
    /// The columns' names; none for a bare grid.
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
    /// A line under the table, or nothing.
    pub caption: String,
}

impl Table {
    pub fn new(header: &[&str], rows: Vec<Vec<String>>) -> Self {
        Self { header: header.iter().map(ToString::to_string).collect(), rows, caption: String::new() }
    }

    /// Jupyter's HTML export keeps only a few tags, and shows `<th>`, `<thead>` and `<caption>` as text.
    pub fn to_html(&self) -> String {
        // Within `<pre>`, lines stay apart, and `$5 and $6` is not typeset as a formula.
        let text = |text: &str| match text.contains(['\n', '$', '\\']) {
            true => format!("<pre>{}</pre>", escape_markup(text)),
            false => escape_markup(text),
        };
        let row = |cells: &[String], (open, close): (&str, &str)| {
            let cells: String = cells.iter().map(|cell| format!("<td>{open}{}{close}</td>", text(cell))).collect();
            format!("<tr>{cells}</tr>")
        };
        let header = if self.header.is_empty() { String::new() } else { row(&self.header, ("<b>", "</b>")) };
        let body: String = self.rows.iter().map(|cells| row(cells, ("", ""))).collect();
        let caption =
            if self.caption.is_empty() { String::new() } else { format!("<div>{}</div>", text(&self.caption)) };
        format!("<table>{header}{body}</table>{caption}")
    }

    fn column(&self, index: usize) -> impl Iterator<Item = &String> {
        self.rows.iter().filter_map(move |row| row.get(index))
    }

    fn width(&self, index: usize) -> usize {
        self.column(index).chain(self.header.get(index)).map(|cell| cell.chars().count()).max().unwrap_or(0)
    }

    fn holds_numbers(&self, index: usize) -> bool {
        self.column(index).all(|cell| cell.chars().next().is_none_or(|c| c.is_ascii_digit() || "-±".contains(c)))
    }
}

impl fmt::Display for Table {
    /// Numbers align right and words left. There is no final line end.
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let rows = || std::iter::once(&self.header).filter(|header| !header.is_empty()).chain(&self.rows);
        let count = rows().map(Vec::len).max().unwrap_or(0);
        let columns: Vec<_> = (0..count).map(|index| (self.width(index), self.holds_numbers(index))).collect();
        let line = |cells: &Vec<String>| {
            let padded = cells.iter().zip(&columns).map(|(cell, &(width, numbers))| {
                if numbers { format!("{cell:>width$}") } else { format!("{cell:width$}") }
            });
            padded.collect::<Vec<_>>().join("  ").trim_end().to_owned()
        };
        let caption = Some(self.caption.clone()).filter(|caption| !caption.is_empty());
        f.write_str(&rows().map(line).chain(caption).collect::<Vec<_>>().join("\n"))
    }
}

/// Keeps text from being read as HTML.
fn escape_markup(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
