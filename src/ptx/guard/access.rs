//! The bytes that an instruction touches.

use crate::base::{AccessKind, Space};
use crate::ptx::{Body, Instruction, Operand, matrix_shape, space_named};

/// `bytes` at `base + offset + scaled.0 * scaled.1`, if all `conditions` hold.
#[derive(Clone)]
pub struct Access {
    pub kind: AccessKind,
    pub space: Space,
    pub base: Operand,
    pub offset: i64,
    pub scaled: Option<(Operand, u32)>,
    pub bytes: u32,
    pub align: u32,
    pub conditions: Vec<Condition>,
}

#[derive(Clone)]
pub enum Condition {
    /// A predicate register, and whether it is negated.
    Predicate(u32, bool),
    NotZero(Operand),
    LaneBelow(u32),
}

/// An access whose length is known only at run time comes as its first and its last piece.
pub fn accesses(instruction: &Instruction, body: &Body) -> Vec<Access> {
    let found = match instruction.opcode.as_str() {
        "ld" | "ldu" => plain(instruction, AccessKind::Load),
        "st" => plain(instruction, AccessKind::Store),
        "atom" | "red" | "mbarrier" => plain(instruction, AccessKind::Atomic),
        "ldmatrix" => matrix_rows(instruction, AccessKind::Load),
        "stmatrix" => matrix_rows(instruction, AccessKind::Store),
        "wmma" => matrix_tile(instruction),
        "cp" if instruction.has("bulk") => bulk_copy(instruction),
        "cp" => async_copy(instruction, body),
        _ => None,
    };
    found.into_iter().flatten().filter(|access| access.space != Space::Param).collect()
}

impl Access {
    /// At the instruction's `nth` address, which is in the `nth` space that it names.
    fn at(instruction: &Instruction, nth: usize, kind: AccessKind, bytes: u32) -> Option<Self> {
        let mut addresses = instruction.operands.iter().filter(|operand| matches!(operand, Operand::Address(..)));
        let Operand::Address(base, offset) = addresses.nth(nth)? else { return None };
        let space =
            instruction.modifiers.iter().filter_map(|word| space_named(word)).nth(nth).unwrap_or(Space::Generic);
        let conditions = instruction.predicate.iter().map(|&(p, negated)| Condition::Predicate(p, negated)).collect();
        Some(Self {
            kind,
            space,
            base: (**base).clone(),
            offset: *offset,
            scaled: None,
            bytes,
            align: bytes,
            conditions,
        })
    }

    fn when(mut self, condition: Condition) -> Self {
        self.conditions.push(condition);
        self
    }

    /// This piece, and the one that ends `length` bytes from its start.
    fn spanning(self, length: &Operand) -> [Self; 2] {
        let first = self.when(Condition::NotZero(length.clone()));
        let offset = first.offset.wrapping_sub(first.bytes.into());
        [first.clone(), Self { offset, scaled: Some((length.clone(), 1)), align: 1, ..first }]
    }
}

/// The number in a modifier such as `v4` or `x2`.
fn numbered(instruction: &Instruction, letter: char) -> Option<u32> {
    instruction
        .modifiers
        .iter()
        .find_map(|word| word.strip_prefix(letter)?.parse().ok().filter(|n| (1..=8).contains(n)))
}

fn plain(instruction: &Instruction, kind: AccessKind) -> Option<Vec<Access>> {
    let bytes = instruction.element_bytes()? * numbered(instruction, 'v').unwrap_or(1);
    Some(vec![Access::at(instruction, 0, kind, bytes)?])
}

/// Eight lanes for each matrix name a row of 16 bytes. The others' addresses are not used.
fn matrix_rows(instruction: &Instruction, kind: AccessKind) -> Option<Vec<Access>> {
    let matrices = numbered(instruction, 'x').filter(|_| instruction.has("m8n8"))?;
    Some(vec![Access::at(instruction, 0, kind, 16)?.when(Condition::LaneBelow(8 * matrices))])
}

/// The first and last rows, or columns, of a `wmma` fragment.
fn matrix_tile(instruction: &Instruction) -> Option<Vec<Access>> {
    let [m, n, k] = instruction.modifiers.iter().find_map(|word| matrix_shape(word))?;
    let (rows, columns) = match instruction.modifiers.get(1)?.as_str() {
        "a" => (m, k),
        "b" => (k, n),
        _ => (m, n),
    };
    let (lines, length) = if instruction.has("row") { (rows, columns) } else { (columns, rows) };
    let element = instruction.element_bytes()?;
    let kind = if instruction.has("load") { AccessKind::Load } else { AccessKind::Store };
    let first = Access { align: element, ..Access::at(instruction, 0, kind, length * element)? };
    let stride = instruction.operands.get(2).cloned().unwrap_or(Operand::Integer(length.into()));
    Some(vec![first.clone(), Access { scaled: Some((stride, (lines - 1) * element)), ..first }])
}

/// `cp.async [to], [from], size`, perhaps with a smaller size to read, or a predicate that says to read nothing.
fn async_copy(instruction: &Instruction, body: &Body) -> Option<Vec<Access>> {
    let [_, _, Operand::Integer(size @ (4 | 8 | 16)), rest @ ..] = instruction.operands.as_slice() else { return None };
    let to = Access::at(instruction, 0, AccessKind::Store, *size as u32)?;
    let from = Access::at(instruction, 1, AccessKind::Load, *size as u32)?;
    let without_cache_policy = &rest[..rest.len().saturating_sub(instruction.has("L2::cache_hint").into())];
    let mut found = match without_cache_policy.first() {
        None => vec![from],
        Some(Operand::Integer(read)) if read == size => vec![from],
        Some(&Operand::Not(skip)) => vec![from.when(Condition::Predicate(skip, false))],
        Some(&Operand::Register(skip)) if body.registers[skip as usize].ty == "pred" => {
            vec![from.when(Condition::Predicate(skip, true))]
        }
        Some(read) => Access { bytes: 1, ..from }.spanning(read).into(),
    };
    found.push(to);
    Some(found)
}

fn bulk_copy(instruction: &Instruction) -> Option<Vec<Access>> {
    let [Operand::Address(..), Operand::Address(..), size, ..] = instruction.operands.as_slice() else { return None };
    let from = Access::at(instruction, 1, AccessKind::Load, 16)?.spanning(size);
    let to = Access::at(instruction, 0, AccessKind::Store, 16)?.spanning(size);
    Some([from, to].concat())
}
