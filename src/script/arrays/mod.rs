//! Arrays for scripts.

pub mod assertions;
pub mod convert;
pub mod create;
pub mod index;
pub mod inspect;
pub mod math;
pub mod operators;
pub mod reduce;
pub mod references;
pub mod views;
