//! A launch's addresses as elements of its arrays and variables, and its instructions as lines of its source.

use super::Launched;
use crate::array::unflatten;
use crate::base::{DType, Error, ErrorKind, Result, ScriptLine, SourceLine, Space};
use crate::compile::{CType, DebugBuild, Declaration};
use crate::device::Span;
use crate::emulator::trace::{Decoded, Pc, Read, Variable, generic_space};
use crate::launch::dtype_of;
use crate::ptx::is_compiler_symbol;
use crate::runtime::snippet_at;
use std::fmt;
use std::sync::{Arc, OnceLock};

pub struct Names {
    pub launched: Launched,
    pub(super) code: Arc<Decoded>,
    /// Made on first need.
    all: OnceLock<Vec<Arc<Named>>>,
}

/// An argument's array, or a variable outside local memory.
pub struct Named {
    pub name: Arc<str>,
    pub(super) host_name: Option<Arc<str>>,
    /// Constant memory counts as global.
    pub space: Space,
    pub span: Span,
    pub dtype: DType,
    pub shape: Vec<usize>,
    /// Of a variable, whose subscripts are written as in C.
    pub(super) ty: Option<CType>,
    /// Of an argument's buffer.
    pub(super) serial: Option<u64>,
    param_offset: Option<u32>,
    /// False for a launch's table of rows, and for the compiler's literals and tables.
    pub(super) is_users: bool,
}

#[derive(Clone)]
pub struct Element {
    pub of: Arc<Named>,
    pub flat: usize,
}

#[derive(Clone, Default, PartialEq)]
pub struct Line {
    /// Its number is 0 where it is unknown.
    pub place: ScriptLine,
    pub source: String,
}

impl Named {
    pub fn with_subscripts(&self, subscripts: &[String]) -> String {
        match subscripts {
            [] => self.name.to_string(),
            _ => format!("{}[{}]", self.name, subscripts.join(if self.ty.is_some() { "][" } else { ", " })),
        }
    }
}

impl Element {
    pub fn index(&self) -> Vec<usize> {
        unflatten(self.flat, &self.of.shape).to_vec()
    }

    pub fn span(&self) -> Span {
        let bytes = self.of.dtype.size() as u64;
        Span { address: self.of.span.address + self.flat as u64 * bytes, bytes }
    }
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.of.with_subscripts(&self.index().iter().map(usize::to_string).collect::<Vec<_>>()))
    }
}

/// An array of unknown length gets the one that fills `bytes`.
fn sized(ty: CType, bytes: u64) -> CType {
    match ty {
        CType::Array { of, length: 0 } => CType::Array { length: bytes as u32 / of.size().max(1), of },
        other => other,
    }
}

/// A struct is a last axis: of its members if those have one type, and else of its bytes.
fn elements_of(ty: &CType) -> (DType, Vec<usize>) {
    let (mut shape, ty) = ty.unnest();
    let dtype = dtype_of(ty).unwrap_or(if let CType::Pointer { .. } = ty { DType::U64 } else { DType::U8 });
    shape.extend(Some(ty.size() as usize / dtype.size()).filter(|length| *length > 1));
    (dtype, shape)
}

impl Names {
    pub(super) fn new(launched: &Launched, code: Arc<Decoded>) -> Self {
        Self { launched: launched.clone(), code, all: OnceLock::new() }
    }

    /// `None` unless its code is the unoptimised build.
    pub(super) fn debug(&self) -> Option<&DebugBuild> {
        let source =
            self.launched.step.function.as_ref()?.module().unoptimised().filter(|_| self.code.is_unoptimised())?;
        self.launched.caller().kernel.code.debug_builds().into_iter().find(|build| Arc::ptr_eq(&build.code, &source))
    }

    pub(super) fn all(&self) -> &[Arc<Named>] {
        let variables = || self.code.variables().map(|variable| self.variable(variable));
        self.all.get_or_init(|| self.arguments().chain(variables()).map(Arc::new).collect())
    }

    fn arguments(&self) -> impl Iterator<Item = Named> {
        let (step, regions) = (&self.launched.step, &self.launched.launch().regions);
        self.launched.caller().arguments.iter().zip(&step.uses).zip(regions).map(|((argument, usage), region)| {
            let is_namesake =
                |other: &crate::runtime::Argument| other.name == argument.name && other.row_length.is_some();
            let has_rows = |other: &crate::runtime::Argument| {
                is_namesake(other) || other.name.strip_prefix(&*argument.name).is_some_and(|rest| rest.starts_with('['))
            };
            let is_table = argument.row_length.is_none() && self.launched.caller().arguments.iter().any(has_rows);
            let by_size =
                DType::ALL.into_iter().find(|it| it.bits() == *it && it.size() == argument.item_bytes as usize);
            let dtype = argument.dtype.or(by_size).unwrap_or(DType::U8);
            let shape = argument.shape.iter().map(|length| *length as usize);
            Named {
                name: argument.name.clone(),
                host_name: argument.host_name.clone(),
                space: Space::Global,
                span: usage.span,
                dtype,
                shape: if argument.shape.is_empty() {
                    vec![usage.span.bytes as usize / dtype.size()]
                } else {
                    shape.collect()
                },
                ty: None,
                serial: Some(usage.serial),
                param_offset: region.param_offset,
                is_users: !is_table,
            }
        })
    }

    fn variable(&self, variable: &Variable) -> Named {
        let bytes = variable.bytes.unwrap_or(self.launched.launch().dynamic_smem.into());
        let Declaration { name, ty: declared } = self.launched.caller().kernel.code.declaration(&variable.name);
        let ty = sized(declared.unwrap_or(CType::Array { of: Box::new(CType::Number(DType::U8)), length: 0 }), bytes);
        let (dtype, shape) = elements_of(&ty);
        // The compiler's names for literals and temporaries have a `$`.
        let is_unnamed = name.contains('$');
        Named {
            is_users: !is_unnamed && !is_compiler_symbol(&name) && !name.starts_with("__const"),
            name: if is_unnamed { "(unnamed)".into() } else { name.into() },
            host_name: None,
            space: if variable.space == Space::Shared { Space::Shared } else { Space::Global },
            span: Span { address: variable.address, bytes },
            dtype,
            shape,
            ty: Some(ty),
            serial: None,
            param_offset: None,
        }
    }

    /// Of arguments that overlap, the one that the access at `pc` goes through.
    pub fn element(&self, space: Space, address: u64, pc: Option<Pc>) -> Option<Element> {
        let mut holders = self.all().iter().filter(|it| it.space == space && it.span.contains(address));
        let is_meant =
            |it: &&Arc<Named>| pc.zip(it.param_offset).is_some_and(|(pc, at)| self.code.goes_through(pc, at));
        let of = holders.clone().find(is_meant).or_else(|| holders.next())?;
        Some(Element { flat: (address - of.span.address) as usize / of.dtype.size(), of: of.clone() })
    }

    /// All that a read touches.
    pub(super) fn elements(&self, space: Space, Read { span, pc }: Read) -> impl Iterator<Item = Element> {
        let next = move |last: &Element| {
            Some(last.span().end()).filter(|end| *end < span.end()).and_then(|end| self.element(space, end, Some(pc)))
        };
        std::iter::successors(self.element(space, span.address, Some(pc)), next)
    }

    /// A pointer's value: `&a[3]`.
    pub(super) fn pointer(&self, generic: u64) -> String {
        let (space, address) = generic_space(generic);
        match self.element(space, address, None) {
            Some(element) => format!("&{element}"),
            None if generic == 0 => "nullptr".into(),
            None if space == Space::Local => "a local address".into(),
            None => format!("{generic:#x}"),
        }
    }

    pub fn line(&self, pc: Pc) -> Line {
        let Some(line) = self.code.line(pc) else { return Line::default() };
        let snippet = snippet_at(self.launched.caller().kernel.code.files(), line, "");
        let (file, source) = snippet.map(|it| (it.file, it.text.trim().to_owned())).unwrap_or_default();
        Line { place: ScriptLine { source: file.map(Into::into), line: line.line }, source }
    }

    /// The kernel's own file comes before those that it includes.
    pub(super) fn find_line(&self, number: u32) -> Result<&SourceLine> {
        self.code.lines().find(|line| line.line == number).ok_or_else(|| {
            let nearest =
                self.code.lines().map(|it| it.line).min_by_key(|line| (*line < number, line.abs_diff(number)));
            Error::new(ErrorKind::Argument, format!("{} has no code at line {number}", self.launched.kernel()))
                .notes(nearest.map(|line| format!("the nearest line that has any is {line}")))
        })
    }
}
