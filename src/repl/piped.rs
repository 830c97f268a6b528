//! Entries from a pipe or a file, each run as soon as it is whole.

use crate::base::text::byte_size;
use crate::session::{Completeness, Ending, MAX_SCRIPT_BYTES, Session, is_cuda, lexer};
use anyhow::{Context, Result, ensure};
use std::io::{BufRead, BufReader, Stdin};

const BUFFER_BYTES: usize = 1 << 20;

/// Parsing a longer entry again after each line would take quadratic time.
const LONG_ENTRY_BYTES: usize = 2 << 10;

/// Goes on after errors, and returns 1 if there was one.
pub fn run(session: &mut Session) -> Result<u8> {
    // What follows a program is more entries, and not its input.
    session.give_input(|| Ok(Vec::new()));
    let (mut input, mut any_failed) = (Input::new(), false);
    while let Some(entry) = input.next_entry(session)? {
        if lexer::tokens(entry).any(|token| token.kind != lexer::Kind::Comment || token.open) {
            match super::enter(session, entry) {
                Ending::Exit(status) => return Ok(status.unwrap_or(any_failed.into())),
                ending => any_failed |= matches!(ending, Ending::Failed(_)),
            }
        }
    }
    Ok(any_failed.into())
}

/// Stdin as text with plain line ends.
struct Input {
    bytes: BufReader<Stdin>,
    decoder: encoding_rs::Decoder,
    /// All that has arrived, of which `taken` bytes have run.
    text: String,
    taken: usize,
    follows_return: bool,
    has_ended: bool,
}

impl Input {
    fn new() -> Self {
        let (bytes, decoder) =
            (BufReader::with_capacity(BUFFER_BYTES, std::io::stdin()), encoding_rs::UTF_8.new_decoder());
        Self { bytes, decoder, text: String::new(), taken: 0, follows_return: false, has_ended: false }
    }

    fn next_entry(&mut self, session: &Session) -> Result<Option<&str>> {
        let mut length = 0;
        while let Some(end) = self.line_end(length)? {
            let waiting = &self.text[self.taken..];
            let (entry, arrived) = waiting.split_at(end);
            length = end;
            if !continues(entry, arrived) && session.completeness(entry) != Completeness::Incomplete {
                break;
            }
            if length > LONG_ENTRY_BYTES {
                length = lexer::next_open_line_end(waiting, length).or(waiting.rfind('\n')).unwrap_or(0).max(length);
            }
        }
        self.taken += length;
        Ok((length > 0).then(|| &self.text[self.taken - length..self.taken]))
    }

    /// Waits for the next line of the text that has not run to end after `from`. `None` if there is no more.
    fn line_end(&mut self, from: usize) -> Result<Option<usize>> {
        let mut searched = from;
        loop {
            let waiting = &self.text[self.taken..];
            match waiting[searched..].find('\n') {
                Some(at) => return Ok(Some(searched + at + 1)),
                None if self.has_ended => return Ok(Some(waiting.len()).filter(|end| *end > from)),
                None => searched = waiting.len(),
            }
            ensure!(searched as u64 <= MAX_SCRIPT_BYTES, "an entry may have at most {}", byte_size(MAX_SCRIPT_BYTES));
            self.read()?;
        }
    }

    fn read(&mut self) -> Result<()> {
        self.text.drain(..std::mem::take(&mut self.taken));
        let bytes = self.bytes.fill_buf().context("cannot read stdin")?;
        self.has_ended = bytes.is_empty();
        let mut piece = String::with_capacity(self.decoder.max_utf8_buffer_length(bytes.len()).unwrap_or(0));
        let (_, length, _) = self.decoder.decode_to_string(bytes, &mut piece, self.has_ended);
        self.bytes.consume(length);
        for character in piece.chars() {
            match (character, std::mem::replace(&mut self.follows_return, character == '\r')) {
                ('\n', true) => {}
                ('\r', _) => self.text.push('\n'),
                _ => self.text.push(character),
            }
        }
        Ok(())
    }
}

/// Whether input that has already arrived goes on with `entry`, as an `else` or a `.method()` on the next line does.
///
/// Waiting for a line that has not arrived would stall a program that sends one entry and reads its answer.
fn continues(entry: &str, arrived: &str) -> bool {
    let is_unfinished = || {
        let is_command = entry.trim_start().starts_with(':');
        !is_command && lexer::code(entry).last().is_some_and(|last| last.text != ";") && !is_cuda(entry)
    };
    // An empty entry would look through the same empty lines again.
    if entry.trim().is_empty() {
        return false;
    }
    let next = arrived.trim_start();
    let is_else = next.strip_prefix("else").is_some_and(|rest| !rest.starts_with(lexer::is_word_character));
    let is_operator = [".", "+", "*", "&&", "|| ", "<<<"].iter().any(|start| next.starts_with(start));
    (is_else || is_operator) && is_unfinished()
}
