//! `k<<<grid, block>>>(arguments)`, and the other changes made to Rhai's tokens before it parses them.
//!
//! The hook turns each token into exactly one and cannot look ahead, so it cannot tell the `>>` of `n >> 2` from the
//! start of `>>>`. It keeps every `>>`, and makes the `>` after one a marker by which any value shifts to itself:
//!
//! ```text
//! k << <  grid , block ,    smem >> >   ( x, y )
//! k << [  grid , block WITH smem >> END , x, y ]
//! ```

use super::{interpolation, switch};
use crate::script::chevrons::{BlockWithSmem, LAUNCH_FORM};
use rhai::{Dynamic, Engine, LexError, Position, Token, TokenizeState, TokenizerControlBlock};
use std::cell::RefCell;
use std::rc::{Rc, Weak};

/// The operator that joins the block to the shared memory size. No script can spell it.
const WITH: &str = "with smem";
const LOWEST_PRECEDENCE: u8 = 2;
/// The time that Rhai takes to parse a call grows with the square of their number.
const MOST_ARGUMENTS: usize = 256;
const END: char = '\0';
const NEGATED_POWER: &str = "-x**2 is refused, because Rhai reads it as (-x)**2: write that, or -(x**2)";

/// The words that Rhai reserves and gives a meaning. The others, such as `shared` and `thread`, become plain names.
const MEANINGFUL: [&str; 10] =
    ["this", "print", "eval", "Fn", "call", "curry", "type_of", "is_def_fn", "is_def_var", "is_shared"];

pub fn install(engine: &mut Engine) {
    engine.register_custom_operator(WITH, LOWEST_PRECEDENCE).expect("the name is no keyword");
    engine.register_fn(WITH, BlockWithSmem);
    engine.register_fn(">>", |value: Dynamic, _end: char| value);
    #[allow(deprecated, reason = "Rhai marks its unstable hooks so")]
    engine.on_parse_token(|token, at, state| REWRITER.with_borrow_mut(|rewriter| rewriter.rewrite(token, at, state)));
}

thread_local! {
    /// A script is parsed from start to end on one thread, and no parse starts inside another.
    static REWRITER: RefCell<Rewriter> = RefCell::default();
}

#[derive(Default)]
struct Rewriter {
    /// Tells one parse from the next.
    parse: Weak<RefCell<TokenizerControlBlock>>,
    previous: Previous,
    level: Level,
    outer_levels: Vec<Level>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Previous {
    Operand,
    /// It ends an operand or a statement.
    RightBrace,
    LeftShift,
    RightShift,
    /// Rhai reads `<<<-` as `<<` and `<-`, and the one token made of that must be the bracket.
    LostMinus,
    #[default]
    Other,
}

/// What is known inside one pair of brackets.
#[derive(Clone, Copy, Default)]
struct Level {
    part: Part,
    /// Whether the operand being read began with a minus sign.
    negated: bool,
    /// How many commas have come, within parentheses.
    commas: Option<usize>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Part {
    #[default]
    NoLaunch,
    Grid,
    Block,
    Smem,
    BeforeArguments,
    Arguments,
}

impl Rewriter {
    fn rewrite(&mut self, token: Token, position: Position, state: &TokenizeState) -> Token {
        if self.parse.as_ptr() != Rc::as_ptr(&state.tokenizer_control) {
            interpolation::begin_parse();
            switch::begin_parse();
            *self = Self { parse: Rc::downgrade(&state.tokenizer_control), ..Self::default() };
        }
        let token = match token {
            Token::Comment(_) => return token,
            // Right after an operand it is a mistake, which Rhai puts into better words for its own token.
            Token::InterpolatedString(_) if self.previous == Previous::Operand => token,
            Token::InterpolatedString(_) | Token::StringConstant(_) if self.level.part != Part::BeforeArguments => {
                interpolation::rewrite(token, state)
            }
            Token::LexError(ref error) if let Some(token) = switch::token_for(error) => token,
            Token::Switch => {
                switch::note(position);
                token
            }
            Token::PowerOf if self.level.negated => return refusal(NEGATED_POWER),
            Token::Comma if self.level.commas == Some(MOST_ARGUMENTS) => {
                return refusal(&format!("a call takes at most {MOST_ARGUMENTS} arguments: pass a list"));
            }
            Token::Reserved(word) if word.starts_with(char::is_alphabetic) && !MEANINGFUL.contains(&word.as_str()) => {
                Token::Identifier(word)
            }
            Token::LessThan if self.previous == Previous::LeftShift => return self.begin_launch(Previous::Other),
            Token::LexError(error) if self.previous == Previous::LeftShift && is_arrow(&error) => {
                return self.begin_launch(Previous::LostMinus);
            }
            Token::IntegerConstant(number) if self.previous == Previous::LostMinus => Token::IntegerConstant(-number),
            _ if self.previous == Previous::LostMinus => return refusal("put a space between <<< and -"),
            token => self.rewrite_launch(token),
        };
        self.follow(&token);
        token
    }

    fn begin_launch(&mut self, previous: Previous) -> Token {
        self.follow(&Token::LeftBracket);
        (self.level.part, self.previous) = (Part::Grid, previous);
        Token::LeftBracket
    }

    fn rewrite_launch(&mut self, token: Token) -> Token {
        let ends_sizes = token == Token::GreaterThan && self.previous == Previous::RightShift;
        let (part, token) = match (self.level.part, token) {
            (Part::Grid, Token::Comma) => (Part::Block, Token::Comma),
            (Part::Block, Token::Comma) => (Part::Smem, Token::Custom(Box::new(WITH.into()))),
            (Part::Smem, Token::Comma) => return refusal("a launch takes no stream: each device has just one"),
            (Part::Grid, _) if ends_sizes => return refusal(LAUNCH_FORM),
            (Part::Block | Part::Smem, _) if ends_sizes => (Part::BeforeArguments, Token::CharConstant(END)),
            (Part::BeforeArguments, Token::LeftParen) => (Part::Arguments, Token::Comma),
            (Part::BeforeArguments, Token::Unit) | (Part::Arguments, Token::RightParen) => return Token::RightBracket,
            (Part::BeforeArguments, _) => return refusal(LAUNCH_FORM),
            (Part::Grid | Part::Block | Part::Smem, Token::SemiColon | Token::RightBracket) => {
                return refusal(LAUNCH_FORM);
            }
            (Part::Arguments, Token::SemiColon | Token::RightBracket) => {
                return refusal("the launch's arguments have no closing ')'");
            }
            unchanged => unchanged,
        };
        self.level.part = part;
        token
    }

    /// Keeps track of brackets and signs.
    fn follow(&mut self, token: &Token) {
        use Token::*;
        match token {
            LeftParen | LeftBracket | LeftBrace | MapStart | QuestionBracket => {
                self.outer_levels.push(std::mem::take(&mut self.level));
                self.level.commas = (*token == LeftParen).then_some(0);
            }
            Comma => self.level = Level { negated: false, commas: self.level.commas.map(|n| n + 1), ..self.level },
            RightParen | RightBracket | RightBrace => self.level = self.outer_levels.pop().unwrap_or_default(),
            Minus | UnaryMinus => {
                self.level.negated = !matches!(self.previous, Previous::Operand | Previous::RightBrace)
            }
            IntegerConstant(number) => self.level.negated |= *number < 0,
            FloatConstant(number) => self.level.negated |= number.0.is_sign_negative(),
            Identifier(_) | Reserved(_) | Unit | Period | Elvis | DoubleColon => {}
            _ => self.level.negated = false,
        }
        self.previous = match token {
            LeftShift => Previous::LeftShift,
            RightShift => Previous::RightShift,
            Identifier(_) | Reserved(_) | IntegerConstant(_) | FloatConstant(_) | StringConstant(_)
            | CharConstant(_) | True | False | Unit | RightParen | RightBracket => Previous::Operand,
            RightBrace => Previous::RightBrace,
            _ => Previous::Other,
        };
    }
}

fn is_arrow(error: &LexError) -> bool {
    matches!(error, LexError::ImproperSymbol(symbol, _) if symbol == "<-")
}

fn refusal(message: &str) -> Token {
    Token::LexError(Box::new(LexError::Runtime(message.into())))
}
