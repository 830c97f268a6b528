//! Pictures as text. They need at most 256 colours, and can be read with none.

use super::chart::{self, Medium, printable, series_colour, short_number, short_time};
use super::image::{Image, Pixel, Rgb, UNWRITTEN};
use super::lanes::{LaneRow, Panel};
use super::{Content, Picture};
use console::{AnsiCodeIterator, Style, Term};

/// What tells series apart where colour cannot.
const MARKERS: [char; super::MOST_SERIES] = ['*', 'o', '+', 'x', '#', '@', '%', '=', '~', '^'];

/// From the lowest value of an image to its highest.
const SHADES: [char; 10] = [' ', '.', ':', '-', '=', '+', '*', '#', '%', '@'];

#[derive(Clone, Copy)]
pub struct Screen {
    columns: usize,
    rows: usize,
    has_colour: bool,
}

impl Screen {
    pub fn of_stdout() -> Self {
        let (rows, columns) = Term::stdout().size_checked().unwrap_or((26, 80));
        let rows = usize::from(rows).saturating_sub(5).clamp(10, 32);
        Self { columns: usize::from(columns).clamp(30, 120) - 1, rows, has_colour: console::colors_enabled() }
    }
}

pub fn draw(picture: &Picture, screen: Screen) -> String {
    let centred = |text: &String| format!("{:^1$}", printable(text), screen.columns);
    let mut lines: Vec<String> = picture.axes.title.iter().map(centred).collect();
    lines.extend(picture.axes.y_label.as_deref().map(printable));
    let (body, key) = match &picture.content {
        Content::Image(shown) => (image(shown, screen), Some(scale(shown, screen))),
        Content::Lanes(panels) => {
            (panels.iter().map(|panel| lanes(panel, screen)).collect::<Vec<_>>().join(&String::new()), None)
        }
        Content::Bars(all) => (bars(all, picture, screen), None),
        _ => (axes_and_marks(picture, screen), legend(picture, screen)),
    };
    lines.extend(body.into_iter().chain(picture.axes.x_label.iter().map(centred)).chain(key));
    lines.iter().map(|line| line.trim_end()).collect::<Vec<_>>().join("\n")
}

/// The nearest in the terminal's cube of 6 × 6 × 6 colours, or for a grey in its finer ramp of those.
fn cube_colour((red, green, blue): Rgb) -> u8 {
    if red == green && green == blue && (4..243).contains(&red) {
        return 232 + (red - 3) / 10;
    }
    let step = |value: u8| if value < 48 { 0 } else { (value.max(75) - 35) / 40 };
    16 + 36 * step(red) + 6 * step(green) + step(blue)
}

fn series_count(picture: &Picture) -> usize {
    if let Content::Curves { curves, .. } = &picture.content { curves.len() } else { 1 }
}

/// Shows that some characters belong to a series.
fn paint(text: &str, series: usize, picture: &Picture, screen: Screen) -> String {
    match (screen.has_colour, series_count(picture)) {
        (true, _) => Style::new().color256(cube_colour(series_colour(series))).apply_to(text).to_string(),
        (false, 1) => text.to_owned(),
        (false, _) => text.chars().map(|_| MARKERS[series]).collect(),
    }
}

/// kuva draws in 24-bit colour, axes included. Here those keep the terminal's own, and series are painted afresh.
fn axes_and_marks(picture: &Picture, screen: Screen) -> Vec<String> {
    let rows = screen.rows.min(21);
    let drawn = kuva::TerminalBackend::new(screen.columns, rows)
        .render_scene(&chart::scene(picture, Medium::Characters { rows }));
    let escape = |(red, green, blue): Rgb| format!("\x1b[38;2;{red};{green};{blue}m");
    let (mut text, mut series) = (String::new(), None);
    for (piece, is_escape) in AnsiCodeIterator::new(&drawn) {
        match (is_escape, series) {
            (true, _) => series = (0..series_count(picture)).find(|&index| piece == escape(series_colour(index))),
            (false, Some(index)) => text.push_str(&paint(piece, index, picture, screen)),
            (false, None) => text.push_str(piece),
        }
    }
    text.lines().filter(|line| !line.trim().is_empty()).map(str::to_owned).collect()
}

fn legend(picture: &Picture, screen: Screen) -> Option<String> {
    let Content::Curves { curves, .. } = &picture.content else { return None };
    let entry = |(index, curve): (usize, &super::Curve)| {
        Some(format!("   {} {}", paint("──", index, picture, screen), printable(curve.label.as_ref()?)))
    };
    curves.iter().enumerate().filter_map(entry).reduce(|line, entry| format!("{line}{entry}"))
}

/// A line for each, with its label and its value, which is easier to read off than an axis.
fn bars(bars: &[(String, f64)], picture: &Picture, screen: Screen) -> Vec<String> {
    let spell =
        |value: f64| if picture.axes.time_x { short_time(rounded(value, 3)) } else { short_number(rounded(value, 4)) };
    let label = |text: &str| console::truncate_str(&printable(text), screen.columns / 2, "…").into_owned();
    let widest = |text: &dyn Fn(&(String, f64)) -> String| {
        bars.iter().map(|bar| console::measure_text_width(&text(bar))).max().unwrap_or(0)
    };
    let (label_width, value_width) = (widest(&|bar| label(&bar.0)), widest(&|bar| spell(bar.1)));
    let room = screen.columns.saturating_sub(label_width + value_width + 4).max(2) as f64;
    let (low, high) = bars.iter().fold((0.0f64, 0.0f64), |(low, high), bar| (low.min(bar.1), high.max(bar.1)));
    let column = |value: f64| ((value - low) / (high - low).max(f64::MIN_POSITIVE) * room).round() as usize;
    let line = |(text, value): &(String, f64)| {
        let (start, end) = (column(value.min(0.0)), column(value.max(0.0)));
        let bar = paint(&if start < end { "█".repeat(end - start) } else { "▏".into() }, 0, picture, screen);
        let label = console::pad_str(&label(text), label_width, console::Alignment::Right, None).into_owned();
        format!("{label}  {}{bar} {}", " ".repeat(start), spell(*value))
    };
    bars.iter().map(line).collect()
}

/// A character for each lane, darker the more it takes part.
fn lanes(Panel { headings, rows }: &Panel, screen: Screen) -> Vec<String> {
    const LEVELS: [char; 5] = ['·', '░', '▒', '▓', '█'];
    let width = rows.iter().map(|row| row.label.len()).max().unwrap_or(0).max(4);
    let fitted = |text: &str, room: usize| console::truncate_str(&printable(text), room, "…").into_owned();
    let line = |row: &LaneRow| {
        let level = |share: &f64| if *share < 1.0 { (share * 3.0).ceil() as usize } else { 4 };
        let colour = Style::new().color256(cube_colour(row.colour()));
        let cell = |level: usize| match level > 0 && screen.has_colour {
            true => colour.apply_to(LEVELS[level]).to_string(),
            false => LEVELS[level].to_string(),
        };
        let cells: String = row.levels.iter().map(level).map(cell).collect();
        let room = screen.columns.saturating_sub(width + row.levels.len() + 3).max(20);
        format!("{:>width$} {cells}  {}", row.label, fitted(&row.note, room))
    };
    let ticks = format!("{:>width$} {:8}{:8}{:8}{}", "lane", "0", "8", "16", "24");
    headings.iter().map(|heading| fitted(heading, 120)).chain([ticks]).chain(rows.iter().map(line)).collect()
}

fn rounded(value: f64, digits: usize) -> f64 {
    format!("{value:.*e}", digits - 1).parse().unwrap_or(value)
}

/// Two pixels, one above the other, in one character.
fn cell_pair(upper: Pixel, lower: Pixel, screen: Screen) -> String {
    if screen.has_colour {
        return Style::new()
            .color256(cube_colour(upper.colour))
            .on_color256(cube_colour(lower.colour))
            .apply_to('▀')
            .to_string();
    }
    if upper.level.is_nan() { '?' } else { SHADES[(upper.level * (SHADES.len() - 1) as f64).round() as usize] }
        .to_string()
}

/// kuva's text has one colour to a character, which would halve an image's rows, and it has no shades without colour.
fn image(image: &Image, screen: Screen) -> Vec<String> {
    // A character is about twice as high as it is wide.
    let [rows, columns] = image.shape().map(|length| length as f64);
    let zoom = (2.0 * screen.rows as f64 / rows).min((screen.columns - 2) as f64 / columns).min(4.0);
    let zoom = if zoom > 2.0 { (zoom / 2.0).floor() * 2.0 } else { zoom };
    let (height, width) = ((rows * zoom / 2.0).ceil() as usize, (columns * zoom).ceil() as usize);
    let (height, width) = (height.max(image.shape()[0].min(4)), width.max(image.shape()[1].min(8)));
    let rows_a_line = if screen.has_colour { 2 } else { 1 };
    let line = |rows: &[Vec<Pixel>]| {
        let pairs = rows[0].iter().zip(&rows[rows_a_line - 1]);
        format!("│{}│", pairs.map(|(&upper, &lower)| cell_pair(upper, lower, screen)).collect::<String>())
    };
    let (border, cells) = ("─".repeat(width), image.pixels(height * rows_a_line, width));
    [format!("┌{border}┐")]
        .into_iter()
        .chain(cells.chunks(rows_a_line).map(line))
        .chain([format!("└{border}┘")])
        .collect()
}

fn scale(image: &Image, screen: Screen) -> String {
    let sample = |colour, level| cell_pair(Pixel { colour, level }, Pixel { colour, level }, screen);
    let levels = (0..SHADES.len()).map(|step| step as f64 / (SHADES.len() - 1) as f64);
    let ramp: String = levels.map(|level| sample(image.palette.colour(level), level)).collect();
    let ([rows, columns], range) = (image.shape(), image.channels[0].range);
    let [low, high] = [range.0, range.1].map(|end| short_number(rounded(end, 4)));
    let values = if image.is_colour() { "in colour".into() } else { format!("from {low} [{ramp}] to {high}") };
    let holes = if image.has_holes() { format!(", {} unwritten", sample(UNWRITTEN, f64::NAN)) } else { String::new() };
    format!("{rows} × {columns}, {values}{holes}")
}
