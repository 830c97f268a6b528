//! A program's source, as the reports of its kernels' faults need it.

use crate::compile::{Compiler, Declaration, Options, Source, SourceFile, variable_name};
use crate::nvcc::{Built, Input, Request};
use crate::runtime::Code;
use std::sync::Arc;

pub struct ProgramCode {
    pub built: Arc<Built>,
    pub request: Request,
    pub compiler: Arc<Compiler>,
}

impl Code for ProgramCode {
    fn files(&self) -> &[SourceFile] {
        &self.built.files
    }

    /// nvcc's PTX has no types either, so the kernels are compiled once more, as a script would load them.
    fn declaration(&self, symbol: &str) -> Declaration {
        let Request { inputs, target, define, include, .. } = &self.request;
        let declared = inputs.iter().find_map(|input| {
            let source = match input {
                Input::File(path) => Source::from_file(path),
                Input::Text { text, folder, .. } => Source::from_text(text.clone(), folder),
                Input::Entry { context, own } => Source::Entry { context: context.clone(), own: own.clone() },
            };
            let options = Options { define: define.clone(), include: include.clone(), ..Options::default() };
            let program = self.compiler.compile(&self.compiler.prepare(source, options).ok()?, &[], *target).ok()?;
            Some(self.compiler.declaration(&program, symbol, *target)).filter(|found| found.ty.is_some())
        });
        declared.unwrap_or_else(|| Declaration { name: variable_name(symbol), ty: None })
    }

    fn advice_on_unwritten(&self) -> &'static str {
        "cudaMalloc leaves memory unwritten: copy values to it, or clear it with cudaMemset"
    }
}
