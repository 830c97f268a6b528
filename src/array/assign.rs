//! Writing into arrays.

use super::fuse::{Formula, Output};
use super::invocation::use_of;
use super::{Array, Term};
use crate::base::{Error, ErrorKind, Result};
use crate::runtime::Effect;

impl Array {
    /// Gives every element its value from `source`, which is broadcast and converted. The two may overlap.
    ///
    /// If `source` is the only handle of a pending array, it is computed straight into place.
    pub fn assign(&self, source: Self) -> Result<()> {
        if self.is_same_view(&source) {
            return Ok(());
        }
        self.backend().check_owns(&source)?;
        self.check_writable()?;
        let source = source.into_type(self.dtype)?.stretched_to(self.shape())?;
        if self.size() == 0 {
            return Ok(());
        }
        let buffer = self.storage.prepare_write_sparing(Some(&source.storage))?;
        let formula = Formula::of(&source)?;
        if !formula.overlaps(&use_of(buffer, self.dtype, &self.layout, Effect::Update), self.dtype, &self.layout) {
            return formula.store(buffer, self.as_output(), Effect::Update);
        }
        let detour = self.backend().uninitialized(self.dtype, self.shape())?;
        detour.initialize_with(&formula)?;
        Formula::of(&detour)?.store(buffer, self.as_output(), Effect::Update)
    }

    /// As [`Array::assign`], for a view of new memory that has the shape of `source`.
    pub(super) fn initialize(&self, source: Self) -> Result<()> {
        if self.size() > 0 {
            self.initialize_with(&Formula::of(&source.into_type(self.dtype)?)?)?;
        }
        Ok(())
    }

    pub(super) fn initialize_with(&self, formula: &Formula) -> Result<()> {
        formula.store(self.storage.compute()?, self.as_output(), Effect::Fresh)?;
        self.backend().checks.doubt(&self.storage, formula.doubts);
        Ok(())
    }

    /// As [`Array::assign`]. A number must fit the type.
    pub fn fill(&self, value: Term) -> Result<()> {
        self.assign(self.as_values(value)?)
    }

    /// What is to be stored in this array, as an array.
    pub(super) fn as_values(&self, value: Term) -> Result<Self> {
        match value {
            Term::Array(array) => Ok(array),
            Term::Scalar(value) => self.backend().full(&[], value, self.dtype),
        }
    }

    pub(super) fn as_output(&self) -> Output<'_> {
        Output { dtype: self.dtype, layout: &self.layout }
    }

    pub(super) fn check_writable(&self) -> Result<()> {
        if self.layout.is_broadcast() {
            return Err(Error::new(
                ErrorKind::Argument,
                "cannot write to a broadcast view, whose elements share memory",
            )
            .note("write to a .copy() of it"));
        }
        Ok(())
    }

    /// Broadcasts values that are to be stored, which may have extra axes of length 1 in front.
    pub(super) fn stretched_to(mut self, shape: &[usize]) -> Result<Self> {
        let given = self.layout.shape.clone();
        while self.rank() > shape.len() && self.shape()[0] == 1 {
            self.layout.select(0, 0);
        }
        self.broadcast_to(shape).map_err(|_| {
            Error::new(
                ErrorKind::Shape,
                format!("cannot assign values of the shape {given:?} to elements of the shape {shape:?}"),
            )
        })
    }
}
