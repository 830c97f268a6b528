//! Branches, calls and block barriers.

use super::lowering::Lowering;
use super::memory::Location;
use crate::base::{AccessKind, Space};
use crate::emulator::arithmetic::Type;
use crate::emulator::code::{Barrier, Call, Exchange, Op, Service, Special, Tally};
use crate::emulator::lanes::Slot;
use crate::ptx::{Operand, Symbol};

fn label(operand: &Operand) -> Option<u32> {
    if let Operand::Label(target) = operand { Some(*target) } else { None }
}

impl Lowering<'_, '_> {
    pub fn control(&mut self, opcode: &str) -> Option<()> {
        self.take("uni");
        match opcode {
            "bra" => self.jump_to_labels(Op::Jump(label(self.operand(0)?)?), &[]),
            "brx" if self.take("idx") => {
                let targets = self.operand(1)?.elements().iter().map(label).collect::<Option<_>>()?;
                let index = self.source(0, Type::B32)?;
                self.jump_to_labels(Op::JumpTable(targets), &index[..1]);
            }
            "call" => return self.call(),
            "ret" => self.emit(Op::Return, &[], &[]),
            "exit" => self.emit(Op::Exit, &[], &[]),
            "trap" | "brkpt" => self.emit(Op::Trap, &[], &[]),
            "nanosleep" if self.take("u32") => self.emit(Op::Pause, &[], &[]),
            // Hints to caches, profilers and schedulers, which change no result.
            "prefetch" | "prefetchu" | "applypriority" | "discard" | "pmevent" | "griddepcontrol" | "setmaxnreg" => {
                self.words.clear();
            }
            "createpolicy" => {
                self.words.clear();
                let (result, policy) = (self.result()?, self.literal(0));
                self.copy(&result, &policy);
            }
            _ => return None,
        }
        Some(())
    }

    /// The offset in the frame and the size of each variable that a call passes.
    fn call_variables(&self, list: Option<&Operand>) -> Option<Vec<(u32, u32)>> {
        let variable = |operand: &Operand| {
            let Operand::Symbol(symbol @ Symbol::Local(_), 0) = *operand else { return None };
            let variable = &self.builder.kernel.variables[self.variable(symbol)?];
            Some((variable.address as u32, variable.bytes? as u32))
        };
        list.map_or(&[][..], Operand::elements).iter().map(variable).collect()
    }

    fn call(&mut self) -> Option<()> {
        let is_list = |operand: &&Operand| matches!(operand, Operand::List(_));
        let returns = self.operand(0).filter(is_list);
        let at = usize::from(returns.is_some());
        let (callee, results) = (self.operand(at)?, self.call_variables(returns)?);
        let arguments = self.call_variables(self.operand(at + 1).filter(is_list))?;
        if let Operand::Symbol(Symbol::Function(index), _) = *callee
            && let function = &self.builder.module.ptx.functions[index as usize]
            && function.body.is_none()
        {
            let service = match function.name.as_str() {
                "vprintf" => Service::Printf,
                "__assertfail" => Service::Assert,
                "malloc" => Service::Malloc,
                "free" => Service::Free,
                _ => return None,
            };
            return self.call_service(service, &results, &arguments);
        }
        let address = self.read(callee, Type::B64)?;
        let arguments = results.iter().chain(&arguments).map(|variable| variable.0).collect();
        self.emit(Op::Call(Call { arguments }), &[], &address);
        Some(())
    }

    fn call_service(&mut self, service: Service, results: &[(u32, u32)], arguments: &[(u32, u32)]) -> Option<()> {
        let base = self.read_special(Special::Frame(0));
        let place = |offset: u32| Location {
            space: Space::Local,
            base,
            offset: offset.into(),
            origins: [].into_iter().collect(),
            internal: true,
        };
        let mut sources: Vec<Slot> = vec![];
        // No service looks at more than two arguments, each of them a pointer or a size.
        for &(offset, _) in arguments.iter().take(2) {
            let value = self.temporary();
            self.emit_access(&place(offset), place(offset).access(AccessKind::Load, 8, 1), &value, &[])?;
            sources.extend(value);
        }
        let value = self.temporary();
        self.emit(Op::Service(service), &value, &sources);
        results.iter().try_for_each(|&(offset, bytes)| {
            let rows = value.get(..bytes.div_ceil(4) as usize)?;
            self.emit_access(&place(offset), place(offset).access(AccessKind::Store, bytes, 1), &[], rows)
        })
    }

    /// `bar` is always aligned, `barrier` only if it says so.
    pub fn barrier(&mut self, is_bar: bool) -> Option<()> {
        if self.take("warp") && self.take("sync") {
            let mask = self.source(0, Type::B32)?;
            self.emit(Op::Exchange(Exchange::Sync), &[], &mask[..1]);
            return Some(());
        }
        self.take("cta");
        let aligned = self.take("aligned") || is_bar;
        let action = self.take_any(&["sync", "arrive", "red"])?;
        let mut operands = self.instruction().operands.as_slice();
        let (mut results, mut predicate, mut reduction) = (vec![], self.literal(0), None);
        if action == "red" {
            reduction = Some(self.take_one_of(&[("popc", Tally::Count), ("and", Tally::All), ("or", Tally::Any)])?);
            self.take_type()?;
            results.push(self.target(operands.split_off_first()?)?[0]);
            predicate = self.read(operands.split_off_last()?, Type::PREDICATE)?;
        }
        let id = self.read(operands.first()?, Type::B32)?;
        let threads = self.read(operands.get(1).unwrap_or(&Operand::Integer(0)), Type::B32)?;
        // Where a barrier has a count, different code is meant to meet at it.
        let barrier = Barrier { waits: action != "arrive", aligned: aligned && operands.len() == 1, reduction };
        self.emit(Op::Barrier(barrier), &results, &[id[0], threads[0], predicate[0]]);
        Some(())
    }
}
