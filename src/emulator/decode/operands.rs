//! Operands as rows: registers, literals, symbols and special registers.

use super::lowering::Lowering;
use super::variable_key;
use crate::base::Space;
use crate::device::Span;
use crate::emulator::arithmetic::{Integer, Kind, Operation, Type};
use crate::emulator::code::{Constant, Op, Special, Variable};
use crate::emulator::lanes::{Slot, halves, truth};
use crate::emulator::memory::addresses::{GRID_WORKSPACE, SHARED_SCRATCH};
use crate::emulator::run::MULTIPROCESSORS;
use crate::ptx::{Operand, Symbol};

/// A value's low and high row. The high row of a narrow source is zero.
pub type Value = [Slot; 2];

impl<'module> Lowering<'_, 'module> {
    pub fn operand(&self, index: usize) -> Option<&'module Operand> {
        self.instruction().operands.get(index)
    }

    pub fn literal(&mut self, bits: u64) -> Value {
        halves(bits).map(|word| self.builder.constant(Constant::Word(word)))
    }

    pub fn narrow(&mut self, row: Slot) -> Value {
        [row, self.literal(0)[0]]
    }

    pub fn temporary(&mut self) -> Value {
        [self.new_row(), self.new_row()]
    }

    /// The size of a register operand in bits.
    pub fn register_bits(&self, operand: &Operand) -> Option<u32> {
        let Operand::Register(index) = operand else { return None };
        Some(Type::named(&self.body.registers[*index as usize].ty)?.bytes() * 8)
    }

    pub fn source(&mut self, index: usize, ty: Type) -> Option<Value> {
        self.read(self.operand(index)?, ty)
    }

    pub fn sources<const N: usize>(&mut self, types: [Type; N]) -> Option<[Value; N]> {
        let values: Option<Vec<Value>> = (1..).zip(types).map(|(index, ty)| self.source(index, ty)).collect();
        values?.try_into().ok()
    }

    pub fn read(&mut self, operand: &Operand, ty: Type) -> Option<Value> {
        let bits = match *operand {
            Operand::Register(index) if self.register_bits(operand)? == 64 => {
                return Some([0, 1].map(|half| Slot(2 * index + half)));
            }
            Operand::Register(index) => return Some(self.narrow(Slot(2 * index))),
            Operand::Not(index) => return self.predicate(Slot(2 * index), true),
            Operand::Special(ref name) => return self.special(name),
            Operand::Symbol(symbol, offset) => return self.symbol_address(symbol, offset),
            Operand::Integer(value) if ty.kind == Kind::Predicate => truth(value != 0).into(),
            Operand::Integer(value) if ty.format().is_none() || value == 0 => value as u64,
            Operand::F32(bits) if ty == Type::F64 => f64::from(f32::from_bits(bits)).to_bits(),
            Operand::F32(bits) => bits.into(),
            Operand::F64(bits) if ty.bits == 32 => (f64::from_bits(bits) as f32).to_bits().into(),
            Operand::F64(bits) => bits,
            _ => return None,
        };
        Some(self.literal(bits))
    }

    /// The instruction's first operand.
    pub fn result(&mut self) -> Option<Value> {
        self.target(self.operand(0)?)
    }

    /// The two results of `d|p`, of which the second is optional.
    pub fn result_pair(&mut self) -> Option<(Value, Option<Value>)> {
        match self.operand(0)? {
            Operand::Pair(first, second) => Some((self.target(first)?, Some(self.target(second)?))),
            only => Some((self.target(only)?, None)),
        }
    }

    pub fn target(&mut self, operand: &Operand) -> Option<Value> {
        match *operand {
            Operand::Register(index) => self.register_bits(operand).map(|_| [0, 1].map(|half| Slot(2 * index + half))),
            Operand::Sink => Some(self.temporary()),
            _ => None,
        }
    }

    /// Indexes the kernel's variables.
    pub fn variable(&self, symbol: Symbol) -> Option<usize> {
        self.builder.variables.get(&variable_key(self.function_index, symbol)).copied()
    }

    /// In the symbol's own space. What a call passes lies in local memory.
    fn symbol_address(&mut self, symbol: Symbol, offset: i64) -> Option<Value> {
        let address = match symbol {
            Symbol::Function(index) => self.builder.module.function_addresses[index as usize],
            Symbol::Param(index) if self.function.is_kernel => self.function.param_offsets()[index as usize].into(),
            Symbol::Param(index) => {
                return self.argument_address(self.function.returns.len() + index as usize, offset);
            }
            Symbol::Return(index) => return self.argument_address(index as usize, offset),
            Symbol::Global(_) | Symbol::Local(_) => {
                let variable = &self.builder.kernel.variables[self.variable(symbol)?];
                if matches!(variable.space, Space::Local | Space::Param) {
                    return Some(
                        self.read_special(Special::Frame(variable.address.wrapping_add_signed(offset) as u32)),
                    );
                }
                variable.address
            }
        };
        Some(self.literal(address.wrapping_add_signed(offset)))
    }

    fn argument_address(&mut self, index: usize, offset: i64) -> Option<Value> {
        let address = self.read_special(Special::Argument(index));
        let add = Operation::Integer(Integer::Add, Type::B32);
        if offset == 0 { Some(address) } else { self.derive_with(add, address, offset as u64) }
    }

    pub fn read_special(&mut self, special: Special) -> Value {
        let row = self.new_row();
        self.emit(Op::Special(special), &[row], &[]);
        self.narrow(row)
    }

    /// A row that depends on the lane alone.
    pub fn by_lane(&mut self, word: impl Fn(u32) -> u32) -> Value {
        let row = self.builder.constant(Constant::ByLane(std::array::from_fn(|lane| word(lane as u32))));
        self.narrow(row)
    }

    fn special(&mut self, name: &str) -> Option<Value> {
        let (name, axis) = name
            .split_once('.')
            .map_or((name, None), |(name, axis)| (name, ["x", "y", "z"].iter().position(|known| *known == axis)));
        let constant = match name {
            "tid" => Constant::Thread(axis?),
            "ctaid" => Constant::Block(axis?),
            "warpid" => Constant::Warp,
            "smid" => Constant::Multiprocessor,
            "clock" | "globaltimer_lo" => return Some(self.read_special(Special::Clock(0))),
            "clock_hi" | "globaltimer_hi" => return Some(self.read_special(Special::Clock(1))),
            "clock64" | "globaltimer" => return Some([0, 1].map(|half| self.read_special(Special::Clock(half))[0])),
            "laneid" => return Some(self.by_lane(|lane| lane)),
            "lanemask_eq" => return Some(self.by_lane(|lane| 1 << lane)),
            "lanemask_lt" => return Some(self.by_lane(|lane| !(!0 << lane))),
            "lanemask_le" => return Some(self.by_lane(|lane| !(!1 << lane))),
            "lanemask_gt" => return Some(self.by_lane(|lane| !1 << lane)),
            "lanemask_ge" => return Some(self.by_lane(|lane| !0 << lane)),
            "ntid" => Constant::BlockSize(axis?),
            "nctaid" => Constant::GridSize(axis?),
            "nsmid" => Constant::Word(MULTIPROCESSORS),
            "nwarpid" => Constant::Word(64),
            "dynamic_smem_size" => Constant::DynamicSharedBytes,
            "reserved_smem_offset_1" => {
                let Span { address, bytes } = SHARED_SCRATCH;
                let name = "the system's shared memory".into();
                self.builder.kernel.variables.push(Variable {
                    name,
                    space: Space::Shared,
                    address,
                    bytes: Some(bytes),
                });
                Constant::Word(address as u32)
            }
            "envreg1" | "envreg2" => {
                self.builder.kernel.uses_grid_workspace = true;
                Constant::Word(halves(GRID_WORKSPACE.address)[usize::from(name == "envreg1")])
            }
            _ => return self.cluster_register(name, axis),
        };
        Some(self.constant(constant))
    }

    /// The special register or the function for whose sake the instruction in hand may be unsupported.
    pub fn unusual_operand(&self) -> Option<String> {
        self.instruction().operands.iter().find_map(|operand| match operand {
            Operand::Special(name) => Some(format!("%{name}")),
            Operand::Symbol(Symbol::Function(index), _) => {
                Some(self.builder.module.ptx.functions[*index as usize].name.clone())
            }
            _ => None,
        })
    }
}
