//! The checks. Each observes the interpreter, which knows none of them.

mod bounds;
mod divergence;
mod places;
mod races;
mod traffic;
mod undefined;

use super::code::Kernel;
use super::module::Module;
use super::run::{Block, Observer};
use crate::device::{Checks, Launch};
use places::Places;
use std::rc::Rc;
use std::sync::LazyLock;

/// Whether our own kernels are checked for races and divergence, as in the tests. It slows array operations.
static CHECKS_BUILTINS: LazyLock<bool> =
    LazyLock::new(|| std::env::var_os("RHAI_CUDA_CHECK_BUILTINS").is_some_and(|value| value == "1"));

pub fn observers(kernel: &Kernel, launch: &Launch, module: &Module) -> Vec<Box<dyn Observer>> {
    if launch.checks == Checks::Off {
        return vec![Box::new(undefined::Writes)];
    }
    let places = Rc::new(Places::new(kernel, launch, module));
    let is_trusted = matches!(launch.checks, Checks::Builtin | Checks::BuiltinCopy) && !*CHECKS_BUILTINS;
    let mut observers: Vec<Box<dyn Observer>> = vec![Box::new(bounds::Bounds::new(places.clone()))];
    if !is_trusted {
        observers.push(Box::new(races::Races::new(places.clone(), kernel, launch)));
        observers.push(Box::new(divergence::Divergence::default()));
    }
    observers.push(Box::new(undefined::Undefined::new(places, launch.checks == Checks::BuiltinCopy)));
    if launch.checks == Checks::Traffic {
        observers.push(Box::new(traffic::Traffic::default()));
    }
    observers
}

/// An observer's state for a block that starts, which an earlier block in its seat may have left.
fn seat<'a, T: Default>(seats: &'a mut Vec<T>, block: &Block) -> &'a mut T {
    seats.resize_with(seats.len().max(block.seat + 1), T::default);
    &mut seats[block.seat]
}
