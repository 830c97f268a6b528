//! Between script values and arrays.

use crate::array::{Array, Backend, HostArray, MOST_AXES, Shape, Term, list_type};
use crate::base::text::count;
use crate::base::{DType, Error, ErrorKind, Result, Scalar};
use crate::fail;
use crate::script::argument::{self, describe, expected};
use crate::script::{Call, FromScript};
use rhai::Dynamic;
use std::collections::TryReserveError;
use std::sync::Arc;

/// A number or a `bool`, including the `u64` that [`from_scalar`] gives.
pub fn to_scalar(value: &Dynamic) -> Option<Scalar> {
    argument::scalar(value).or_else(|| value.read_lock::<u64>().map(|large| Scalar::Int((*large).into())))
}

/// An integer beyond Rhai's own stays exact, as a `u64`.
#[inline]
pub fn from_scalar(value: Scalar) -> Dynamic {
    match value {
        Scalar::Bool(value) => value.into(),
        Scalar::Int(value) => i64::try_from(value).map_or_else(|_| Dynamic::from(value as u64), Dynamic::from),
        Scalar::Float(value) => value.into(),
    }
}

/// The element of an array with no axes, and any other array as it is.
pub fn number_or_array(array: Array) -> Result<Dynamic> {
    if array.rank() == 0 { array.item().map(from_scalar) } else { Ok(Dynamic::from(array)) }
}

/// Nested lists, or a number if there are no axes.
pub fn to_lists(host: &HostArray) -> Result<Dynamic> {
    nest(&host.shape, &host.bytes, host.dtype).map_err(|_| {
        Error::new(
            ErrorKind::OutOfMemory,
            format!("the host has no room for {}{:?} as lists", host.dtype, &host.shape[..]),
        )
    })
}

fn nest(shape: &[usize], bytes: &[u8], dtype: DType) -> Result<Dynamic, TryReserveError> {
    let Some((&length, inner)) = shape.split_first() else { return Ok(from_scalar(Scalar::from_bytes(bytes, dtype))) };
    let mut list = rhai::Array::new();
    list.try_reserve_exact(length)?;
    match dtype {
        _ if !inner.is_empty() => {
            let part = bytes.len() / length.max(1);
            for index in 0..length {
                list.push(nest(inner, &bytes[index * part..][..part], dtype)?);
            }
        }
        // With the type as a constant, the commonest get a loop of their own.
        DType::F32 => append(&mut list, bytes, DType::F32),
        DType::I32 => append(&mut list, bytes, DType::I32),
        _ => append(&mut list, bytes, dtype),
    }
    Ok(Dynamic::from_array(list))
}

#[inline(always)]
fn append(list: &mut rhai::Array, bytes: &[u8], dtype: DType) {
    for element in bytes.chunks_exact(dtype.size()) {
        list.push(from_scalar(Scalar::from_bytes(element, dtype)));
    }
}

/// The shape and the elements of a number, or of nested lists of numbers.
pub fn flatten(value: &Dynamic) -> Result<(Shape, Vec<Scalar>)> {
    let (mut shape, mut values) = (Shape::new(), Vec::new());
    measure(value, &mut shape)?;
    for_each_number(value, &shape, &mut Vec::new(), &mut |number| {
        values.push(number);
        Ok(())
    })?;
    Ok((shape, values))
}

/// Nested lists in the type that `choose` picks. It sees only the values that decide a list's type.
fn to_host(list: &Dynamic, choose: impl Fn(&[Scalar]) -> DType) -> Result<HostArray> {
    let mut shape = Shape::new();
    measure(list, &mut shape)?;
    let (mut truth, mut float, mut integers) = (None, None, None::<[i128; 2]>);
    for_each_number(list, &shape, &mut Vec::new(), &mut |number| {
        match number {
            Scalar::Bool(_) => truth = Some(number),
            Scalar::Float(value) => float = Some(value),
            Scalar::Int(value) => {
                integers = Some(integers.map_or([value; 2], |[low, high]| [low.min(value), high.max(value)]))
            }
        }
        Ok(())
    })?;
    let deciding =
        truth.into_iter().chain(float.map(Scalar::Float)).chain(integers.into_iter().flatten().map(Scalar::Int));
    let mut host = HostArray::with_room(choose(&deciding.collect::<Vec<_>>()), shape.clone())?;
    for_each_number(list, &shape, &mut Vec::new(), &mut |number| host.push(number))?;
    Ok(host)
}

/// The shape that the first item of each list implies.
fn measure(value: &Dynamic, shape: &mut Shape) -> Result<()> {
    let Ok(list) = value.as_array_ref() else { return Ok(()) };
    if shape.len() == MOST_AXES {
        fail!(Shape, "the lists are nested more than {MOST_AXES} deep");
    }
    shape.push(list.len());
    list.first().map_or(Ok(()), |first| measure(first, shape))
}

fn for_each_number(
    value: &Dynamic,
    shape: &[usize],
    path: &mut Vec<usize>,
    visit: &mut impl FnMut(Scalar) -> Result<()>,
) -> Result<()> {
    match (shape, value.as_array_ref()) {
        ([], Err(_)) if let Some(number) = to_scalar(value) => visit(number),
        ([length, inner @ ..], Ok(list)) if list.len() == *length => {
            list.iter().enumerate().try_for_each(|(index, item)| {
                // The commonest items are spared a call.
                match inner {
                    [] if item.is_float()
                        && let Ok(number) = item.as_float() =>
                    {
                        visit(Scalar::Float(number))
                    }
                    [] if let Ok(number) = item.as_int() => visit(Scalar::Int(number.into())),
                    _ => {
                        path.push(index);
                        for_each_number(item, inner, path, visit)?;
                        path.pop();
                        Ok(())
                    }
                }
            })
        }
        _ => Err(misfit(value, shape, path)),
    }
}

fn misfit(value: &Dynamic, shape: &[usize], path: &[usize]) -> Error {
    let place: String = path.iter().map(|index| format!("[{index}]")).collect();
    if !value.is_array() && to_scalar(value).is_none() {
        return expected("numbers", value)
            .notes((!path.is_empty()).then(|| format!("that is item {place} of the list")));
    }
    let first =
        shape.first().map_or("a number".into(), |length| format!("a list of {}", count(*length as u64, "item")));
    Error::new(
        ErrorKind::Shape,
        format!("the lists are ragged: item {place} is {}, but the first is {first}", describe(value)),
    )
}

/// A parameter that takes an array, a list or a number.
#[derive(Clone)]
pub enum ArrayLike {
    Array(Array),
    Number(Scalar),
    /// Of numbers, of lists, or of arrays to stack.
    List(Dynamic),
}

impl FromScript for ArrayLike {
    fn from_script(value: Dynamic) -> Result<Self> {
        match value.try_cast_result::<Array>() {
            Ok(array) => Ok(Self::Array(array)),
            Err(value) if value.is_array() => Ok(Self::List(value)),
            Err(value) => {
                to_scalar(&value).map(Self::Number).ok_or_else(|| expected("an array, a list or a number", &value))
            }
        }
    }

    fn from_receiver(value: &Dynamic) -> Result<Self> {
        argument::borrowed(value)
            .map_or_else(|| Self::from_script(value.flatten_clone()), |array| Ok(Self::Array(array)))
    }
}

impl ArrayLike {
    pub fn as_array(&self) -> Option<&Array> {
        if let Self::Array(array) = self { Some(array) } else { None }
    }

    /// An array as it is, and anything else on the current device.
    pub fn into_array(self, call: &Call) -> Result<Array> {
        match self {
            Self::Array(array) => Ok(array),
            other => other.upload(&call.workspace.backend()?, list_type),
        }
    }

    /// As [`ArrayLike::into_array`], but floats keep all their digits, as `f64`.
    pub fn into_exact_array(self, call: &Call) -> Result<Array> {
        match self {
            Self::Array(array) => Ok(array),
            other => Company::of(call, [&other])?.array(other),
        }
    }

    /// Itself if it is an array, or else the first array of a list of them.
    fn first_array(&self) -> Option<Array> {
        match self {
            Self::Array(array) => Some(array.clone()),
            Self::List(list) => argument::borrowed(list.as_array_ref().ok()?.first()?),
            Self::Number(_) => None,
        }
    }

    /// An array as it is, and anything else in the type that `choose` picks for its values.
    pub fn upload(self, backend: &Arc<Backend>, choose: impl Fn(&[Scalar]) -> DType + Copy) -> Result<Array> {
        match self {
            Self::Array(array) => Ok(array),
            Self::Number(value) => backend.full(&[], value, choose(&[value])),
            Self::List(list)
                if list.as_array_ref().is_ok_and(|items| items.first().is_some_and(Dynamic::is::<Array>)) =>
            {
                let parts = Vec::<Self>::from_script(list)?.into_iter().map(|part| part.upload(backend, choose));
                Array::stack(parts.collect::<Result<_>>()?, 0)
            }
            Self::List(list) => to_host(&list, choose)?.upload(backend),
        }
    }
}

/// The operands of one operation, which runs where its arrays are.
pub struct Company {
    pub backend: Arc<Backend>,
    /// Whether they are all numbers. Then so is the result.
    are_numbers: bool,
    /// Whether floats in a list keep all their digits: they meet no array, or one of `f64`.
    is_double: bool,
}

impl Company {
    pub fn of<'a>(call: &Call, operands: impl IntoIterator<Item = &'a ArrayLike, IntoIter: Clone>) -> Result<Self> {
        let mut operands = operands.into_iter();
        let mut arrays = operands.clone().filter_map(ArrayLike::as_array).peekable();
        let backend = arrays.peek().map_or_else(|| call.workspace.backend(), |array| Ok(array.backend().clone()))?;
        let is_double = match arrays.peek() {
            Some(_) => arrays.any(|array| array.dtype() == DType::F64),
            None => operands.clone().filter_map(ArrayLike::first_array).all(|array| array.dtype() == DType::F64),
        };
        Ok(Self { backend, are_numbers: operands.all(|operand| matches!(operand, ArrayLike::Number(_))), is_double })
    }

    /// For a function that makes arrays as `gpu` does: floats that meet no array become `f32`.
    pub fn as_gpu_does<'a>(call: &Call, operands: impl IntoIterator<Item = &'a ArrayLike>) -> Result<Self> {
        let operands: Vec<_> = operands.into_iter().collect();
        let has_arrays = operands.iter().any(|operand| operand.first_array().is_some());
        Self::of(call, operands).map(|company| Self { is_double: company.is_double && has_arrays, ..company })
    }

    pub fn array(&self, operand: ArrayLike) -> Result<Array> {
        operand.upload(&self.backend, |values| match list_type(values) {
            DType::F32 if self.is_double || self.are_numbers => DType::F64,
            DType::I32 if self.are_numbers => DType::I64,
            dtype => dtype,
        })
    }

    /// Numbers among themselves are computed in 64 bits, as in Rhai.
    pub fn term(&self, operand: ArrayLike) -> Result<Term> {
        match operand {
            ArrayLike::Number(value) if !self.are_numbers => Ok(Term::Scalar(value)),
            _ => self.array(operand).map(Term::Array),
        }
    }

    pub fn result(&self, array: Array) -> Result<Dynamic> {
        if self.are_numbers { number_or_array(array) } else { Ok(Dynamic::from(array)) }
    }
}

/// A value that is to be stored in `target`. The numbers in a list must fit its type.
pub fn stored_in(target: &Array, value: ArrayLike) -> Result<Term> {
    match value {
        ArrayLike::Number(value) => Ok(Term::Scalar(value)),
        _ => value.upload(target.backend(), |_| target.dtype()).map(Term::Array),
    }
}

/// A parameter that takes one value or a list of them.
pub struct OneOrMore<T>(pub Vec<T>);

impl<T: FromScript> FromScript for OneOrMore<T> {
    fn from_script(value: Dynamic) -> Result<Self> {
        if value.is_array() { Vec::from_script(value) } else { T::from_script(value).map(|one| vec![one]) }.map(Self)
    }
}

/// A parameter that takes a shape.
pub struct Lengths(pub Shape);

impl FromScript for Lengths {
    fn from_script(value: Dynamic) -> Result<Self> {
        let length =
            |number: Scalar| match number.whole().filter(|whole| *whole >= 0 && !matches!(number, Scalar::Bool(_))) {
                Some(whole) => Ok(whole.try_into().unwrap_or(usize::MAX)),
                None => fail!(Shape, "a length must be a whole number, 0 or more, not {number}"),
            };
        OneOrMore::from_script(value)?.0.into_iter().map(length).collect::<Result<_>>().map(Self)
    }
}

/// A parameter that takes an axis number. A float is refused, as it is more likely meant as an operand.
pub struct Axis(pub i64);

impl FromScript for Axis {
    fn from_script(value: Dynamic) -> Result<Self> {
        value.as_int().map(Self).map_err(|_| expected("an axis number such as 0 or -1", &value))
    }
}
