//! How far one array is from another, as figures.

use super::compare::{distance, unflatten};
use super::{Comparand, Shape};
use crate::base::{DType, Result, Scalar};
use crate::fail;

#[derive(Default)]
pub struct Deviation {
    pub max_abs: f64,
    pub max_rel: f64,
    pub max_ulp: i64,
    pub mean_abs: f64,
    pub differing: usize,
    pub first: Option<Shape>,
}

impl Deviation {
    /// A number is compared with each element.
    pub fn of(got: &Comparand, want: &Comparand) -> Result<Self> {
        let shape = if got.is_number() { want.shape() } else { got.shape() };
        if shape != want.shape() && !want.is_number() {
            fail!(Shape, "cannot compare the shape {shape:?} with {:?}", want.shape());
        }
        let floats = [got, want].into_iter().filter_map(|side| match side {
            Comparand::Array(array) => Some(array.dtype).filter(|dtype| dtype.is_float()),
            Comparand::Values { .. } => None,
        });
        let steps_from_one_to_two = |dtype: &DType| steps_between(Scalar::Float(1.0), Scalar::Float(2.0), Some(*dtype));
        let coarsest = floats.min_by_key(steps_from_one_to_two);
        let (size, mut found) = (shape.iter().product::<usize>(), Self::default());
        let (got, want) = (got.read(want, true)?, want.read(got, true)?);
        for flat in 0..size {
            let (got, want) = (got.at(flat), want.at(flat));
            let or_infinite = |error: f64| if error.is_nan() { f64::INFINITY } else { error };
            let error = or_infinite(distance(got, want));
            if error > 0.0 {
                found.first.get_or_insert_with(|| unflatten(flat, shape));
                found.differing += 1;
                found.mean_abs += error / size as f64;
                found.max_abs = found.max_abs.max(error);
                found.max_rel = found.max_rel.max(or_infinite(error / want.to_f64().abs()));
                found.max_ulp = found.max_ulp.max(steps_between(got, want, coarsest).unwrap_or(i64::MAX));
            }
        }
        Ok(found)
    }
}

/// `None` where there is no end to them. Without a type, a script's floats count as `f64`.
fn steps_between(got: Scalar, want: Scalar, dtype: Option<DType>) -> Option<i64> {
    let has_float = [got, want].iter().any(|value| matches!(value, Scalar::Float(_)));
    let rank = |value: Scalar| match dtype.or(has_float.then_some(DType::F64)) {
        None => value.whole(),
        Some(_) if value.to_f64().is_nan() => None,
        Some(dtype) => {
            let magnitude = i128::from(Scalar::Float(value.to_f64().abs()).to_bits(dtype)?);
            Some(if value.to_f64() < 0.0 { -magnitude } else { magnitude })
        }
    };
    rank(got)?.abs_diff(rank(want)?).try_into().ok()
}
