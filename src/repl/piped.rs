//! Entries from a pipe or a file, each run as soon as it is whole.

use crate::session::{Completeness, Outcome, Session, is_cuda, lexer};
use anyhow::{Context, Result};
use std::io::{BufRead, BufReader};

const BUFFER_BYTES: usize = 1 << 20;

/// Goes on after errors, and returns 1 if there was one.
pub fn run(session: &mut Session) -> Result<u8> {
    let mut input = BufReader::with_capacity(BUFFER_BYTES, std::io::stdin());
    let (mut entry, mut any_failed) = (Vec::new(), false);
    loop {
        let is_last = input.read_until(b'\n', &mut entry).context("cannot read stdin")? == 0;
        let text = String::from_utf8_lossy(&entry);
        if !is_last && (continues(&text, input.buffer()) || session.completeness(&text) == Completeness::Incomplete) {
            continue;
        }
        if lexer::tokens(&text).any(|token| token.kind != lexer::Kind::Comment || token.open) {
            match super::enter(session, &text) {
                Outcome::Exit(status) => return Ok(status.unwrap_or(any_failed.into())),
                outcome => any_failed |= matches!(outcome, Outcome::Failed(_)),
            }
        }
        if is_last {
            return Ok(any_failed.into());
        }
        entry.clear();
    }
}

/// Whether input that has already arrived goes on with `entry`, as an `else` or a `.method()` on the next line does.
///
/// Waiting for a line that has not arrived would stall a program that sends one entry and reads its answer.
fn continues(entry: &str, arrived: &[u8]) -> bool {
    let next = arrived.trim_ascii_start();
    let is_else = next
        .strip_prefix(b"else")
        .is_some_and(|rest| !rest.first().is_some_and(|c| lexer::is_word_character(*c as char)));
    let is_operator = [&b"."[..], b"+", b"*", b"&&", b"|| ", b"<<<"].iter().any(|start| next.starts_with(start));
    (is_else || is_operator)
        && !entry.trim_start().starts_with(':')
        && !entry.trim_end().ends_with(';')
        && !is_cuda(entry)
}
