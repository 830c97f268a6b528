//! What `assert_eq` and `assert_close` decide and report.

use super::graph::Operand;
use super::layout::Shape;
use super::op::Op;
use super::pattern::Pattern;
use super::print::element_text;
use super::scale::{self, Scales, Tiers};
use super::{Array, HostArray, Reduction};
use crate::base::text::count;
use crate::base::{DType, Error, ErrorKind, Result, Scalar};
use smallvec::smallvec;

/// Larger arrays are compared on their device, and read back only to describe a failure.
const MOST_READ_BACK: usize = 1 << 16;

pub enum Comparand {
    Array(Array),
    /// A list, or a number, which has no axes.
    Values {
        shape: Shape,
        values: Vec<Scalar>,
    },
}

#[derive(Clone, Copy)]
pub enum Tolerance {
    Exact,
    /// `|got - want| <= atol + rtol * |want|`. What is left out is chosen to suit the types and the values.
    Close {
        rtol: Option<f64>,
        atol: Option<f64>,
    },
}

/// Fails with an `assert` error that starts with `label`, unless the two agree. A number agrees with each element.
pub fn compare(got: &Comparand, want: &Comparand, tolerance: Tolerance, label: &str) -> Result<()> {
    compare_with_hint(got, want, tolerance, label, &|_| None)
}

/// `hint` gives a last note, from the index of the first element that differs.
pub fn compare_with_hint(
    got: &Comparand,
    want: &Comparand,
    tolerance: Tolerance,
    label: &str,
    hint: &dyn Fn(&[usize]) -> Option<String>,
) -> Result<()> {
    let failure = |what: String| Error::new(ErrorKind::Assert, format!("{label}: {what}"));
    let shape = if got.is_number() { want.shape() } else { got.shape() };
    if shape != want.shape() && !want.is_number() {
        return Err(failure(format!("got the shape {shape:?}, but want {:?}", want.shape())));
    }
    let (rtol, atol) = match tolerance {
        Tolerance::Exact => (0.0, Some(0.0)),
        Tolerance::Close { rtol, atol } => (rtol.unwrap_or(got.default_rtol().max(want.default_rtol())), atol),
    };
    let counts = if atol.is_none() && rtol > 0.0 { want.count_magnitudes()? } else { Vec::new() };
    let tiers = Tiers::of(&counts, rtol);
    if agree_on_device(got, want, rtol, atol.unwrap_or(rtol * tiers.least_scale()))? {
        return Ok(());
    }
    let (rounds, want_shape) = (matches!(tolerance, Tolerance::Exact), want.shape());
    let (got, want) = (got.read(want, rounds)?, want.read(got, rounds)?);
    let wanted = |flat| want.at(flat).to_f64();
    let mut scales = Scales::new(&tiers, want_shape, &wanted);
    let size: usize = shape.iter().product();
    let is_allowed = |flat, beyond_rtol: f64| match atol {
        Some(atol) => beyond_rtol <= atol,
        None => rtol > 0.0 && scales.reaches(flat, beyond_rtol / rtol),
    };
    let Some(summary) = Mismatches::find(&got, &want, shape, rtol, is_allowed) else { return Ok(()) };
    let atol = atol.unwrap_or_else(|| rtol * scales.at(summary.first));
    let place = |flat: usize| {
        if shape.is_empty() { String::new() } else { format!(" at {:?}", unflatten(flat, shape).as_slice()) }
    };
    let values = |flat: usize| format!("got {}, want {}", got.text(flat), want.text(flat));
    let headline = match shape {
        [] => values(0),
        _ => {
            let (share, verb) = (count(size as u64, "element"), if summary.count == 1 { "differs" } else { "differ" });
            format!("{} of {share} {verb}, the first{}: {}", summary.count, place(summary.first), values(summary.first))
        }
    };
    let worst =
        [("absolute", summary.absolute), ("relative", summary.relative)].into_iter().filter_map(|(name, worst)| {
            let (error, flat) = worst?;
            let details = if shape.is_empty() { String::new() } else { format!("{}: {}", place(flat), values(flat)) };
            Some(format!("the worst {name} error is {}{details}", rounded(error)))
        });
    let allowed = (!rounds).then(|| format!("allowed: {} + {} * |want|", rounded(atol), rounded(rtol)));
    Err(failure(headline)
        .notes(summary.pattern.describe())
        .notes(worst)
        .notes(allowed)
        .notes(hint(&unflatten(summary.first, shape))))
}

impl Comparand {
    pub(super) fn shape(&self) -> &[usize] {
        match self {
            Self::Array(array) => array.shape(),
            Self::Values { shape, .. } => shape,
        }
    }

    pub(super) fn is_number(&self) -> bool {
        matches!(self, Self::Values { shape, .. } if shape.is_empty())
    }

    /// A script's floats count as `f32`, since they mostly come from such arrays or are typed with few digits.
    fn default_rtol(&self) -> f64 {
        let dtype = match self {
            Self::Array(array) => array.dtype,
            Self::Values { values, .. } => super::list_type(values),
        };
        match dtype {
            DType::F8E5M2 => 0.25,
            DType::F8E4M3 => 0.125,
            DType::BF16 => 1.6e-2,
            DType::F16 => 2e-3,
            DType::F32 => 1e-5,
            DType::F64 => 1e-12,
            _ => 0.0,
        }
    }

    /// How many elements are in each of the classes of [`scale`].
    fn count_magnitudes(&self) -> Result<Vec<u64>> {
        if let Self::Array(array) = self
            && array.size() > MOST_READ_BACK
        {
            let operands = smallvec![array.clone().into(), Operand::i64(scale::CLASS_SHIFT)];
            let class = Op::Code("u64(__double_as_longlong(f64($0))) << 1 >> ($1 + 1)");
            let counts = array.backend().apply(class, DType::I32, operands)?.count_numbers(scale::CLASSES)?;
            return Ok(bytemuck::pod_collect_to_vec(&counts.to_host()?.bytes));
        }
        let (side, mut counts) = (self.read(self, false)?, vec![0; scale::CLASSES]);
        (0..self.shape().iter().product()).for_each(|flat| counts[scale::class_of(side.at(flat).to_f64())] += 1);
        Ok(counts)
    }

    /// With `rounds`, a script's floats are rounded as `other` would store them, so that 0.1 equals an `f32` 0.1.
    pub(super) fn read(&self, other: &Self, rounds: bool) -> Result<Side> {
        Ok(match (self, other) {
            (Self::Array(array), _) => Side::Array(array.to_host()?),
            (Self::Values { values, .. }, Self::Array(Array { dtype, .. })) if rounds && dtype.is_float() => {
                let stored = |value: &Scalar| value.to_bits(*dtype).filter(|_| matches!(value, Scalar::Float(_)));
                let rounded =
                    values.iter().map(|value| stored(value).map_or(*value, |bits| Scalar::from_bits(bits, *dtype)));
                Side::Values(rounded.collect(), *dtype)
            }
            (Self::Values { values, .. }, _) => Side::Values(values.clone(), DType::F64),
        })
    }
}

/// True only if it is sure.
fn agree_on_device(got: &Comparand, want: &Comparand, rtol: f64, atol: f64) -> Result<bool> {
    let Comparand::Array(got) = got else { return Ok(false) };
    let want = match want {
        _ if got.size() <= MOST_READ_BACK => return Ok(false),
        Comparand::Array(want) if got.backend().check_owns(want).is_ok() => want.clone().into(),
        Comparand::Values { shape, values } if shape.is_empty() && values[0].to_f64().abs() < 2f64.powi(53) => {
            Operand::constant(values[0], DType::F64)
        }
        _ => return Ok(false),
    };
    let [rtol, atol] = [rtol, atol].map(|number| Operand::constant(Scalar::Float(number), DType::F64));
    let operands = smallvec![got.clone().into(), want, rtol, atol];
    let agreeing = got.backend().apply(Op::Code("op::surely_agree($0, $1, $2, $3)"), DType::Bool, operands)?;
    Ok(agreeing.reduce_all(Reduction::All)? == Scalar::Bool(true))
}

/// A comparand on the host.
pub(super) enum Side {
    Array(HostArray),
    /// With the type that decides their digits in a message.
    Values(Vec<Scalar>, DType),
}

impl Side {
    pub(super) fn at(&self, flat: usize) -> Scalar {
        match self {
            Self::Array(array) => array.scalar(flat),
            Self::Values(values, _) => values[flat.min(values.len() - 1)],
        }
    }

    fn text(&self, flat: usize) -> String {
        let (Self::Array(HostArray { dtype, .. }) | Self::Values(_, dtype)) = self;
        let value = self.at(flat);
        element_text(value, if value.to_bits(*dtype).is_some() { *dtype } else { DType::F64 })
    }
}

struct Mismatches {
    count: usize,
    first: usize,
    pattern: Pattern,
    /// The worst errors among them, and where they are. NaN has none.
    absolute: Option<(f64, usize)>,
    relative: Option<(f64, usize)>,
}

impl Mismatches {
    /// `is_allowed` judges an element by how far its error exceeds `rtol * |want|`.
    fn find(
        got: &Side,
        want: &Side,
        shape: &[usize],
        rtol: f64,
        mut is_allowed: impl FnMut(usize, f64) -> bool,
    ) -> Option<Self> {
        let mut found = None;
        for flat in 0..shape.iter().product() {
            let (got, want) = (got.at(flat), want.at(flat));
            let (error, scale) = (distance(got, want), want.to_f64().abs());
            if error == 0.0 || (error.is_finite() && (error <= rtol * scale || is_allowed(flat, error - rtol * scale)))
            {
                continue;
            }
            let found = found.get_or_insert_with(|| Self {
                count: 0,
                first: flat,
                pattern: Pattern::new(shape),
                absolute: None,
                relative: None,
            });
            found.count += 1;
            found.pattern.add(flat);
            for (worst, error) in [(&mut found.absolute, error), (&mut found.relative, error / scale)] {
                if error > worst.map_or(0.0, |(so_far, _)| so_far) {
                    *worst = Some((error, flat));
                }
            }
        }
        found
    }
}

/// Exact for integers of any size. NaN is no distance from NaN, nor an infinity from itself.
pub(super) fn distance(got: Scalar, want: Scalar) -> f64 {
    let (x, y) = (got.to_f64(), want.to_f64());
    match (got, want) {
        (Scalar::Float(_), Scalar::Float(_)) if x == y || (x.is_nan() && y.is_nan()) => 0.0,
        (Scalar::Float(_), Scalar::Float(_)) => (x - y).abs(),
        _ => got
            .whole()
            .zip(want.whole())
            .filter(|_| x.abs().max(y.abs()) < 1e30)
            .map_or((x - y).abs(), |(x, y)| x.abs_diff(y) as f64),
    }
}

pub fn unflatten(mut flat: usize, shape: &[usize]) -> Shape {
    let mut index = Shape::from_slice(shape);
    for position in index.iter_mut().rev() {
        (*position, flat) = (flat % *position, flat / *position);
    }
    index
}

/// To three digits.
fn rounded(number: f64) -> String {
    format!("{:?}", format!("{number:.2e}").parse().unwrap_or(number))
}
