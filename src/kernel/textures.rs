//! Whether a launch's textures are of the kinds that its kernel reads. A GPU would return nonsense for the others.

use crate::base::{Error, ErrorKind, Result};
use crate::ptx::{self, TextureRead};

/// The ways in which a kernel reads textures, unless one of them is a way that no script can serve.
pub fn reads_of(ptx: &str, entry: &str, name: &str) -> Result<Vec<TextureRead>> {
    let module = ptx::parse(ptx)?;
    let kernel = module.functions.iter().filter(|function| function.name == entry);
    let read = |instruction: &ptx::Instruction| {
        instruction.texture_read().ok_or_else(|| {
            let spelt = format!("{}.{}", instruction.opcode, instruction.modifiers.join("."));
            let headline = format!("{name} reads a kind of texture that a script cannot supply yet, with {spelt}");
            Error::new(ErrorKind::Argument, headline).note("texture(a) serves tex2D and tex1Dfetch")
        })
    };
    kernel.flat_map(|kernel| module.texture_instructions(kernel)).map(read).collect()
}

/// Which texture an instruction reads is known only as it runs, so it is enough that each has some match.
pub fn check(name: &str, reads: &[TextureRead], given: &[TextureRead]) -> Result<()> {
    let Some(read) = reads.iter().find(|read| !given.contains(read)) else { return Ok(()) };
    let cure = match given.iter().any(|texture| texture.is_2d == read.is_2d) {
        false => "tex2D reads a matrix, and tex1Dfetch a vector",
        true => "convert the array with .astype; as_float: true reads 8-bit and 16-bit integers as floats",
    };
    Err(Error::new(ErrorKind::Argument, format!("{name} uses {read}, but got a texture for {}", given[0])).note(cure))
}
