//! The user's files with spaces for all that is not selected, so that lines and columns stay true.

use super::{Choices, ItemKind, Outline, Selection};
use crate::cpp::lexer::{Kind, Origin, Site, Token, text_at};
use crate::cpp::library;
use crate::cpp::preprocess::{Action, Directive, File};
use crate::cpp::words::is_class_key;
use std::collections::BTreeMap;

/// The changes to one file.
struct Edits {
    /// For each byte.
    blank: Vec<bool>,
    /// Text to write over the spaces at a byte.
    insertions: BTreeMap<usize, String>,
    is_used: bool,
}

impl Outline {
    /// The name and the text of each file.
    pub fn render(&self, selection: &Selection, choices: &Choices) -> Vec<(String, String)> {
        let source = &self.source;
        let new_edits = |bytes| Edits { blank: vec![false; bytes], insertions: BTreeMap::new(), is_used: false };
        let mut edits: Vec<_> = source.files.iter().map(|file| new_edits(file.text.len())).collect();
        edits[0].is_used = true;
        let spelled = self.spell_tokens(selection, choices);
        self.blank_code(&spelled, &mut edits);
        self.part_macros_from_strings(&spelled, &mut edits);
        let render = |(file, mut edits): (&File, Edits)| {
            for directive in &file.directives {
                let replacement = self.replacement(directive, edits.is_used, selection, &spelled);
                edits.blank[directive.bytes.clone()].fill(replacement.is_some());
                edits.insertions.extend(replacement.map(|text| (directive.bytes.start, text)));
            }
            (file.original.ptx_name.clone(), edits.apply(&file.text))
        };
        source.files.iter().zip(edits).map(render).collect()
    }

    /// What stands for each token: `None` for itself, and else nothing or a filling.
    fn spell_tokens(&self, selection: &Selection, choices: &Choices) -> Vec<Option<&'static str>> {
        let mut spelled = vec![None; self.source.tokens.len()];
        for (index, item) in self.items.iter().enumerate() {
            let blanked = self.blanked_part(index, selection.kept[index], choices);
            spelled[blanked.clone()].fill(Some(""));
            if let (ItemKind::Hollow { filling, .. }, true) = (item.kind, selection.kept[index] && !blanked.is_empty())
            {
                spelled[blanked.start] = Some(filling);
            }
        }
        for mark in lambda_marks(&self.source.tokens).chain(self.idle_marks()) {
            spelled[mark].get_or_insert("");
        }
        spelled
    }

    /// The `__host__` of a variable, and a class's `__device__` too. nvcc ignores them, and NVRTC may refuse them.
    fn idle_marks(&self) -> impl Iterator<Item = usize> {
        let variables = self.items.iter().filter(|item| item.kind == ItemKind::DeviceVariable);
        variables.flat_map(|item| {
            // In `__device__ struct S s{1};` the name follows another name, and is a variable's.
            let follows_key = |&name: &usize| {
                let before = &self.source.tokens[name - 1];
                is_class_key(before) || before.is(")")
            };
            let is_class = matches!(&item.names[..], [only] if *only > 0 && follows_key(only))
                && self.head(item).any(|token| is_class_key(token));
            let is_idle = move |token: &Token| token.is("__host__") || (is_class && token.is("__device__"));
            self.head(item).zip(item.tokens.start..).filter(move |(token, _)| is_idle(token)).map(|(_, at)| at)
        })
    }

    fn blank_code(&self, spelled: &[Option<&str>], edits: &mut [Edits]) {
        let same_site = |a: &Token, b: &Token| (a.site.file, a.site.start) == (b.site.file, b.site.start);
        let (mut position, mut last_blanked) = (0, None::<Site>);
        for tokens in self.source.tokens.chunk_by(same_site) {
            let spelled = &spelled[position..position + tokens.len()];
            position += tokens.len();
            let site = Site { end: tokens[tokens.len() - 1].site.end.max(tokens[0].site.end), ..tokens[0].site };
            let edits = &mut edits[site.file];
            let keeps_some = spelled.contains(&None);
            edits.is_used |= keeps_some;
            // A macro that makes both a kernel and host code is replaced by the kernel, if we are sure what that is.
            if !spelled.iter().any(Option::is_some)
                || (keeps_some && tokens.iter().any(|it| it.origin == Origin::Guessed))
            {
                last_blanked = None;
                continue;
            }
            let from = last_blanked.filter(|last| last.file == site.file).map_or(site.start, |last| last.end);
            edits.blank[from.min(site.start)..site.end].fill(true);
            last_blanked = Some(site);
            let words = tokens.iter().zip(spelled).map(|(token, spelled)| spelled.unwrap_or(token));
            let remainder = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
            if !remainder.is_empty() {
                edits.insertions.insert(site.start, remainder);
            }
        }
    }

    /// nvcc reads `extern "C"__global__` and `"%"PRId64` as two tokens, but NVRTC as a literal with a suffix.
    fn part_macros_from_strings(&self, spelled: &[Option<&str>], edits: &mut [Edits]) {
        for (pair, spelled) in self.source.tokens.windows(2).zip(spelled) {
            let (string, name) = (&pair[0], &pair[1]);
            let is_joined = string.kind == Kind::Quoted && !name.follows_space && name.origin == Origin::Written;
            if is_joined && spelled.is_none() && (name.starts_with("__") || name.starts_with("PRI")) {
                edits[name.site.file].insertions.insert(name.site.start, " ".into());
            }
        }
    }

    /// `None` for a directive that stays as it is.
    fn replacement(
        &self,
        of: &Directive,
        is_used: bool,
        selection: &Selection,
        spelled: &[Option<&str>],
    ) -> Option<String> {
        let stays = match &of.action {
            Action::Replace(text) => return Some(text.clone()),
            Action::Library(header) => return Some(library::include_in_place(header, &selection.words)),
            Action::Keep => true,
            Action::KeepIfFileIsUsed => is_used,
            Action::KeepWithinCode => {
                let around = self.item_of(of.position).filter(|&item| self.items[item].tokens.start < of.position);
                around.is_some() && spelled[of.position].is_none()
            }
        };
        (!stays).then(String::new)
    }
}

/// The `__device__` and `__host__` in `[&] __device__ (…)`. NVRTC refuses them, and compiles every lambda for the device.
fn lambda_marks(tokens: &[Token]) -> impl Iterator<Item = usize> {
    let is_mark = |at: &usize| matches!(text_at(tokens, *at), "__device__" | "__host__");
    let captures_ends = (0..tokens.len()).filter(|&at| tokens[at].is("]"));
    captures_ends.flat_map(move |end| (end + 1..).take_while(is_mark))
}

impl Edits {
    fn apply(&self, text: &str) -> String {
        let mut output = String::with_capacity(text.len() + 1);
        let mut insertions = self.insertions.iter().peekable();
        // Spaces are owed until something follows on the line. An insertion takes the place of as many as it can.
        let mut spaces = 0isize;
        for (at, character) in text.char_indices() {
            if let Some((_, insertion)) = insertions.next_if(|(start, _)| **start == at) {
                output.extend([" ".repeat(spaces.max(0) as usize).as_str(), insertion]);
                spaces = -(insertion.len() as isize);
            }
            if self.blank[at] && character != '\n' {
                spaces += character.len_utf8() as isize;
            } else {
                output.extend((0..spaces).filter(|_| character != '\n').map(|_| ' ').chain([character]));
                spaces = 0;
            }
        }
        output.push('\n');
        output
    }
}
