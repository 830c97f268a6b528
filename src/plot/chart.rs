//! A picture as one of kuva's scenes, which its back ends turn into pixels, SVG or characters.

use super::image::{Image, Rgb};
use super::{Axes, Content, Curve, MOST_SERIES, Picture};
use kuva::prelude::{BarPlot, ColorMap, Heatmap, Histogram, Layout, LinePlot, Plot, ScatterPlot, TickFormat};
use kuva::render::render::{Primitive, Scene, render_multiple};
use std::sync::Arc;

/// These stand out on light and dark backgrounds alike.
pub fn series_colour(index: usize) -> Rgb {
    colorous::CATEGORY10[index % MOST_SERIES].as_tuple()
}

pub fn css((red, green, blue): Rgb) -> String {
    format!("#{red:02x}{green:02x}{blue:02x}")
}

/// The share of its values' range by which an axis reaches beyond them.
const MARGIN: f64 = 0.07;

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
    let (plots, mut layout) = match content {
        Content::Curves { curves, joined } => curve_chart(curves, *joined, axes, medium),
        Content::Bars(bars) => bar_chart(bars),
        Content::Histogram { edges, counts } => histogram_chart(edges, counts, axes.log_y),
        Content::Image(image) => image_chart(image, medium),
        Content::Lanes(panels) => return super::lanes::scene(panels, axes.title.as_deref()),
    };
    let time_ticks = || TickFormat::Custom(Arc::new(short_time));
    if axes.time_x {
        layout = layout.with_x_tick_format(time_ticks());
    }
    if axes.time_y {
        layout = layout.with_y_tick_format(time_ticks());
    }
    if let Medium::Characters { rows } = medium {
        // Room for half of the last tick's label, which would otherwise lose digits.
        layout.force_margin_right = Some(50.0);
        return render_multiple(plots, layout.with_show_grid(false).with_term_rows(rows as u32));
    }
    [layout.title, layout.x_label, layout.y_label] =
        [&axes.title, &axes.x_label, &axes.y_label].map(|text| text.as_deref().map(literal));
    let mut scene = render_multiple(plots, layout);
    if let Content::Image(image) = content {
        paint(&mut scene, image, medium);
    }
    scene
}

fn layout_of(plots: &[Plot]) -> Layout {
    Layout::auto_from_plots(plots).with_tick_format(ticks(|value| value))
}

fn curve_chart(curves: &[Curve], joined: bool, axes: &Axes, medium: Medium) -> (Vec<Plot>, Layout) {
    let plots: Vec<Plot> =
        curves.iter().enumerate().flat_map(|(index, curve)| curve_plots(index, curve, joined, medium)).collect();
    let points = || curves.iter().flat_map(|curve| &curve.pieces).flatten();
    let (left, right) = axis_ends(points().map(|point| point.0), axes.log_x);
    let (bottom, top) = axis_ends(points().map(|point| point.1), axes.log_y);
    let mut layout =
        layout_of(&plots).with_x_axis_min(left).with_x_axis_max(right).with_y_axis_min(bottom).with_y_axis_max(top);
    (layout.log_x, layout.log_y) = (axes.log_x, axes.log_y);
    (plots, layout)
}

/// A little beyond the values, so that the axes hide none of them.
fn axis_ends(values: impl Iterator<Item = f64>, is_log: bool) -> (f64, f64) {
    let (low, high) = values.fold((f64::MAX, f64::MIN), |(low, high), value| (low.min(value), high.max(value)));
    if is_log {
        let margin = ((high.ln() - low.ln()) * MARGIN).exp().clamp(1.6, 1e6);
        return ((low / margin).max(f64::MIN_POSITIVE), high * margin);
    }
    // Ticks have ten digits, so they cannot tell closer ends apart.
    let narrowest = low.abs().max(high.abs()) * 1e-7;
    let margin = if low == high { (low.abs() * MARGIN).max(0.5) } else { ((high - low) * MARGIN).max(narrowest) };
    (low - margin, high + margin)
}

/// kuva draws the first bar at the bottom.
fn bar_chart(bars: &[(String, f64)]) -> (Vec<Plot>, Layout) {
    let upwards = bars.iter().rev().map(|(label, value)| (literal(label), *value));
    let plots = vec![BarPlot::new().with_bars(upwards).with_color(css(series_colour(0))).with_horizontal(true).into()];
    let (left, right) = axis_ends(bars.iter().map(|bar| bar.1).chain([0.0]), false);
    let left = if bars.iter().all(|bar| bar.1 >= 0.0) { 0.0 } else { left };
    let layout = Layout::auto_from_plots(&plots).with_x_tick_format(ticks(|value| value));
    let height = 130.0 + 24.0 * bars.len().max(4) as f64;
    (plots, layout.with_x_axis_min(left).with_x_axis_max(right).with_height(height))
}

/// Bars cannot start at 0 on a log axis, so there a count of 1 is one unit high, 10 two units, and so on.
fn histogram_chart(edges: &[f64], counts: &[f64], is_log: bool) -> (Vec<Plot>, Layout) {
    let heights = counts.iter().map(|&count| if is_log && count > 0.0 { 1.0 + count.log10() } else { count }).collect();
    let plots = vec![Histogram::from_bins(edges.to_vec(), heights).with_color(css(series_colour(0))).into()];
    let (left, right) = axis_ends(edges.iter().copied(), false);
    let mut layout = layout_of(&plots).with_x_axis_min(left).with_x_axis_max(right);
    // Round numbers make better ticks than the bins' edges.
    layout.x_bin_width = None;
    if is_log {
        layout = layout.with_y_tick_step(1.0).with_y_tick_format(ticks(|height| 10f64.powf(height - 1.0).round()));
    }
    (plots, layout)
}

/// Keeps text from being taken for a formula, or from breaking the SVG.
pub fn literal(text: &str) -> String {
    printable(text).replace('$', "\\$")
}

/// On one line, and cut short, since the picture widens to fit its legend.
pub fn printable(text: &str) -> String {
    const LONGEST: usize = 200;
    let cut = text.char_indices().nth(LONGEST).map(|(end, _)| format!("{}…", &text[..end]));
    cut.as_deref().unwrap_or(text).replace(char::is_control, " ")
}

/// Labels each tick with the value that its position stands for.
fn ticks(value_at: impl Fn(f64) -> f64 + Send + Sync + 'static) -> TickFormat {
    TickFormat::Custom(Arc::new(move |position| short_number(value_at(position))))
}

/// Without the noise that a tick's last digits carry.
pub fn short_number(value: f64) -> String {
    let rounded = format!("{value:.9e}").parse().unwrap_or(value) + 0.0;
    if rounded == 0.0 || (1e-3..1e6).contains(&rounded.abs()) { format!("{rounded}") } else { format!("{rounded:e}") }
}

/// Seconds in the largest unit that they fill: `250 µs`.
pub fn short_time(seconds: f64) -> String {
    let (scale, unit) = crate::measure::time_unit(seconds.abs());
    if seconds == 0.0 { "0".into() } else { format!("{} {unit}", short_number(seconds / scale)) }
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
        let dots = ScatterPlot::new().with_data(marked).with_color(&colour).with_size(if is_text { 5.0 } else { 2.5 });
        plots.push(ScatterPlot { legend_label: label, ..dots }.into());
    }
    plots
}

/// The rows and columns that are drawn.
fn cell_counts(image: &Image, medium: Medium) -> [usize; 2] {
    let (cells, most) =
        (&image.channels[0].cells, if medium == Medium::Vectors { MOST_VECTOR_CELLS } else { usize::MAX });
    [cells.len().min(most), cells[0].len().min(most)]
}

/// kuva colours a cell by one number, so the cells of its heat map get their real colours afterwards.
fn paint(scene: &mut Scene, image: &Image, medium: Medium) {
    let [rows, columns] = cell_counts(image, medium);
    for element in &mut scene.elements {
        if let Primitive::RectBatch { fills, .. } = element
            && fills.len() == rows * columns
        {
            let upwards = image.pixels(rows, columns).into_iter().rev().flatten();
            *fills = upwards.map(|pixel| css(pixel.colour).into()).collect();
            return;
        }
    }
}

/// Row 0 goes at the top: rows are drawn at negative heights, and their ticks are negated.
fn image_chart(image: &Image, medium: Medium) -> (Vec<Plot>, Layout) {
    let (grid, palette, [rows, columns]) = (&image.channels[0], image.palette, cell_counts(image, medium));
    let (low, high) = grid.range;
    // kuva takes a range of tiny values for none at all, so they go in as multiples of a power of ten.
    let unit = if low < high { 10f64.powf((high - low).log10().floor()).max(f64::MIN_POSITIVE) } else { 1.0 };
    let mut cells = grid.resized(rows, columns);
    cells.reverse();
    cells.iter_mut().flatten().for_each(|value| *value = value.clamp(low, high) / unit);
    // It also spreads its colours over the values that occur, which may be only a part of the range.
    let levels = || cells.iter().flatten().map(|value| grid.level(value * unit));
    let (first, last) = (levels().fold(1.0, f64::min), levels().fold(0.0, f64::max));
    let [rows, columns] = grid.shape.map(|length| length as f64);
    let heatmap = Heatmap::new()
        .with_data(cells)
        .with_color_map(ColorMap::Custom(Arc::new(move |level| css(palette.colour(first + level * (last - first))))))
        .with_x_range(-0.5, columns - 0.5)
        .with_y_range(0.5 - rows, 0.5)
        .with_cell_size(1.0);
    let plots = vec![heatmap.into()];
    let mut layout =
        frame_image(layout_of(&plots), [rows, columns]).with_colorbar_tick_format(ticks(move |value| value * unit));
    layout.show_colorbar &= !image.is_colour() && first <= last;
    (plots, layout)
}

fn frame_image(layout: Layout, [rows, columns]: [f64; 2]) -> Layout {
    let step = |length: f64| kuva::render::render_utils::compute_tick_step(0.0, length, 6).floor().max(1.0);
    let framed = layout
        .with_show_grid(false)
        .with_x_axis_min(-0.5)
        .with_x_axis_max(columns - 0.5)
        .with_y_axis_min(0.5 - rows)
        .with_y_axis_max(0.5)
        .with_x_tick_step(step(columns))
        .with_y_tick_step(step(rows))
        .with_y_tick_format(ticks(|height| -height));
    if (0.25..=4.0).contains(&(rows / columns)) { framed.with_equal_aspect() } else { framed }
}
