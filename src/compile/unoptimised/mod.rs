//! The `-G` build, which keeps the mistakes that the optimiser erases, made ready for the emulator to check.
//!
//! The source gets a few `markers` before it is compiled. The debug information then gives the `variables`. Each
//! address is traced to the expression that formed it (`paths`) and confirmed in the source (`statements`), which
//! yields the `inspections`. What is wrong on every path needs no run, and is in the `warnings`.

mod inspections;
mod markers;
mod paths;
mod statements;
mod variables;
mod warnings;

pub use markers::{marked, markers, shows_marker, with_markers};
pub use warnings::without_repeats;

use super::program::CType;
use super::signature::DebugInfo;
use super::signature::mangling::{stable_form, variable_name};
use crate::base::{Error, Result};
use crate::cpp::SourceFile;
use crate::ptx::unoptimised::{Place, Unoptimised};
use crate::ptx::{self, Module};
use paths::Paths;
use serde::{Deserialize, Serialize};
use statements::Sources;
use std::sync::Arc;

/// The optimiser splits a variable that has only constant subscripts, and calls `tile[2][5]` `tile_$_2_$_5`.
const SUBSCRIPT: &str = "_$_";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DebugBuild {
    pub code: Arc<Unoptimised>,
    /// By [`SourceVariable::ty`](crate::ptx::unoptimised::SourceVariable).
    pub types: Vec<CType>,
}

/// A variable as the source declares it, since the PTX keeps only its size.
pub struct Declaration {
    pub name: String,
    /// `None` wherever it would be a guess.
    pub ty: Option<CType>,
}

impl DebugBuild {
    /// From the PTX of a `-G` compile, with warnings of what is wrong however it runs.
    pub fn read(ptx: &str, files: &[SourceFile]) -> Result<(Self, Vec<Error>)> {
        Self::new(ptx, &DebugInfo::read(ptx)?, files)
    }

    pub(super) fn new(ptx: &str, debug: &DebugInfo, files: &[SourceFile]) -> Result<(Self, Vec<Error>)> {
        let code = ptx.split("\t.section\t").next().unwrap_or(ptx);
        let text = ptx::mark_library_files(code, |name| files.iter().any(|file| file.ptx_name == name));
        let (mut module, sources) = (ptx::parse(&text)?, Sources::new(files));
        let (mut code, fields) = variables::read(debug.dwarf(), text.into(), &module, &sources);
        code.annotate(&mut module);
        let mut warnings = Vec::new();
        for index in code.functions.keys().copied().collect::<Vec<_>>() {
            let Some(paths) = Paths::new(&module, index, &code.variables, &fields) else { continue };
            let found = inspections::of(&paths, &code.functions[&index], &sources);
            for warning in warnings::of(&paths, &found, &sources) {
                warnings.extend((!warnings.contains(&warning)).then_some(warning));
            }
            code.functions.entry(index).or_default().inspections = found;
        }
        Ok((Self { code: Arc::new(code), types: fields.into_iter().map(|field| field.ty).collect() }, warnings))
    }

    /// Takes over the other build's names for what lies in unnamed namespaces, which differ from compile to compile.
    pub(super) fn adopt_names(&mut self, optimised: &Module) {
        let variables = optimised.variables.iter().map(|variable| &variable.name);
        let names = variables.chain(optimised.functions.iter().map(|function| &function.name));
        let private: Vec<_> = names.map(|name| (stable_form(name), name)).filter(|it| it.0 != *it.1).collect();
        if private.is_empty() {
            return;
        }
        let renamed = |word: &str| {
            let stable = word.starts_with("_Z").then(|| stable_form(word));
            let mut same = private.iter().filter(|it| Some(&it.0) == stable.as_ref());
            same.next().filter(|_| same.next().is_none()).map_or(word, |it| it.1).to_owned()
        };
        let is_apart = |letter: char| !letter.is_ascii_alphanumeric() && !matches!(letter, '_' | '$');
        let code = Arc::make_mut(&mut self.code);
        let pieces =
            code.ptx.split_inclusive(is_apart).map(|piece| piece.split_at(piece.trim_end_matches(is_apart).len()));
        code.ptx = pieces.map(|(word, rest)| renamed(word) + rest).collect::<String>().into();
        for (_, place) in code.variables.iter_mut().flat_map(|variable| &mut variable.places) {
            if let Place::Memory(symbol) = place {
                *symbol = renamed(symbol);
            }
        }
    }
}

impl Declaration {
    /// Of the variable that the PTX of either build calls `symbol`.
    pub fn of<'a>(symbol: &str, builds: impl IntoIterator<Item = &'a DebugBuild>) -> Self {
        let mut parts = symbol.split(SUBSCRIPT);
        let whole = parts.next().unwrap_or(symbol);
        let wanted = stable_form(whole);
        let is_it = |place: &Place| matches!(place, Place::Memory(name) if stable_form(name) == wanted);
        let found = builds.into_iter().find_map(|build| {
            let variable = build.code.variables.iter().find(|it| it.places.iter().any(|(_, place)| is_it(place)))?;
            Some((variable.name.clone(), Some(build.types[variable.ty as usize].clone())))
        });
        let (mut name, mut ty) = found.unwrap_or_else(|| (variable_name(whole), None));
        for subscript in parts {
            let Some(CType::Array { of, .. }) = ty else { return Self { name: format!("a part of {name}"), ty: None } };
            (name, ty) = (format!("{name}[{subscript}]"), Some(*of));
        }
        Self { name, ty }
    }
}
