//! Reads PTX text into a [`Module`].
//!
//! The parsers on crates.io give each form of each instruction a type of its own, so they reject instructions newer
//! than themselves and are far larger than this crate. Here an instruction is its words and its operands.

mod body;
mod lines;
mod tokens;
mod variable;

pub use lines::mark_library_files;

use super::{ClusterBounds, Function, Module, Symbol, Variable};
use crate::base::{Dim3, Result};
use lines::Lines;
use tokens::Tokens;
use variable::Declaration;

/// The module's variables and functions, by name.
type Names<'a> = rustc_hash::FxHashMap<&'a str, Symbol>;

/// Lines are followed out of the files that [`mark_library_files`] marked.
pub fn parse(text: &str) -> Result<Module> {
    let mut reader = Reader {
        tokens: Tokens::new(text),
        names: Names::default(),
        lines: Lines::new(text),
        module: Module::default(),
    };
    while !reader.tokens.peek().is_empty() {
        reader.statement()?;
    }
    Ok(Module { files: reader.lines.files, ..reader.module })
}

struct Reader<'a> {
    tokens: Tokens<'a>,
    names: Names<'a>,
    lines: Lines,
    module: Module,
}

impl Reader<'_> {
    fn statement(&mut self) -> Result<()> {
        match self.tokens.peek() {
            ".version" | ".target" | ".address_size" => self.header_line(),
            ".file" => _ = self.tokens.through('\n'),
            ".section" => _ = self.tokens.through('}'),
            ".pragma" => _ = self.tokens.through(';'),
            ".visible" | ".extern" | ".weak" | ".common" => _ = self.tokens.take(),
            ".entry" | ".func" => self.function()?,
            _ => self.variables()?,
        }
        Ok(())
    }

    fn header_line(&mut self) {
        let line = self.tokens.through('\n');
        if let Some((_, architecture)) = line.split_once("sm_") {
            self.module.target =
                architecture.split(|c: char| !c.is_ascii_digit()).next().and_then(|n| n.parse().ok()).unwrap_or(0);
        }
        self.module.header_end = self.tokens.start;
    }

    fn variables(&mut self) -> Result<()> {
        let declaration = Declaration::read(&mut self.tokens)?;
        let variables = &mut self.module.variables;
        self.tokens.list(";", |tokens| {
            // The name comes first, since a variable may hold its own address.
            let symbol = *self.names.entry(tokens.peek()).or_insert(Symbol::Global(variables.len() as u32));
            let variable = declaration.variable(tokens, &self.names)?;
            match symbol {
                Symbol::Global(index) if (index as usize) < variables.len() => variables[index as usize] = variable,
                _ => variables.push(variable),
            }
            Ok(())
        })?;
        Ok(())
    }

    fn function(&mut self) -> Result<()> {
        let is_kernel = self.tokens.take() == ".entry";
        let returns = self.params()?;
        let name = self.tokens.name()?;
        let list_start = self.tokens.end;
        let params = self.params()?;
        let param_list = list_start..self.tokens.end;
        let (max_threads, cluster) = self.launch_bounds()?;

        let functions = &mut self.module.functions;
        let Symbol::Function(index) = *self.names.entry(name).or_insert(Symbol::Function(functions.len() as u32))
        else {
            return Err(self.tokens.expected(&format!("`{name}` to be a variable")));
        };
        let param_lists = Vec::new();
        let mut function = Function {
            name: name.to_owned(),
            is_kernel,
            returns,
            params,
            max_threads,
            cluster,
            body: None,
            param_lists,
        };
        if !self.tokens.accept(";") {
            function.body = Some(body::read(&mut self.tokens, &function, &self.names, &mut self.lines)?);
        }
        match functions.get_mut(index as usize) {
            None => functions.push(function),
            Some(earlier) if function.body.is_some() => {
                *earlier = Function { param_lists: std::mem::take(&mut earlier.param_lists), ..function };
            }
            Some(_) => {}
        }
        functions[index as usize].param_lists.push(param_list);
        Ok(())
    }

    fn params(&mut self) -> Result<Vec<Variable>> {
        if !self.tokens.accept("(") {
            return Ok(Vec::new());
        }
        self.tokens.list(")", |tokens| Declaration::read(tokens)?.variable(tokens, &self.names))
    }

    /// Reads the directives between a function's parameters and its body.
    fn launch_bounds(&mut self) -> Result<(Option<Dim3>, ClusterBounds)> {
        let (mut max_threads, mut cluster) = (None, ClusterBounds::default());
        while let Some(directive) = self.tokens.dotted() {
            if directive == "pragma" {
                self.tokens.through(';');
            }
            let mut sides = [1; 3];
            for side in &mut sides {
                if self.tokens.peek().starts_with(|c: char| c.is_ascii_digit()) {
                    *side = self.tokens.count()?;
                    self.tokens.accept(",");
                }
            }
            match directive {
                "maxntid" | "reqntid" => max_threads = Some(Dim3(sides)),
                "reqnctapercluster" => cluster.size = Some(Dim3(sides)),
                "maxclusterrank" => cluster.most_blocks = Some(sides[0]),
                "explicitcluster" => cluster.is_explicit = true,
                _ => {}
            }
        }
        Ok((max_threads, cluster))
    }
}
