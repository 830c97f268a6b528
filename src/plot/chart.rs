//! A picture as one of kuva's scenes, which its back ends turn into pixels, SVG or characters.

use super::reduce::Grid;
use super::{Content, Curve, MOST_SERIES, Picture};
use kuva::prelude::{ColorMap, Heatmap, Histogram, Layout, LinePlot, Plot, ScatterPlot, TickFormat};
use kuva::render::render::{Scene, render_multiple};
use std::sync::Arc;

pub type Rgb = (u8, u8, u8);

/// Tableau's ten, which stand out on light and dark backgrounds alike.
pub fn series_colour(index: usize) -> Rgb {
    colorous::CATEGORY10[index % MOST_SERIES].as_tuple()
}

/// For a level from 0 to 1; grey for NaN.
pub fn level_colour(level: f64) -> Rgb {
    if level.is_nan() { (200, 200, 200) } else { colorous::VIRIDIS.eval_continuous(level).as_tuple() }
}

fn css((red, green, blue): Rgb) -> String {
    format!("#{red:02x}{green:02x}{blue:02x}")
}

/// A curve with fewer points has them marked.
const SPARSE: usize = 40;

/// SVG takes an element for each cell of an image, so it gets fewer along each axis.
const MOST_VECTOR_CELLS: usize = 160;

#[derive(Clone, Copy, PartialEq)]
pub enum Medium {
    Pixels,
    Vectors,
    /// With no title, labels or legend, which are printed around it.
    Characters {
        rows: usize,
    },
}

pub fn scene(picture: &Picture, medium: Medium) -> Scene {
    let Picture { content, axes } = picture;
    let plots = match content {
        Content::Curves { curves, joined } => {
            curves.iter().enumerate().flat_map(|(index, curve)| curve_plots(index, curve, *joined, medium)).collect()
        }
        Content::Bars { edges, counts } => {
            vec![Histogram::from_bins(edges.clone(), counts.clone()).with_color(css(series_colour(0))).into()]
        }
        Content::Image(grid) => vec![heatmap(grid, medium).into()],
    };
    let mut layout = Layout::auto_from_plots(&plots).with_tick_format(ticks(1.0)).with_colorbar_tick_format(ticks(1.0));
    (layout.log_x, layout.log_y) = (axes.log_x, axes.log_y);
    if let Content::Image(grid) = content {
        layout = frame_image(layout, grid.shape);
    }
    if let Medium::Characters { rows } = medium {
        return render_multiple(plots, layout.with_show_grid(false).with_term_rows(rows as u32));
    }
    [layout.title, layout.x_label, layout.y_label] =
        [&axes.title, &axes.x_label, &axes.y_label].map(|text| text.as_deref().map(literal));
    render_multiple(plots, layout)
}

/// Keeps text from being taken for a formula, or from breaking the SVG.
fn literal(text: &str) -> String {
    printable(text).replace('$', "\\$")
}

pub fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

fn ticks(sign: f64) -> TickFormat {
    TickFormat::Custom(Arc::new(move |value| short_number(sign * value)))
}

/// Without the noise that a tick's last digits carry.
pub fn short_number(value: f64) -> String {
    let rounded = format!("{value:.9e}").parse().unwrap_or(value) + 0.0;
    if rounded == 0.0 || (1e-3..1e6).contains(&rounded.abs()) { format!("{rounded}") } else { format!("{rounded:e}") }
}

fn curve_plots(index: usize, curve: &Curve, joined: bool, medium: Medium) -> Vec<Plot> {
    let (colour, is_text) = (css(series_colour(index)), matches!(medium, Medium::Characters { .. }));
    let is_sparse = !is_text && curve.pieces.iter().map(Vec::len).sum::<usize>() < SPARSE;
    let mut label = curve.label.as_deref().filter(|_| !is_text).map(literal);
    let mut plots = Vec::new();
    for piece in curve.pieces.iter().filter(|piece| joined && piece.len() > 1) {
        let line = LinePlot::new().with_data(piece.iter().copied()).with_color(&colour).with_stroke_width(1.5);
        plots.push(LinePlot { legend_label: label.take(), ..line }.into());
    }
    let marked: Vec<_> =
        curve.pieces.iter().filter(|piece| !joined || is_sparse || piece.len() == 1).flatten().copied().collect();
    if !marked.is_empty() {
        let dots = ScatterPlot::new().with_data(marked).with_color(&colour).with_size(2.5);
        plots.push(ScatterPlot { legend_label: label, ..dots }.into());
    }
    plots
}

/// Row 0 goes at the top: rows are drawn at negative heights, and their ticks are negated.
fn heatmap(grid: &Grid, medium: Medium) -> Heatmap {
    let most = if medium == Medium::Vectors { MOST_VECTOR_CELLS } else { usize::MAX };
    let cells = grid.resized(grid.cells.len().min(most), grid.cells[0].len().min(most));
    let (low, high) = grid.range;
    let [rows, columns] = grid.shape.map(|length| length as f64);
    Heatmap::new()
        .with_data(cells.into_iter().rev().map(|row| row.into_iter().map(|value| value.clamp(low, high))))
        .with_color_map(ColorMap::Custom(Arc::new(|level| css(level_colour(level)))))
        .with_x_range(-0.5, columns - 0.5)
        .with_y_range(0.5 - rows, 0.5)
        .with_cell_size(1.0)
}

fn frame_image(layout: Layout, shape: [usize; 2]) -> Layout {
    let [rows, columns] = shape.map(|length| length as f64);
    let step = |length: f64| kuva::render::render_utils::compute_tick_step(0.0, length, 6).floor().max(1.0);
    let framed = layout
        .with_show_grid(false)
        .with_x_axis_min(-0.5)
        .with_x_axis_max(columns - 0.5)
        .with_y_axis_min(0.5 - rows)
        .with_y_axis_max(0.5)
        .with_x_tick_step(step(columns))
        .with_y_tick_step(step(rows))
        .with_y_tick_format(ticks(-1.0));
    if (0.25..=4.0).contains(&(rows / columns)) { framed.with_equal_aspect() } else { framed }
}
