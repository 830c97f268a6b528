//! Variables that a kernel expects host code to have set. That code does not run when a kernel is loaded.

use crate::base::{Console, Error, ErrorKind, Result, Space};
use crate::compile::Program;
use crate::cpp::lexer::tokenize;
use crate::ptx::{self, Effects};
use crate::runtime::Module;
use std::sync::Once;

const SETTERS: [&str; 3] = ["cudaMemcpyToSymbol", "cudaMemcpyToSymbolAsync", "cudaGetSymbolAddress"];

/// A variable that the kernel reads and never writes.
pub struct Preset {
    name: String,
    ptx_name: String,
    is_set_by_host: bool,
    /// Whether it is a `__constant__` that starts as zeros, which is of no use unless something sets it.
    is_blank_constant: bool,
    warning: Once,
}

pub fn presets(program: &Program, module: &ptx::Module, effects: &Effects) -> Vec<Preset> {
    let preset = |symbol: &crate::compile::SymbolInfo| {
        effects.variables.get(&symbol.ptx_name).filter(|may| !may.write)?;
        let variable = module.variables.iter().find(|variable| variable.name == symbol.ptx_name)?;
        let is_blank_constant = variable.space == Space::Const && !is_initialized(program, variable, &symbol.name);
        let (name, ptx_name) = (symbol.name.clone(), symbol.ptx_name.clone());
        let is_set_by_host = program.files.iter().any(|file| sets(&file.text, last_part(&name)));
        let preset = Preset { name, ptx_name, is_set_by_host, is_blank_constant, warning: Once::new() };
        (is_set_by_host || is_blank_constant).then_some(preset)
    };
    program.symbols.iter().filter_map(preset).collect()
}

fn last_part(name: &str) -> &str {
    name.rsplit("::").next().unwrap_or(name)
}

/// The PTX leaves out an initial value of zeros, so the source is asked too.
fn is_initialized(program: &Program, variable: &ptx::Variable, name: &str) -> bool {
    let initializes = |text: &str| {
        let tokens = tokenize(text);
        let declarations =
            tokens.split(|token| token.is(";")).filter(|it| it.iter().any(|token| token.is("__constant__")));
        declarations.into_iter().any(|declaration| {
            let mut after_name = declaration.iter().skip_while(|token| !token.is(last_part(name)));
            after_name.any(|token| token.is("=") || token.is("{"))
        })
    };
    let texts = program.files.iter().map(|file| &file.text).filter(|text| text.contains(last_part(name)));
    !variable.initial.is_empty() || !variable.relocations.is_empty() || texts.into_iter().any(|text| initializes(text))
}

/// Whether `name` is the symbol of a call of one of the [`SETTERS`].
fn sets(text: &str, name: &str) -> bool {
    if !SETTERS.iter().any(|setter| text.contains(setter)) {
        return false;
    }
    let tokens = tokenize(text);
    let mut calls = tokens.iter().enumerate().filter(|(_, token)| SETTERS.contains(&&***token));
    calls.any(|(at, setter)| {
        let mut arguments = tokens[at..].split(|token| token.is(",") || token.is(";"));
        let symbol = arguments.nth(setter.is("cudaGetSymbolAddress").into()).unwrap_or_default();
        symbol.iter().any(|token| token.trim_matches('"') == name)
    })
}

impl Preset {
    /// Where zeros may be meant, or the variable has an initial value, it only warns.
    pub fn check(&self, kernel: &str, module: &Module, console: &Console) -> Result<()> {
        if self.warning.is_completed() || module.is_set(&self.ptx_name) {
            return Ok(());
        }
        let name = &self.name;
        let cause = if self.is_set_by_host { "only host code sets, and that does not run" } else { "nothing has set" };
        let error = Error::new(ErrorKind::Argument, format!("{kernel} reads {name}, which {cause}"))
            .note(format!("give it its value first, with .set_symbol(\"{name}\", …) on the kernel"));
        if self.is_set_by_host && self.is_blank_constant {
            return Err(error);
        }
        self.warning.call_once(|| console.warn(&error));
        Ok(())
    }
}
