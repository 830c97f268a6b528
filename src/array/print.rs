//! Arrays as text.

use super::Array;
use super::holes::Partial;
use crate::base::{DType, Result, Scalar, Table};

/// A larger array shows only its edges.
const MOST_SHOWN: usize = 1000;
const EDGE: usize = 3;
const LINE_WIDTH: usize = 100;
const GAP: &str = "...";
const HOLE: &str = "?";

/// Which positions of an axis are shown.
#[derive(Clone, Copy, PartialEq)]
enum Shown {
    All(usize),
    Edges,
    First,
}

impl Shown {
    fn count(self) -> usize {
        match self {
            Self::All(length) => length,
            Self::Edges => 2 * EDGE,
            Self::First => 1,
        }
    }

    /// How many items come before the gap, if there is one.
    fn gap(self) -> Option<usize> {
        match self {
            Self::All(_) => None,
            Self::Edges => Some(EDGE),
            Self::First => Some(1),
        }
    }

    /// The positions that are shown of an axis of `length`.
    fn positions(self, length: usize) -> Vec<usize> {
        let before = self.gap().unwrap_or(length);
        (0..before).chain(length - (self.count() - before)..length).collect()
    }
}

impl Array {
    /// The elements in brackets, then the type and shape. Only what is shown is read from the device.
    pub fn to_text(&self) -> Result<String> {
        if self.size() == 0 {
            self.backend().wait()?;
            return Ok(format!("[]  {}", self.summary()));
        }
        let axes = self.shown_axes();
        let (mut cells, caption) = self.read_shown(&axes)?;
        let fits_one_line = axes.len() <= 1 && cells.iter().map(|cell| cell.len() + 2).sum::<usize>() <= LINE_WIDTH;
        if !fits_one_line {
            let width = cells.iter().map(String::len).max().unwrap_or(0);
            cells.iter_mut().for_each(|cell| *cell = format!("{cell:>width$}"));
        }
        Ok(format!("{}  {caption}", nest(&cells, &axes, 1)))
    }

    /// The same elements with their positions: a column for each of the last axis, and a row for each of the others.
    pub fn to_table(&self) -> Result<Option<Table>> {
        const VECTOR_COLUMNS: usize = 10;
        let axes = self.shown_axes();
        let Some((last, leading)) = axes.split_last().filter(|_| self.size() > 0) else { return Ok(None) };
        let (cells, caption) = self.read_shown(&axes)?;
        let (columns, labels) = match (last, leading) {
            (Shown::All(length), []) if *length > VECTOR_COLUMNS => {
                let starts = (0..*length).step_by(VECTOR_COLUMNS).map(|start| format!("[{start}]"));
                ((0..VECTOR_COLUMNS).map(|offset| format!("+{offset}")).collect(), starts.collect())
            }
            _ => (labels(&[*last], &self.shape()[leading.len()..]), labels(leading, self.shape())),
        };
        let row = |label: &str, cells: &[String]| {
            let mut row = [&[label.to_owned()], cells].concat();
            last.gap().into_iter().for_each(|place| row.insert(place + 1, GAP.into()));
            row
        };
        let header = row("", &columns);
        let mut rows: Vec<_> =
            labels.iter().zip(cells.chunks(columns.len())).map(|(label, part)| row(label, part)).collect();
        if let Some(place) = leading.first().and_then(|first| Some(first.gap()? * rows.len() / first.count())) {
            rows.insert(place, vec![GAP.into(); header.len()]);
        }
        Ok(Some(Table { header, rows, caption }))
    }

    fn shown_axes(&self) -> Vec<Shown> {
        let mut inner = 1;
        let choose = |&length: &usize| {
            let shown = match length {
                _ if self.size() <= MOST_SHOWN || length == 1 => Shown::All(length),
                _ if inner * length.min(2 * EDGE) > MOST_SHOWN => Shown::First,
                _ if length > 2 * EDGE => Shown::Edges,
                _ => Shown::All(length),
            };
            inner *= shown.count();
            shown
        };
        let mut axes: Vec<Shown> = self.shape().iter().rev().map(choose).collect();
        axes.reverse();
        axes
    }

    /// The text of the shown elements, and a caption for them.
    ///
    /// The two edges of an axis are one view, with an extra axis that steps from one edge to the other.
    fn read_shown(&self, axes: &[Shown]) -> Result<(Vec<String>, String)> {
        self.compute()?;
        let mut view = self.clone();
        for (axis, shown) in axes.iter().enumerate().rev() {
            view.layout.shape[axis] = shown.gap().unwrap_or(shown.count());
            if *shown == Shown::Edges {
                view.layout.insert_axis(axis, 2, (self.shape()[axis] - EDGE) as isize * self.layout.strides[axis]);
            }
        }
        view.layout = view.layout.with_axes((0..view.rank()).filter(|axis| view.shape()[*axis] > 1));
        let Partial { values, holes } = view.to_partial()?;
        let is_hole = |position: usize| holes.as_ref().is_some_and(|holes| holes[position]);
        let cell = |(position, value)| if is_hole(position) { HOLE.into() } else { element_text(value, self.dtype) };
        let remark = if holes.is_some() { ", with unwritten elements" } else { "" };
        Ok((values.scalars().enumerate().map(cell).collect(), format!("{}{remark}", self.summary())))
    }
}

/// `[0][2]` and so on, for each shown position along `axes`.
fn labels(axes: &[Shown], shape: &[usize]) -> Vec<String> {
    axes.iter().zip(shape).fold(vec![String::new()], |outer, (axis, length)| {
        let positions = axis.positions(*length);
        outer.iter().flat_map(|label| positions.iter().map(move |position| format!("{label}[{position}]"))).collect()
    })
}

fn nest(cells: &[String], axes: &[Shown], depth: usize) -> String {
    let Some((axis, inner)) = axes.split_first() else { return cells.concat() };
    let mut items: Vec<String> =
        cells.chunks(cells.len() / axis.count()).map(|part| nest(part, inner, depth + 1)).collect();
    if let Some(place) = axis.gap() {
        items.insert(place, GAP.into());
    }
    let indent = " ".repeat(depth);
    let is_long_vector =
        depth == 1 && inner.is_empty() && items.iter().map(|item| item.len() + 2).sum::<usize>() > LINE_WIDTH;
    let text = match inner.len() {
        0 if is_long_vector && axis.gap().is_none() => {
            let lines = items.chunks((LINE_WIDTH / (cells[0].len() + 2)).max(1)).map(|line| line.join(", "));
            lines.collect::<Vec<_>>().join(&format!(",\n{indent}"))
        }
        0 => items.join(", "),
        1 => items.join(&format!(",\n{indent}")),
        _ => items.join(&format!(",\n\n{indent}")),
    };
    format!("[{text}]")
}

/// A float has the fewest digits that tell it from the other values of its type. An 8-bit one is short as it is.
pub fn element_text(value: Scalar, dtype: DType) -> String {
    match (value, dtype) {
        (Scalar::Float(exact), DType::F32) => format!("{:?}", exact as f32),
        (Scalar::Float(exact), DType::F16 | DType::BF16) if exact.fract() != 0.0 || exact.abs() > 1e5 => {
            let rounded = (0..8).filter_map(|decimals| format!("{exact:.decimals$e}").parse().ok()).map(Scalar::Float);
            rounded.into_iter().find(|short| short.to_bits(dtype) == value.to_bits(dtype)).unwrap_or(value).to_string()
        }
        _ => value.to_string(),
    }
}
