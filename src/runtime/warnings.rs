//! Which of a device's faults the user hears of: a warning once for each source line, and no race that is marked.

use super::report::{find_step, snippet_at};
use super::work::Entry;
use crate::base::{ErrorKind, Fault, Snippet};
use rustc_hash::FxHashSet;

/// A comment with these words on either of its lines makes a race no fault.
const MARK: &str = "intended race";

/// The lines that have had a warning. Their text tells apart those of different entries, and an edited one from the old.
#[derive(Default)]
pub struct Warned(FxHashSet<(ErrorKind, Option<String>, u32, String)>);

impl Warned {
    pub fn is_new(&mut self, warning: &Fault, log: &[Entry]) -> bool {
        let kernel = find_step(log, warning.step).and_then(|entry| entry.caller.as_ref());
        let mut lines: Vec<_> =
            lines(warning, log).map(|line| (warning.kind, line.file, line.line, line.text)).collect();
        if lines.is_empty() {
            lines.extend(kernel.map(|caller| (warning.kind, None, 0, caller.kernel.name.clone())));
        }
        let is_new = lines.iter().any(|line| !self.0.contains(line));
        self.0.extend(lines);
        is_new
    }
}

pub fn is_intended(fault: &Fault, log: &[Entry]) -> bool {
    let is_marked = |line: Snippet| {
        let comment = ["//", "/*"].iter().filter_map(|start| line.text.find(start)).min();
        let comment = comment.map_or(String::new(), |at| line.text[at..].to_lowercase());
        comment.match_indices(MARK).any(|(at, _)| !comment[..at].ends_with(char::is_alphabetic))
    };
    fault.kind == ErrorKind::Race && lines(fault, log).any(is_marked)
}

fn lines(fault: &Fault, log: &[Entry]) -> impl Iterator<Item = Snippet> {
    let caller = find_step(log, fault.step).and_then(|entry| entry.caller.as_ref());
    let sides = fault.witness.iter().chain(&fault.other);
    sides.filter_map(move |side| snippet_at(caller?.kernel.code.files(), side.line.as_ref()?, ""))
}
