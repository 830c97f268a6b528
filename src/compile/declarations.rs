//! Variables as the source declares them, since the PTX keeps only their sizes. They are looked up after a fault.

use super::cache::Key;
use super::compiler::Compiler;
use super::program::{CType, Program};
use super::signature::DebugInfo;
use super::signature::mangling::{stable_form, variable_name};
use crate::base::Space;
use crate::cpp::lexer::{Token, tokenize};
use crate::ptx::{self, Variable};
use crate::toolkit::Target;

/// The optimiser splits a variable that has only constant subscripts, and calls `tile[2][5]` `tile_$_2_$_5`.
const SUBSCRIPT: &str = "_$_";

pub struct Declaration {
    pub name: String,
    /// `None` wherever it would be a guess.
    pub ty: Option<CType>,
}

impl Compiler {
    /// Of the variable that the program's PTX calls `symbol`.
    pub fn declaration(&self, program: &Program, symbol: &str, target: Target) -> Declaration {
        let (types, wanted) = (self.variable_types(program, target).unwrap_or_default(), stable_form(symbol));
        let mut ty = types.into_iter().find(|(symbol, _)| *symbol == wanted).map(|(_, ty)| ty);
        let mut parts = symbol.split(SUBSCRIPT);
        let mut name = variable_name(parts.next().unwrap_or(symbol));
        for subscript in parts {
            let Some(CType::Array { of, .. }) = ty else {
                return Declaration { name: format!("a part of {name}"), ty: None };
            };
            (name, ty) = (format!("{name}[{subscript}]"), Some(*of));
        }
        Declaration { name, ty }
    }

    /// The stable form of each variable's symbol, with its type, or that of the variable that it was split from.
    fn variable_types(&self, program: &Program, target: Target) -> Option<Vec<(String, CType)>> {
        let toolkit = self.0.toolkits.get(target, &[]).ok()?;
        let key = Key::for_this_build(&("variable types", &toolkit.library, &program.job));
        if let Some(types) = self.0.cache.get(key) {
            return Some(types);
        }
        let mut job = program.job.clone();
        job.options.retain(|option| option != "-lineinfo" && option != "-G");
        job.headers.iter_mut().for_each(|(_, text)| *text = with_plain_variables(text));
        let output = self.0.pool.run(&toolkit.library, &job.with_options(&["-G"])).ok()?;
        let (debug, module) = (DebugInfo::read(&output.ptx).ok()?, ptx::parse(&program.ptx).ok()?);
        let describe = |Variable { name, bytes, .. }: &Variable| {
            let ty = match name.split_once(SUBSCRIPT) {
                Some((whole, _)) => debug.variable_type(whole, None),
                None => debug.variable_type(name, Some(bytes.unwrap_or(0))),
            };
            Some((stable_form(name), ty?))
        };
        let inner = module.functions.iter().flat_map(|function| &function.body).flat_map(|body| &body.variables);
        let shared = inner.filter(|variable| variable.space == Space::Shared);
        let types: Vec<_> = module.variables.iter().chain(shared).filter_map(describe).collect();
        self.0.cache.put(key, &types);
        Some(types)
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
