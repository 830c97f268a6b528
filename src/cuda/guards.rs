//! Where the guard pass meets loading, launching and waiting.

use super::module::Function;
use crate::base::Result;
use crate::device::{Board, Image, Launch, Outcome};
use std::sync::Arc;

pub struct Guards {
    _board_address: u64,
}

impl Guards {
    pub fn new(board_address: u64) -> Self {
        Self { _board_address: board_address }
    }

    /// The PTX to hand to the driver.
    pub fn instrument(&mut self, _module: u32, image: &Image) -> Result<Arc<str>> {
        Ok(image.ptx.clone())
    }

    pub fn forget(&mut self, _module: u32) {}

    /// The launch's parameters, followed by those of the guards.
    pub fn parameters<'a>(&'a mut self, _: &Function, _id: u64, launch: &'a Launch, _live: bool) -> Result<&'a [u8]> {
        Ok(&launch.params)
    }

    /// The step whose fault is on the board.
    pub fn faulty_step(&self, _board: &Board) -> Option<u64> {
        None
    }

    /// Takes the fault and the count of dropped prints off the board.
    pub fn collect(&mut self, _board: &Board) -> Outcome {
        Outcome::default()
    }
}
