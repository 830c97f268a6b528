//! C's `a + offset`, for a kernel's parameter.

use super::Array;
use crate::base::text::count;
use crate::base::{Error, ErrorKind, Result};

/// It points into an array's storage, all of which a kernel may reach.
#[derive(Clone)]
pub struct Pointer {
    /// All of the storage, as a vector.
    pub whole: Array,
    pub position: usize,
}

impl Pointer {
    /// To the first element of a view.
    pub fn to(view: Array) -> Result<Self> {
        let length = view.storage.compute()?.bytes() as usize / view.dtype.size();
        Ok(Self {
            position: view.layout.offset,
            whole: Array { layout: super::layout::Layout::dense(&[length]), ..view },
        })
    }

    /// As in C, it may end up just past the last element.
    pub fn moved(self, offset: i64) -> Result<Self> {
        let (length, position) = (self.whole.size(), self.position as i128 + i128::from(offset));
        if !(0..=length as i128).contains(&position) {
            let elements = count(length as u64, "element");
            let headline = format!("the offset {offset} points to position {position} of an array of {elements}");
            return Err(Error::new(ErrorKind::Index, headline).note("a pointer must stay within the array"));
        }
        Ok(Self { position: position as usize, ..self })
    }
}
