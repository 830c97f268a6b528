//! `` `text ${value}` `` as custom syntax, because Rhai's own drops any error in making a value's text.
//!
//! The token hook turns the first piece of text into the syntax's keyword, and each later one into a plain string:
//!
//! ```text
//! `a $     { x }  b $  { y }  c`
//! KEYWORD  { x }  "b"  { y }  "c"
//! ```

use crate::base::host_memory::check_size;
use crate::script::ScriptResult;
use rhai::{Dynamic, Engine, EvalAltResult, EvalContext, Expression, ImmutableString};
use rhai::{Token, TokenizeState, TokenizerControlBlock};
use std::cell::RefCell;
use std::fmt::Write;
use std::rc::{Rc, Weak};

/// No script can spell it.
const KEYWORD: &str = "`…${";

thread_local! {
    static HANDOVER: RefCell<Handover> = RefCell::default();
}

/// What the token hook and the syntax's parser tell each other. Nothing is read ahead between the two.
#[derive(Default)]
struct Handover {
    tokenizer: Weak<RefCell<TokenizerControlBlock>>,
    /// The text before the first `${`.
    opening: ImmutableString,
    /// Whether the next token is the text after a `}`.
    is_resuming: bool,
    /// Whether the latest piece of text ended at a `${`.
    has_more: bool,
}

pub fn install(engine: &mut Engine) {
    engine.register_custom_syntax_without_look_ahead_raw(
        KEYWORD,
        |parsed, opening| Ok(next_part(parsed, opening)),
        false,
        evaluate,
    );
}

pub fn begin_parse() {
    HANDOVER.take();
}

/// For a string's token, with or without a `${` at its end.
pub fn rewrite(token: Token, state: &TokenizeState) -> Token {
    HANDOVER.with_borrow_mut(|handover| {
        handover.has_more = matches!(token, Token::InterpolatedString(_));
        match (token, std::mem::take(&mut handover.is_resuming)) {
            (Token::InterpolatedString(text), true) => Token::StringConstant(text),
            (Token::InterpolatedString(text), false) => {
                (handover.tokenizer, handover.opening) = (Rc::downgrade(&state.tokenizer_control), (*text).into());
                Token::Custom(Box::new(KEYWORD.into()))
            }
            (plain, _) => plain,
        }
    })
}

/// After the keyword, blocks and strings take turns.
fn next_part(parsed: &[ImmutableString], opening: &mut Dynamic) -> Option<ImmutableString> {
    HANDOVER.with_borrow_mut(|handover| {
        if parsed.len() == 1 {
            *opening = handover.opening.clone().into();
        }
        if parsed.len() % 2 == 1 {
            return handover.has_more.then(|| "$block$".into());
        }
        handover.tokenizer.upgrade()?.borrow_mut().is_within_text = true;
        handover.is_resuming = true;
        Some("$string$".into())
    })
}

fn evaluate(context: &mut EvalContext, parts: &[Expression], opening: &Dynamic) -> ScriptResult<Dynamic> {
    let mut text = opening.to_string();
    for part in parts {
        let mut value = part.eval_with_context(context)?.flatten();
        if !value.is_string() {
            match context.call_native_fn_raw(rhai::FUNC_TO_STRING, true, &mut [&mut value]) {
                Ok(spelt) => value = spelt,
                // A host's engine may lack Rhai's standard library.
                Err(error) if matches!(*error, EvalAltResult::ErrorFunctionNotFound(..)) => {}
                Err(mut error) => {
                    error.set_position(part.position());
                    return Err(error);
                }
            }
        }
        let length = value.as_immutable_string_ref().map_or(0, |more| more.len());
        check_size("a string", (text.len() + length) as u64, 1)?;
        write!(text, "{value}").expect("a string takes any text");
    }
    Ok(text.into())
}
