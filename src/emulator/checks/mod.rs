//! The checks. Each observes the interpreter, which knows none of them.

mod bounds;
mod places;

use super::code::Kernel;
use super::module::Module;
use super::run::Observer;
use crate::device::{Checks, Launch};
use places::Places;
use std::rc::Rc;

pub fn observers(kernel: &Kernel, launch: &Launch, module: &Module) -> Vec<Box<dyn Observer>> {
    if launch.checks == Checks::Off {
        return vec![];
    }
    let places = Rc::new(Places::new(kernel, launch, module));
    vec![Box::new(bounds::Bounds::new(places))]
}
