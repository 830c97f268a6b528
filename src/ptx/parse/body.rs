//! A function's instructions, with the names in its nested scopes resolved.

use super::Names;
use super::lines::Lines;
use super::tokens::Tokens;
use super::variable::Declaration;
use crate::base::Result;
use crate::ptx::{Body, Function, Instruction, Operand, Register, Symbol};
use rustc_hash::FxHashMap;

#[derive(Default)]
struct Scope<'a> {
    /// Registers and variables.
    names: FxHashMap<String, Operand>,
    /// The prefix, count and type of each `%r<9>`. Only the registers that are used get an index.
    register_ranges: Vec<(&'a str, u32, &'a str)>,
    labels: FxHashMap<&'a str, Operand>,
    /// Uses of labels, which may come before them, each with its index in `Reader::targets`.
    label_uses: Vec<(&'a str, usize)>,
}

struct Reader<'a, 'm> {
    globals: &'m Names<'a>,
    scopes: Vec<Scope<'a>>,
    body: Body,
    /// What each use of a label stands for. Until the end, an `Operand::Label` indexes this.
    targets: Vec<Operand>,
}

/// Reads from `{` to `}`.
pub fn read<'a>(tokens: &mut Tokens<'a>, function: &Function, globals: &Names<'a>, lines: &mut Lines) -> Result<Body> {
    let start = tokens.start;
    tokens.expect("{")?;
    lines.start_function();
    let params = function.params.iter().zip((0..).map(Symbol::Param));
    let returns = function.returns.iter().zip((0..).map(Symbol::Return));
    let names = params.chain(returns).map(|(param, symbol)| (param.name.clone(), Operand::Symbol(symbol, 0))).collect();
    let scopes = vec![Scope { names, ..Scope::default() }];
    let mut reader = Reader { globals, scopes, body: Body::default(), targets: Vec::new() };
    while !reader.scopes.is_empty() {
        reader.statement(tokens, lines)?;
    }
    let Reader { mut body, targets, .. } = reader;
    for operand in body.instructions.iter_mut().flat_map(|instruction| &mut instruction.operands) {
        resolve_label(operand, &targets);
    }
    Ok(Body { span: start..tokens.end, ..body })
}

fn resolve_label(operand: &mut Operand, targets: &[Operand]) {
    let target = |operand: &Operand| match operand {
        Operand::Label(index) => targets[*index as usize].clone(),
        other => other.clone(),
    };
    if matches!(operand, Operand::Label(_)) {
        *operand = match target(operand) {
            Operand::List(labels) => Operand::List(labels.iter().map(target).collect()),
            other => other,
        };
    }
}

impl<'a> Reader<'a, '_> {
    fn scope(&mut self) -> &mut Scope<'a> {
        self.scopes.last_mut().expect("reading stops when the last scope closes")
    }

    fn statement(&mut self, tokens: &mut Tokens<'a>, lines: &mut Lines) -> Result<()> {
        if tokens.accept("{") {
            self.scopes.push(Scope::default());
        } else if tokens.peek() == "}" {
            self.close_scope(tokens)?;
        } else if tokens.accept(".loc") {
            lines.read_directive(tokens)?;
        } else if matches!(tokens.peek(), ".pragma" | ";") {
            tokens.through(';');
        } else if tokens.peek().starts_with('.') {
            self.declaration(tokens)?;
        } else {
            self.instruction_or_label(tokens, lines)?;
        }
        Ok(())
    }

    fn close_scope(&mut self, tokens: &mut Tokens) -> Result<()> {
        let scope = self.scopes.pop().unwrap_or_default();
        for (name, index) in scope.label_uses {
            match (scope.labels.get(name), self.scopes.last_mut()) {
                (Some(target), _) => self.targets[index] = target.clone(),
                (None, Some(outer)) => outer.label_uses.push((name, index)),
                (None, None) => return Err(tokens.expected(&format!("`{name}` to be declared"))),
            }
        }
        tokens.expect("}")
    }

    fn declaration(&mut self, tokens: &mut Tokens<'a>) -> Result<()> {
        let declaration = Declaration::read(tokens)?;
        let declare = |tokens: &mut Tokens<'a>| {
            if !declaration.is_register() {
                let variable = declaration.variable(tokens, self.globals)?;
                let symbol = Symbol::Local(self.body.variables.len() as u32);
                self.scope().names.insert(variable.name.clone(), Operand::Symbol(symbol, 0));
                self.body.variables.push(variable);
                return Ok(());
            }
            let name = tokens.name()?;
            if tokens.accept("<") {
                self.scope().register_ranges.push((name, tokens.count()?, declaration.ty));
                return tokens.expect(">");
            }
            self.add_register(self.scopes.len() - 1, name, declaration.ty);
            Ok(())
        };
        tokens.list(";", declare).map(drop)
    }

    fn add_register(&mut self, depth: usize, name: &str, ty: &str) -> Operand {
        let register = Operand::Register(self.body.registers.len() as u32);
        self.body.registers.push(Register { name: name.to_owned(), ty: ty.to_owned() });
        self.scopes[depth].names.insert(name.to_owned(), register.clone());
        register
    }

    fn instruction_or_label(&mut self, tokens: &mut Tokens<'a>, lines: &Lines) -> Result<()> {
        let start = tokens.start;
        let predicate = if tokens.accept("@") { Some(self.predicate(tokens)?) } else { None };
        let word = tokens.name()?;
        if tokens.accept(":") {
            return self.label(tokens, word);
        }
        let mut words = word.split('.').chain(std::iter::from_fn(|| tokens.dotted())).map(str::to_owned);
        let (opcode, modifiers) = (words.next().unwrap_or_default(), words.collect());
        let operands = tokens.list(";", |tokens| self.operand(tokens, opcode == "call"))?;
        let (line, in_library, span) = (lines.current(), lines.in_library, start..tokens.end);
        self.body.instructions.push(Instruction { predicate, opcode, modifiers, operands, line, in_library, span });
        Ok(())
    }

    fn label(&mut self, tokens: &mut Tokens<'a>, name: &'a str) -> Result<()> {
        let target = if tokens.accept(".branchtargets") {
            Operand::List(tokens.list(";", |tokens| self.operand(tokens, false))?)
        } else if matches!(tokens.peek(), ".callprototype" | ".calltargets") {
            tokens.through(';');
            Operand::Sink
        } else {
            Operand::Label(self.body.instructions.len() as u32)
        };
        self.scope().labels.insert(name, target);
        Ok(())
    }

    /// Reads `%p` or `!%p`.
    fn predicate(&mut self, tokens: &mut Tokens<'a>) -> Result<(u32, bool)> {
        let negated = tokens.accept("!");
        match self.named(tokens.name()?) {
            Operand::Register(register) => Ok((register, negated)),
            _ => Err(tokens.expected("a predicate register")),
        }
    }

    fn operand(&mut self, tokens: &mut Tokens<'a>, in_call: bool) -> Result<Operand> {
        if tokens.accept("[") {
            return self.address(tokens);
        }
        if tokens.peek() == "!" {
            return Ok(Operand::Not(self.predicate(tokens)?.0));
        }
        let operand = if tokens.accept("{") {
            Operand::List(tokens.list("}", |tokens| self.operand(tokens, false))?)
        } else if in_call && tokens.accept("(") {
            Operand::List(tokens.list(")", |tokens| self.operand(tokens, false))?)
        } else if tokens.at_name() {
            match self.named(tokens.take()) {
                Operand::Symbol(symbol, _) => Operand::Symbol(symbol, tokens.offset()?),
                other => other,
            }
        } else {
            tokens.constant()?
        };
        if tokens.accept("|") {
            let second = tokens.nested(|tokens| self.operand(tokens, false))?;
            return Ok(Operand::Pair(Box::new(operand), Box::new(second)));
        }
        Ok(operand)
    }

    /// Reads what follows `[`.
    fn address(&mut self, tokens: &mut Tokens<'a>) -> Result<Operand> {
        let base = if tokens.at_name() { self.named(tokens.take()) } else { tokens.constant()? };
        if tokens.accept(",") {
            let coordinates = tokens.list("]", |tokens| self.operand(tokens, false))?;
            return Ok(Operand::List([base].into_iter().chain(coordinates).collect()));
        }
        let offset = tokens.offset()?;
        tokens.expect("]")?;
        Ok(Operand::Address(Box::new(base), offset))
    }

    fn named(&mut self, name: &'a str) -> Operand {
        for (depth, scope) in self.scopes.iter().enumerate().rev() {
            if let Some(operand) = scope.names.get(name) {
                return operand.clone();
            }
            let number_after = |prefix: &str| name.strip_prefix(prefix)?.parse::<u32>().ok();
            let mut ranges = scope.register_ranges.iter();
            if let Some(&(.., ty)) = ranges.find(|(prefix, count, _)| number_after(prefix).is_some_and(|n| n < *count))
            {
                return self.add_register(depth, name, ty);
            }
        }
        if let Some(&symbol) = self.globals.get(name) {
            Operand::Symbol(symbol, 0)
        } else if name.starts_with('%') || name.contains('.') {
            Operand::Special(name.trim_start_matches('%').to_owned())
        } else if name == "_" {
            Operand::Sink
        } else {
            let index = self.targets.len();
            self.targets.push(Operand::Sink);
            self.scope().label_uses.push((name, index));
            Operand::Label(index as u32)
        }
    }
}
