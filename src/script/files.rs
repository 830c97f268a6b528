//! Loading and saving arrays, tables and text.

use super::argument::{Options, expected};
use super::arrays::convert::{ArrayLike, to_scalar};
use super::{Call, FromScript, json, records};
use crate::array::files::csv::{self, Cell, Column, Dialect, Mark};
use crate::array::files::disk::{self, DataFile};
use crate::array::files::{self, Contents, Format};
use crate::base::{DType, Result};
use rhai::{Dynamic, Map};

functions!(
    /// Reads an array from a `.npy` or `.csv` file, or a map of arrays from a `.npz` or `.safetensors` file.
    ///
    /// A `.json` or `.jsonl` file loads as lists and maps, or as an array if a type follows the path.
    ///
    /// A `.png`, `.jpg`, `.ppm` or `.pgm` loads as `u8[h, w]` if it is grey, and else as `[h, w, 3]` or `[h, w, 4]`.
    ///
    /// A CSV loads as `f64` unless a type such as `"f32"` follows the path. Its delimiter, decimal mark, title and
    /// header are worked out. Where that is ambiguous, or only some of it is wanted, options say so: `delimiter`,
    /// `decimal`, `skip_rows`, `columns` (names, or numbers from 0), `missing` (the value of empty cells) and `dtype`.
    ///
    /// ```rhai
    /// write_text("times.csv", "size;seconds\n256;1,5\n512;2,75\n");
    /// assert_eq(load("times.csv"), [[256, 1.5], [512, 2.75]]);
    /// assert_eq(load("times.csv", "i32", #{columns: ["size"]}), [256, 512]);
    /// ```
    fn load(call: &Call, path: String, dtype: Option<Dynamic>, options: Options) -> Result<Dynamic> {
        let (dtype, mut options) = match dtype {
            Some(options) if options.is_map() => (None, Options::from_script(options)?),
            dtype => (dtype.map(DType::from_script).transpose()?, options),
        };
        let dtype = dtype.or(options.take("dtype")?);
        let dialect = dialect(options)?;
        let data_file = call.file_to_read(&path)?;
        if let Some(layout) = json::Layout::of(&data_file) {
            dialect.refuse_for(&data_file)?;
            let data = json::load(&data_file, layout)?;
            let Some(dtype) = dtype else { return Ok(data) };
            return ArrayLike::from_script(data)?.upload(&call.workspace.backend()?, |_| dtype).map(Dynamic::from);
        }
        Ok(match files::load(&call.workspace.backend()?, &data_file, dtype, &dialect)? {
            Contents::One(array) => Dynamic::from(array),
            Contents::Named(arrays) => {
                arrays.into_iter().map(|(name, array)| (name.into(), Dynamic::from(array))).collect::<Map>().into()
            }
        })
    }

    /// Writes an array as `.npy` or `.csv`, a map of arrays as `.npz` or `.safetensors`, or a list of maps as `.csv`.
    ///
    /// Any data can be a `.json`, as `to_json` spells it, and a list a `.jsonl`. An array of `u8` pixels can be a `.png`,
    /// `.jpg`, `.ppm` or `.pgm`. The file is replaced only once the new one is whole.
    ///
    /// ```rhai
    /// save("weights.npz", #{w: eye(2), b: zeros(2)});
    /// assert_eq(load("weights.npz").w, eye(2));
    /// save("report.csv", [#{kernel: "naive", ms: 3.5}, #{kernel: "tiled", ms: 1.25}]);
    /// assert_eq(read_text("report.csv"), "kernel,ms\nnaive,3.5\ntiled,1.25\n");
    /// save("report.json", #{sizes: arange(2), best: "tiled"});
    /// assert_eq(load("report.json").sizes, [0, 1]);
    /// ```
    fn save(call: &Call, path: Dynamic, value: Dynamic) -> Result<()> {
        // As a method, `a.save(path)`, it gets them the other way round.
        let (path, value) = if value.is_string() && !path.is_string() { (value, path) } else { (path, value) };
        call.write_file(&String::from_script(path)?, |data_file| write(call, data_file, value))
    }

    /// The sorted paths that match a pattern, in which `*`, `?`, `[a-z]` and `**` mean what they do in a shell.
    ///
    /// ```rhai
    /// write_text("first.cu", "");
    /// assert_eq(glob("*.cu"), ["first.cu"]);
    /// ```
    fn glob(call: &Call, pattern: String) -> Result<rhai::Array> {
        let paths = disk::glob(call.workspace.environment(), &pattern)?;
        Ok(paths.iter().map(|path| path.to_string_lossy().into_owned().into()).collect())
    }

    /// A file's text.
    ///
    /// ```rhai
    /// write_text("note.txt", "hello");
    /// assert_eq(read_text("note.txt"), "hello");
    /// ```
    fn read_text(call: &Call, path: String) -> Result<String> {
        let data_file = call.file_to_read(&path)?;
        let decoded = data_file.read_text()?;
        if let Some(loss) = decoded.loss() {
            data_file.warn(format!("{loss}, and has \u{fffd} for what cannot be read"), "save the file as UTF-8");
        }
        Ok(decoded.text)
    }

    /// Writes text as UTF-8. The file is replaced only once the new one is whole.
    ///
    /// ```rhai
    /// write_text("sum.txt", `${sum(arange(4))}`);
    /// ```
    fn write_text(call: &Call, path: String, text: String) -> Result<()> {
        call.write_file(&path, |data_file| data_file.write(text.as_bytes()))
    }

    /// Makes a folder, and those above it, unless it is there already.
    ///
    /// ```rhai
    /// make_folder("results/today");
    /// ```
    fn make_folder(call: &Call, path: String) -> Result<()> {
        call.write_file(&path, |folder| folder.check(std::fs::create_dir_all(folder.path)))
    }
);

fn write(call: &Call, data_file: &DataFile, value: Dynamic) -> Result<()> {
    call.workspace.wait()?;
    if let Some(layout) = json::Layout::of(data_file) {
        return json::save(data_file, layout, &value);
    }
    super::show::check_text_size(&value)?;
    if let Format::Csv(delimiter) = Format::of(data_file)?
        && let Some(rows) = table(call, &value)?
    {
        return csv::save_rows(data_file, delimiter, &rows);
    }
    let array = |value| ArrayLike::from_script(value)?.into_exact_array(call);
    let contents = match value.try_cast_result::<Map>() {
        Ok(map) => Contents::Named(
            map.into_iter().map(|(name, value)| Ok((name.into(), array(value)?))).collect::<Result<_>>()?,
        ),
        Err(value) => Contents::One(array(value)?),
    };
    files::save(data_file, &contents)
}

fn dialect(mut options: Options) -> Result<Dialect> {
    let dialect = Dialect {
        delimiter: options.take("delimiter")?.map(|Delimiter(byte)| byte),
        decimal: options.take("decimal")?,
        skip_rows: options.take("skip_rows")?,
        columns: options.take("columns")?,
        missing: options.take("missing")?.map(|Missing(value)| value),
    };
    options.finish().map(|()| dialect)
}

struct Delimiter(u8);

impl FromScript for Delimiter {
    fn from_script(value: Dynamic) -> Result<Self> {
        match value.to_string().as_bytes() {
            &[byte] if byte.is_ascii_punctuation() || b" \t".contains(&byte) => Ok(Self(byte)),
            _ => Err(expected("one character such as \";\" or \"\\t\"", &value)),
        }
    }
}

struct Missing(f64);

impl FromScript for Missing {
    fn from_script(value: Dynamic) -> Result<Self> {
        value.to_string().parse().map(Self).map_err(|_| expected("a number, or \"nan\"", &value))
    }
}

impl FromScript for Mark {
    fn from_script(value: Dynamic) -> Result<Self> {
        match value.to_string().as_str() {
            "." => Ok(Self::Point),
            "," => Ok(Self::Comma),
            _ => Err(expected("\".\" or \",\"", &value)),
        }
    }
}

impl FromScript for Column {
    fn from_script(value: Dynamic) -> Result<Self> {
        if value.is_string() {
            String::from_script(value).map(Self::Name)
        } else {
            usize::from_script(value).map(Self::Index)
        }
    }
}

/// A list of records, of lists or of plain values as rows, keeping every digit. `None` for anything else.
fn table(call: &Call, value: &Dynamic) -> Result<Option<Vec<Vec<Cell>>>> {
    if let Some(tuning) = value.read_lock::<super::tuning::Tuning>() {
        return table(call, &tuning.rows().into());
    }
    let Ok(items) = value.as_array_ref() else { return Ok(None) };
    if items.iter().any(|item| item.is::<crate::array::Array>()) {
        return Ok(None);
    }
    let cell = |value: &Dynamic| cell(call, value);
    if let Some(records) = records::records(value)? {
        let keys = records::keys(&records);
        let header = Ok(keys.iter().map(|key| Cell::Text((*key).to_owned())).collect());
        let row = |map: &Map| keys.iter().map(|key| cell(map.get(*key).unwrap_or(&Dynamic::UNIT))).collect();
        return [header].into_iter().chain(records.iter().map(row)).collect::<Result<_>>().map(Some);
    }
    let row = |item: &Dynamic| match item.as_array_ref() {
        Ok(values) => values.iter().map(cell).collect(),
        Err(_) => Ok(vec![cell(item)?]),
    };
    let rows: Vec<Vec<Cell>> = items.iter().map(row).collect::<Result<_>>()?;
    if let Some(odd) = rows.iter().position(|row| row.len() != rows[0].len()) {
        crate::fail!(
            Shape,
            "the rows differ in length: row 0 has {}, and row {odd} has {}",
            rows[0].len(),
            rows[odd].len()
        );
    }
    Ok(Some(rows))
}

fn cell(call: &Call, value: &Dynamic) -> Result<Cell> {
    match to_scalar(value) {
        Some(number) => Ok(Cell::Number(number)),
        None if value.is_variant() => Err(expected("a number, a string or a list for a cell", value)),
        None => call.printer().text(value).map(Cell::Text),
    }
}
