//! Declarations of variables, parameters and registers.

use super::Names;
use super::tokens::Tokens;
use crate::base::{Result, Space};
use crate::ptx::{Operand, Relocation, Variable, space_named, type_bytes};

/// The words before a name: `.shared .align 4 .b8`.
pub struct Declaration<'a> {
    /// `None` for registers.
    space: Option<Space>,
    align: Option<u32>,
    pub ty: &'a str,
    lanes: u32,
}

impl<'a> Declaration<'a> {
    pub fn read(tokens: &mut Tokens<'a>) -> Result<Self> {
        let mut declaration = Self { space: None, align: None, ty: "", lanes: 1 };
        let mut describes_pointee = false;
        while let Some(word) = tokens.dotted() {
            match word {
                "ptr" => describes_pointee = true,
                "align" if describes_pointee => _ = tokens.count()?,
                "align" => declaration.align = Some(tokens.count()?.max(1)),
                "attribute" => _ = tokens.through(')'),
                "v2" => declaration.lanes = 2,
                "v4" => declaration.lanes = 4,
                _ if word == "pred" || type_bytes(word).is_some() => declaration.ty = word,
                _ => declaration.space = declaration.space.or(space_named(word)),
            }
        }
        Ok(declaration)
    }

    pub fn is_register(&self) -> bool {
        self.space.is_none()
    }

    /// Reads a name with its dimensions and initial value, which may hold the addresses of `globals`.
    pub fn variable(&self, tokens: &mut Tokens, globals: &Names) -> Result<Variable> {
        let (Some(space), Some(scalar_bytes)) = (self.space, type_bytes(self.ty)) else {
            return Err(tokens.expected("a variable in memory"));
        };
        let name = tokens.name()?.to_owned();
        let mut bytes = Some(u64::from(scalar_bytes * self.lanes));
        while tokens.accept("[") {
            let length = tokens.list("]", Tokens::integer)?.pop();
            bytes = bytes.zip(length).map(|(bytes, length)| bytes.saturating_mul(length.cast_unsigned()));
        }
        let align = self.align.unwrap_or(scalar_bytes * self.lanes);
        let mut variable = Variable { name, space, align, bytes, initial: Vec::new(), relocations: Vec::new() };
        if tokens.accept("=") {
            self.initial_value(tokens, globals, &mut variable, scalar_bytes as usize)?;
            variable.bytes = bytes.or(Some(variable.initial.len() as u64));
        }
        Ok(variable)
    }

    fn initial_value(&self, tokens: &mut Tokens, globals: &Names, variable: &mut Variable, width: usize) -> Result<()> {
        if tokens.accept("{") {
            return tokens.list("}", |tokens| self.initial_value(tokens, globals, variable, width)).map(drop);
        }
        let offset = variable.initial.len() as u64;
        let mut bits = 0;
        if tokens.at_name() {
            variable.relocations.push(relocation(tokens, globals, offset, 0..width.min(8) as u8)?);
        } else {
            bits = self.bits_of(tokens.constant()?);
            if tokens.accept("(") {
                let byte = (std::mem::take(&mut bits).trailing_zeros() / 8).min(7) as u8;
                variable.relocations.push(relocation(tokens, globals, offset, byte..byte + 1)?);
                tokens.expect(")")?;
            }
        }
        variable.initial.extend(&u128::from(bits).to_le_bytes()[..width]);
        Ok(())
    }

    fn bits_of(&self, constant: Operand) -> u64 {
        match (constant, self.ty) {
            (Operand::F64(bits), "f32") => (f64::from_bits(bits) as f32).to_bits().into(),
            (Operand::F32(bits), "f64") => f64::from(f32::from_bits(bits)).to_bits(),
            (Operand::F32(bits), _) => bits.into(),
            (Operand::F64(bits), _) => bits,
            (Operand::Integer(value), _) => value.cast_unsigned(),
            _ => 0,
        }
    }
}

/// Reads `name+4` or `generic(name)+4`.
fn relocation(tokens: &mut Tokens, globals: &Names, offset: u64, bytes: std::ops::Range<u8>) -> Result<Relocation> {
    let mut name = tokens.name()?;
    if name == "generic" && tokens.accept("(") {
        name = tokens.name()?;
        tokens.expect(")")?;
    }
    let target = *globals.get(name).ok_or_else(|| tokens.expected(&format!("`{name}` to be declared")))?;
    Ok(Relocation { offset, bytes, target, addend: tokens.offset()? })
}
