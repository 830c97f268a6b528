//! The answer of `why` in words.

use super::names::{Element, Names};
use super::ranges::{self, Run};
use super::why::{Input, Origin, Why, Written};
use crate::array::element_text;
use crate::base::text::{count, listing};
use crate::base::{Dim3, Space};
use crate::emulator::trace::{Pc, Write, position};
use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

impl Written {
    pub fn write(&self) -> Write {
        self.cause.write.expect("an answer has a write")
    }

    /// The thread's place in its block, and the block's in the grid.
    pub fn place_of(&self, write: Write) -> [Dim3; 2] {
        let launch = self.names.launched.launch();
        [position(write.thread as u64, launch.block), position(write.block, launch.grid)]
    }

    fn writer(&self, names_launch: bool) -> String {
        let (write, launched) = (self.write(), &self.names.launched);
        let ([thread, block], line) = (self.place_of(write), self.names.line(write.pc).place);
        let deed = if self.cause.contributors.is_empty() { "written" } else { "last updated" };
        let element = self.copied_from.as_ref().map(|element| format!("a copy of {element}, ")).unwrap_or_default();
        let at = if line.line == 0 { format!("in {}", launched.kernel()) } else { format!("at {line}") };
        let launch = if names_launch {
            format!(" in launch {} ({})", launched.number, launched.kernel())
        } else {
            String::new()
        };
        format!("{element}{deed} {at} by thread {thread} of block {block}{launch}")
    }

    fn contributors(&self) -> Option<String> {
        let (launch, updates) = (self.names.launched.launch(), &self.cause.contributors);
        let shape = [launch.grid, launch.block].map(|size| size.volume() as usize);
        let threads =
            Vec::from_iter(BTreeSet::from_iter(updates.iter().map(|it| it.block as usize * shape[1] + it.thread)));
        let plural = |run: Run| if run.count == 1 { "" } else { "s" };
        let name =
            |runs: &[Run]| format!("thread{} {} of block{} {}", plural(runs[1]), runs[1], plural(runs[0]), runs[0]);
        let (atomics, lines) =
            (count(updates.len() as u64, "atomic"), lines(&self.names, updates.iter().map(|it| it.pc)));
        (!updates.is_empty())
            .then(|| format!("by {atomics} {lines} of {}", ranges::spell(&threads, &shape, "thread", name)))
    }

    fn sources(&self) -> String {
        let (names, cause) = (&*self.names, &self.cause);
        let of_input = |input: &Input| (input.element.clone(), input.pc);
        let mut sources = elements(names, self.reads.iter().map(of_input));
        let unwritten =
            cause.unwritten.iter().flat_map(|&read| names.elements(Space::Shared, read).map(move |it| (it, read.pc)));
        sources.extend(elements(names, unwritten).into_iter().map(|it| format!("the unwritten {it}")));
        if !cause.textures.is_empty() {
            sources.push(format!("a texture {}", lines(names, cause.textures.iter().copied())));
        }
        let mut ways = vec![];
        for (space, adjective) in [(Space::Shared, "shared"), (Space::Global, "global")] {
            let places = cause.through.iter().filter(|place| place.0 == space);
            let passed = BTreeSet::from_iter(
                places.filter_map(|place| Some(names.element(space, place.1, None)?.of.name.clone())),
            );
            ways.extend((!passed.is_empty()).then(|| format!("the {adjective} {}", listing(&Vec::from_iter(passed)))));
        }
        ways.extend(
            (!cause.exchanges.is_empty())
                .then(|| format!("other lanes {}", lines(names, cause.exchanges.iter().copied()))),
        );
        let through = if ways.is_empty() { String::new() } else { format!(", through {}", listing(&ways)) };
        format!(
            "from {}{through}",
            if sources.is_empty() { "no element of any array".into() } else { listing(&sources) }
        )
    }

    fn details(&self) -> Vec<String> {
        let conditions = elements(&self.names, self.conditions.iter().map(|input| (input.element.clone(), input.pc)));
        let conditions = (!conditions.is_empty())
            .then(|| format!("its branches and its address depend on {}", listing(&conditions)));
        let earlier = self.from_earlier.iter().map(|element| {
            let (name, number) = (&element.of.name, self.names.launched.number);
            format!(
                "an earlier launch had {name} too: .why({name:?}, {:?}, #{{before: {number}}}) goes on",
                element.index()
            )
        });
        self.contributors().into_iter().chain([self.sources()]).chain(conditions).chain(earlier).collect()
    }
}

/// `(line 7)`, `(lines 3 and 5)`.
fn lines(names: &Names, instructions: impl Iterator<Item = Pc>) -> String {
    let numbers = BTreeSet::from_iter(instructions.filter_map(|pc| Some(names.code.line(pc)?.line)));
    let numbers: Vec<String> = numbers.iter().map(u32::to_string).collect();
    match numbers.len() {
        0 => "(in a library)".into(),
        count => format!("(line{} {})", if count == 1 { "" } else { "s" }, listing(&numbers)),
    }
}

/// The ranges of each array, whose elements come together and in order.
fn elements(names: &Names, read: impl Iterator<Item = (Element, Pc)>) -> Vec<String> {
    let read: Vec<_> = read.collect();
    let spell = |read: &[(Element, Pc)]| {
        let (array, mut flat) = (&read[0].0.of, read.iter().map(|(element, _)| element.flat).collect::<Vec<_>>());
        flat.dedup();
        let name = |runs: &[Run]| array.with_subscripts(&runs.iter().map(Run::to_string).collect::<Vec<_>>());
        format!("{} {}", ranges::spell(&flat, &array.shape, "element", name), lines(names, read.iter().map(|it| it.1)))
    };
    read.chunk_by(|a, b| Arc::ptr_eq(&a.0.of, &b.0.of)).map(spell).collect()
}

impl Why {
    fn with_value(&self) -> String {
        self.value.map_or(self.label.clone(), |value| format!("{} = {}", self.label, element_text(value, self.dtype)))
    }
}

impl fmt::Display for Why {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (headline, details) = match &self.origin {
            Origin::Kernel(written) => {
                (format!("{}, {}", self.with_value(), written.writer(self.has_other_launches)), written.details())
            }
            Origin::Other { setter, nearest } => {
                let headline = match setter {
                    Some(setter) => format!("no kernel wrote {}, which is from {setter}", self.with_value()),
                    None => format!("nothing wrote {}", self.label),
                };
                let neighbour = |why: &Why| match &why.origin {
                    Origin::Kernel(written) => {
                        Some(format!("nearest: {}, {}", why.with_value(), written.writer(self.has_other_launches)))
                    }
                    Origin::Other { .. } => None,
                };
                (headline, nearest.iter().filter_map(neighbour).collect())
            }
        };
        f.write_str(&headline)?;
        details.iter().try_for_each(|detail| write!(f, "\n  {detail}"))
    }
}
