//! Where in the host code the program stands, and what that line of its source says.

use crate::base::{Error, Result, ScriptLine, SourceLine};
use crate::cpp::brackets::Brackets;
use crate::cpp::lexer::{spell, tokenize};
use crate::device::Span;
use crate::nvcc::{Built, Frame, HostVariable};
use crate::program::process::Guest;
use crate::program::protocol::Order;
use crate::runtime::snippet_at;
use std::sync::Arc;

/// A call's arguments are looked for over this many lines.
const LONGEST_CALL: usize = 8;

/// The call or the signal that is being served. Its stack is fetched only if something asks.
pub struct Site {
    built: Arc<Built>,
    /// Where the shared object is loaded.
    object: Option<Span>,
    /// The API function, as programs spell it.
    pub function: &'static str,
    frames: Option<Vec<Frame>>,
    line: Option<Option<SourceLine>>,
}

impl Site {
    pub fn new(built: Arc<Built>) -> Self {
        Self { built, object: None, function: "", frames: None, line: None }
    }

    pub fn enter(&mut self, function: &'static str) {
        // Macros in CUDA's headers add the suffix.
        (self.function, self.frames, self.line) = (function.trim_end_matches("_v2"), None, None);
    }

    /// For work that runs after its call has returned, as a graph's does.
    pub fn recall(&mut self, function: &'static str, line: Option<SourceLine>) {
        (self.function, self.frames, self.line) = (function, Some(vec![]), Some(line));
    }

    fn object(&mut self, guest: &mut Guest) -> Result<Span> {
        if self.object.is_none()
            && let [start, end] = guest.ask(&Order::Locate)?[..]
        {
            self.object = Some(Span { address: start, bytes: end - start });
        }
        Ok(self.object.unwrap_or_default())
    }

    fn frames(&mut self, guest: &mut Guest) -> Result<&[Frame]> {
        if self.frames.is_none() {
            let (object, words) = (self.object(guest)?, guest.ask(&Order::Backtrace)?);
            // A function's frame address is the stack pointer of its caller.
            let calls = words.as_chunks::<2>().0.windows(2).filter(|pair| object.contains(pair[0][0]));
            let frame = |pair: &[[u64; 2]]| Frame { return_offset: pair[0][0] - object.address, cfa: pair[1][1] };
            self.frames = Some(calls.map(frame).collect());
        }
        Ok(self.frames.as_deref().unwrap_or_default())
    }

    /// The innermost line in the user's own files. A program that has died has none.
    pub fn line(&mut self, guest: &mut Guest) -> Option<SourceLine> {
        if self.line.is_none() {
            let frames = self.frames(guest).unwrap_or_default();
            let returns: Vec<u64> = frames.iter().map(|frame| frame.return_offset).collect();
            self.line = Some(self.built.host_line(&returns));
        }
        self.line.clone().flatten()
    }

    /// The global variable at an address.
    pub fn static_variable(&mut self, guest: &mut Guest, address: u64) -> Result<Option<HostVariable>> {
        let object = self.object(guest)?;
        let found = object.contains(address).then(|| self.built.static_variable(address - object.address)).flatten();
        Ok(found.map(|variable| HostVariable { start: object.address + variable.start, ..variable }))
    }

    pub fn stack_variable(&mut self, guest: &mut Guest, address: u64) -> Result<Option<HostVariable>> {
        let built = self.built.clone();
        Ok(built.stack_variable(address, self.frames(guest)?))
    }

    /// The text of the line's file, and how many lines come before it.
    fn source(&mut self, guest: &mut Guest) -> Option<(Arc<str>, usize)> {
        let line = self.line(guest)?;
        let file = self.built.files.iter().find(|file| file.ptx_name == line.file)?;
        Some((file.text.clone(), line.line.saturating_sub(1) as usize))
    }

    /// Whether the line is a `while` in a file that has `volatile` memory, as a wait for a kernel's flag is.
    pub fn is_polling(&mut self, guest: &mut Guest) -> bool {
        let has = |text: &str, word| tokenize(text).iter().any(|token| token.is(word));
        self.source(guest).is_some_and(|(text, line)| {
            text.lines().nth(line).is_some_and(|line| has(line, "while")) && has(&text, "volatile")
        })
    }

    /// The arguments of the call as the source spells them, if the user's own line makes it.
    pub fn arguments(&mut self, guest: &mut Guest) -> Vec<String> {
        let Some((text, line)) = self.source(guest) else { return vec![] };
        let lines: Vec<&str> = text.lines().skip(line).take(LONGEST_CALL).collect();
        let function = self.function;
        // With two such calls on one line, either may be the one.
        if lines.first().is_none_or(|first| tokenize(first).iter().filter(|it| it.is(function)).count() != 1) {
            return vec![];
        }
        let tokens = tokenize(&lines.join("\n"));
        let brackets = Brackets::new(&tokens);
        let opener = tokens.iter().position(|token| token.is(function)).map_or(0, |name| name + 1);
        let list = brackets.closer(opener).map(|closer| brackets.list(opener + 1, closer));
        list.into_iter().flatten().map(spell).collect()
    }

    /// `error`, with this line of the host code shown and noted as its own.
    pub fn show(&self, error: Error, line: Option<&SourceLine>, label: &str) -> Error {
        let snippet = line.and_then(|line| snippet_at(&self.built.files, line, label));
        error.at_host_line(line.map(|line| line.line)).snippets(snippet)
    }

    pub fn script_line(&self, line: Option<&SourceLine>) -> ScriptLine {
        let file = self.built.files.iter().find(|file| Some(&file.ptx_name) == line.map(|line| &line.file));
        let source = file.and_then(|file| file.display_name.as_deref()).map(Arc::from);
        ScriptLine { source, line: line.map_or(0, |line| line.line) }
    }
}

/// `d[i]`, for `(void**)&d[i]` or `reinterpret_cast<void**>(&d[i])`.
pub fn variable_in(argument: &str) -> Option<String> {
    let (_, after) = argument.rsplit_once('&')?;
    let name: String = after.chars().filter(|c| !c.is_whitespace() && !"()".contains(*c)).collect();
    (!name.is_empty()).then_some(name)
}
