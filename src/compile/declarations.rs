//! The declared type of a variable in the PTX, which keeps only its size. It is looked up after a fault, for the message.

use super::cache::Key;
use super::compiler::Compiler;
use super::lexer::{Token, tokenize};
use super::program::{CType, Program};
use super::signature::DebugInfo;
use super::target::Target;

impl Compiler {
    /// `bytes` is its size if that is known, and 0 for an `extern` array. The answer is `None` wherever it would be a guess.
    pub fn declared_type(&self, program: &Program, symbol: &str, bytes: Option<u64>, target: Target) -> Option<CType> {
        let toolkit = self.toolkit(target, &[]).ok()?;
        let mut job = program.job.clone();
        job.options.retain(|option| option != "-lineinfo" && option != "-G");
        job.headers.iter_mut().for_each(|(_, text)| *text = with_plain_variables(text));
        let job = job.with_options(&["-G"]);
        let key = Key::of(&(&toolkit.library, &job, symbol, bytes));
        self.0.cache.get(key).unwrap_or_else(|| {
            let outcome = self.0.pool.run(&toolkit.library, &job).ok()?;
            let declared = DebugInfo::read(&outcome.ptx).ok().and_then(|debug| debug.variable_type(symbol, bytes));
            self.0.cache.put(key, &declared);
            declared
        })
    }
}

/// The compiler describes a function's plain variables, but not those that are `__shared__` or `static`.
fn with_plain_variables(source: &str) -> String {
    let mut text = source.to_string();
    let has = |statement: &[Token], word| statement.iter().any(|token| token.is(word));
    for statement in tokenize(source).split(|token| matches!(&**token, ";" | "{" | "}")) {
        if has(statement, "__shared__") && !has(statement, "extern") {
            for token in statement.iter().filter(|token| token.is("__shared__") || token.is("static")) {
                text.replace_range(token.site.start..token.site.end, &" ".repeat(token.site.end - token.site.start));
            }
        }
    }
    text
}
