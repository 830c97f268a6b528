//! Finds the last write of an element, and what its value came from.

use super::names::{Element, Names};
use super::{Launched, Trace, launch_of};
use crate::array::{Array, unflatten};
use crate::base::text::listing;
use crate::base::{DType, Error, ErrorKind, Result, Scalar, Space};
use crate::device::{Action, Checks, Span};
use crate::emulator::trace::{Cause, Pc, Read, Rerun, Survey};
use crate::fail;
use crate::runtime::{Effect, TapedStep};
use std::collections::BTreeSet;
use std::sync::Arc;

/// The array that a question is about.
pub enum Subject {
    Array(Array),
    /// A kernel's parameter, a program's allocation or a `__device__` variable.
    Name(String),
}

pub struct Why {
    /// The element as it was asked for: `c[9, 5]`.
    pub label: String,
    pub dtype: DType,
    /// `None` if it has none.
    pub value: Option<Scalar>,
    pub origin: Origin,
    pub(super) has_other_launches: bool,
}

impl Why {
    /// `None` unless a kernel wrote it.
    pub fn written(&self) -> Option<&Written> {
        if let Origin::Kernel(written) = &self.origin { Some(written) } else { None }
    }
}

pub enum Origin {
    Kernel(Box<Written>),
    /// What set it instead, if anything in the work did, and the nearest elements that kernels wrote.
    Other {
        setter: Option<&'static str>,
        nearest: Vec<Why>,
    },
}

pub struct Written {
    pub names: Arc<Names>,
    /// Its reads and conditions have been taken.
    pub cause: Cause,
    /// What the kernel wrote, if that was then copied to the element.
    pub copied_from: Option<Element>,
    pub reads: Vec<Input>,
    pub conditions: Vec<Input>,
    /// The first of the reads in each array that an earlier launch may have written.
    pub from_earlier: Vec<Element>,
}

/// An element as the launch found it.
pub struct Input {
    pub element: Element,
    pub value: Scalar,
    /// Of its first load.
    pub pc: Pc,
}

/// Where an array's elements lie.
struct View {
    name: Option<Arc<str>>,
    serial: Option<u64>,
    address: u64,
    dtype: DType,
    shape: Vec<usize>,
    strides: Vec<isize>,
}

impl View {
    fn span_at(&self, index: &[usize]) -> Span {
        let offset: isize = index.iter().zip(&self.strides).map(|(at, stride)| *at as isize * stride).sum();
        let size = self.dtype.size();
        Span { address: self.address.wrapping_add_signed((offset * size as isize) as i64), bytes: size as u64 }
    }

    /// Negative positions count from the end, and one position in an array of several axes counts in row order.
    fn resolve(&self, index: &[i64]) -> Result<Vec<usize>> {
        let within = |at: i64, length: usize| {
            let at = if at < 0 { at + length as i64 } else { at };
            usize::try_from(at).ok().filter(|at| *at < length)
        };
        let resolved = match *index {
            [flat] => within(flat, self.shape.iter().product()).map(|flat| unflatten(flat, &self.shape).to_vec()),
            _ if index.len() == self.shape.len() => {
                index.iter().zip(&self.shape).map(|(at, length)| within(*at, *length)).collect()
            }
            _ => None,
        };
        resolved.ok_or_else(|| {
            Error::new(ErrorKind::Index, format!("{index:?} is no element of {}{:?}", self.dtype, self.shape))
        })
    }

    fn label(&self, index: &[usize]) -> String {
        match (&self.name, index) {
            (Some(name), []) => name.to_string(),
            (name, _) => format!("{}{index:?}", name.as_deref().unwrap_or("element ")),
        }
    }

    /// The nearest written element in each direction along each axis, or else in row order. Each has its distance.
    fn written_near(&self, index: &[usize], survey: &Survey) -> Vec<(usize, Vec<usize>)> {
        let both_ways = |at: usize, length: usize, to_index: &dyn Fn(usize) -> Vec<usize>| {
            let is_written = |other: &usize| survey.is_written(self.span_at(&to_index(*other)));
            let found = [(0..at).rev().find(is_written), (at + 1..length).find(is_written)];
            found.into_iter().flatten().map(|other| (other.abs_diff(at), to_index(other))).collect::<Vec<_>>()
        };
        let along = |axis: usize| {
            both_ways(index[axis], self.shape[axis], &|at| [&index[..axis], &[at], &index[axis + 1..]].concat())
        };
        let found: Vec<_> = (0..index.len()).flat_map(along).collect();
        if !found.is_empty() || index.len() < 2 {
            return found;
        }
        let flat = index.iter().zip(&self.shape).fold(0, |flat, (at, length)| flat * length + at);
        both_ways(flat, self.shape.iter().product(), &|flat| unflatten(flat, &self.shape).to_vec())
    }
}

/// Some bytes, as the steps before a position left them.
#[derive(Clone, Copy)]
struct Target {
    span: Span,
    /// Of its buffer, since another may have had the address. A module's variable has none.
    serial: Option<u64>,
    before: usize,
}

impl Target {
    fn is_in_output_of(&self, step: &TapedStep) -> bool {
        let holds = |span: Span| span.contains(self.span.address);
        let is_variable = self.serial.is_none() && step.variables.iter().any(|(_, span)| holds(*span));
        let mut outputs = step.uses.iter().filter(|usage| usage.effect != Effect::Read && holds(usage.span));
        let is_copied_to = matches!(step.action, Action::Copy { to, bytes, .. } if holds(Span { address: to, bytes }));
        !step.is_initial
            && (is_variable
                || self.serial.is_none() && is_copied_to
                || outputs.any(|usage| self.serial.is_none_or(|serial| serial == usage.serial)))
    }
}

impl Trace {
    /// With `before`, as the element was when that launch began.
    pub fn why(&self, subject: &Subject, index: &[i64], before: Option<usize>) -> Result<Why> {
        let before =
            before.map(|number| self.chosen(&super::Launches::Number(number))).transpose()?.map(|chosen| chosen[0]);
        let view = self.view(subject, before)?;
        self.explain(&view, &view.resolve(index)?, before.map_or(self.steps.len(), |launched| launched.position), true)
    }

    fn view(&self, subject: &Subject, before: Option<&Launched>) -> Result<View> {
        let launches = self.launches[..before.map_or(self.launches.len(), |launched| launched.number + 1)].iter().rev();
        let name = match subject {
            Subject::Array(array) => return self.view_of_array(array),
            Subject::Name(name) => name.as_str(),
        };
        let mut known = BTreeSet::new();
        for launched in launches {
            let names = self.replay.lock().names(launched)?;
            for named in names.all().iter().filter(|it| it.space == Space::Global && it.is_users) {
                let aliases = named.host_name.iter().chain([&named.name]);
                known.extend(aliases.clone().cloned());
                if aliases.into_iter().any(|alias| **alias == *name) {
                    let strides =
                        (1..=named.shape.len()).map(|axis| named.shape[axis..].iter().product::<usize>() as isize);
                    let (serial, address, dtype, shape) =
                        (named.serial, named.span.address, named.dtype, named.shape.clone());
                    return Ok(View {
                        name: Some(name.into()),
                        serial,
                        address,
                        dtype,
                        shape,
                        strides: strides.collect(),
                    });
                }
            }
        }
        Err(Error::new(ErrorKind::Argument, format!("no kernel of the work has an array named {name}"))
            .note(format!("they have {}", listing(&Vec::from_iter(known)))))
    }

    fn view_of_array(&self, array: &Array) -> Result<View> {
        let (usage, dtype) = (array.for_reading()?, array.dtype());
        let serial = usage.buffer.serial();
        if !self.steps.iter().flat_map(|step| &step.uses).any(|usage| usage.serial == serial) {
            return Err(Error::new(
                ErrorKind::Argument,
                format!("the traced work did not use this {}", array.summary()),
            )
            .note("pass an array that its kernels were given, or a parameter's name: t.why(\"y\", 3)"));
        }
        let name_in = |launched: &Launched| {
            let mut arguments = launched.caller().arguments.iter().zip(&launched.step.uses);
            let found = arguments.find(|(_, it)| it.serial == serial && it.span == usage.span && array.is_dense());
            found.map(|(argument, it)| (it.effect != Effect::Read, argument.name.clone()))
        };
        let name =
            self.launches.iter().filter_map(name_in).max_by_key(|(is_output, _)| *is_output).map(|found| found.1);
        let (shape, strides) = (array.shape().to_vec(), array.strides().to_vec());
        let backwards =
            shape.iter().zip(&strides).map(|(length, stride)| length.saturating_sub(1) * (-stride).max(0) as usize);
        let address = usage.span.address + (backwards.sum::<usize>() * dtype.size()) as u64;
        Ok(View { name, serial: Some(serial), address, dtype, shape, strides })
    }

    fn explain(&self, view: &View, index: &[usize], before: usize, names_nearest: bool) -> Result<Why> {
        let asked = Target { span: view.span_at(index), serial: view.serial, before };
        let (mut target, mut near) = (asked, vec![]);
        let why = |bytes: Option<Vec<u8>>, origin| Why {
            label: view.label(index),
            dtype: view.dtype,
            value: bytes.map(|bytes| Scalar::from_bytes(&bytes, view.dtype)),
            origin,
            has_other_launches: self.launches.len() > 1,
        };
        let (setter, set_at) = loop {
            let is_asked = target.span == asked.span;
            let on_miss =
                |survey: &Survey| near.extend((is_asked && names_nearest).then(|| view.written_near(index, survey)));
            let Some(position) = self.last_writer(target, on_miss)? else { break (None, Some(target.before)) };
            let step = &self.steps[position];
            if let Some(launched) = self.launches.iter().find(|launched| launched.position == position) {
                let (written, bytes) = self.written_by(launched, target, !is_asked)?;
                return Ok(why(bytes, Origin::Kernel(written.into())));
            }
            let source = match step.action {
                Action::Copy { to, from, .. } => Some(from + (target.span.address - to)),
                Action::Launch(ref launch) if launch.checks == Checks::BuiltinCopy => {
                    let reads = self.rerun(position, None, |rerun| rerun.why(target.span))?.reads;
                    let is_one = reads.iter().map(|read| read.span.bytes).sum::<u64>() == target.span.bytes;
                    reads.first().filter(|_| is_one).map(|read| read.span.address)
                }
                Action::Write { .. } => break (Some("a copy from the host"), Some(position + 1)),
                Action::Fill { unwritten: true, .. } => break (None, None),
                Action::Fill { .. } => break (Some("a fill"), Some(position + 1)),
                _ => None,
            };
            let Some(address) = source else { break (Some("an array operation"), Some(position + 1)) };
            let serial = step.uses.iter().find(|usage| usage.span.contains(address)).map(|usage| usage.serial);
            target = Target { span: Span { address, ..target.span }, serial, before: position };
        };
        let bytes = set_at.map(|position| self.value_before(position, target)).transpose()?.flatten();
        let mut near: Vec<_> = near.into_iter().flatten().collect();
        near.sort();
        near.dedup();
        let nearest = near.iter().take(2).map(|(_, index)| self.explain(view, index, before, false));
        Ok(why(bytes, Origin::Other { setter, nearest: nearest.collect::<Result<_>>()? }))
    }

    /// An array's first contents are taped when it is first used, which may be later.
    fn value_before(&self, position: usize, target: Target) -> Result<Option<Vec<u8>>> {
        let holds = |step: &Arc<TapedStep>| step.is_initial && step.uses[0].span.contains(target.span.address);
        let initial = self.steps.iter().position(holds).filter(|initial| *initial >= position);
        self.read_before(initial.map_or(position, |initial| initial + 1), target.span)
    }

    /// The position of the last step that wrote it. `on_miss` gets the surveys of users' launches that did not.
    fn last_writer(&self, target: Target, mut on_miss: impl FnMut(&Survey)) -> Result<Option<usize>> {
        let candidates = (0..target.before).rev().filter(|&position| target.is_in_output_of(&self.steps[position]));
        let (mut launches, mut found) = (vec![], None);
        for position in candidates {
            if launch_of(&self.steps[position]).is_none() {
                found = Some(position);
                break;
            }
            launches.push(position);
        }
        let mut writes = |position: usize| {
            self.rerun(position, None, |rerun| {
                let survey = rerun.surveyed()?;
                if !survey.is_written(target.span) && self.steps[position].caller.is_some() {
                    on_miss(survey);
                }
                Ok(survey.is_written(target.span))
            })
        };
        // It is nearly always the last. Going back further would start from the beginning each time.
        let Some((&last, earlier)) = launches.split_first() else { return Ok(found) };
        if writes(last)? {
            return Ok(Some(last));
        }
        for &position in earlier.iter().rev() {
            found = if writes(position)? { Some(position) } else { found };
        }
        Ok(found)
    }

    /// With the element's bytes afterwards.
    fn written_by(&self, launched: &Launched, target: Target, is_copied: bool) -> Result<(Written, Option<Vec<u8>>)> {
        let ask = |names: Arc<Names>| {
            self.rerun(launched.position, Some(&names.code), |rerun| {
                let mut cause = rerun.why(target.span)?;
                let [reads, conditions] =
                    [&mut cause.reads, &mut cause.conditions].map(|it| inputs(&names, rerun, std::mem::take(it)));
                let copied_from = names.element(Space::Global, target.span.address, None).filter(|_| is_copied);
                let from_earlier = self.made_earlier(launched, &reads);
                let written = Written { names: names.clone(), cause, copied_from, reads, conditions, from_earlier };
                Ok((written, rerun.surveyed()?.after.read(target.span)))
            })
        };
        let names = self.replay.lock().names(launched)?;
        match ask(names) {
            Ok((written, bytes)) if written.cause.write.is_some() => Ok((written, bytes)),
            Err(error) if error.kind != ErrorKind::Unsupported => Err(error),
            // The two builds can differ, as where threads race or pointers to functions lie in memory.
            _ => {
                let optimised = self.replay.lock().optimised(&launched.step)?;
                let (written, bytes) = ask(Arc::new(Names::new(launched, optimised)))?;
                if written.cause.write.is_none() {
                    fail!(Unsupported, "{} wrote this element in a way that trace cannot follow", launched.kernel());
                }
                Ok((written, bytes))
            }
        }
    }

    fn made_earlier(&self, launched: &Launched, reads: &[Input]) -> Vec<Element> {
        let firsts = reads.chunk_by(|a, b| Arc::ptr_eq(&a.element.of, &b.element.of)).map(|reads| &reads[0].element);
        let is_made = |element: &&Element| {
            let target = Target { span: element.span(), serial: element.of.serial, before: launched.position };
            element.of.serial.is_some()
                && self.launches[..launched.number].iter().any(|it| target.is_in_output_of(&it.step))
        };
        firsts.filter(is_made).cloned().collect()
    }
}

/// Each element once, by array in the order of the parameters.
fn inputs(names: &Names, rerun: &Rerun, reads: Vec<Read>) -> Vec<Input> {
    let input = |element: Element, pc| {
        let bytes = rerun.before.read(element.span()).filter(|_| element.of.is_users)?;
        let value = Scalar::from_bytes(&bytes, element.of.dtype);
        Some(Input { element, value, pc })
    };
    let of_read = |read: Read| names.elements(Space::Global, read).filter_map(move |element| input(element, read.pc));
    let mut inputs: Vec<Input> = reads.into_iter().flat_map(of_read).collect();
    inputs.dedup_by(|a, b| a.element.span() == b.element.span());
    inputs.sort_by_key(|input| names.all().iter().position(|named| Arc::ptr_eq(named, &input.element.of)));
    inputs
}
