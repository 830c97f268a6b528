//! Recognises the unordered accesses that well-known algorithms make on purpose, and that cannot change their results.

use super::uses::{Uses, is_arithmetic};
use crate::base::Space;
use crate::ptx::{Body, Instruction, Module, Operand, Provenance, Root, Symbol};

/// The atomics that code often skips if a plain load shows that they would change nothing.
const PEEKED_AT: [&str; 6] = ["min", "max", "or", "and", "exch", "cas"];

/// Through how many copies a value is followed.
const DEEPEST: u32 = 4;

pub struct Idioms<'a> {
    uses: &'a Uses<'a>,
    provenance: &'a Provenance,
    /// A kernel's stores, if all that it does is to mark elements that it has found unmarked. Else none.
    marks: Vec<Mark<'a>>,
    atomics: Vec<Atomic<'a>>,
}

/// One of [`PEEKED_AT`]. Without optimisation it is a call.
struct Atomic<'a> {
    at: usize,
    name: &'static str,
    address: &'a Operand,
}

/// The name of the atomic that an instruction is, or that it calls a library's function for.
fn atomic_name(module: &Module, instruction: &Instruction, depth: u32) -> Option<&'static str> {
    match instruction.opcode.as_str() {
        "atom" | "red" => PEEKED_AT.into_iter().find(|name| instruction.has(name)),
        _ => {
            let mut code = module.callee(instruction)?.instructions().take_while(|inner| inner.line.is_none());
            code.find_map(|inner| atomic_name(module, inner, depth.checked_sub(1)?))
        }
    }
}

/// A store of a value that is the same in all threads.
struct Mark<'a> {
    at: usize,
    address: &'a Operand,
    value: &'a Operand,
    /// What an earlier load of that address is compared with, as in `if (level[v] == UNSEEN) level[v] = next`.
    unmarked: Option<&'a Operand>,
}

impl<'a> Idioms<'a> {
    pub fn new(module: &Module, is_kernel: bool, body: &'a Body, uses: &'a Uses, provenance: &'a Provenance) -> Self {
        let atomic = |(at, instruction): (usize, &'a Instruction)| {
            let name = atomic_name(module, instruction, DEEPEST)?;
            let address = instruction.operands.iter().find(|operand| matches!(operand, Operand::Address(..)));
            Some(Atomic { at, name, address: address.or_else(|| uses.arguments(at).last())? })
        };
        let atomics = uses.code.iter().enumerate().filter_map(atomic).collect();
        let mut idioms = Self { uses, provenance, marks: vec![], atomics };
        if is_kernel {
            idioms.marks = idioms.find_marks(body).unwrap_or_default();
        }
        idioms
    }

    /// The atomics in the array that `address` points into.
    fn atomics_near(&self, address: &Operand) -> impl Iterator<Item = &Atomic<'a>> + Clone {
        let roots = self.provenance.roots(address);
        self.atomics.iter().filter(move |atomic| self.provenance.roots(atomic.address) == roots)
    }

    pub fn has_atomic_at(&self, address: &Operand) -> bool {
        self.atomics.iter().any(|atomic| self.uses.are_alike(atomic.address, address))
    }

    /// Where a load's value goes, through arithmetic and helpers, up to tests and atomics.
    fn sinks(&self, load: usize) -> Option<Vec<usize>> {
        self.uses.sinks(load, |at| {
            let instruction = &self.uses.code[at];
            is_arithmetic(instruction) && instruction.opcode != "setp"
                || instruction.opcode == "call" && !self.atomics.iter().any(|atomic| atomic.at == at)
        })
    }

    /// Whether a load is only the first guess of a compare-and-swap loop.
    pub fn is_validated(&self, load: usize, address: &Operand) -> bool {
        let is_same = |atomic: &Atomic| {
            !matches!(atomic.address, Operand::Address(..)) || self.uses.are_alike(atomic.address, address)
        };
        let mut swaps = self.atomics_near(address).filter(|atomic| atomic.name == "cas" && is_same(atomic)).peekable();
        swaps.peek().is_some() && self.sinks(load).is_some_and(|sinks| swaps.any(|swap| sinks.contains(&swap.at)))
    }

    /// Whether a load only steers the atomics that follow it, as in `if (v > *top) atomicMax(top, v)`. A stale value
    /// then costs an atomic that changes nothing.
    pub fn peeks_before_atomic(&self, load: usize, address: &Operand) -> bool {
        let atomics = self.atomics_near(address);
        let Some(sinks) = atomics.clone().next().and_then(|_| self.sinks(load)) else { return false };
        let steers = |&at: &usize| {
            matches!(self.uses.code[at].opcode.as_str(), "setp" | "ld")
                || atomics.clone().any(|atomic| atomic.at == at && atomic.name != "exch")
        };
        // An exchange may undo another's, unless it only marks what was found unmarked.
        let tests_equality = |&at: &usize| self.uses.code[at].has("eq") || self.uses.code[at].has("ne");
        let is_safe = |atomic: &Atomic| atomic.name != "exch" || sinks.iter().all(tests_equality);
        sinks.iter().all(steers) && atomics.clone().any(|atomic| load < atomic.at && is_safe(atomic))
    }

    /// Whether a store may put back what was there, as in `d[i] = min(d[i], shorter)`.
    pub fn writes_back(&self, address: &Operand, value: &Operand) -> bool {
        self.may_be_loaded_from(address, value, DEEPEST)
    }

    fn may_be_loaded_from(&self, address: &Operand, value: &Operand, depth: u32) -> bool {
        let code = self.uses.code;
        let may_be = |source| depth > 0 && self.may_be_loaded_from(address, source, depth - 1);
        self.uses.writers(value).iter().take(2).any(|&at| match code[at].opcode.as_str() {
            // Without optimisation `min` is a call, whose arguments are stored just before its result is loaded.
            "ld" if code[at].has("param") => self.uses.arguments(at.saturating_sub(1)).any(may_be),
            "ld" => code[at].operands.get(1).is_some_and(|loaded| self.uses.are_alike(loaded, address)),
            "mov" | "min" | "max" | "selp" => code[at].operands[1..].iter().any(may_be),
            _ => false,
        })
    }

    /// Whether a load only tests an element that others may be marking, as in a breadth-first search: either to mark it
    /// in the same way, or for a value that it has neither before nor after.
    pub fn probes_marks(&self, load: usize, address: &Operand) -> bool {
        let roots = self.provenance.roots(address);
        let may_overlap = |mark: &&Mark| {
            let others = self.provenance.roots(mark.address);
            roots.is_empty() || others.is_empty() || others.iter().any(|root| roots.contains(root))
        };
        let marks = || self.marks.iter().filter(may_overlap);
        let Some(wanted) = marks().next().and_then(|_| self.compared_with(&self.uses.code[load], DEEPEST)) else {
            return false;
        };
        let marks_it = marks().any(|mark| load < mark.at && self.uses.are_alike(mark.address, address));
        let is_indifferent = |mark: &Mark, unmarked| {
            !self.uses.are_alike(wanted, mark.value) && (marks_it || !self.uses.are_alike(wanted, unmarked))
        };
        marks().all(|mark| mark.unmarked.is_some_and(|unmarked| is_indifferent(mark, unmarked)))
    }

    fn find_marks(&self, body: &'a Body) -> Option<Vec<Mark<'a>>> {
        let is_local = |address| match self.provenance.roots(address)[..] {
            [Root::Variable(Symbol::Local(index))] => body.variables[index as usize].space == Space::Local,
            _ => false,
        };
        let mut marks = vec![];
        for (at, instruction) in self.uses.code.iter().enumerate() {
            match (instruction.opcode.as_str(), &instruction.operands[..]) {
                ("st", [address, ..]) if is_local(address) => {}
                ("st", [address, value]) if self.uses.is_uniform(value) => {
                    marks.push(Mark { at, address, value, unmarked: None });
                }
                ("st" | "atom" | "red" | "call" | "cp" | "wmma" | "stmatrix", _) => return None,
                _ => {}
            }
        }
        for (at, load) in self.uses.code.iter().enumerate().filter(|(_, load)| load.opcode == "ld") {
            let Some((address, wanted)) = load.operands.get(1).zip(self.compared_with(load, DEEPEST)) else { continue };
            let tested = marks.iter_mut().filter(|mark| at < mark.at && self.uses.are_alike(mark.address, address));
            tested.for_each(|mark| mark.unmarked = Some(wanted));
        }
        let tested: Vec<&Mark> = marks.iter().filter(|mark| mark.unmarked.is_some()).collect();
        marks.iter().all(|mark| tested.iter().any(|tested| self.goes_with(mark, tested))).then_some(marks)
    }

    /// Whether every thread that marks one element makes the very same `other` store, as with `*changed = true`.
    fn goes_with(&self, other: &Mark, tested: &Mark) -> bool {
        let between = &self.uses.code[other.at.min(tested.at)..other.at.max(tested.at)];
        let is_alike = |index| self.uses.index_of(tested.address).is_some_and(|own| self.uses.are_alike(own, index));
        !between.iter().any(Instruction::ends_block) && self.uses.index_of(other.address).is_none_or(is_alike)
    }

    /// The uniform value that an instruction's result is tested to be equal to, if that is its only use.
    fn compared_with(&self, instruction: &Instruction, depth: u32) -> Option<&'a Operand> {
        let result @ &Operand::Register(register) = instruction.operands.first()? else { return None };
        let &[reader] = self.uses.readers(register) else { return None };
        let reader = &self.uses.code[reader];
        match (reader.opcode.as_str(), &reader.operands[..]) {
            ("mov" | "cvt", _) => self.compared_with(reader, depth.checked_sub(1)?),
            ("setp", [_, a, b]) if reader.has("eq") || reader.has("ne") => {
                Some(if a == result { b } else { a }).filter(|other| self.uses.is_uniform(other))
            }
            _ => None,
        }
    }
}
