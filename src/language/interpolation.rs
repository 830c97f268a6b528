//! `` `text ${value}` `` as custom syntax, because Rhai's own drops any error in making a value's text.
//!
//! The token hook turns the first piece of text into the syntax's keyword, and each later one into an empty string. It
//! hands the pieces themselves straight to the syntax's parser.
//!
//! ```text
//! `a $     { x }  b $  { y }  c`
//! KEYWORD  { x }  ""   { y }  ""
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
    /// The latest piece of text.
    text: ImmutableString,
    /// Whether the next token is the text after a `}`.
    is_resuming: bool,
    /// Whether the latest piece of text ended at a `${`.
    has_more: bool,
}

pub fn install(engine: &mut Engine) {
    engine.register_custom_syntax_without_look_ahead_raw(
        KEYWORD,
        |parsed, texts| Ok(next_part(parsed, texts)),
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
            (Token::InterpolatedString(text) | Token::StringConstant(text), true) => {
                handover.text = (*text).into();
                Token::StringConstant(Box::default())
            }
            (Token::InterpolatedString(text), false) => {
                (handover.tokenizer, handover.text) = (Rc::downgrade(&state.tokenizer_control), (*text).into());
                Token::Custom(Box::new(KEYWORD.into()))
            }
            (plain, _) => plain,
        }
    })
}

/// After the keyword, blocks and strings take turns. `texts` becomes a list of the pieces of text.
fn next_part(parsed: &[ImmutableString], texts: &mut Dynamic) -> Option<ImmutableString> {
    HANDOVER.with_borrow_mut(|handover| {
        if parsed.len() == 1 {
            *texts = rhai::Array::new().into();
        }
        if parsed.len() % 2 == 1 {
            texts.as_array_mut().ok()?.push(handover.text.clone().into());
            return handover.has_more.then(|| "$block$".into());
        }
        handover.tokenizer.upgrade()?.borrow_mut().is_within_text = true;
        handover.is_resuming = true;
        // Unlike `$string$`, this passes on the tokenizer's error for a string that is never closed.
        Some("$token$".into())
    })
}

fn evaluate(context: &mut EvalContext, parts: &[Expression], texts: &Dynamic) -> ScriptResult<Dynamic> {
    let texts = texts.as_array_ref().expect("the parser has made it a list");
    let mut text = texts[0].to_string();
    for (part, after) in parts.iter().step_by(2).zip(&texts[1..]) {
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
        write!(text, "{value}{after}").expect("a string takes any text");
    }
    Ok(text.into())
}
