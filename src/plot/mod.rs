//! Pictures of arrays. `reduce` brings little enough to the host, `chart` lays that out, and `terminal` makes it text.

mod chart;
mod image;
pub mod lanes;
mod reduce;
mod terminal;

use crate::array::Array;
use crate::array::files::disk::DataFile;
use crate::base::{Error, ErrorKind, Result};
use crate::fail;
use image::Image;

pub use image::Palette;

/// More lines than this would need to share colours.
pub const MOST_SERIES: usize = 10;
pub const MOST_BARS: usize = 40;
const MOST_BINS: usize = 10_000;

/// All that is needed to draw it, with nothing left on the device.
pub struct Picture {
    content: Content,
    axes: Axes,
}

#[derive(Default)]
pub struct Axes {
    pub title: Option<String>,
    pub x_label: Option<String>,
    pub y_label: Option<String>,
    pub log_x: bool,
    pub log_y: bool,
    /// Whether the values are seconds, and the ticks get units.
    pub time_x: bool,
    pub time_y: bool,
}

/// Values to plot, against `x` or else their positions.
pub struct Series {
    pub label: Option<String>,
    pub x: Option<Array>,
    pub y: Array,
}

enum Content {
    Curves { curves: Vec<Curve>, joined: bool },
    Bars(Vec<(String, f64)>),
    Histogram { edges: Vec<f64>, counts: Vec<f64> },
    Image(Image),
    Lanes(Vec<lanes::Panel>),
}

struct Curve {
    label: Option<String>,
    /// The runs of points between those that cannot be drawn.
    pieces: Vec<Vec<(f64, f64)>>,
}

impl Picture {
    /// With `joined`, lines connect each series' points.
    pub fn of_series(series: Vec<Series>, joined: bool, axes: Axes) -> Result<Self> {
        if series.len() > MOST_SERIES {
            return Err(Error::new(
                ErrorKind::Shape,
                format!("a plot has up to {MOST_SERIES} series, and this has more"),
            )
            .note("each column of a matrix is a series: plot(m.T) draws its rows, and imshow(m) all of it"));
        }
        let drawable = |(x, y): &(f64, f64)| fits_axis(*x, axes.log_x) && fits_axis(*y, axes.log_y);
        let curve = |Series { label, x, y }| {
            let points = reduce::points(x, y)?;
            let pieces = points.split(|point| !drawable(point)).filter(|piece| !piece.is_empty());
            Ok(Curve { label, pieces: pieces.map(<[_]>::to_vec).collect() })
        };
        let curves: Vec<Curve> = series.into_iter().map(curve).collect::<Result<_>>()?;
        if curves.iter().all(|curve| curve.pieces.is_empty()) {
            let positive = if axes.log_x || axes.log_y { ", and above 0 on a log axis" } else { "" };
            fail!(Argument, "there is nothing to plot: no point is finite{positive}");
        }
        Ok(Self { content: Content::Curves { curves, joined }, axes })
    }

    /// Without a `range`, the bins span the finite values.
    pub fn histogram(values: Array, bins: usize, range: Option<(f64, f64)>, axes: Axes) -> Result<Self> {
        if !(1..=MOST_BINS).contains(&bins) {
            fail!(Argument, "hist draws from 1 to {MOST_BINS} bins, not {bins}");
        }
        let (low, high) = range.map_or_else(|| reduce::finite_range(&values), Ok)?;
        // Equal values get bins around them, wide enough to show at their magnitude.
        let margin = if low < high { 0.0 } else { (low.abs() * 1e-3).max(0.5) };
        let (low, high) = (low - margin, high + margin);
        let counts = reduce::numbers(&values.histogram(bins, Some(low), Some(high))?)?;
        let edges = (0..=bins).map(|bin| low + (high - low) * (bin as f64 / bins as f64)).collect();
        Ok(Self { content: Content::Histogram { edges, counts }, axes })
    }

    /// A bar for each label and value, from the top down. The values lie along the x axis.
    pub fn bars(bars: Vec<(String, f64)>, axes: Axes) -> Result<Self> {
        if !(1..=MOST_BARS).contains(&bars.len()) {
            fail!(Shape, "a bar chart has from 1 to {MOST_BARS} bars, not {}", bars.len());
        }
        if let Some((label, value)) = bars.iter().find(|(_, value)| !fits_axis(*value, false)) {
            fail!(Argument, "the bar {} cannot be {value} long", chart::printable(label));
        }
        Ok(Self { content: Content::Bars(bars), axes })
    }

    /// Values outside `range` take the colour of its nearer end.
    pub fn image(array: Array, range: Option<(f64, f64)>, palette: Palette, axes: Axes) -> Result<Self> {
        Ok(Self { content: Content::Image(Image::of(array, range, palette)?), axes })
    }

    pub fn of_lanes(panels: Vec<lanes::Panel>, axes: Axes) -> Self {
        Self { content: Content::Lanes(panels), axes }
    }

    pub fn summary(&self) -> String {
        match &self.content {
            Content::Curves { curves, .. } => format!("a plot of {} series", curves.len()),
            Content::Histogram { counts, .. } => format!("a histogram of {} bins", counts.len()),
            Content::Bars(bars) => format!("a chart of {}", crate::base::text::count(bars.len() as u64, "bar")),
            Content::Lanes(_) => "a map of lanes".into(),
            Content::Image(image) => format!("an image of {} × {}", image.shape()[0], image.shape()[1]),
        }
    }

    /// For stdout: as wide as its terminal, and in colour if that shows.
    pub fn text(&self) -> String {
        terminal::draw(self, terminal::Screen::of_stdout())
    }

    pub fn png(&self) -> Result<Vec<u8>> {
        let drawn = kuva::RasterBackend::new().render_scene(&chart::scene(self, chart::Medium::Pixels));
        drawn.map_err(|cause| Error::new(ErrorKind::Argument, format!("cannot draw the picture: {cause}")))
    }

    pub fn svg(&self) -> String {
        kuva::backend::svg::SvgBackend::new().render_scene(&chart::scene(self, chart::Medium::Vectors))
    }

    pub fn save(&self, data_file: &DataFile) -> Result<()> {
        match data_file.extension().as_str() {
            "png" => data_file.write(&self.png()?),
            "svg" => data_file.write(self.svg().as_bytes()),
            _ => Err(data_file.error("a picture's name must end in .png or .svg")),
        }
    }
}

/// Larger magnitudes would overflow an axis's length.
const LARGEST: f64 = 1e300;

fn fits_axis(value: f64, is_log: bool) -> bool {
    value.abs() <= LARGEST && (!is_log || value > 0.0)
}
