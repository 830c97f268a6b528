//! Our errors as Rhai carries them.

use super::value::triple;
use crate::base::{Error, ErrorKind, Snippet};
use rhai::{Dynamic, EvalAltResult, Map, Position};

/// The kind of every error that is not ours.
pub const RHAI_KIND: &str = "script";

/// How the names that Rhai gives to closures start.
pub const CLOSURE_PREFIX: &str = "anon$";

/// The result of anything that runs script code. `?` turns a `base::Error` into its error.
pub type ScriptResult<T> = Result<T, Box<EvalAltResult>>;

impl From<Error> for Box<EvalAltResult> {
    /// An interrupt or a time limit ends the script, whatever `catch` is in the way.
    fn from(error: Error) -> Self {
        if error.kind.is_stop() {
            return EvalAltResult::ErrorTerminated(Dynamic::from(error), Position::NONE).into();
        }
        catchable(&error)
    }
}

pub fn catchable(error: &Error) -> Box<EvalAltResult> {
    EvalAltResult::ErrorRuntime(to_map(error).into(), Position::NONE).into()
}

/// What `catch (e)` gets.
pub fn to_map(error: &Error) -> Map {
    let mut map = Map::new();
    map.insert("kind".into(), error.kind.name().into());
    map.insert("message".into(), error.to_string().into());
    map.insert("severity".into(), error.severity.name().into());
    map.extend(error.host_line.map(|line| ("host_line".into(), i64::from(line).into())));
    // A fault may show another thread's line before its own, and the calls that led there after it.
    let main = match &error.origin {
        Some(origin) => error.snippets.iter().rfind(|snippet| Some(snippet.line) == origin.line),
        None => error.snippets.first(),
    };
    map.extend(main.into_iter().flat_map(place_of));
    if error.kind == ErrorKind::Compile {
        let diagnostic = |snippet: &Snippet| {
            let message = snippet.label.strip_prefix("^ ").unwrap_or(&error.headline);
            Dynamic::from_map(place_of(snippet).chain([("message".into(), message.into())]).collect())
        };
        map.insert("diagnostics".into(), error.snippets.iter().map(diagnostic).collect());
    }
    if let Some(origin) = &error.origin {
        map.insert("kernel".into(), origin.kernel.clone().into());
        map.insert("line".into(), origin.line.map_or(Dynamic::UNIT, |line| i64::from(line).into()));
        map.insert("thread_idx".into(), origin.thread.map_or(Dynamic::UNIT, triple));
        map.insert("block_idx".into(), origin.block.map_or(Dynamic::UNIT, triple));
    }
    map
}

fn place_of(snippet: &Snippet) -> impl Iterator<Item = (rhai::Identifier, Dynamic)> + use<> {
    let fields = [
        ("file", snippet.file.clone().map(Dynamic::from)),
        ("line", Some(i64::from(snippet.line).into())),
        ("column", (snippet.column > 0).then(|| i64::from(snippet.column).into())),
    ];
    fields.into_iter().filter_map(|(name, value)| Some((name.into(), value?)))
}

/// The fields of any error: those that `catch` gets of one of ours, and else its `kind` and `message`.
pub fn fields(error: &EvalAltResult) -> Map {
    let thrown = match error.unwrap_inner() {
        EvalAltResult::ErrorRuntime(thrown, _) => thrown.clone().try_cast::<Map>(),
        _ => stop_reason(error).as_ref().map(to_map),
    };
    let (mut fields, (kind, message)) = (thrown.unwrap_or_default(), kind_and_message(error));
    fields.extend([("kind".into(), kind.into()), ("message".into(), message.into())]);
    fields
}

/// The interrupt or time limit that `error` carries, if it is one.
pub fn stop_reason(error: &EvalAltResult) -> Option<Error> {
    match error.unwrap_inner() {
        EvalAltResult::ErrorTerminated(token, _) => token.clone().try_cast(),
        _ => None,
    }
}

/// Whether a function that keeps going after a closure's failure may do so after this one.
pub fn is_catchable(error: &EvalAltResult) -> bool {
    error.unwrap_inner().is_catchable()
}

/// The `kind` and `message` of any error.
pub fn kind_and_message(error: &EvalAltResult) -> (String, String) {
    if let Some(reason) = stop_reason(error) {
        return (reason.kind.name().into(), reason.to_string());
    }
    let thrown = match error.unwrap_inner() {
        EvalAltResult::ErrorRuntime(thrown, _) => thrown,
        EvalAltResult::ErrorFunctionNotFound(signature, _) if signature.starts_with(CLOSURE_PREFIX) => {
            return (RHAI_KIND.into(), "the closure has too many or too few parameters for this call".into());
        }
        other => return (RHAI_KIND.into(), other.to_string()),
    };
    let field = |name: &str| Some(thrown.as_map_ref().ok()?.get(name)?.to_string());
    field("kind").zip(field("message")).unwrap_or_else(|| (RHAI_KIND.into(), thrown.to_string()))
}

/// The full text of a script's error, with its place.
///
/// Rhai's own `Display` shows one of ours as the map that `catch` would get.
pub fn explain(error: &EvalAltResult) -> String {
    match (kind_and_message(error), error.unwrap_inner().position()) {
        ((kind, _), _) if kind == RHAI_KIND => error.to_string(),
        ((_, message), Position::NONE) => message,
        ((_, message), position) => format!("{message}\n  = raised at {position}"),
    }
}
