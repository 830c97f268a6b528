//! Pictures as text. They need at most 256 colours, and can be read with none.

use super::chart::{self, Medium, Rgb, level_colour, printable, series_colour, short_number};
use super::reduce::Grid;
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
        Content::Image(grid) => (image(grid, screen), Some(scale(grid, screen))),
        _ => (axes_and_marks(picture, screen), legend(picture, screen)),
    };
    lines.extend(body.into_iter().chain(picture.axes.x_label.iter().map(centred)).chain(key));
    lines.iter().map(|line| line.trim_end()).collect::<Vec<_>>().join("\n")
}

/// The nearest in the terminal's cube of 6 × 6 × 6 colours.
fn cube_colour((red, green, blue): Rgb) -> u8 {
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

/// Two cells, one above the other, in one character.
fn cell_pair(upper: f64, lower: f64, screen: Screen) -> String {
    if screen.has_colour {
        let [upper, lower] = [upper, lower].map(|level| cube_colour(level_colour(level)));
        return Style::new().color256(upper).on_color256(lower).apply_to('▀').to_string();
    }
    if upper.is_nan() { '?' } else { SHADES[(upper * (SHADES.len() - 1) as f64).round() as usize] }.to_string()
}

/// kuva's text has one colour to a character, which would halve an image's rows, and it has no shades without colour.
fn image(grid: &Grid, screen: Screen) -> Vec<String> {
    // A character is about twice as high as it is wide.
    let [rows, columns] = grid.shape.map(|length| length as f64);
    let zoom = (2.0 * screen.rows as f64 / rows).min((screen.columns - 2) as f64 / columns).min(4.0);
    let zoom = if zoom > 2.0 { (zoom / 2.0).floor() * 2.0 } else { zoom };
    let (height, width) = ((rows * zoom / 2.0).ceil() as usize, (columns * zoom).ceil() as usize);
    let (height, width) = (height.max(grid.shape[0].min(4)), width.max(grid.shape[1].min(8)));
    let rows_a_line = if screen.has_colour { 2 } else { 1 };
    let line = |rows: &[Vec<f64>]| {
        let pairs = rows[0].iter().zip(&rows[rows_a_line - 1]);
        format!(
            "│{}│",
            pairs.map(|(&upper, &lower)| cell_pair(grid.level(upper), grid.level(lower), screen)).collect::<String>()
        )
    };
    let (border, cells) = ("─".repeat(width), grid.resized(height * rows_a_line, width));
    [format!("┌{border}┐")]
        .into_iter()
        .chain(cells.chunks(rows_a_line).map(line))
        .chain([format!("└{border}┘")])
        .collect()
}

fn scale(grid: &Grid, screen: Screen) -> String {
    let levels = (0..SHADES.len()).map(|step| step as f64 / (SHADES.len() - 1) as f64);
    let ramp: String = levels.map(|level| cell_pair(level, level, screen)).collect();
    let [low, high] = [grid.range.0, grid.range.1].map(|end| short_number(format!("{end:.3e}").parse().unwrap_or(end)));
    format!("{} × {}, from {low} [{ramp}] to {high}", grid.shape[0], grid.shape[1])
}
