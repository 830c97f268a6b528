//! What has run, as a file for `:save`.
//!
//! The file keeps the entries apart, so that each meets the functions and kernels that it met in the session.

use super::lexer::{self, Token};
use crate::cpp::entries::Author;
use std::time::Duration;

const TITLE: &str = "a saved rhai-cuda session, whose entries each begin at a line like this";

/// What an entry is expected to do when it runs again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Repeat {
    Succeeds,
    /// It changes something and then raises an error.
    Fails,
    /// It was stopped, and may launch a kernel that never ends.
    Within(Duration),
}

#[derive(Debug, PartialEq)]
pub struct SavedEntry {
    pub code: String,
    pub author: Author,
    pub repeat: Repeat,
}

#[derive(Default)]
pub struct History {
    entries: Vec<SavedEntry>,
    /// What the file cannot bring back.
    pub gaps: Vec<String>,
}

impl History {
    pub fn add(&mut self, code: &str, author: &Author, repeat: Repeat) {
        self.entries.push(SavedEntry { code: code.trim().into(), author: author.clone(), repeat });
    }

    pub fn add_rhai(&mut self, code: &str, repeat: Repeat) {
        match lexer::code(code).last() {
            None => {}
            Some(last @ Token { text, .. }) if *text != ";" => {
                self.add(&format!("{};{}", &code[..last.end()], &code[last.end()..]), &Author::Prompt, repeat);
            }
            Some(_) => self.add(code, &Author::Prompt, repeat),
        }
    }

    pub fn to_file(&self) -> String {
        // No line of an entry may look like the start of another.
        let lines = self.entries.iter().flat_map(|entry| entry.code.lines());
        let longest = lines.filter_map(fence_of).map(|fence| fence.len() - "// ".len()).max().unwrap_or(0);
        let fence = format!("// {}", "%".repeat(longest.max(1) + 1));
        let mut file = format!("{fence} {TITLE}\n");
        for SavedEntry { code, author, repeat } in &self.entries {
            let repeat = match repeat {
                Repeat::Succeeds => String::new(),
                Repeat::Fails => " fails".into(),
                Repeat::Within(limit) => format!(" within={}s", limit.as_secs()),
            };
            let author = match author {
                Author::Prompt => String::new(),
                Author::Cell(None) => " cell".into(),
                Author::Cell(Some(id)) => format!(" cell={}", id.replace(char::is_whitespace, "_")),
            };
            file.push_str(&format!("\n{fence}{author}{repeat}\n{code}\n"));
        }
        file
    }
}

/// The `// %%` that a line begins with.
fn fence_of(line: &str) -> Option<&str> {
    let rest = line.strip_prefix("// %")?.trim_start_matches('%');
    Some(&line[..line.len() - rest.len()])
}

/// The entries of a file that `:save` wrote, each with the number of lines before it. `None` for any other text.
pub fn read(file: &str) -> Option<Vec<(usize, SavedEntry)>> {
    // A `#!` line may have been put first.
    let fence = file.lines().take(2).find(|line| line.trim_end().ends_with(TITLE)).and_then(fence_of)?;
    let mut entries: Vec<(usize, SavedEntry)> = Vec::new();
    for (index, line) in file.lines().enumerate() {
        if fence_of(line) != Some(fence) {
            entries.last_mut().into_iter().for_each(|(_, entry)| entry.code.extend([line, "\n"]));
            continue;
        }
        let mut entry = SavedEntry { code: String::new(), author: Author::Prompt, repeat: Repeat::Succeeds };
        for word in line.split_whitespace() {
            match word.split_once('=').unwrap_or((word, "")) {
                ("cell", id) => entry.author = Author::Cell((!id.is_empty()).then(|| id.into())),
                ("fails", _) => entry.repeat = Repeat::Fails,
                ("within", limit) => {
                    let seconds = limit.trim_end_matches('s').parse().map(Duration::from_secs);
                    entry.repeat = seconds.map_or(Repeat::Succeeds, Repeat::Within);
                }
                _ => {}
            }
        }
        entries.push((index + 1, entry));
    }
    Some(entries)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn entries_are_read_as_they_were_written(codes in prop::collection::vec("(// |%|%%| |\n|x|fails){0,10}", 0..5)) {
            let mut history = History::default();
            codes.iter().for_each(|code| history.add(code, &Author::Cell(Some("a-1".into())), Repeat::Fails));
            let entries = read(&history.to_file()).unwrap().into_iter().skip(1);
            let entries: Vec<_> = entries.map(|(_, it)| SavedEntry { code: it.code.trim().into(), ..it }).collect();
            prop_assert_eq!(entries, history.entries);
        }
    }
}
