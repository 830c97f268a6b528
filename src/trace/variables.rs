//! A thread's steps, and a block's variables at a line.

use super::names::{Line, Names};
use super::{Filter, Launches, Member, Trace};
use crate::array::element_text;
use crate::base::text::count;
use crate::base::{DType, Error, ErrorKind, Result, Scalar, Space};
use crate::compile::{CType, DebugBuild};
use crate::emulator::trace::{Change, Contents, Homes, Stop, position};
use crate::fail;
use crate::launch::dtype_of;
use std::collections::BTreeMap;
use std::fmt;

const MOST_STEPS: usize = 1 << 18;

/// A line that a thread ran.
pub struct Step {
    pub line: Line,
    /// How many calls deep it is.
    pub depth: u32,
    /// What it assigned: `total`, `p.x`, `s[1][0]`.
    pub values: Vec<(String, Datum)>,
}

#[derive(Clone)]
pub enum Datum {
    Number(Scalar, DType),
    Pointer(String),
}

impl fmt::Display for Datum {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Number(value, dtype) => f.write_str(&element_text(*value, *dtype)),
            Self::Pointer(text) => f.write_str(text),
        }
    }
}

/// A variable of a whole block.
pub enum Held {
    Numbers {
        dtype: DType,
        shape: Vec<usize>,
        contents: Contents,
    },
    /// In row order.
    Pointers(Vec<Option<String>>),
    Fields(Vec<(String, Held)>),
}

fn known(contents: &[Option<u8>]) -> Option<Vec<u8>> {
    contents.iter().copied().collect()
}

impl Names {
    fn needed_debug(&self) -> Result<&DebugBuild> {
        self.debug().ok_or_else(|| {
            Error::new(
                ErrorKind::Unsupported,
                format!("{} has no unoptimised build to take its variables from", self.launched.kernel()),
            )
            .note("why, accesses and branches work without one")
        })
    }

    fn datum(&self, ty: &CType, bytes: &[u8]) -> Option<Datum> {
        match ty {
            CType::Pointer { .. } => Some(Datum::Pointer(self.pointer(u64::from_le_bytes(bytes.try_into().ok()?)))),
            _ => dtype_of(ty).map(|dtype| Datum::Number(Scalar::from_bytes(bytes, dtype), dtype)),
        }
    }

    /// Adds the numbers and pointers within a variable whose bytes are all among `changed`.
    fn add_changed(
        &self,
        path: String,
        ty: &CType,
        at: usize,
        changed: &BTreeMap<usize, u8>,
        values: &mut Vec<(String, Datum)>,
    ) {
        let mut own = changed.range(at..at + ty.size() as usize);
        match ty {
            _ if own.clone().next().is_none() => {}
            CType::Array { of, .. } => {
                let size = of.size().max(1) as usize;
                let mut items: Vec<usize> = own.map(|(offset, _)| (offset - at) / size).collect();
                items.dedup();
                items.into_iter().for_each(|item| {
                    self.add_changed(format!("{path}[{item}]"), of, at + item * size, changed, values)
                });
            }
            CType::Struct { fields, .. } => {
                for field in fields {
                    self.add_changed(
                        format!("{path}.{}", field.name),
                        &field.ty,
                        at + field.offset as usize,
                        changed,
                        values,
                    );
                }
            }
            _ => {
                let bytes: Vec<u8> = own.by_ref().map(|(_, byte)| *byte).collect();
                let is_whole = bytes.len() == ty.size() as usize;
                values.extend(is_whole.then(|| self.datum(ty, &bytes)).flatten().map(|datum| (path, datum)));
            }
        }
    }

    fn step(&self, debug: &DebugBuild, Stop { pc, depth, changes }: Stop) -> Step {
        let (mut variables, mut values) = (BTreeMap::<_, BTreeMap<usize, u8>>::new(), vec![]);
        for change in changes {
            match change {
                Change::Variable { id, offset, bytes } => {
                    variables.entry(id).or_default().extend((offset..).zip(bytes))
                }
                Change::Memory { space, address, bytes, pc } => {
                    let Some(element) = self.element(space, address, Some(pc)) else { continue };
                    let (named, changed) =
                        (&element.of, ((address - element.of.span.address) as usize..).zip(bytes.iter().copied()));
                    if let Some(ty) = &named.ty {
                        self.add_changed(named.name.to_string(), ty, 0, &changed.collect(), &mut values);
                        continue;
                    }
                    for (bytes, flat) in bytes.chunks_exact(named.dtype.size()).zip(element.flat..) {
                        let datum = Datum::Number(Scalar::from_bytes(bytes, named.dtype), named.dtype);
                        values.push((super::Element { flat, of: named.clone() }.to_string(), datum));
                    }
                }
            }
        }
        let in_memory = std::mem::take(&mut values);
        for (id, changed) in variables {
            let variable = &debug.code.variables[id];
            self.add_changed(variable.name.clone(), &debug.types[variable.ty as usize], 0, &changed, &mut values);
        }
        values.extend(in_memory);
        Step { line: self.line(pc), depth, values }
    }

    /// The values of a type at each of `starts`, which fill `shape`.
    fn held(&self, ty: &CType, contents: &[Option<u8>], starts: &[usize], shape: &[usize]) -> Option<Held> {
        let bytes_at = |start: &usize| contents.get(*start..start + ty.size() as usize).unwrap_or_default();
        Some(match ty {
            CType::Array { of, length } => {
                let items = |start: &usize| (*start..).step_by(of.size().max(1) as usize).take(*length as usize);
                let (starts, shape) =
                    (starts.iter().flat_map(items).collect::<Vec<_>>(), [shape, &[*length as usize]].concat());
                self.held(of, contents, &starts, &shape)?
            }
            CType::Struct { fields, .. } => {
                let field = |field: &crate::compile::Field| {
                    let starts: Vec<usize> = starts.iter().map(|start| start + field.offset as usize).collect();
                    Some((field.name.clone(), self.held(&field.ty, contents, &starts, shape)?))
                };
                Held::Fields(
                    Some(fields.iter().filter_map(field).collect::<Vec<_>>()).filter(|fields| !fields.is_empty())?,
                )
            }
            CType::Pointer { .. } => Held::Pointers(
                starts.iter().map(|start| Some(self.datum(ty, &known(bytes_at(start))?)?.to_string())).collect(),
            ),
            _ => {
                let (dtype, mut contents) =
                    (dtype_of(ty)?, starts.iter().flat_map(bytes_at).copied().collect::<Contents>());
                if dtype == DType::Bool {
                    contents.iter_mut().flatten().for_each(|byte| *byte = u8::from(*byte != 0));
                }
                (contents.len() == starts.len() * dtype.size()).then_some(Held::Numbers {
                    dtype,
                    shape: shape.into(),
                    contents,
                })?
            }
        })
    }
}

impl Trace {
    /// In the first of the launches.
    pub fn steps(&self, launches: Launches, block: Member, thread: Member) -> Result<Vec<Step>> {
        let launched = self.chosen(&launches)?[0];
        let (launch, kernel, names) = (launched.launch(), launched.kernel(), self.replay.lock().names(launched)?);
        let (block, thread) =
            (block.number_in(launch.grid, "block", kernel)?, thread.number_in(launch.block, "thread", kernel)?);
        let debug = names.needed_debug()?;
        let homes = Homes::new(&names.code, &debug.code);
        let stops = self.rerun(launched.position, Some(&names.code), |rerun| {
            rerun.stops(&homes, block, thread as usize, MOST_STEPS)
        })?;
        if stops.len() > MOST_STEPS {
            return Err(Error::new(
                ErrorKind::OutOfMemory,
                format!("the thread runs more than {MOST_STEPS} lines, the limit for steps"),
            )
            .note("at(line, #{visit: n}) shows any one pass of a loop"));
        }
        let is_telling =
            |step: &Step| !step.values.is_empty() || !["{", "}", "};"].contains(&step.line.source.as_str());
        let mut steps: Vec<Step> = stops.into_iter().map(|stop| names.step(debug, stop)).filter(is_telling).collect();
        // A loop on one line ends with its test alone.
        steps.dedup_by(|step, last| step.values.is_empty() && !last.values.is_empty() && step.line == last.line);
        Ok(steps)
    }

    /// In the first of the launches whose kernel has the line. A variable hides any earlier one of its name.
    pub fn at(&self, launches: Launches, line: u32, block: Member, visit: u64) -> Result<Vec<(String, Held)>> {
        let filter = Filter { launches, line: Some(line), block: Some(block), warp: None };
        let (names, selection) = self.select(&filter)?.swap_remove(0);
        let (debug, launch, block) = (names.needed_debug()?, names.launched.launch(), selection.block.unwrap_or(0));
        let (homes, place) = (Homes::new(&names.code, &debug.code), names.find_line(line)?);
        let pause =
            self.rerun(names.launched.position, Some(&names.code), |rerun| rerun.pause(&homes, block, place, visit))?;
        if pause.pc.is_none() {
            let (block, kernel) = (position(block, launch.grid), names.launched.kernel());
            if pause.visits == 0 {
                fail!(Argument, "no thread of block {block} of {kernel} runs line {line}");
            }
            let times = count(pause.visits, "time");
            fail!(
                Index,
                "there is no visit {visit}: block {block} of {kernel} runs line {line} {times}, counted from 0"
            );
        }
        let shared = names.all().iter().filter(|named| named.space == Space::Shared).filter_map(|named| {
            Some((
                named.name.to_string(),
                names.held(named.ty.as_ref()?, &pause.shared, &[named.span.address as usize], &[])?,
            ))
        });
        let mut shape: Vec<usize> =
            launch.block.0.iter().rev().map(|side| *side as usize).skip_while(|side| *side == 1).collect();
        shape.extend(shape.is_empty().then_some(1));
        let locals = pause.locals.iter().filter(|(_, contents)| contents.iter().any(Option::is_some)).filter_map(
            |(id, contents)| {
                let variable = &debug.code.variables[*id];
                let starts: Vec<usize> = (0..contents.len()).step_by(variable.bytes as usize).collect();
                Some((
                    variable.name.clone(),
                    names.held(&debug.types[variable.ty as usize], contents, &starts, &shape)?,
                ))
            },
        );
        Ok(shared.chain(locals).collect())
    }
}
