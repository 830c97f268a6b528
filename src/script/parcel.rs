//! Script values and errors as plain data, on their way from one task to the others.

use super::argument::expected;
use super::json::{DEEPEST, too_deep};
use super::tuning::Tuning;
use super::{Call, error, records};
use crate::array::Array;
use crate::base::{DType, Result};
use crate::measure::Measurement;
use rhai::{Dynamic, EvalAltResult, Map, Position};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub enum Parcel {
    Unit,
    Bool(bool),
    Int(i64),
    Unsigned(u64),
    Float(f64),
    Char(char),
    Text(String),
    Blob(Vec<u8>),
    List(Vec<Parcel>),
    Map(Vec<(String, Parcel)>),
    Array(DType, Vec<usize>, Vec<u8>),
    Measurement(Measurement),
    Tuning(Tuning),
}

impl Parcel {
    /// Arrays are read back now.
    pub fn of(value: &Dynamic) -> Result<Self> {
        Self::at_depth(value, 0)
    }

    fn at_depth(value: &Dynamic, depth: usize) -> Result<Self> {
        if depth > DEEPEST {
            return Err(too_deep());
        }
        let inner = |item| Self::at_depth(item, depth + 1);
        if let Ok(list) = value.as_array_ref() {
            return list.iter().map(|item| Self::at_depth(item, depth + 1)).collect::<Result<_>>().map(Self::List);
        }
        if let Ok(map) = value.as_map_ref() {
            let fields = map.iter().map(|(name, field)| Ok((name.to_string(), Self::at_depth(field, depth + 1)?)));
            return fields.collect::<Result<_>>().map(Self::Map);
        }
        if let Some(array) = value.read_lock::<Array>() {
            return Ok(Self::Array(array.dtype(), array.shape().into(), array.to_host()?.bytes));
        }
        let simple = (value.is_unit().then_some(Self::Unit))
            .or_else(|| value.as_bool().ok().map(Self::Bool))
            .or_else(|| value.as_int().ok().map(Self::Int))
            .or_else(|| value.as_float().ok().map(Self::Float))
            .or_else(|| value.as_char().ok().map(Self::Char))
            .or_else(|| value.as_immutable_string_ref().ok().map(|text| Self::Text(text.to_string())))
            .or_else(|| value.as_blob_ref().ok().map(|blob| Self::Blob(blob.clone())))
            .or_else(|| value.read_lock::<u64>().map(|large| Self::Unsigned(*large)))
            .or_else(|| value.read_lock::<Measurement>().map(|it| Self::Measurement(it.clone())))
            .or_else(|| value.read_lock::<Tuning>().map(|it| Self::Tuning(it.clone())));
        match (simple, &records::plain(value)) {
            (Some(simple), _) => Ok(simple),
            (None, Some(plain)) => inner(plain),
            (None, None) => Err(expected("data that can go to another task", value)
                .note("that is numbers, strings, lists, maps, arrays, benchmarks, tunings and runs")),
        }
    }

    /// Arrays go to the current device.
    pub fn open(self, call: &Call) -> Result<Dynamic> {
        Ok(match self {
            Self::Unit => Dynamic::UNIT,
            Self::Bool(value) => value.into(),
            Self::Int(value) => value.into(),
            Self::Unsigned(value) => Dynamic::from(value),
            Self::Float(value) => value.into(),
            Self::Char(value) => value.into(),
            Self::Text(value) => value.into(),
            Self::Blob(value) => Dynamic::from_blob(value),
            Self::List(items) => items.into_iter().map(|item| item.open(call)).collect::<Result<_>>()?,
            Self::Map(fields) => {
                let fields = fields.into_iter().map(|(name, field)| Ok((name.into(), field.open(call)?)));
                fields.collect::<Result<Map>>()?.into()
            }
            Self::Array(dtype, shape, bytes) => {
                Dynamic::from(Array::from_bytes(&call.workspace.backend()?, dtype, &shape, &bytes)?)
            }
            Self::Measurement(value) => Dynamic::from(value),
            Self::Tuning(value) => Dynamic::from(value),
        })
    }
}

/// An error that `catch` could take, with the calls that led to it.
#[derive(Serialize, Deserialize)]
pub struct Raised {
    cause: Cause,
    line: u16,
    column: u16,
}

/// Lists Rhai's errors whose fields are plain data, to copy them both ways.
macro_rules! causes {
    ($($name:ident($($field:ident: $type:ty),*)),* $(,)?) => {
        #[derive(Serialize, Deserialize)]
        enum Cause {
            Thrown(Parcel),
            Call { function: String, source: String, inner: Box<Raised> },
            $($name($($type),*)),*
        }

        impl Cause {
            fn of(failure: &EvalAltResult) -> Self {
                match failure {
                    EvalAltResult::ErrorInFunctionCall(function, source, inner, _) => {
                        Self::Call { function: function.clone(), source: source.clone(), inner: Raised::of(inner).into() }
                    }
                    EvalAltResult::ErrorRuntime(thrown, _) if let Ok(parcel) = Parcel::of(thrown) => Self::Thrown(parcel),
                    $(EvalAltResult::$name($($field,)* _) => Self::$name($($field.to_owned()),*),)*
                    other => Self::Thrown(Parcel::Text(error::kind_and_message(other).1)),
                }
            }

            fn open(self, call: &Call, at: Position) -> Result<EvalAltResult> {
                Ok(match self {
                    Self::Thrown(parcel) => EvalAltResult::ErrorRuntime(parcel.open(call)?, at),
                    Self::Call { function, source, inner } => {
                        EvalAltResult::ErrorInFunctionCall(function, source, inner.open(call), at)
                    }
                    $(Self::$name($($field),*) => EvalAltResult::$name($($field,)* at),)*
                })
            }
        }
    };
}

causes!(
    ErrorArithmetic(text: String),
    ErrorArrayBounds(length: usize, index: i64),
    ErrorAssignmentToConstant(name: String),
    ErrorBitFieldBounds(length: usize, index: i64),
    ErrorDataRace(name: String),
    ErrorDotExpr(text: String),
    ErrorFor(),
    ErrorFunctionNotFound(signature: String),
    ErrorIndexingType(types: String),
    ErrorMismatchDataType(wanted: String, got: String),
    ErrorMismatchOutputType(wanted: String, got: String),
    ErrorModuleNotFound(name: String),
    ErrorNonPureMethodCallOnConstant(name: String),
    ErrorPropertyNotFound(name: String),
    ErrorStackOverflow(),
    ErrorStringBounds(length: usize, index: i64),
    ErrorUnboundThis(),
    ErrorVariableNotFound(name: String),
);

impl Raised {
    pub fn of(failure: &EvalAltResult) -> Self {
        let at = failure.position();
        Self {
            cause: Cause::of(failure),
            line: at.line().unwrap_or(0) as u16,
            column: at.position().unwrap_or(0) as u16,
        }
    }

    pub fn open(self, call: &Call) -> Box<EvalAltResult> {
        let at = if self.line == 0 { Position::NONE } else { Position::new(self.line, self.column) };
        self.cause.open(call, at).map_or_else(Into::into, Box::new)
    }
}
