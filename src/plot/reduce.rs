//! Shrinks large arrays on the device to what a picture can show. A lone peak survives, where a mean would hide it.

use crate::array::{Array, Reduction, Subscript, Term};
use crate::base::{DType, Result, Scalar};
use crate::fail;

/// A longer series is cut into runs, and each keeps its lowest and its highest point.
const MOST_POINTS: usize = 4000;

/// The most cells that an image keeps along an axis.
const MOST_CELLS: usize = 512;

pub fn numbers(array: &Array) -> Result<Vec<f64>> {
    Ok(array.to_host()?.scalars().map(Scalar::to_f64).collect())
}

pub fn points(x: Option<Array>, y: Array) -> Result<Vec<(f64, f64)>> {
    if let Some(x) = x.as_ref().filter(|x| x.shape() != y.shape()) {
        fail!(Shape, "x and y must be equally long, but they are {} and {}", x.summary(), y.summary());
    }
    if y.size() <= MOST_POINTS {
        let x = x.map_or_else(|| Ok((0..y.size()).map(|position| position as f64).collect()), |x| numbers(&x))?;
        return Ok(x.into_iter().zip(numbers(&y)?).collect());
    }
    let positions = peak_positions(&y)?;
    let indices = Array::from_bytes(y.backend(), DType::I64, &[positions.len()], bytemuck::cast_slice(&positions))?;
    let at_peaks = |array: &Array| numbers(&array.get(&[Subscript::Array(indices.clone())])?);
    let x = x.map_or_else(|| Ok(positions.iter().map(|&position| position as f64).collect()), |x| at_peaks(&x))?;
    Ok(x.into_iter().zip(at_peaks(&y)?).collect())
}

/// Both ends, and the extremes of each run, in order.
fn peak_positions(y: &Array) -> Result<Vec<i64>> {
    let run = y.size().div_ceil(MOST_POINTS / 2);
    let mut positions = vec![0, y.size() as i64 - 1];
    for (reduction, never_chosen) in [(Reduction::ArgMin, f64::INFINITY), (Reduction::ArgMax, f64::NEG_INFINITY)] {
        let within_runs = numbers(&reduce_runs(finite_or(y, never_chosen)?, 0, run, reduction)?)?;
        positions.extend(within_runs.iter().enumerate().map(|(number, &at)| (number * run) as i64 + at as i64));
    }
    positions.sort_unstable();
    positions.dedup();
    Ok(positions)
}

/// The array with `substitute` in place of NaN and the infinities.
fn finite_or(array: &Array, substitute: f64) -> Result<Array> {
    if !array.dtype().is_float() {
        return Ok(array.clone());
    }
    let is_finite = array.backend().call("isfinite", [array.clone().into()])?;
    array.backend().select(is_finite.into(), array.clone().into(), Term::Scalar(Scalar::Float(substitute)))
}

/// Reduces each `run` neighbours along an axis to one. The last run may be shorter.
fn reduce_runs(array: Array, axis: usize, run: usize, reduction: Reduction) -> Result<Array> {
    let length = array.shape()[axis];
    let whole = length / run * run;
    let part = |start: usize, end: usize, run: usize| {
        let mut subscripts = vec![Subscript::Range { start: 0, end: None }; axis];
        subscripts.push(Subscript::Range { start: start as i64, end: Some(end as i64) });
        let mut shape: Vec<i64> = array.shape().iter().map(|&length| length as i64).collect();
        shape.splice(axis..=axis, [-1, run as i64]);
        array.get(&subscripts)?.reshape(&shape)?.reduce(reduction, Some(&[axis as i64 + 1]), false)
    };
    if whole == length {
        return part(0, length, run);
    }
    Array::concat(vec![part(0, whole, run)?, part(whole, length, length - whole)?], axis as i64)
}

/// The smallest and the largest finite element.
pub fn finite_range(array: &Array) -> Result<(f64, f64)> {
    let end = |reduction, never_chosen| finite_or(array, never_chosen)?.reduce_all(reduction).map(Scalar::to_f64);
    if array.size() > 0 {
        let (low, high) = (end(Reduction::Min, f64::INFINITY)?, end(Reduction::Max, f64::NEG_INFINITY)?);
        if low <= high {
            return Ok((low.max(-super::LARGEST), high.min(super::LARGEST)));
        }
    }
    fail!(Argument, "there is nothing to draw: {} has no finite element", array.summary())
}

/// What stands for a block of elements.
#[derive(Clone, Copy, PartialEq)]
pub enum Shrinking {
    /// The one that is farthest from the typical value.
    Extremes,
    Means,
}

/// A matrix, or one value for each of its blocks. NaN stands where nothing is finite.
#[derive(Clone)]
pub struct Grid {
    pub cells: Vec<Vec<f64>>,
    /// That of the matrix itself.
    pub shape: [usize; 2],
    /// The values at the ends of the colour scale.
    pub range: (f64, f64),
    shrinking: Shrinking,
}

impl Grid {
    /// The matrix must have elements.
    pub fn of(matrix: Array, range: Option<(f64, f64)>, shrinking: Shrinking) -> Result<Self> {
        let (rows, columns) = (matrix.shape()[0], matrix.shape()[1]);
        let runs = [rows, columns].map(|length| length.div_ceil(MOST_CELLS));
        let blocks = |matrix, reduction| {
            numbers(&reduce_runs(reduce_runs(matrix, 0, runs[0], reduction)?, 1, runs[1], reduction)?)
        };
        let twice = |values: Vec<f64>| (values.clone(), values);
        let (lows, highs) = match (runs, shrinking) {
            ([1, 1], _) => twice(numbers(&matrix)?),
            (_, Shrinking::Means) => twice(blocks(matrix.clone(), Reduction::Mean)?),
            (_, Shrinking::Extremes) => (
                blocks(finite_or(&matrix, f64::INFINITY)?, Reduction::Min)?,
                blocks(finite_or(&matrix, f64::NEG_INFINITY)?, Reduction::Max)?,
            ),
        };
        let finite = || lows.iter().chain(&highs).copied().filter(|value| value.abs() <= super::LARGEST);
        let Some(range) = range.or(finite().reduce(f64::min).zip(finite().reduce(f64::max))) else {
            fail!(Argument, "there is nothing to draw: {} has no finite element", matrix.summary());
        };
        let typical = mean(finite());
        let cells: Vec<f64> = lows.iter().zip(&highs).map(|(&low, &high)| farthest(typical, [low, high])).collect();
        let cells = cells.chunks(columns.div_ceil(runs[1])).map(<[_]>::to_vec).collect();
        Ok(Self { cells, shape: [rows, columns], range, shrinking })
    }

    /// With exactly this many rows and columns: cells are repeated, or several are shrunk to one.
    pub fn resized(&self, rows: usize, columns: usize) -> Vec<Vec<f64>> {
        let typical = mean(self.cells.iter().flatten().copied().filter(|value| value.is_finite()));
        let share = |index: usize, of: usize, length: usize| {
            let start = index * length / of;
            start..((index + 1) * length / of).max(start + 1)
        };
        let cell = |row, column| {
            let lines = &self.cells[share(row, rows, self.cells.len())];
            let block = lines.iter().flat_map(|line| &line[share(column, columns, line.len())]).copied();
            if self.shrinking == Shrinking::Means { mean(block) } else { farthest(typical, block) }
        };
        (0..rows).map(|row| (0..columns).map(|column| cell(row, column)).collect()).collect()
    }

    /// Where a value lies on the colour scale, from 0 to 1.
    pub fn level(&self, value: f64) -> f64 {
        let (low, high) = self.range;
        if low < high { ((value - low) / (high - low)).clamp(0.0, 1.0) } else { 0.0 * value + 0.5 }
    }
}

fn mean(values: impl Iterator<Item = f64>) -> f64 {
    values.zip(1..).fold(0.0, |mean, (value, count)| mean + (value - mean) / f64::from(count))
}

/// The finite value that is farthest from `typical`, or NaN.
fn farthest(typical: f64, values: impl IntoIterator<Item = f64>) -> f64 {
    let finite = values.into_iter().filter(|value| value.is_finite());
    finite.max_by(|a, b| (a - typical).abs().total_cmp(&(b - typical).abs())).unwrap_or(f64::NAN)
}
