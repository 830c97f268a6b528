//! Loads, stores and addresses.

use super::Probe;
use super::lowering::Lowering;
use super::operands::Value;
use crate::base::{AccessKind, Space};
use crate::emulator::arithmetic::{Logic, Operation, Relation, Type};
use crate::emulator::code::{Constant, MemoryOp, Op, Origin, Scope, Strength};
use crate::emulator::lanes::Slot;
use crate::emulator::memory::addresses::{RANK_SHIFT, window};
use crate::ptx::{self, Operand, Root, Symbol};
use smallvec::SmallVec;

/// Where an access goes.
#[derive(Clone)]
pub struct Location {
    pub space: Space,
    pub base: Value,
    pub offset: i64,
    pub origins: SmallVec<[Origin; 2]>,
    pub internal: bool,
}

impl Location {
    /// An address that the emulator has worked out, for an access that no user wrote.
    pub fn computed(space: Space, base: Value) -> Self {
        Self { space, base, offset: 0, origins: SmallVec::new(), internal: true }
    }

    /// A plain access of `count` elements of `element` bytes.
    pub fn access(&self, kind: AccessKind, element: u32, count: u32) -> MemoryOp {
        let Self { space, offset, internal, .. } = *self;
        let (bytes, origins) = (element * count, self.origins.clone());
        MemoryOp {
            number: 0,
            kind,
            space,
            offset,
            element,
            bytes,
            strength: Strength::Plain,
            scope: Scope::Device,
            acquires: false,
            queue: None,
            origins,
            update: None,
            internal,
        }
    }
}

/// A probe whose load has been lowered, until the instruction that it stands at is.
pub struct PendingProbe {
    probe: Probe,
    place: Location,
    bytes: u32,
}

/// What a memory instruction's modifiers say about its order.
#[derive(Clone, Copy)]
pub struct Order {
    pub strength: Strength,
    scope: Scope,
    acquires: bool,
    /// It comes with a fence before it.
    releases: bool,
}

impl Order {
    pub fn applied_to(self, op: MemoryOp) -> MemoryOp {
        MemoryOp { strength: self.strength, scope: self.scope, acquires: self.acquires, ..op }
    }
}

impl Lowering<'_, '_> {
    pub fn take_space(&mut self) -> Space {
        self.take_by(ptx::space_named).unwrap_or(Space::Generic)
    }

    pub fn take_scope(&mut self) -> Option<Scope> {
        self.take_any(&["cta", "cluster", "gpu", "gl", "sys"]).map(|word| match word {
            "cta" => Scope::Block,
            _ => Scope::Device,
        })
    }

    pub fn take_order(&mut self) -> Order {
        let scope = self.take_scope().unwrap_or(Scope::Device);
        let order = self.take_any(&["weak", "volatile", "relaxed", "acquire", "release", "acq_rel"]);
        // These go past the cache that is not coherent, which is how older code spells `volatile`.
        let uncached = self.take_any(&["cv", "cg", "wt"]).is_some_and(|word| word != "cg");
        let strength = match order {
            Some("volatile") => Strength::Volatile,
            None | Some("weak") if uncached => Strength::Volatile,
            None | Some("weak") => Strength::Plain,
            Some(_) => Strength::Atomic,
        };
        let is_hint = |word: &str| ["nc", "ca", "cs", "lu", "wb", "mmio"].contains(&word) || word.starts_with('L');
        self.words.retain(|word| !is_hint(word));
        let [acquires, releases] = ["acquire", "release"].map(|word| order == Some(word) || order == Some("acq_rel"));
        Order { strength, scope, acquires, releases }
    }

    pub fn take_vector(&mut self) -> u32 {
        self.take_one_of(&[("v2", 2), ("v4", 4), ("v8", 8)]).unwrap_or(1)
    }

    /// The place that an operand such as `[%rd1+4]` names.
    pub fn place(&mut self, operand: &Operand, mut space: Space) -> Option<Location> {
        let Operand::Address(base, offset) = operand else { return None };
        let symbol = if let Operand::Symbol(symbol, _) = **base { Some(symbol) } else { None };
        let internal = space == Space::Param;
        if internal && (!self.function.is_kernel || matches!(symbol, Some(Symbol::Local(_)))) {
            space = Space::Local;
        }
        if let (Space::Generic, Some(variable)) = (space, symbol.and_then(|symbol| self.variable(symbol))) {
            space = self.builder.kernel.variables[variable].space;
        }
        let origin = |root: Root| match root {
            Root::Param(offset) => Some(Origin::Param(offset)),
            Root::Variable(symbol) => self.variable(symbol).map(Origin::Variable),
        };
        let origins = self.provenance.roots(operand).into_iter().map(origin).collect::<Option<_>>().unwrap_or_default();
        Some(Location { space, base: self.read(base, Type::B64)?, offset: *offset, origins, internal })
    }

    pub fn emit_access(&mut self, place: &Location, op: MemoryOp, results: &[Slot], data: &[Slot]) -> Option<()> {
        let fits = op.bytes.is_power_of_two() && op.bytes <= 16 && op.element > 0;
        fits.then(|| self.emit(Op::Memory(Box::new(op)), results, &[&place.base, data].concat()))
    }

    pub fn emit_release(&mut self, order: Order) {
        if order.releases {
            self.emit(Op::Fence(order.scope), &[], &[]);
        }
    }

    pub fn load(&mut self) -> Option<()> {
        let (space, order, count, ty) = (self.take_space(), self.take_order(), self.take_vector(), self.take_type()?);
        let (operands, address) = (self.operand(0)?.elements(), self.operand(1)?);
        let targets: Vec<Value> = operands.iter().map(|operand| self.target(operand)).collect::<Option<_>>()?;
        let results: Vec<Slot> = targets.iter().flat_map(|target| target[..ty.rows()].to_vec()).collect();
        if targets.len() != count as usize {
            return None;
        }
        if let Some(offset) = self.kernel_param(address).filter(|_| space == Space::Param) {
            let bytes = ty.bytes().min(4);
            let word = |row: u32| Constant::Param { offset: offset.wrapping_add(row * bytes), bytes };
            let words: Vec<Slot> = (0..results.len() as u32).map(|row| self.builder.constant(word(row))).collect();
            self.copy(&results, &words);
        } else {
            let place = self.place(address, space)?;
            let op = order.applied_to(place.access(AccessKind::Load, ty.bytes(), count));
            for probe in self.wanted_probes.remove(&self.at).unwrap_or_default() {
                let offset = place.offset.wrapping_add((probe.element * op.element).into());
                let (place, bytes) = (Location { offset, ..place.clone() }, op.element);
                self.probes.entry(probe.at).or_default().push(PendingProbe { probe, place, bytes });
            }
            self.emit_access(&place, op, &results, &[])?;
        }
        operands.iter().zip(targets).try_for_each(|(operand, target)| self.widen_loaded(operand, target, ty))
    }

    /// Emits the probes that stand at the instruction in hand, each with the site and the line of its load.
    pub fn emit_probes(&mut self) {
        let at = self.at;
        for PendingProbe { probe, place, bytes } in self.probes.remove(&at).unwrap_or_default() {
            (self.at, self.guard) = (probe.load, None);
            for (predicate, negated) in probe.conditions {
                if self.guard.is_none() {
                    self.guard = Some((Slot(2 * predicate), negated));
                } else if let Some(holds) = self.predicate(Slot(2 * predicate), negated) {
                    self.narrow_guard(holds);
                }
            }
            if bytes.is_power_of_two() {
                self.emit(Op::Probe(Box::new(place.access(AccessKind::Load, bytes, 1))), &[], &place.base);
            }
        }
        self.at = at;
    }

    /// A register may be wider than what is loaded into it. The rest of the low row is zero already.
    fn widen_loaded(&mut self, operand: &Operand, target: Value, ty: Type) -> Option<()> {
        let Some(bits) = self.register_bits(operand).filter(|bits| *bits > ty.bytes() * 8) else { return Some(()) };
        let wide = self.extend(target, if ty.is_signed() { ty } else { Type::B32 }, bits)?;
        for half in (0..bits.div_ceil(32) as usize).filter(|&half| wide[half] != target[half]) {
            self.copy(&[target[half]], &[wide[half]]);
        }
        Some(())
    }

    /// Where in the launch's parameters an address lies, if that is known now.
    fn kernel_param(&self, address: &Operand) -> Option<u32> {
        let Operand::Address(base, offset) = address else { return None };
        let (Operand::Symbol(Symbol::Param(index), more), true) = (&**base, self.function.is_kernel) else {
            return None;
        };
        Some(self.function.param_offsets()[*index as usize].wrapping_add(offset.wrapping_add(*more) as u32))
    }

    pub fn store(&mut self) -> Option<()> {
        let (space, order, count, ty) = (self.take_space(), self.take_order(), self.take_vector(), self.take_type()?);
        let values = self.operand(1)?.elements().iter().map(|operand| self.read(operand, ty));
        let values = values.collect::<Option<Vec<Value>>>().filter(|values| values.len() == count as usize)?;
        let data: Vec<Slot> = values.iter().flat_map(|value| value[..ty.rows()].to_vec()).collect();
        let place = self.place(self.operand(0)?, space)?;
        self.emit_release(order);
        let op = order.applied_to(place.access(AccessKind::Store, ty.bytes(), count));
        self.emit_access(&place, op, &[], &data)
    }

    /// `cvta` only sets or clears an address's high word.
    pub fn convert_address(&mut self) -> Option<()> {
        let (from_generic, space, ty) = (self.take("to"), self.take_space(), self.take_type()?);
        let space = if space == Space::Param && !self.function.is_kernel { Space::Local } else { space };
        let (mut address, result) = (self.source(1, ty)?, self.result()?);
        if let Some(high) = window(space) {
            address[1] = self.literal(if from_generic { 0 } else { high.into() })[0];
        }
        self.copy(&result[..ty.rows()], &address[..ty.rows()]);
        Some(())
    }

    pub fn test_space(&mut self) -> Option<()> {
        let is_for_cluster = self.words.contains(&"shared::cluster");
        let space = self.take_space();
        let variables = self.builder.module.ptx.variables.iter().zip(&self.builder.module.variables);
        let constants: Vec<_> = variables
            .filter(|(variable, _)| variable.space == Space::Const)
            .map(|(_, span)| span.address..span.end())
            .collect();
        let (address, result) = (self.source(1, Type::B64)?, self.result()?);
        if space != Space::Shared || is_for_cluster {
            return self.compute(Operation::InSpace { space, constants }, result, &[address]).map(drop);
        }
        let (is_shared, end) =
            (self.derive(Operation::InSpace { space, constants }, &[address])?, self.literal(1 << RANK_SHIFT));
        let is_own = self.test(address, Relation::LESS, end)?;
        self.compute(Operation::Logic(Logic::And, Type::PREDICATE), result, &[is_shared, is_own]).map(drop)
    }
}
