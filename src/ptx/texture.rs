//! How kernels read textures.

use super::{Function, Instruction, Module};
use std::fmt;

/// One of the two ways to read a texture that a script can supply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TextureRead {
    /// `tex2D` rather than `tex1Dfetch`.
    pub is_2d: bool,
    pub gives_floats: bool,
}

impl fmt::Display for TextureRead {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let function = if self.is_2d { "tex2D" } else { "tex1Dfetch" };
        write!(f, "{function} of {}", if self.gives_floats { "floats" } else { "integers" })
    }
}

impl Instruction {
    pub fn texture_read(&self) -> Option<TextureRead> {
        let words: Vec<&str> = self.modifiers.iter().map(String::as_str).collect();
        match (self.opcode.as_str(), &words[..], self.operands.len()) {
            ("tex", [axes @ "1d", "v4", result, "s32"] | [axes @ "2d", "v4", result, "f32"], 2)
                if ["f32", "u32", "s32"].contains(result) =>
            {
                Some(TextureRead { is_2d: *axes == "2d", gives_floats: *result == "f32" })
            }
            _ => None,
        }
    }
}

impl Module {
    /// The texture instructions of a kernel, and of the functions that it calls.
    pub fn texture_instructions<'a>(&'a self, kernel: &'a Function) -> impl Iterator<Item = &'a Instruction> {
        let instructions = self.reached_from(kernel).flat_map(Function::instructions);
        instructions.filter(|instruction| ["tex", "tld4", "txq"].contains(&instruction.opcode.as_str()))
    }
}
