//! Rhai's errors, told in full: what happened, on which line, and what to do next.

use super::interpreter::Interpreter;
use super::limits::{MAX_CALL_DEPTH, MAX_NESTING};
use super::{habits, is_cuda, lexer};
use crate::base::text::{count, near_names};
use crate::base::{Error, ErrorKind, ScriptLine, Snippet};
use crate::script::argument::kind_of;
use crate::script::catalog::{Catalog, suggestion};
use crate::script::{error, json};
use rhai::{EvalAltResult, Map, ParseErrorType, Position};

/// How many calls on the way to an error are listed.
const CALLS_SHOWN: usize = 4;

/// An entry or a script that failed.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Failure {
    /// As `catch` names it; `script` for Rhai's own errors.
    pub kind: String,
    pub report: String,
    /// What `catch` would have got, and the `script` and `script_line` that raised it.
    pub fields: serde_json::Map<String, serde_json::Value>,
}

impl Failure {
    /// Fields that are no data are left out.
    pub fn new(kind: &str, report: String, fields: &Map) -> Self {
        let fields = fields.iter().filter_map(|(name, value)| Some((name.to_string(), json::of(value).ok()?)));
        Self { kind: kind.into(), report, fields: fields.collect() }
    }

    pub fn is_interrupt(&self) -> bool {
        self.kind == ErrorKind::Interrupted.name()
    }

    /// Whether the work was told to stop, rather than went wrong.
    pub fn is_stop(&self) -> bool {
        self.is_interrupt() || self.kind == ErrorKind::Timeout.name()
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::new(error.kind.name(), error.to_string(), &error::to_map(&error))
    }
}

/// Explains the errors of the code that is called `source`.
pub struct Reporter<'a> {
    pub interpreter: &'a Interpreter,
    pub catalog: &'a Catalog,
    pub source: &'a str,
}

/// An error without the calls that led to it.
struct Cause<'a> {
    error: &'a EvalAltResult,
    source: &'a str,
    position: Position,
    /// The innermost first.
    calls: Vec<String>,
}

impl<'a> Reporter<'a> {
    pub fn explain(&self, error: &'a EvalAltResult) -> Failure {
        let cause = self.unwind(error);
        let (kind, message) = error::kind_and_message(cause.error);
        let place = place(cause.source, cause.position);
        let is_file = !ScriptLine::is_entry(cause.source);
        let snippet = self.interpreter.sources.snippet(cause.source, cause.position);
        let snippet = snippet.map(|snippet| Snippet { file: is_file.then(|| cause.source.into()), ..snippet });
        let line = snippet.as_ref().map_or("", without_cuda);

        let mut report =
            if kind == error::RHAI_KIND { self.reword(&cause, message, line) } else { with_notes(&message) };
        let shows_kernel_source = report.headline.contains(" |\n");
        match snippet {
            Some(_) if shows_kernel_source => report = report.note(format!("raised at {place}")),
            Some(snippet) if is_file || cause.source == self.source => report = report.snippet(snippet),
            Some(snippet) => report = report.snippet(snippet).note(format!("that is {place}")),
            None => {}
        }
        let hidden = cause.calls.len().saturating_sub(CALLS_SHOWN) as u64;
        let calls = cause.calls.into_iter().take(CALLS_SHOWN);
        let more = (hidden > 0).then(|| format!("and {}", count(hidden, "more call")));
        let mut fields = error::fields(cause.error);
        fields.insert("script".into(), cause.source.into());
        fields.extend(cause.position.line().map(|line| ("script_line".into(), (line as i64).into())));
        Failure::new(&kind, report.notes(calls.chain(more)).to_string(), &fields)
    }

    fn unwind(&self, error: &'a EvalAltResult) -> Cause<'a> {
        let mut cause = Cause { error, source: self.source, position: error.position(), calls: Vec::new() };
        loop {
            let (what, source, inner) = match cause.error {
                EvalAltResult::ErrorInFunctionCall(name, source, inner, _) if rhai::is_valid_identifier(name) => {
                    (format!("in {name}, called"), source, inner)
                }
                EvalAltResult::ErrorInFunctionCall(_, source, inner, _) => {
                    ("in a closure, called".into(), source, inner)
                }
                EvalAltResult::ErrorInModule(source, inner, _) => ("imported".into(), source, inner),
                _ => break,
            };
            cause.error = inner;
            if !inner.position().is_none() {
                let source = if source.is_empty() { cause.source } else { source };
                if (source, inner.position().line()) != (cause.source, cause.position.line()) {
                    cause.calls.push(format!("{what} at {}", place(cause.source, cause.position)));
                }
                (cause.source, cause.position) = (source, inner.position());
            }
        }
        cause.calls.reverse();
        cause
    }

    /// One of Rhai's own errors, whose text is `message`.
    fn reword(&self, cause: &Cause, message: String, line: &str) -> Error {
        match cause.error {
            EvalAltResult::ErrorParsing(ParseErrorType::ExprTooDeep, _) => {
                plain(format!("this code is nested, or chained, more than {MAX_NESTING} deep"))
                    .note("split it with variables or a loop")
            }
            EvalAltResult::ErrorParsing(problem, _) => {
                let unterminated = matches!(problem, ParseErrorType::MissingToken(token, _) if token == ";");
                let fallback = unterminated.then_some("a statement ends with ;");
                plain(lowercase_first(&problem.to_string())).notes(habits::for_line(line).or(fallback).map(Into::into))
            }
            EvalAltResult::ErrorStackOverflow(_) => {
                plain(format!("calls are nested more than {MAX_CALL_DEPTH} deep")).note("is a recursion endless?")
            }
            EvalAltResult::ErrorFunctionNotFound(signature, _) if signature.starts_with(error::CLOSURE_PREFIX) => {
                plain(message).note("bench and its kin take || work; tune takes |c| work")
            }
            EvalAltResult::ErrorFunctionNotFound(text, _) if text.ends_with("cannot be sorted") => {
                plain("a list sorts by itself only if it holds numbers of one type, or strings".into())
                    .note("say how to compare, as in list.sort(|a, b| a.size - b.size)")
            }
            EvalAltResult::ErrorFunctionNotFound(signature, _) => self.unknown_function(signature),
            EvalAltResult::ErrorDataRace(..) => plain("a closure uses the variable whose method is calling it".into())
                .note("give the closure a copy: let all = list; list.map(|x| x / all[0])"),
            EvalAltResult::ErrorVariableNotFound(name, _) => self.unknown_variable(name, cause, line),
            EvalAltResult::ErrorDotExpr(text, _) if text.starts_with("Unknown property") => {
                self.unknown_property(text, line)
            }
            EvalAltResult::ErrorDotExpr(text, _) if text.starts_with("No writable property") => {
                plain(format!("the property `{}` cannot be assigned", text.split('\'').nth(1).unwrap_or_default()))
            }
            EvalAltResult::ErrorIndexingType(types, _) => {
                let (owner, index) = types.split_once(" [").unwrap_or((types, ""));
                let by = index.split_once(']').map(|(index, _)| format!(" by {}", kind_of(index)));
                plain(format!("{} cannot be indexed{}", kind_of(owner), by.unwrap_or_default()))
            }
            EvalAltResult::ErrorMismatchDataType(wanted, got, _) if wanted == "bool" => {
                plain(format!("a condition must be true or false, but this is {}", kind_of(got)))
                    .note("compare a number, as in n != 0; reduce a mask with any(mask) or all(mask)")
            }
            EvalAltResult::ErrorRuntime(..) if message.is_empty() => plain("the script threw an error".into()),
            EvalAltResult::ErrorRuntime(..) => plain(message),
            other => plain(lowercase_first(message.trim_end_matches(&format!(" ({})", other.position())))),
        }
    }

    /// `signature` is Rhai's `name (type, type)`.
    fn unknown_function(&self, signature: &str) -> Error {
        let (name, types) = signature.split_once(" (").unwrap_or((signature, ")"));
        let types = types.strip_suffix(')').unwrap_or(types).split(", ").filter(|name| !name.is_empty());
        let given: Vec<String> =
            types.map(|name| kind_of(if name.starts_with("&str") { "string" } else { name })).collect();
        if !name.starts_with(lexer::is_word_character) {
            return unknown_operator(name, &given);
        }
        let names = self.interpreter.function_names();
        let is_property = self.catalog.names().any(|known| known.strip_prefix('.') == Some(name));
        let as_property = is_property.then(|| format!(".{name} is a property, and takes no parentheses"));
        if names.iter().any(|known| known == name) {
            let own = self.interpreter.script_functions().into_iter().filter(|(own, _)| own == name);
            let forms = own.map(|(_, parameters)| format!("it is defined as {name}({})", parameters.join(", ")));
            return self.catalog.wrong_arguments(name, &given).notes(forms).notes(as_property);
        }
        let variable = self.interpreter.scope.get(name);
        let advice = match variable {
            Some(closure) if closure.is_fnptr() => Some(format!("call a closure with {name}.call(…)")),
            Some(value) if self.interpreter.is_kernel(value) => {
                Some(format!("launch a kernel with {name}<<<grid, block>>>(…)"))
            }
            _ => as_property.or_else(|| habits::for_name(name).map(Into::into)),
        };
        let near = || suggestion(&near_names(name, names.iter().map(String::as_str)));
        plain(format!("there is no function `{name}`"))
            .note(advice.or_else(near).unwrap_or_else(|| "help() lists the functions".into()))
    }

    fn unknown_variable(&self, name: &str, cause: &Cause, line: &str) -> Error {
        let advice = if self.interpreter.scope.contains(name) {
            Some(format!(
                "a `fn` sees no variables from outside: pass {name} to it, use a closure (let f = |x| …; f.call(1)), \
                 or declare `const {name}` and write global::{name}"
            ))
        } else if is_assigned(line, cause.position) {
            Some(format!("declare it first: let {name} = …"))
        } else if let Some(habit) = habits::for_name(name) {
            Some(habit.into())
        } else if self.interpreter.function_names().iter().any(|function| function == name) {
            Some(format!("{name} is a function: call it as {name}(…), or see help({name:?})"))
        } else {
            suggestion(&near_names(name, self.interpreter.variable_names()))
        };
        plain(format!("there is no variable `{name}`")).notes(advice)
    }

    /// `text` is Rhai's, with the property and then the type in single quotes.
    fn unknown_property(&self, text: &str, line: &str) -> Error {
        let quoted: Vec<&str> = text.split('\'').collect();
        let [_, name, _, owner, ..] = quoted[..] else { return plain(text.into()) };
        let advice = if self.interpreter.function_names().iter().any(|function| function == name) {
            Some(format!("{name} is a method: write .{name}()"))
        } else if let Some(habit) = lexer::tokens(line).find_map(|token| habits::for_token(&token)) {
            Some(habit.into())
        } else {
            suggestion(&near_names(name, self.catalog.names().filter_map(|known| known.strip_prefix('.'))))
        };
        plain(format!("{} has no property `{name}`", kind_of(owner))).notes(advice)
    }
}

/// The line from where its Rhai begins, if a kernel stands before the error.
fn without_cuda(snippet: &Snippet) -> &str {
    let before: String = snippet.text.chars().take(snippet.column.saturating_sub(1) as usize).collect();
    let end = before.rfind('}').filter(|&end| is_cuda(&before[..end]));
    &snippet.text[end.map_or(0, |end| end + 1)..]
}

fn unknown_operator(operator: &str, operands: &[String]) -> Error {
    let has_list = operands.iter().any(|operand| *operand == kind_of("array"));
    match operands {
        [left, _] if operator == "<<" && has_list => {
            plain(format!("only a kernel can be launched, and this is {left}"))
                .note("kernel(\"file.cu\") makes one; kernels(…) makes a map of them, as in all.add<<<1, 32>>>(…)")
        }
        _ => plain(format!("`{operator}` does not work on {}", operands.join(" and ")))
            .notes(has_list.then(|| "a list is not an array: gpu(list) makes one".into())),
    }
}

fn is_assigned(line: &str, variable: Position) -> bool {
    let rest: String = line.chars().skip(variable.position().unwrap_or(1) - 1).collect();
    matches!(&lexer::code(&rest)[..], [_, equals, value, ..] if equals.text == "=" && value.text != "=")
}

fn place(source: &str, position: Position) -> String {
    ScriptLine { source: Some(source.into()), line: position.line().unwrap_or(1) as u32 }.to_string()
}

/// Only the text of a report is shown, so its kind does not matter.
fn plain(headline: String) -> Error {
    Error::new(ErrorKind::Argument, headline)
}

/// Takes a printed error's notes off again, so that the script's line can go before them.
fn with_notes(message: &str) -> Error {
    let mut parts = message.split("\n  = ").map(String::from);
    plain(parts.next().unwrap_or_default()).notes(parts)
}

fn lowercase_first(text: &str) -> String {
    let mut characters = text.chars();
    characters.next().map(|first| first.to_lowercase().chain(characters).collect()).unwrap_or_default()
}
