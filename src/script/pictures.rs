//! `plot`, `bar`, `hist` and `imshow`.

use super::argument::{Options, expected};
use super::arrays::convert::ArrayLike;
use super::{Call, FromScript, Image, Value, records, timings, trace_rows};
use crate::array::{Array, Subscript};
use crate::base::text::listing;
use crate::base::{DType, Error, ErrorKind, Result};
use crate::fail;
use crate::plot::{Axes, MOST_BARS, MOST_SERIES, Palette, Picture, Series};
use rhai::{Dynamic, Map};
use std::sync::Arc;

impl Value for Arc<Picture> {
    const NAME: &'static str = "Picture";

    fn text(&self) -> Result<String> {
        Ok(Picture::text(self))
    }

    fn summary(&self) -> String {
        Picture::summary(self)
    }

    fn image(&self) -> Result<Option<Image>> {
        self.png().map(|png| Some(Image { png }))
    }
}

functions!(
    types(Arc<Picture>);

    /// A picture of `y`, against `x` if that is given. Print it, leave it as an entry's value, or save it.
    ///
    /// Several series come as a list of arrays, a map of them by label, or the columns of a matrix. A list of maps,
    /// such as the rows of `tune`, takes the options `x` and `y`, which name keys, and `by`, for a series per value.
    /// Other options: `title`, `x_label`, `y_label`, `labels`, `log_x`, `log_y`, `time_x` and `time_y` for ticks in
    /// units of time, and `points` for dots with no lines.
    ///
    /// A tuning or a list of benchmarks is drawn as a bar for each median. With `x` or `y` it counts as rows.
    /// A trace's `accesses` are drawn as lanes and their sectors or banks, and its `branches` or `lanes` as active lanes.
    ///
    /// ```rhai
    /// let x = linspace(0, 6.3, 200);
    /// print(plot(x, #{sin: sin(x), cos: cos(x)}, #{title: "Waves"}));
    /// plot([#{block: 64, ms: 2.0}, #{block: 128, ms: 1.4}], #{x: "block", y: "ms"}).save("blocks.svg");
    /// ```
    fn plot(call: &Call, x: Dynamic, y: Option<Dynamic>, options: Options) -> Result<Arc<Picture>> {
        let (x, y, mut options) = match y {
            Some(options) if is_options(&options) => (None, x, Options::from_script(options)?),
            Some(y) => (Some(x), y, options),
            None => (None, x, options),
        };
        if let Some(timings) = timings::of(&y).filter(|_| x.is_none() && !options.has("x") && !options.has("y")) {
            return timing_chart(timings, options);
        }
        if let Some(panels) = trace_rows::panels(&y)?.filter(|_| x.is_none() && !options.has("y")) {
            let axes = Axes { title: options.take("title")?, ..Axes::default() };
            return options.finish().map(|()| Arc::new(Picture::of_lanes(panels, axes)));
        }
        let mut axes = captions(&mut options)?;
        (axes.log_x, axes.log_y) = (flag(&mut options, "log_x")?, flag(&mut options, "log_y")?);
        (axes.time_x, axes.time_y) = (flag(&mut options, "time_x")?, flag(&mut options, "time_y")?);
        let mut series = match records::records(&y)? {
            Some(rows) if x.is_none() => series_of_rows(call, &rows, &mut options, &mut axes)?,
            _ => series_of(call, x.map(|x| numbers(call, x)).transpose()?, y)?,
        };
        if let Some(labels) = options.take::<Vec<String>>("labels")? {
            if labels.len() != series.len() {
                fail!(Argument, "there are {} labels for {} series", labels.len(), series.len());
            }
            series.iter_mut().zip(labels).for_each(|(series, label)| series.label = Some(label));
        }
        let joined = !flag(&mut options, "points")?;
        options.finish()?;
        Picture::of_series(series, joined, axes).map(Arc::new)
    }

    /// A chart with a bar for each value: of a map by its keys, or of a list or a vector by `labels` or by position.
    ///
    /// A tuning or a list of benchmarks is drawn as by `plot`. Options: `title`, `x_label`, `y_label`, and `time_x`
    /// if the values are seconds.
    ///
    /// ```rhai
    /// print(bar(["naive", "tiled"], [3.5e-3, 1.25e-3], #{time_x: true}));
    /// bar(#{loads: 128, stores: 32}).save("requests.svg");
    /// ```
    fn bar(call: &Call, labels: Dynamic, values: Option<Dynamic>, options: Options) -> Result<Arc<Picture>> {
        let (labels, values, mut options) = match values {
            Some(options) if options.is_map() => (None, labels, Options::from_script(options)?),
            Some(values) => (Some(labels), values, options),
            None => (None, labels, options),
        };
        if let Some(timings) = timings::of(&values).filter(|_| labels.is_none()) {
            return timing_chart(timings, options);
        }
        let axes = Axes { time_x: flag(&mut options, "time_x")?, ..captions(&mut options)? };
        options.finish()?;
        Picture::bars(labelled(call, labels, values)?, axes).map(Arc::new)
    }

    /// A picture of how an array's values are spread, in 40 bins or as many as are given.
    ///
    /// Options: `bins`, `range` (`[low, high]`), `log_y`, `title`, `x_label` and `y_label`.
    ///
    /// ```rhai
    /// print(hist(randn(1000), 20, #{range: [-3, 3]}));
    /// ```
    fn hist(call: &Call, values: Dynamic, bins: Option<Dynamic>, options: Options) -> Result<Arc<Picture>> {
        let (bins, mut options) = match bins {
            Some(options) if options.is_map() => (None, Options::from_script(options)?),
            bins => (bins.map(usize::from_script).transpose()?, options),
        };
        let (bins, range) = (bins.or(options.take("bins")?).unwrap_or(40), range(&mut options)?);
        let axes = Axes { log_y: flag(&mut options, "log_y")?, ..captions(&mut options)? };
        options.finish()?;
        Picture::histogram(numbers(call, values)?, bins, range, axes).map(Arc::new)
    }

    /// A picture of a matrix, with a colour for each value and row 0 at the top, or of `[h, w, 3 or 4]` pixels.
    ///
    /// Pixels run from 0 to 255, or to 1 as floats. Unwritten elements are magenta. Options: `range` (the values at the
    /// ends of the colour scale), `colors` (`"viridis"` or `"gray"`), `title`, `x_label` and `y_label`.
    ///
    /// ```rhai
    /// imshow(eye(8), #{title: "Identity"}).save("identity.png");
    /// ```
    fn imshow(call: &Call, matrix: Dynamic, options: Options) -> Result<Arc<Picture>> {
        let (range, axes) = (range(&mut options)?, captions(&mut options)?);
        let palettes = [("viridis", Palette::Viridis), ("gray", Palette::Grey), ("grey", Palette::Grey)];
        let palette = options.choice("colors", &palettes)?;
        options.finish()?;
        Picture::image(ArrayLike::from_script(matrix)?.into_exact_array(call)?, range, palette, axes).map(Arc::new)
    }

    /// Writes a picture as `.png` or `.svg`.
    ///
    /// ```rhai
    /// plot([1, 4, 9]).save("squares.png");
    /// ```
    #[script("save")]
    fn save_picture(call: &Call, picture: Arc<Picture>, path: String) -> Result<()> {
        call.write_file(&path, |data_file| picture.save(data_file))
    }

    #[script("save")]
    fn save_to_path(call: &Call, path: String, picture: Arc<Picture>) -> Result<()> {
        save_picture(call, picture, path)
    }
);

/// Of more than fit, the first are shown.
fn timing_chart(mut timings: Vec<(String, f64)>, mut options: Options) -> Result<Arc<Picture>> {
    let mut axes = Axes { time_x: true, ..captions(&mut options)? };
    options.finish()?;
    if timings.is_empty() {
        fail!(Argument, "there is nothing to plot: no configuration was right");
    }
    let share =
        if timings.len() > MOST_BARS { format!(", the first {MOST_BARS} of {}", timings.len()) } else { String::new() };
    axes.x_label.get_or_insert(format!("median time{share}"));
    timings.truncate(MOST_BARS);
    Picture::bars(timings, axes).map(Arc::new)
}

fn labelled(call: &Call, labels: Option<Dynamic>, values: Dynamic) -> Result<Vec<(String, f64)>> {
    if values.is_map() {
        let bar = |(label, value): (rhai::Identifier, _)| Ok((label.into(), f64::from_script(value)?));
        return Map::from_script(values)?.into_iter().map(bar).collect();
    }
    let values = numbers(call, values)?;
    if values.rank() != 1 || values.size() > MOST_BARS {
        fail!(Shape, "a bar chart takes a vector of up to {MOST_BARS} values, not {}", values.summary());
    }
    let labels: Vec<String> = match labels {
        Some(labels) => {
            Vec::from_script(labels)?.iter().map(|label| call.printer().text(label)).collect::<Result<_>>()?
        }
        None => (0..values.size()).map(|position| position.to_string()).collect(),
    };
    if labels.len() != values.size() {
        fail!(Shape, "there are {} labels for {} bars", labels.len(), values.size());
    }
    Ok(labels.into_iter().zip(values.to_host()?.scalars().map(|value| value.to_f64())).collect())
}

fn flag(options: &mut Options, name: &'static str) -> Result<bool> {
    options.take(name).map(Option::unwrap_or_default)
}

fn captions(options: &mut Options) -> Result<Axes> {
    let (title, x_label, y_label) = (options.take("title")?, options.take("x_label")?, options.take("y_label")?);
    Ok(Axes { title, x_label, y_label, ..Axes::default() })
}

fn range(options: &mut Options) -> Result<Option<(f64, f64)>> {
    match options.take::<Vec<f64>>("range")?.as_deref() {
        None => Ok(None),
        Some(&[low, high]) if low < high && (high - low).is_finite() => Ok(Some((low, high))),
        Some(other) => fail!(Argument, "a range is [low, high], both finite and low the smaller, not {other:?}"),
    }
}

/// Tells a map of options from a map of series, all of whose values are arrays or lists of numbers.
fn is_options(value: &Dynamic) -> bool {
    let is_series = |value: &Dynamic| {
        value.is::<Array>() || value.as_array_ref().is_ok_and(|items| !items.iter().any(Dynamic::is_string))
    };
    value.as_map_ref().is_ok_and(|map| map.is_empty() || !map.values().all(is_series))
}

/// An array as it is, and a list with all its digits.
fn numbers(call: &Call, value: Dynamic) -> Result<Array> {
    ArrayLike::from_script(value)?.upload(&call.workspace.backend()?, |_| DType::F64)
}

fn series_of(call: &Call, x: Option<Array>, y: Dynamic) -> Result<Vec<Series>> {
    let series = |label: Option<String>, y: Dynamic| {
        let y = numbers(call, y)?;
        if y.rank() != 1 {
            fail!(Shape, "a series has one axis, but this is {}", y.summary());
        }
        Ok(Series { label, x: x.clone(), y })
    };
    let numbered = |all: Vec<Dynamic>| {
        let is_one = all.len() == 1;
        all.into_iter().enumerate().map(|(index, y)| series((!is_one).then(|| index.to_string()), y)).collect()
    };
    match y.clone().try_cast::<Array>() {
        Some(matrix) if matrix.rank() == 2 => {
            // One column too many is enough to be refused.
            let column =
                |index: usize| matrix.clone().transposed().get(&[Subscript::At(index as i64)]).map(Dynamic::from);
            numbered((0..matrix.shape()[1].min(MOST_SERIES + 1)).map(column).collect::<Result<_>>()?)
        }
        None if y.is_map() => {
            Map::from_script(y)?.into_iter().map(|(label, y)| series(Some(label.into()), y)).collect()
        }
        None if y.as_array_ref().is_ok_and(|items| items.iter().any(|item| item.is_array() || item.is::<Array>())) => {
            numbered(Vec::from_script(y)?)
        }
        _ => numbered(vec![y]),
    }
}

/// Rows that lack a value for `x` or `y`, as failed ones of `tune` do, are left out.
fn series_of_rows(call: &Call, rows: &[Map], options: &mut Options, axes: &mut Axes) -> Result<Vec<Series>> {
    let keys = records::keys(rows);
    let refuse = |headline: String| {
        Error::new(ErrorKind::Argument, headline).note(format!("the rows have {}", listing(&Vec::from_iter(&keys))))
    };
    let mut key = |option| match options.take::<String>(option)? {
        Some(key) if !keys.contains(key.as_str()) => Err(refuse(format!("no row has the key `{key}`"))),
        key => Ok(key),
    };
    let (x, y, by) = (key("x")?, key("y")?, key("by")?);
    let are_timings = keys.contains("timer") && keys.contains("median");
    let is_time = |key: &String| are_timings && ["median", "min", "hot"].contains(&key.as_str());
    let y = y.or(are_timings.then(|| "median".into()));
    axes.time_x |= x.as_ref().is_some_and(is_time);
    axes.time_y |= y.as_ref().is_some_and(is_time);
    let y = y.ok_or_else(|| refuse("say what to plot of the rows, as in #{x: \"block\", y: \"median\"}".into()))?;
    let number = |row: &Map, key: &str| match row.get(key).filter(|value| !value.is_unit()) {
        Some(value) => {
            f64::from_script(value.clone()).map(Some).map_err(|_| expected(&format!("a number for `{key}`"), value))
        }
        None => Ok(None),
    };
    let mut groups: Vec<(Option<String>, Vec<_>)> = Vec::new();
    for (position, row) in rows.iter().enumerate() {
        let along = x.as_ref().map_or(Ok(Some(position as f64)), |x| number(row, x))?;
        let Some(point) = along.zip(number(row, &y)?) else { continue };
        let label = by.as_ref().map(|by| format!("{by} = {}", row.get(by.as_str()).unwrap_or(&Dynamic::UNIT)));
        match groups.iter_mut().find(|(known, _)| *known == label) {
            Some((_, points)) => points.push(point),
            None => groups.push((label, vec![point])),
        }
        if groups.len() > MOST_SERIES {
            fail!(Shape, "a plot has up to {MOST_SERIES} series, and the key in `by` has more values than that");
        }
    }
    (axes.x_label, axes.y_label) = (axes.x_label.take().or(x), axes.y_label.take().or(Some(y)));
    let backend = call.workspace.backend()?;
    let array =
        |values: Vec<f64>| Array::from_bytes(&backend, DType::F64, &[values.len()], bytemuck::cast_slice(&values));
    let series = |(label, mut points): (_, Vec<(f64, f64)>)| {
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (x, y) = points.into_iter().unzip();
        Ok(Series { label, x: Some(array(x)?), y: array(y)? })
    };
    groups.into_iter().map(series).collect()
}
