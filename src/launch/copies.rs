//! The memory that stands in for an argument during a launch, and what becomes of the kernel's writes to it.

use crate::array::{Array, Backend, Term};
use crate::base::{Error, ErrorKind, Result, ScriptLine};
use std::sync::Arc;

#[derive(Default)]
pub struct Copies {
    views: Vec<PackedView>,
    watched: Vec<Watched>,
}

/// A dense copy of a strided view.
struct PackedView {
    view: Array,
    dense: Array,
    is_written: bool,
    /// Its values before the launch, kept where another written argument shares its memory.
    before: Option<Array>,
}

/// A copy that the kernel may write, although the writes could not be kept.
struct Watched {
    copy: Array,
    before: Array,
    name: Arc<str>,
    what: Unwritable,
}

#[derive(Clone, Copy)]
pub enum Unwritable {
    List,
    RowPointers,
    Broadcast,
}

fn computed(array: Array) -> Result<Array> {
    array.backend().runtime().untimed(|| array.compute()).map(|()| array)
}

impl Copies {
    /// A view that is passed twice is packed once, so that the kernel sees its own writes through both pointers.
    pub fn pack(&mut self, view: &Array, name: &Arc<str>, is_written: bool) -> Result<&Array> {
        let index = self.views.iter().position(|copy| copy.view.is_same_view(view)).unwrap_or(self.views.len());
        if index == self.views.len() {
            view.compute()?;
            let dense = computed(view.packed()?)?;
            self.views.push(PackedView { view: view.clone(), dense, is_written: false, before: None });
        }
        if is_written && view.is_broadcast() {
            self.watch(&self.views[index].dense.clone(), name, Unwritable::Broadcast)?;
        } else {
            self.views[index].is_written |= is_written;
        }
        Ok(&self.views[index].dense)
    }

    /// Whether the code may write is known only roughly, so a change is looked for after the launch.
    pub fn watch(&mut self, copy: &Array, name: &Arc<str>, what: Unwritable) -> Result<()> {
        let before = computed(copy.clone().copy()?)?;
        self.watched.push(Watched { copy: copy.clone(), before, name: name.clone(), what });
        Ok(())
    }

    /// Called before the launch, with all the arguments that it may write.
    pub fn note_overlaps(&mut self, written: &[&Array]) -> Result<()> {
        for copy in self.views.iter_mut().filter(|copy| copy.is_written) {
            if written.iter().any(|other| other.shares_storage(&copy.view) && !other.is_same_view(&copy.view)) {
                copy.before = Some(computed(copy.dense.clone().copy()?)?);
            }
        }
        Ok(())
    }

    pub fn write_back(self, backend: &Backend, kernel: &str, line: ScriptLine) -> Result<()> {
        for PackedView { view, dense, before, .. } in self.views.into_iter().filter(|copy| copy.is_written) {
            backend.runtime().untimed(|| match before {
                // Writing back all of it would undo what the kernel wrote through the other argument.
                Some(before) => {
                    let is_changed = differing(dense.clone(), before)?;
                    view.assign(view.backend().select(is_changed.into(), dense.into(), view.clone().into())?)
                }
                None => view.assign(dense),
            })?;
        }
        for Watched { copy, before, name, what } in self.watched {
            backend.runtime().untimed(|| differing(copy, before)?.expect_none(what.refusal(kernel, &name)))?;
            backend.place_latest_check(|| line.clone());
        }
        Ok(())
    }
}

/// Bits are compared, since NaN equals nothing and -0 equals 0.
fn differing(after: Array, before: Array) -> Result<Array> {
    let (backend, bits) = (after.backend().clone(), after.dtype().bits());
    backend.call("!=", [Term::from(after.view(bits)?), Term::from(before.view(bits)?)])
}

impl Unwritable {
    fn refusal(self, kernel: &str, name: &str) -> Error {
        let (deed, advice) = match self {
            Self::List => (format!("wrote to {name}, which is a list or a string"), "pass an array: gpu(list)"),
            Self::Broadcast => (format!("wrote to {name}, whose elements share memory"), "pass a .copy() of the view"),
            Self::RowPointers => (
                format!("changed the row pointers of {name}, which an array cannot keep"),
                "swap the rows' elements, or keep their order in an array of indices",
            ),
        };
        Error::new(ErrorKind::Argument, format!("{kernel} {deed}")).note(advice)
    }
}
