//! `switch` on an array, which Rhai would silently send to the default case.
//!
//! Rhai has no hook for it, and the token hook cannot add a token. So the text is compiled a second time, with each
//! `switch` replaced by two marks of the same width. The hook turns those into `switch` and a keyword that checks the
//! value after it.

use crate::array::Array;
use crate::base::{Error, ErrorKind};
use crate::script::ScriptResult;
use crate::script::arrays::convert::from_scalar;
use rhai::{AST, Dynamic, Engine, LexError, ParseError, Position, Token};
use std::cell::RefCell;

const WORD: &str = "switch";
/// Control characters, which no script that has compiled has among its tokens.
const MARKS: &str = "\u{1}    \u{2}";
/// No script can spell it.
const KEYWORD: &str = "switch on";

thread_local! {
    /// Of each `switch` in the latest parse.
    static POSITIONS: RefCell<Vec<Position>> = RefCell::default();
}

pub fn begin_parse() {
    POSITIONS.take();
}

pub fn note(position: Position) {
    POSITIONS.with_borrow_mut(|positions| positions.push(position));
}

/// As [`Engine::compile`], for an engine that has the language installed.
pub fn compile(engine: &Engine, text: &str) -> Result<AST, ParseError> {
    POSITIONS.take();
    let (ast, positions) = (engine.compile(text)?, POSITIONS.take());
    if positions.is_empty() {
        return Ok(ast);
    }
    let mut lines: Vec<String> = text.split_inclusive('\n').map(Into::into).collect();
    for position in positions {
        let Some(line) = position.line().and_then(|number| lines.get_mut(number - 1)) else { continue };
        let start = position.position().and_then(|column| line.char_indices().nth(column - 1));
        if let Some((start, _)) = start.filter(|(start, _)| line[*start..].starts_with(WORD)) {
            line.replace_range(start..start + WORD.len(), MARKS);
        }
    }
    engine.compile(lines.concat())
}

/// What a mark stands for. To the tokenizer it is an error.
pub fn token_for(error: &LexError) -> Option<Token> {
    match error {
        LexError::UnexpectedInput(mark) if mark == "\u{1}" => Some(Token::Switch),
        LexError::UnexpectedInput(mark) if mark == "\u{2}" => Some(Token::Custom(Box::new(KEYWORD.into()))),
        _ => None,
    }
}

pub fn install(engine: &mut Engine) {
    engine.register_custom_syntax_without_look_ahead_raw(
        KEYWORD,
        |parsed, _| Ok((parsed.len() == 1).then(|| "$expr$".into())),
        false,
        |context, inputs, _| matchable(inputs[0].eval_with_context(context)?.flatten()),
    );
}

/// An array with no axes matches as its element does.
fn matchable(mut value: Dynamic) -> ScriptResult<Dynamic> {
    if let Some(array) = value.read_lock::<Array>() {
        if array.rank() > 0 {
            let headline = format!("switch cannot match an array, and this is {}", array.summary());
            return Err(Error::new(ErrorKind::Argument, headline).note("switch on a[0], or on a.to_array()").into());
        }
        return Ok(from_scalar(array.item()?));
    }
    let settle = |item: &mut Dynamic| matchable(item.take()).map(|matchable| *item = matchable);
    if let Ok(mut list) = value.as_array_mut() {
        list.iter_mut().try_for_each(settle)?;
    }
    if let Ok(mut map) = value.as_map_mut() {
        map.values_mut().try_for_each(settle)?;
    }
    Ok(value)
}
