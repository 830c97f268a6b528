//! Our types as scripts hold and show them.

use crate::base::{Dim3, Result, Table};
use rhai::{Dynamic, Map};
use std::any::TypeId;

/// A picture for a notebook.
#[derive(Clone, Debug, PartialEq)]
pub struct Image {
    pub png: Vec<u8>,
}

/// A type that scripts hold. Rhai clones it freely, so it should be a handle.
pub trait Value: Clone + Send + Sync + 'static {
    /// What `type_of` says.
    const NAME: &'static str;

    /// What `print`, string interpolation and the prompt show.
    fn text(&self) -> Result<String>;

    /// One line that reads nothing from the device, for `:vars`.
    fn summary(&self) -> String {
        Self::NAME.into()
    }

    /// What a notebook shows in place of the text.
    fn table(&self) -> Result<Option<Table>> {
        Ok(None)
    }

    /// What a notebook shows in place of the text and the table.
    fn image(&self) -> Result<Option<Image>> {
        Ok(None)
    }

    /// How a list that holds only values of this type shows, if as one table.
    fn list_table(_items: &[Self]) -> Option<Table> {
        None
    }
}

/// The methods of one [`Value`] type, on script values that are known to hold it.
#[derive(Clone)]
pub struct ValueType {
    pub id: TypeId,
    pub text: fn(&Dynamic) -> Result<String>,
    pub summary: fn(&Dynamic) -> String,
    pub table: fn(&Dynamic) -> Result<Option<Table>>,
    pub image: fn(&Dynamic) -> Result<Option<Image>>,
    pub list_table: fn(&[Dynamic]) -> Option<Table>,
}

impl ValueType {
    pub fn of<T: Value>() -> Self {
        Self {
            id: TypeId::of::<T>(),
            text: |value| value.clone_cast::<T>().text(),
            summary: |value| value.clone_cast::<T>().summary(),
            table: |value| value.clone_cast::<T>().table(),
            image: |value| value.clone_cast::<T>().image(),
            list_table: |items| T::list_table(&items.iter().map(Dynamic::clone_cast).collect::<Vec<T>>()),
        }
    }
}

/// A size or a position as the list of its x, y and z.
pub fn triple(sides: Dim3) -> Dynamic {
    Dynamic::from_iter(sides.0.map(i64::from))
}

pub fn map_of<'a>(fields: impl IntoIterator<Item = (&'a str, Dynamic)>) -> Map {
    fields.into_iter().map(|(name, value)| (name.into(), value)).collect()
}
