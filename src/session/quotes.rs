//! Pieces of the scripts that have run, for a hint that can be pasted.

use super::lexer::{self, Kind, Token};
use super::sources::Sources;
use crate::base::ScriptLine;
use crate::script::call::Quoter;

/// Longer pieces make no readable hint.
const LONGEST: usize = 200;

/// The bracket that closes the one at `open`.
fn closer(tokens: &[Token], open: usize) -> Option<usize> {
    let mut depth = 0;
    (open..tokens.len()).find(|&at| {
        depth += tokens[at].nesting();
        depth == 0
    })
}

/// On one line, without comments.
fn spell(tokens: &[Token]) -> Option<String> {
    let gaps =
        std::iter::once("").chain(tokens.windows(2).map(|pair| if pair[0].end() < pair[1].start { " " } else { "" }));
    Some(gaps.zip(tokens).flat_map(|(gap, token)| [gap, token.text]).collect::<String>())
        .filter(|it| it.len() <= LONGEST)
}

/// Where the operand starts that ends before `end`: a name with any calls, subscripts and members.
fn operand_start(tokens: &[Token], end: usize) -> Option<usize> {
    let mut depth = 0;
    (0..end).rev().find(|&at| {
        depth += tokens[at].nesting();
        depth == 0 && tokens[at].kind == Kind::Word && (at == 0 || ![".", ":"].contains(&tokens[at - 1].text))
    })
}

impl Sources {
    /// Gives `find` the tokens of a line's script, and the bytes of the line.
    fn quote(
        &self,
        line: &ScriptLine,
        find: impl Fn(&str, &[Token], std::ops::Range<usize>) -> Option<String>,
    ) -> Option<String> {
        let text = self.text(line.source.as_deref()?)?;
        let mut lines = text.split_inclusive('\n');
        let start: usize = lines.by_ref().take(line.line.checked_sub(1)? as usize).map(str::len).sum();
        find(&text, &lexer::code(&text), start..start + lines.next()?.len())
    }
}

impl Quoter for Sources {
    fn launch(&self, line: &ScriptLine) -> Option<String> {
        self.quote(line, |text, tokens, line| {
            let starts =
                |at: usize, word: &str| tokens[at].kind != Kind::Text && text[tokens[at].start..].starts_with(word);
            let mut marks = (0..tokens.len())
                .filter(|&at| line.contains(&tokens[at].start) && (starts(at, "<<<") || starts(at, "launch(")));
            // Of several on one line, it is not known which.
            let mark = marks.next().filter(|_| marks.next().is_none())?;
            let (start, open) = match tokens[mark].kind {
                Kind::Word if mark > 0 && tokens[mark - 1].text == "." => (operand_start(tokens, mark + 1)?, mark + 1),
                Kind::Word => (mark, mark + 1),
                _ => (operand_start(tokens, mark)?, (mark..tokens.len()).find(|&at| starts(at, ">>>"))? + 3),
            };
            spell(&tokens[start..=closer(tokens, open)?])
        })
    }

    fn first_argument(&self, line: &ScriptLine, column: usize) -> Option<String> {
        self.quote(line, |text, tokens, line| {
            let start = line.start + text[line].char_indices().nth(column.checked_sub(1)?)?.0;
            let name = tokens.iter().position(|token| token.start == start)?;
            if name > 0 && tokens[name - 1].text == "." {
                return spell(&tokens[operand_start(tokens, name - 1)?..name - 1]);
            }
            let mut depth = 0;
            let end = (name + 2..closer(tokens, name + 1)?).find(|&at| {
                depth += tokens[at].nesting();
                depth == 0 && tokens[at].text == ","
            });
            spell(&tokens[name + 2..end?])
        })
    }
}
