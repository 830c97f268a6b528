//! Entries of CUDA C++, whose kernels become variables.

use super::pasted::{self, Pasted};
use super::{Ending, Session, Shown};
use crate::base::Result;
use crate::base::text::listing;
use rhai::Dynamic;
use std::path::Path;

impl Session {
    pub(super) fn run_cuda_entry(&mut self, name: &str, text: &str) -> Ending {
        let (cuda, rhai) = self.split_mixed(text);
        match self.supervise(name, |session| Ok(session.paste(&cuda)?)) {
            Ending::Done(_) if !rhai.trim().is_empty() => self.run_entry(name, &rhai),
            ending => ending,
        }
    }

    /// The CUDA C++ of an entry, and any Rhai before and after it, each on its own lines.
    pub(super) fn split_mixed(&self, text: &str) -> (String, String) {
        if text.trim_start().starts_with(pasted::MAGIC) {
            return (text.replacen(pasted::MAGIC, "", 1), String::new());
        }
        let is_rhai = |rest: &str| {
            !pasted::is_cuda(rest)
                && self.interpreter.engine.compile(rest).is_ok_and(|ast| !ast.statements().is_empty())
        };
        let start = Some(pasted::start(text)).filter(|start| self.interpreter.engine.compile(&text[..*start]).is_ok());
        let (before, rest) = text.split_at(start.unwrap_or(0));
        let after_kernels = rest.rfind("__global__").unwrap_or(0);
        let end = pasted::boundaries(rest).into_iter().find(|end| *end > after_kernels && is_rhai(&rest[*end..]));
        let (cuda, after) = rest.split_at(end.unwrap_or(rest.len()));
        let line_ends = |text: &str| "\n".repeat(text.matches('\n').count());
        (format!("{}{cuda}", line_ends(before)), format!("{before}{}{after}", line_ends(cuda)))
    }

    fn paste(&mut self, cuda: &str) -> Result<Option<Shown>> {
        let pasted = Pasted::new(cuda);
        let shown = if pasted.has_kernels {
            let source = self.preamble.complete(cuda, &pasted);
            let kernels = self.workspace().define_kernels(&source, Path::new(""))?;
            let hashes = "#".repeat(source.split('"').skip(1).map(hash_run).max().unwrap_or(0) + 1);
            self.define_kernels(&format!("kernels({hashes}\"{source}\"{hashes})"), kernels)?
        } else {
            let names = Some(pasted.names()).filter(|names| !names.is_empty());
            names.map(|names| Shown::text(format!("kept {} for the kernels that follow", listing(&names))))
        };
        self.preamble.remember(pasted);
        Ok(shown)
    }

    /// Makes a variable of each kernel. `call` is the Rhai that gives the same kernels as a map.
    pub(super) fn define_kernels(&mut self, call: &str, kernels: Vec<(String, Dynamic)>) -> Result<Option<Shown>> {
        let (mut signatures, mut script) = (Vec::new(), format!("let pasted_kernels = {call};"));
        for (name, kernel) in kernels {
            let variable = name.rsplit("::").next().unwrap_or(&name);
            signatures.push(self.printer().text(&kernel)?);
            if rhai::is_valid_identifier(variable) {
                script.push_str(&format!("\nlet {variable} = pasted_kernels[{name:?}];"));
                self.interpreter.define(variable, kernel);
            }
        }
        self.history.push(script);
        Ok(Some(Shown::text(signatures.join("\n"))))
    }
}

/// How many `#` the text starts with.
fn hash_run(text: &str) -> usize {
    text.len() - text.trim_start_matches('#').len()
}
