//! What a script can pass to a kernel.

use crate::array::{Array, Backend, Pointer, TensorMap, Texture, list_type};
use crate::base::text::count;
use crate::base::{Result, Scalar};
use crate::compile::ArgumentKind;
use std::sync::Arc;

#[derive(Clone)]
pub enum Value {
    Null,
    Number(Scalar),
    Array(Array),
    Pointer(Box<Pointer>),
    Texture(Box<Texture>),
    TensorMap(Box<TensorMap>),
    Text(String),
    List(Vec<Value>),
    Map(Vec<(String, Value)>),
    /// Anything else, described.
    Other(String),
}

impl Value {
    pub(super) fn describe(&self) -> String {
        match self {
            Self::Null => "()".into(),
            Self::Number(Scalar::Bool(value)) => value.to_string(),
            Self::Number(number) => format!("the number {number}"),
            Self::Array(array) => format!("an array of {}", array.dtype()),
            Self::Pointer(pointer) => format!("a pointer to {}", pointer.whole.dtype()),
            Self::Texture(_) => "a texture".into(),
            Self::TensorMap(_) => "a tensor map".into(),
            Self::Text(_) => "a string".into(),
            Self::List(items) => format!("a list of {}", count(items.len() as u64, "item")),
            Self::Map(_) => "a map".into(),
            Self::Other(description) => description.clone(),
        }
    }

    /// What a template's arguments are deduced from.
    pub(super) fn kind(&self) -> ArgumentKind {
        match self {
            Self::Number(Scalar::Bool(_)) => ArgumentKind::Bool,
            Self::Number(Scalar::Int(value)) => ArgumentKind::Integer(*value as i64),
            Self::Number(Scalar::Float(_)) => ArgumentKind::Float,
            Self::Array(array) => ArgumentKind::Array(array.dtype()),
            Self::Pointer(pointer) => ArgumentKind::Array(pointer.whole.dtype()),
            Self::List(items) => match items.first() {
                Some(Self::Array(row)) => ArgumentKind::Rows(row.dtype()),
                Some(Self::Pointer(row)) => ArgumentKind::Rows(row.whole.dtype()),
                _ => self.numbers().map_or(ArgumentKind::Other, |numbers| ArgumentKind::Array(list_type(&numbers))),
            },
            _ => ArgumentKind::Other,
        }
    }

    /// The numbers of a list, or of lists nested to one shape, in order.
    pub(super) fn numbers(&self) -> Option<Vec<Scalar>> {
        let mut level = vec![self];
        while let Some(Self::List(first)) = level.first() {
            let rows = level.iter().map(|row| match row {
                Self::List(items) if items.len() == first.len() => Some(items),
                _ => None,
            });
            level = rows.collect::<Option<Vec<_>>>()?.into_iter().flatten().collect();
        }
        level.into_iter().map(|item| if let Self::Number(number) = item { Some(*number) } else { None }).collect()
    }

    fn for_each_array<'a>(&'a self, visit: &mut impl FnMut(&'a Array) -> Result<()>) -> Result<()> {
        match self {
            Self::Array(array) => visit(array),
            Self::Pointer(pointer) => visit(&pointer.whole),
            Self::Texture(texture) => visit(&texture.texels),
            Self::TensorMap(map) => visit(&map.array),
            Self::List(items) => items.iter().try_for_each(|item| item.for_each_array(visit)),
            Self::Map(fields) => fields.iter().try_for_each(|(_, field)| field.for_each_array(visit)),
            _ => Ok(()),
        }
    }
}

pub fn common_backend(values: &[Value]) -> Result<Option<&Arc<Backend>>> {
    let mut common: Option<&Arc<Backend>> = None;
    for value in values {
        value.for_each_array(&mut |array| common.get_or_insert(array.backend()).check_owns(array))?;
    }
    Ok(common)
}
