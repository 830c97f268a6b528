//! Which memory a kernel may read and write, as its code says and whatever its signature claims.
//!
//! Where [`Provenance`] knows an address's roots, they are the answer. Otherwise the access counts against everything
//! that the address was computed from (taint analysis), and against every pointer that escaped to memory or to a call.

use super::{Body, Function, Instruction, Module, Operand, Provenance, Root, Symbol, space_named};
use crate::base::Space;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::ops::{BitOr, BitOrAssign};

const POINTER_BYTES: u32 = 8;

/// False means never, and true only perhaps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MayAccess {
    pub read: bool,
    pub write: bool,
}

impl BitOr for MayAccess {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self { read: self.read | other.read, write: self.write | other.write }
    }
}

impl BitOrAssign for MayAccess {
    fn bitor_assign(&mut self, other: Self) {
        *self = *self | other;
    }
}

/// What one kernel, with the functions that it calls, may do to memory.
#[derive(Debug, Default)]
pub struct Effects {
    by_origin: FxHashMap<Origin, MayAccess>,
    /// The module's variables that it may access, by name.
    pub variables: BTreeMap<String, MayAccess>,
    /// Its global accesses through pointers of unknown origin, such as those loaded from memory.
    pub elsewhere: MayAccess,
}

/// Parameters are counted in slots of 8 bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Origin {
    /// The address of the parameter with this index.
    Address(u32),
    Slot(u32),
    /// Whatever is loaded through a slot's pointer, such as the rows of a `T**`.
    Behind(u32),
    Variable(u32),
}

impl Effects {
    pub fn of(module: &Module, kernel: &Function) -> Self {
        let mut functions = module.called_by(kernel);
        if module.reached_from(kernel).any(|function| module.calls_indirectly(function)) {
            functions = module.functions.iter().filter(|function| !function.is_kernel).collect();
        }
        let mut effects = Self::default();
        // A variable's initial value may hold another's address.
        let targets = module.variables.iter().flat_map(|variable| &variable.relocations).map(|it| it.target);
        let mut escaped: Vec<Origin> = targets.filter_map(variable_origin).collect();
        for function in functions.into_iter().chain([kernel]) {
            match &function.body {
                Some(body) => escaped.extend(Taint::of(function, body).report(body, &mut effects)),
                // The driver's own, such as `vprintf`, write nothing of the caller's.
                None => effects.elsewhere.read |= function.name == "vprintf",
            }
        }
        effects.note(escaped, effects.elsewhere);
        for (origin, may) in effects.by_origin.iter().filter(|(_, may)| may.read || may.write) {
            if let Origin::Variable(index) = origin {
                let variable = &module.variables[*index as usize];
                let write = may.write && variable.space != Space::Const;
                effects.variables.insert(variable.name.clone(), MayAccess { write, ..*may });
            }
        }
        effects
    }

    /// Through the pointer at this byte offset of the kernel's parameters.
    pub fn param(&self, offset: u32) -> MayAccess {
        self.of_slots(offset, Origin::Slot)
    }

    /// Through pointers that it loads from where that pointer points.
    pub fn behind_param(&self, offset: u32) -> MayAccess {
        self.of_slots(offset, Origin::Behind)
    }

    /// In a packed struct a pointer may straddle two slots.
    fn of_slots(&self, offset: u32, origin: fn(u32) -> Origin) -> MayAccess {
        let known = slots(offset, POINTER_BYTES).filter_map(|slot| self.by_origin.get(&origin(slot)));
        known.fold(MayAccess::default(), |all, may| all | *may)
    }

    fn note(&mut self, origins: impl IntoIterator<Item = Origin>, may: MayAccess) {
        origins.into_iter().for_each(|origin| *self.by_origin.entry(origin).or_default() |= may);
    }
}

fn slots(offset: u32, bytes: u32) -> std::ops::Range<u32> {
    offset / POINTER_BYTES..offset.saturating_add(bytes).div_ceil(POINTER_BYTES)
}

fn variable_origin(symbol: Symbol) -> Option<Origin> {
    if let Symbol::Global(index) = symbol { Some(Origin::Variable(index)) } else { None }
}

/// A bit for each origin that has been met. All after the 127th share the last.
type Set = u128;

/// The origins that each register of one function may be computed from, whatever the control flow.
struct Taint<'a> {
    function: &'a Function,
    param_offsets: Vec<u32>,
    origins: Vec<Origin>,
    registers: Vec<Set>,
}

impl<'a> Taint<'a> {
    fn of(function: &'a Function, body: &Body) -> Self {
        let (param_offsets, registers) = (function.param_offsets(), vec![0; body.registers.len()]);
        let mut taint = Self { function, param_offsets, origins: Vec::new(), registers };
        loop {
            let before = (taint.registers.clone(), taint.origins.len());
            body.instructions.iter().for_each(|instruction| taint.propagate(instruction));
            if before.0 == taint.registers && before.1 == taint.origins.len() {
                return taint;
            }
        }
    }

    fn set(&mut self, origins: impl IntoIterator<Item = Origin>) -> Set {
        origins.into_iter().fold(0, |set, origin| {
            let known = self.origins.iter().position(|known| *known == origin);
            let number = known.unwrap_or_else(|| {
                self.origins.push(origin);
                self.origins.len() - 1
            });
            set | bit(number)
        })
    }

    fn members(&self, set: Set) -> Vec<Origin> {
        let numbered = self.origins.iter().enumerate();
        numbered.filter(|(number, _)| set & bit(*number) != 0).map(|(_, origin)| *origin).collect()
    }

    fn value(&mut self, operand: &Operand) -> Set {
        match operand {
            Operand::Register(register) => self.registers[*register as usize],
            Operand::Address(base, _) => self.value(base),
            Operand::List(parts) => parts.iter().fold(0, |set, part| set | self.value(part)),
            Operand::Symbol(Symbol::Param(index), _) if self.function.is_kernel => self.set([Origin::Address(*index)]),
            Operand::Symbol(symbol, _) => self.set(variable_origin(*symbol)),
            _ => 0,
        }
    }

    fn propagate(&mut self, instruction: &Instruction) {
        if matches!(instruction.opcode.as_str(), "setp" | "set" | "isspacep" | "call") {
            return;
        }
        for (lane, destination) in instruction.destinations().enumerate() {
            let Some(register) = destination else { continue };
            let result = match &instruction.operands[1..] {
                [Operand::Address(base, offset), ..] => self.loaded(instruction, base, *offset, lane as u32),
                inputs => inputs.iter().fold(0, |set, input| set | self.value(input)),
            };
            self.registers[register as usize] |= result;
        }
    }

    fn loaded(&mut self, instruction: &Instruction, base: &Operand, offset: i64, lane: u32) -> Set {
        if let (Operand::Symbol(Symbol::Param(index), more), true) = (base, self.function.is_kernel) {
            let bytes = instruction.element_bytes().unwrap_or(POINTER_BYTES);
            let start = self.param_offsets[*index as usize].wrapping_add((offset + more) as u32);
            return self.set(slots(start.wrapping_add(lane * bytes), bytes).map(Origin::Slot));
        }
        let address = self.value(base);
        // The rows' own elements are pointers only if they are as wide as one.
        let is_wide = ["b64", "u64", "s64", "b128"].iter().any(|word| instruction.has(word));
        let holders = self.members(address).into_iter().filter(|it| is_wide || !matches!(it, Origin::Behind(_)));
        let contents: Vec<Origin> = holders.flat_map(|it| self.contents(it)).collect();
        self.set(contents)
    }

    /// What a load through such a pointer may give.
    fn contents(&self, origin: Origin) -> Vec<Origin> {
        match origin {
            Origin::Address(index) => {
                let bytes = self.function.params[index as usize].bytes.unwrap_or(0) as u32;
                slots(self.param_offsets[index as usize], bytes).map(Origin::Slot).collect()
            }
            Origin::Slot(slot) | Origin::Behind(slot) => vec![Origin::Behind(slot)],
            Origin::Variable(_) => Vec::new(),
        }
    }

    /// Adds the function's accesses to `effects`, and returns the pointers that escape from its registers.
    fn report(mut self, body: &Body, effects: &mut Effects) -> Vec<Origin> {
        let (provenance, mut escaped) = (Provenance::of(self.function, body), 0);
        for instruction in &body.instructions {
            if instruction.has("tensor") {
                self.report_tensor_copy(instruction, effects);
                continue;
            }
            let is_address = |operand: &&Operand| matches!(operand, Operand::Address(..));
            let addresses = instruction.operands.iter().filter(is_address);
            if instruction.opcode == "call" || addresses.clone().next().is_some() {
                let has_result = instruction.opcode != "call" && instruction.destinations().any(|it| it.is_some());
                let data = instruction.operands.iter().skip(has_result.into()).filter(|it| !is_address(it));
                escaped = data.fold(escaped, |set, operand| set | self.value(operand));
            }
            for (number, address) in addresses.enumerate() {
                let (may, roots) = (access(instruction, number), provenance.roots(address));
                if roots.is_empty() {
                    let set = self.value(address);
                    effects.note(self.members(set), may);
                    if may_be_global(instruction, number) {
                        effects.elsewhere |= may;
                    }
                }
                for root in roots {
                    match root {
                        Root::Param(offset) => effects.note(slots(offset, POINTER_BYTES).map(Origin::Slot), may),
                        Root::Variable(symbol) => effects.note(variable_origin(symbol), may),
                    }
                }
            }
        }
        // Whoever gets a pointer can follow it: from a parameter's address to its slots, and on to what is behind them.
        let mut escaped = self.members(escaped);
        for _ in 0..2 {
            escaped.extend(escaped.iter().flat_map(|origin| self.contents(*origin)).collect::<Vec<_>>());
        }
        escaped
    }

    /// A tensor map is a pointer in memory: among the parameters, or anywhere else.
    fn report_tensor_copy(&mut self, instruction: &Instruction, effects: &mut Effects) {
        let mut boxes = instruction.operands.iter().enumerate();
        let Some((number, (map, _))) = boxes.find_map(|(number, it)| Some((number, it.as_tensor_box()?))) else {
            return;
        };
        let (may, set) = (access(instruction, number), self.value(map));
        let holders = self.members(set);
        effects.note(holders.iter().flat_map(|holder| self.contents(*holder)), may);
        effects.note(holders.iter().copied(), MayAccess { read: true, write: false });
        if holders.is_empty() || holders.iter().any(|holder| !matches!(holder, Origin::Address(_))) {
            effects.elsewhere |= may;
        }
    }
}

fn bit(number: usize) -> Set {
    1 << number.min(Set::BITS as usize - 1)
}

/// What an instruction does at the `number`th of its addresses.
fn access(instruction: &Instruction, number: usize) -> MayAccess {
    let (read, write) = match instruction.opcode.as_str() {
        "ld" | "ldu" | "ldmatrix" | "prefetch" | "prefetchu" | "createpolicy" => (true, false),
        "st" | "stmatrix" => (false, true),
        "wmma" => (instruction.has("load"), !instruction.has("load")),
        "cp" if number == 1 || instruction.has("prefetch") => (true, false),
        "cp" => (instruction.has("reduce"), true),
        _ => (true, true),
    };
    MayAccess { read, write }
}

/// An instruction names its spaces in the order of its addresses. A generic address may be global.
fn may_be_global(instruction: &Instruction, number: usize) -> bool {
    let spaces: Vec<Space> = instruction.modifiers.iter().filter_map(|word| space_named(word)).collect();
    spaces.get(number).or(spaces.first()).is_none_or(|space| *space == Space::Global)
}

#[cfg(test)]
mod tests {
    use super::*;

    const NONE: MayAccess = MayAccess { read: false, write: false };
    const READ: MayAccess = MayAccess { read: true, write: false };
    const WRITE: MayAccess = MayAccess { read: false, write: true };

    /// Of a kernel that has its two pointers in `%a` and `%b`.
    fn effects(code: &str) -> Effects {
        let module = crate::ptx::parse(&format!(
            ".version 8.0\n.target sm_80\n.address_size 64
            .global .align 4 .u32 counter;
            .func clear(.param .b64 to) {{ .reg .b64 %p; ld.param.u64 %p, [to]; st.u32 [%p], 0; ret; }}
            .visible .entry k(.param .u64 a, .param .u64 b) {{
                .reg .b64 %a, %b, %p, %q; .reg .b32 %v; .local .align 8 .b8 frame[8];
                ld.param.u64 %a, [a]; ld.param.u64 %b, [b];
                {code}
                ret;
            }}"
        ))
        .unwrap();
        Effects::of(&module, module.functions.last().unwrap())
    }

    #[test]
    fn direct_accesses_count_for_their_own_pointer() {
        let found = effects("ld.global.u32 %v, [%b]; st.global.u32 [%a+4], %v; red.global.add.u32 [counter], 1;");
        assert_eq!([found.param(0), found.param(8), found.elsewhere], [WRITE, READ, NONE]);
        assert_eq!(found.variables["counter"], READ | WRITE);
    }

    #[test]
    fn a_pointer_is_followed_through_arithmetic_memory_and_calls() {
        for code in [
            "xor.b64 %p, %b, 64; st.u32 [%p], 0;",
            "st.local.u64 [frame], %b; ld.local.u64 %p, [frame]; st.u32 [%p], 0;",
            "{ .param .b64 argument; st.param.b64 [argument], %b; call.uni clear, (argument); }",
        ] {
            let found = effects(code);
            assert_eq!([found.param(0), found.param(8), found.elsewhere], [NONE, WRITE, WRITE], "{code}");
        }
    }

    #[test]
    fn a_table_is_told_from_its_rows() {
        let found = effects("ld.u64 %p, [%a]; ld.u64 %q, [%b]; ld.u32 %v, [%q]; st.u32 [%p], %v;");
        assert_eq!([found.param(0), found.behind_param(0), found.param(8)], [READ, WRITE, READ]);
        assert_eq!(found.behind_param(8), READ);
    }
}
