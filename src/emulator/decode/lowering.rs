//! The lowering of one function, and what the modules for each family of instructions build on.
//!
//! Their methods return `None` for an instruction that the emulator lacks.

use super::memory::PendingProbe;
use super::operands::Value;
use super::tickets::Tickets;
use super::{Builder, Probe, Study, layout, order, passes};
use crate::emulator::arithmetic::{Logic, Operation, Type};
use crate::emulator::code::{Instruction, Layout, Misuse, Op, Site};
use crate::emulator::lanes::Slot;
use crate::ptx::{self, Provenance};
use rustc_hash::FxHashMap;
use std::ops::Range;

pub struct Lowering<'a, 'module> {
    pub(super) builder: &'a mut Builder<'module>,
    pub function_index: u32,
    pub function: &'module ptx::Function,
    pub body: &'module ptx::Body,
    pub provenance: &'a Provenance,
    /// By their load.
    pub wanted_probes: FxHashMap<usize, Vec<Probe>>,
    /// By the instruction that they stand at.
    pub probes: FxHashMap<usize, Vec<PendingProbe>>,
    /// The place of the instruction in hand.
    pub at: usize,
    /// Its modifiers that nothing has taken yet.
    pub words: Vec<&'module str>,
    /// What the operations that are emitted run under.
    pub guard: Option<(Slot, bool)>,
    pub code: Vec<Instruction>,
    /// The jumps whose targets are still places in the PTX.
    pub unresolved: Vec<usize>,
    /// The carry flag of extended arithmetic.
    pub carry: Slot,
    pub tickets: Tickets,
    next_row: u32,
}

/// Appends a function's code to the kernel's, and returns how it uses its rows.
pub(super) fn lower<'module>(
    builder: &mut Builder<'module>,
    index: u32,
    body: &'module ptx::Body,
    study: &mut Study,
) -> Layout {
    let function = &builder.module.ptx.functions[index as usize];
    // Each register has two rows at first. Those that nothing uses are dropped in the end.
    let carry = Slot(2 * body.registers.len() as u32);
    let provenance = &Provenance::of(function, body);
    let mut wanted_probes: FxHashMap<usize, Vec<Probe>> = FxHashMap::default();
    for probe in study(index, body, provenance) {
        wanted_probes.entry(probe.load).or_default().push(probe);
    }
    let mut temporaries = carry.0 + 1;
    let tickets = Tickets::new(&builder.module.ptx, function, body, &mut temporaries);
    let (probes, words, code, unresolved) = Default::default();
    let mut lowering = Lowering {
        builder,
        function_index: index,
        function,
        body,
        provenance,
        wanted_probes,
        probes,
        at: 0,
        words,
        guard: None,
        code,
        unresolved,
        carry,
        tickets,
        next_row: temporaries,
    };
    let loops = lowering.lower_blocks();
    let Lowering { mut code, next_row, .. } = lowering;
    if !builder.module.is_verbatim {
        passes::forward_constants(&mut code, next_row as usize);
    }
    passes::fuse_addresses(&mut code, next_row as usize);
    passes::drop_unread_results(&mut code, next_row as usize);
    let addresses = passes::drop_empty_copies(&mut code);
    let layout = layout::share_rows(&mut code, next_row as usize, temporaries);
    let entry = builder.kernel.code.len() as u32;
    code.iter_mut().flat_map(Instruction::targets_mut).for_each(|target| *target += entry);
    builder.kernel.loops.extend(loops.map(|range| entry + addresses[range.start]..entry + addresses[range.end]));
    builder.kernel.code.extend(code);
    layout
}

impl<'module> Lowering<'_, 'module> {
    /// Returns where the loops lie.
    fn lower_blocks(&mut self) -> impl Iterator<Item = Range<usize>> + use<> {
        let blocks = order::blocks(self.body);
        let mut starts = FxHashMap::default();
        let mut loops: FxHashMap<usize, Range<usize>> = FxHashMap::default();
        for (place, block) in blocks.iter().enumerate() {
            let start = self.code.len();
            starts.insert(block.instructions.start as u32, start as u32);
            block.instructions.clone().for_each(|at| self.lower_instruction(at));
            self.guard = None;
            let next = blocks.get(place + 1).map(|next| next.instructions.start);
            if block.instructions.is_empty() {
                self.emit(Op::Return, &[], &[]);
            } else if block.falls_through && next != Some(block.instructions.end) {
                self.jump_to_labels(Op::Jump(block.instructions.end as u32), &[]);
            }
            block.loops.iter().for_each(|&head| loops.entry(head).or_insert(start..start).end = self.code.len());
        }
        for &jump in &self.unresolved {
            self.code[jump].targets_mut().iter_mut().for_each(|target| *target = starts[target]);
        }
        loops.into_values()
    }

    fn lower_instruction(&mut self, at: usize) {
        let instruction = &self.body.instructions[at];
        let guard = instruction.predicate.map(|(register, negated)| (Slot(2 * register), negated));
        self.at = at;
        self.emit_probes();
        self.guard = guard;
        self.emit_inspections();
        self.words = instruction.modifiers.iter().map(String::as_str).collect();
        let start = self.code.len();
        if self.follow_tickets().is_some() && self.lower_opcode(&instruction.opcode).is_some() && self.words.is_empty()
        {
            return self.emit_probes();
        }
        self.code.truncate(start);
        self.unresolved.retain(|jump| *jump < start);
        self.guard = guard;
        let words = std::iter::once(&instruction.opcode).chain(&instruction.modifiers);
        let mut name = words.map(String::as_str).collect::<Vec<_>>().join(".");
        name.extend(self.unusual_operand().map(|operand| format!(" {operand}")));
        self.builder.kernel.unsupported.push(name);
        self.emit(Op::Unsupported(self.builder.kernel.unsupported.len() - 1), &[], &[]);
    }

    fn lower_opcode(&mut self, opcode: &str) -> Option<()> {
        let is_float = self.words.iter().filter_map(|word| Type::named(word)).any(|ty| ty.format().is_some());
        match opcode {
            "add" | "sub" | "mul" | "mad" | "div" | "abs" | "neg" | "min" | "max" if is_float => {
                self.float_arithmetic(opcode)
            }
            "fma" | "rcp" | "sqrt" | "copysign" | "rsqrt" | "sin" | "cos" | "lg2" | "ex2" | "tanh" => {
                self.float_arithmetic(opcode)
            }
            "addc" | "subc" | "madc" => self.with_carry(opcode),
            "add" | "sub" | "mad" if self.words.contains(&"cc") => self.with_carry(opcode),
            "add" | "sub" | "div" | "rem" | "abs" | "neg" | "min" | "max" | "sad" => self.integer_arithmetic(opcode),
            "mul" | "mad" | "mul24" | "mad24" => self.multiply(opcode),
            "dp4a" | "dp2a" => self.dot_product(opcode == "dp4a"),
            "vadd2" | "vsub2" | "vavrg2" | "vabsdiff2" | "vmin2" | "vmax2" | "vset2" => self.video(opcode),
            "vadd4" | "vsub4" | "vavrg4" | "vabsdiff4" | "vmin4" | "vmax4" | "vset4" => self.video(opcode),
            "and" | "or" | "xor" | "not" | "cnot" | "shl" | "shr" => self.logic(opcode),
            "popc" | "clz" | "brev" | "bfind" | "fns" => self.count_bits(opcode),
            "bfe" | "bfi" | "bmsk" | "szext" => self.bit_field(opcode),
            "lop3" => self.lookup_table(),
            "shf" => self.funnel_shift(),
            "prmt" => self.permute_bytes(),
            "setp" => self.set_predicate(),
            "set" => self.set_value(),
            "selp" | "slct" => self.select(opcode == "slct"),
            "testp" => self.test_class(),
            "mov" => self.move_value(),
            "cvt" => self.convert(),
            "cvta" => self.convert_address(),
            "isspacep" => self.test_space(),
            "ld" | "ldu" => self.load(),
            "st" | "red" if self.take("async") => self.store_async(opcode == "red"),
            "st" => self.store(),
            "tex" => self.read_texture(),
            "atom" | "red" => self.atomic(opcode == "atom"),
            "membar" | "fence" => self.fence(),
            "cp" => self.copy_async(),
            "mbarrier" => self.memory_barrier(),
            "tensormap" => self.tensor_map(),
            "mapa" | "getctarank" => self.cluster_address(opcode == "mapa"),
            "wgmma" => self.warpgroup_operation(),
            "barrier" if self.take("cluster") => self.cluster_barrier(),
            "bar" | "barrier" => self.barrier(opcode == "bar"),
            "shfl" | "vote" | "match" | "redux" | "elect" | "activemask" => self.warp_operation(opcode),
            "wmma" | "mma" | "ldmatrix" | "stmatrix" | "movmatrix" => self.matrix(opcode),
            _ => self.control(opcode),
        }
    }

    pub fn instruction(&self) -> &'module ptx::Instruction {
        &self.body.instructions[self.at]
    }

    pub fn emit(&mut self, op: Op, results: &[Slot], sources: &[Slot]) {
        let written = self.body.instructions.get(self.at);
        let (line, in_library) = written.map_or((None, false), |written| (written.line.clone(), written.in_library));
        let (guard, site) = (self.guard, Site { function: self.function_index, at: self.at });
        let (sources, results) = (sources.into(), results.into());
        self.code.push(Instruction { op, guard, sources, results, names: [].into(), site, line, in_library });
    }

    pub fn jump_to_labels(&mut self, op: Op, sources: &[Slot]) {
        self.unresolved.push(self.code.len());
        self.emit(op, &[], sources);
    }

    /// Emits operations for those lanes of the instruction's in which `predicate` holds.
    pub fn only_where(&mut self, predicate: Value, emit: impl FnOnce(&mut Self) -> Option<()>) -> Option<()> {
        let outer = self.guard;
        let emitted = self.narrow_guard(predicate).and_then(|()| emit(self));
        self.guard = outer;
        emitted
    }

    /// Emits operations with no guard, which the lanes that the instruction's guard leaves out jump over.
    pub fn skipped_by_others(&mut self, emit: impl FnOnce(&mut Self) -> Option<()>) -> Option<()> {
        let Some((predicate, negated)) = self.guard else { return emit(self) };
        let jump = self.code.len();
        self.guard = Some((predicate, !negated));
        self.emit(Op::Jump(0), &[], &[]);
        self.guard = None;
        let emitted = emit(self);
        (self.code[jump].op, self.guard) = (Op::Jump(self.code.len() as u32), Some((predicate, negated)));
        emitted
    }

    pub fn misuse_where(&mut self, predicate: Value, misuse: Misuse, sources: &[Slot]) -> Option<()> {
        self.only_where(predicate, |this| {
            this.emit(Op::Misuse(misuse), &[], sources);
            Some(())
        })
    }

    /// Leaves out the lanes in which `predicate` does not hold from what is emitted next.
    pub fn narrow_guard(&mut self, mut predicate: Value) -> Option<()> {
        if let Some((guard, negated)) = self.guard.take() {
            let outer = self.predicate(guard, negated)?;
            predicate = self.derive(Operation::Logic(Logic::And, Type::PREDICATE), &[predicate, outer])?;
        }
        self.guard = Some((predicate[0], false));
        Some(())
    }

    /// A row for use within the instruction in hand.
    pub fn new_row(&mut self) -> Slot {
        self.next_row += 1;
        Slot(self.next_row - 1)
    }

    /// Takes the first modifier that `meaning` knows.
    pub fn take_by<T>(&mut self, meaning: impl Fn(&'module str) -> Option<T>) -> Option<T> {
        let (index, value) = self.words.iter().enumerate().find_map(|(index, word)| Some((index, meaning(word)?)))?;
        self.words.remove(index);
        Some(value)
    }

    pub fn take(&mut self, wanted: &str) -> bool {
        self.take_any(&[wanted]).is_some()
    }

    pub fn take_any(&mut self, wanted: &[&str]) -> Option<&'module str> {
        self.take_by(|word| wanted.contains(&word).then_some(word))
    }

    pub fn take_one_of<T: Copy>(&mut self, meanings: &[(&str, T)]) -> Option<T> {
        self.take_by(|word| meanings.iter().find(|meaning| meaning.0 == word).map(|meaning| meaning.1))
    }

    pub fn take_type(&mut self) -> Option<Type> {
        self.take_by(Type::named)
    }
}
