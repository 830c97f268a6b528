use serde::{Deserialize, Serialize};
use std::fmt;

/// The size of a grid or block, or a position in one.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Dim3(pub [u32; 3]);

impl Dim3 {
    pub const ONE: Self = Self([1; 3]);

    pub fn linear(x: u32) -> Self {
        Self([x, 1, 1])
    }

    pub fn volume(self) -> u64 {
        self.0.iter().fold(1, |product, &side| product.saturating_mul(side.into()))
    }
}

impl fmt::Display for Dim3 {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let [x, y, z] = self.0;
        write!(f, "({x},{y},{z})")
    }
}
