//! The parsed form of a PTX module. Modifiers stay words, since real kernels use few opcodes in many forms.

use crate::base::{Dim3, SourceLine, Space};
use serde::{Deserialize, Serialize};
use std::ops::Range;

#[derive(Clone, Debug, Default)]
pub struct Module {
    /// The number in `.target sm_90`.
    pub target: u32,
    /// Where in the text the directives end that must come first.
    pub header_end: usize,
    pub variables: Vec<Variable>,
    pub functions: Vec<Function>,
    /// The `.file` directives, by number.
    pub files: std::collections::BTreeMap<u32, String>,
}

impl Module {
    pub fn kernel(&self, name: &str) -> Option<&Function> {
        self.functions.iter().find(|function| function.is_kernel && function.name == name)
    }

    pub fn instructions(&self) -> impl Iterator<Item = &Instruction> {
        self.functions.iter().flat_map(Function::instructions)
    }

    /// The variable that a [`Symbol::Global`] or [`Symbol::Local`] in `body` stands for.
    pub fn variable<'a>(&'a self, body: &'a Body, symbol: Symbol) -> Option<&'a Variable> {
        match symbol {
            Symbol::Global(index) => self.variables.get(index as usize),
            Symbol::Local(index) => body.variables.get(index as usize),
            _ => None,
        }
    }

    /// Whether a kernel, or a function that it calls, waits at the barrier whose address the driver puts in `%envreg`.
    pub fn syncs_grid(&self, kernel: &Function) -> bool {
        let instructions = || self.reached_from(kernel).flat_map(Function::instructions);
        let finds_barrier =
            |instruction: &Instruction| instruction.operands.contains(&Operand::Special("envreg1".into()));
        // In a debug build, merely asking for a thread's rank reads that address, so look for an arrival as well.
        instructions().any(finds_barrier) && instructions().any(|instruction| instruction.opcode == "atom")
    }

    /// Whether a function calls itself, perhaps through others, or any function is called through a pointer.
    pub fn may_recurse(&self) -> bool {
        self.functions.iter().any(|function| {
            self.calls_indirectly(function)
                || self.called_by(function).iter().any(|callee| callee.name == function.name)
        })
    }

    /// Whether it calls a function through a pointer.
    pub(super) fn calls_indirectly(&self, function: &Function) -> bool {
        function.instructions().any(|instruction| instruction.opcode == "call" && self.callee(instruction).is_none())
    }

    /// The functions that a kernel calls by name, and then the kernel.
    pub(super) fn reached_from<'a>(&'a self, kernel: &'a Function) -> impl Iterator<Item = &'a Function> {
        self.called_by(kernel).into_iter().chain([kernel])
    }

    /// The functions that `caller` calls by name, directly or through others.
    pub(super) fn called_by<'a>(&'a self, caller: &'a Function) -> Vec<&'a Function> {
        let (mut found, mut pending) = (Vec::<&Function>::new(), vec![caller]);
        while let Some(function) = pending.pop() {
            for callee in function.instructions().filter_map(|instruction| self.callee(instruction)) {
                if !found.iter().any(|known| std::ptr::eq(*known, callee)) {
                    found.push(callee);
                    pending.push(callee);
                }
            }
        }
        found
    }

    /// The function that an instruction calls by name.
    pub fn callee(&self, instruction: &Instruction) -> Option<&Function> {
        instruction.operands.iter().find_map(|operand| match operand {
            Operand::Symbol(Symbol::Function(index), _) if instruction.opcode == "call" => {
                self.functions.get(*index as usize)
            }
            _ => None,
        })
    }
}

#[derive(Clone, Debug)]
pub struct Function {
    pub name: String,
    pub is_kernel: bool,
    pub returns: Vec<Variable>,
    pub params: Vec<Variable>,
    /// From `.maxntid` or `.reqntid`.
    pub max_threads: Option<Dim3>,
    pub cluster: ClusterBounds,
    /// `None` for a function that the driver supplies, such as `vprintf`.
    pub body: Option<Body>,
    /// For each time that it is declared or defined, the PTX text after its name: the parameters in parentheses.
    pub param_lists: Vec<Range<usize>>,
}

/// What a kernel's attributes say about its clusters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClusterBounds {
    /// From `__cluster_dims__(x, y, z)`.
    pub size: Option<Dim3>,
    /// From the third argument of `__launch_bounds__`.
    pub most_blocks: Option<u32>,
    /// Whether it must be launched in clusters.
    pub is_explicit: bool,
}

impl Function {
    pub fn instructions(&self) -> impl Iterator<Item = &Instruction> {
        self.body.iter().flat_map(|body| &body.instructions)
    }

    /// Whether it is a kernel with a parameter that is aligned to more than 16 bytes, as a tensor map is.
    pub fn has_overaligned_params(&self) -> bool {
        self.is_kernel && self.params.iter().any(|param| param.align > 16)
    }

    /// Where each parameter starts in a launch's packed parameters, and last where they end.
    pub fn param_offsets(&self) -> Vec<u32> {
        let mut offsets = Vec::with_capacity(self.params.len() + 1);
        let mut end = 0u32;
        for param in &self.params {
            let start = end.checked_next_multiple_of(param.align).unwrap_or(end);
            offsets.push(start);
            end = start.saturating_add(param.bytes.unwrap_or(0) as u32);
        }
        offsets.push(end);
        offsets
    }
}

/// A function's code with its `{ }` scopes flattened: every name is resolved to an index.
#[derive(Clone, Debug, Default)]
pub struct Body {
    pub registers: Vec<Register>,
    /// Its `.local`, `.shared` and call `.param` variables.
    pub variables: Vec<Variable>,
    pub instructions: Vec<Instruction>,
    /// Where it stands in the PTX text, braces included.
    pub span: Range<usize>,
}

#[derive(Clone, Debug)]
pub struct Register {
    pub name: String,
    /// Without the dot: `pred`, `b32`, `f64`.
    pub ty: String,
}

#[derive(Clone, Debug)]
pub struct Variable {
    pub name: String,
    pub space: Space,
    pub align: u32,
    /// `None` for `extern __shared__`.
    pub bytes: Option<u64>,
    /// Its first bytes; the rest are zero.
    pub initial: Vec<u8>,
    pub relocations: Vec<Relocation>,
}

/// An address within a variable's initial value.
#[derive(Clone, Debug)]
pub struct Relocation {
    pub offset: u64,
    /// Which bytes of the address go there: `0..8`, or one of them for the `0xFF00(x)` form.
    pub bytes: Range<u8>,
    pub target: Symbol,
    pub addend: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Symbol {
    /// Indexes [`Module::variables`].
    Global(u32),
    /// Indexes [`Module::functions`].
    Function(u32),
    /// Indexes [`Function::params`].
    Param(u32),
    /// Indexes [`Function::returns`].
    Return(u32),
    /// Indexes [`Body::variables`].
    Local(u32),
}

#[derive(Clone, Debug)]
pub struct Instruction {
    /// The predicate register of `@p`, and whether it is negated.
    pub predicate: Option<(u32, bool)>,
    /// `ld`, for `ld.global.v4.f32`.
    pub opcode: String,
    /// `global`, `v4`, `f32`.
    pub modifiers: Vec<String>,
    pub operands: Vec<Operand>,
    /// The line in the user's own files, followed out of inlined library headers. `None` in a library's own function.
    pub line: Option<SourceLine>,
    /// Whether it was written in a library's header.
    pub in_library: bool,
    /// Where it stands in the PTX text, predicate and semicolon included.
    pub span: Range<usize>,
}

impl Instruction {
    pub fn has(&self, modifier: &str) -> bool {
        self.modifiers.iter().any(|word| word == modifier)
    }

    /// Whether it is a load or a store that is not volatile and has no memory order.
    pub fn is_plain_access(&self) -> bool {
        let orders = ["volatile", "relaxed", "acquire", "release", "cv", "wt"];
        matches!(self.opcode.as_str(), "ld" | "st") && !orders.iter().any(|order| self.has(order))
    }

    /// Whether a thread may go on elsewhere than at the next instruction, and not come back to that.
    pub fn ends_block(&self) -> bool {
        matches!(self.opcode.as_str(), "bra" | "brx" | "ret" | "exit")
    }

    /// Whether a thread may go on at the next instruction.
    pub fn falls_through(&self) -> bool {
        self.predicate.is_some() || !self.ends_block()
    }

    /// The size of the first type among its modifiers.
    pub fn element_bytes(&self) -> Option<u32> {
        self.modifiers.iter().find_map(|word| type_bytes(word))
    }

    /// The instructions that it may jump to.
    pub fn labels(&self) -> impl Iterator<Item = usize> {
        let operands = self.operands.iter().flat_map(Operand::elements);
        operands.filter_map(|operand| if let Operand::Label(target) = operand { Some(*target as usize) } else { None })
    }

    /// The registers that it may write, lane by lane; `None` for `_`.
    pub fn destinations(&self) -> impl Iterator<Item = Option<u32>> {
        let (first, second) = match self.operands.first() {
            Some(Operand::Pair(first, second)) => (Some(&**first), Some(&**second)),
            first => (first.filter(|operand| operand.as_tensor_box().is_none()), None),
        };
        let lanes = first.into_iter().flat_map(Operand::elements);
        lanes.chain(second).map(|lane| if let Operand::Register(index) = lane { Some(*index) } else { None })
    }
}

/// The size of a type such as `f32`, `b8` or `bf16x2`, named without its dot.
pub fn type_bytes(ty: &str) -> Option<u32> {
    Some(match ty {
        "b8" | "u8" | "s8" => 1,
        "b16" | "u16" | "s16" | "f16" | "bf16" => 2,
        "b32" | "u32" | "s32" | "f32" | "f16x2" | "bf16x2" | "tf32" => 4,
        "b64" | "u64" | "s64" | "f64" => 8,
        "b128" => 16,
        _ => return None,
    })
}

/// The sizes in a word such as `m16n8k16`. One such as `m8n8` has a `k` of 8.
pub fn matrix_shape(word: &str) -> Option<[u32; 3]> {
    let (m, rest) = word.strip_prefix('m')?.split_once('n')?;
    let (n, k) = rest.split_once('k').unwrap_or((rest, "8"));
    let size = |text: &str| text.parse().ok().filter(|size| (1..=256).contains(size));
    Some([size(m)?, size(n)?, size(k)?])
}

/// The address space that a word such as `global` or `shared::cta` names.
pub fn space_named(word: &str) -> Option<Space> {
    Some(match word.split("::").next()? {
        "global" => Space::Global,
        "shared" => Space::Shared,
        "local" => Space::Local,
        "const" => Space::Const,
        "param" => Space::Param,
        _ => return None,
    })
}

#[derive(Clone, Debug, PartialEq)]
pub enum Operand {
    /// Indexes [`Body::registers`].
    Register(u32),
    /// `!%p`.
    Not(u32),
    /// Without the percent sign: `tid.x`, `laneid`. Also a part of a register, such as `v.x`.
    Special(String),
    Integer(i64),
    /// The bits of a `0f` literal.
    F32(u32),
    /// The bits of a `0d` or decimal literal.
    F64(u64),
    /// The address of a symbol, plus an offset.
    Symbol(Symbol, i64),
    /// Indexes [`Body::instructions`]; one past the end for a label there.
    Label(u32),
    /// `[base + offset]`.
    Address(Box<Operand>, i64),
    /// `{a, b}`, a call's `(a, b)`, a texture's `[a, b]`, or the labels of a `.branchtargets` list.
    List(Vec<Operand>),
    /// `d|p`.
    Pair(Box<Operand>, Box<Operand>),
    /// `_`, or a call's prototype.
    Sink,
}

impl Operand {
    /// The tensor map and the coordinates of `[map, {x, y}]`.
    pub fn as_tensor_box(&self) -> Option<(&Self, &[Self])> {
        match self.elements() {
            [map, Self::List(coordinates)] => Some((map, coordinates)),
            _ => None,
        }
    }

    /// The parts of a list, or any other operand by itself.
    pub fn elements(&self) -> &[Self] {
        match self {
            Self::List(items) => items,
            other => std::slice::from_ref(other),
        }
    }
}

/// Whether a variable is one of the compiler's own literals or tables.
pub fn is_compiler_symbol(name: &str) -> bool {
    ["$", "__unnamed", "__cudart"].iter().any(|start| name.starts_with(start))
}
