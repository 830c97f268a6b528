//! A Rhai engine whose variables, functions and imports last from one piece of code to the next.

use super::exit::Exit;
use super::limits;
use super::memory::MemoryWatch;
use super::sources::{Importer, Sources, allow_for_reimports};
use crate::package::CudaPackage;
use crate::script::ScriptResult;
use crate::script::error::CLOSURE_PREFIX;
use rhai::packages::Package;
use rhai::{Caches, Dynamic, Engine, EvalAltResult, EvalContext, Expr, GlobalRuntimeState};
use rhai::{ImmutableString, Locked, Module, Position, Scope, Shared, Stmt};
use std::collections::{HashMap, HashSet};

pub struct Interpreter {
    pub engine: Engine,
    pub scope: Scope<'static>,
    pub sources: Sources,
    pub exit: Exit,
    pub memory: MemoryWatch,
    pub reached: Reached,
    /// The names that entries have imported modules as.
    modules: HashSet<ImmutableString>,
    /// Holds the functions, and the constants that functions reach as `global::NAME`.
    global: GlobalRuntimeState,
    runs: u64,
    /// For each variable, the run that last declared it.
    declared: HashMap<String, u64>,
}

/// How far the last run got.
#[derive(Clone, Copy)]
pub enum Reached {
    /// It did not parse.
    Nothing,
    /// This statement failed. It `misses_name` if it names a variable or function that does not exist.
    Statement {
        index: usize,
        position: Position,
        misses_name: bool,
    },
    End,
}

impl Interpreter {
    pub fn new(package: &CudaPackage) -> Self {
        let (mut engine, sources) = (Engine::new(), Sources::default());
        package.register_into_engine(&mut engine).configure(&mut engine);
        package.context.quoter.get_or_init(|| Box::new(sources.clone()));
        let (exit, memory) = limits::impose(&mut engine, package.interrupt());
        engine.set_module_resolver(Importer::new(sources.clone(), package.context.workspace.clone()));
        let (global, reached, modules) = (fresh_state(&engine), Reached::Nothing, HashSet::new());
        Self {
            engine,
            scope: Scope::new(),
            sources,
            exit,
            memory,
            reached,
            modules,
            global,
            runs: 0,
            declared: HashMap::new(),
        }
    }

    /// Forgets all variables, functions and imports.
    pub fn reset(&mut self) {
        self.scope.clear();
        self.declared.clear();
        for name in self.modules.drain() {
            self.engine.register_static_module(name, Module::new().into());
        }
        self.global = fresh_state(&self.engine);
    }

    /// Runs `code`, which errors and launches will call `name`. What it defined before an error stays.
    pub fn run(&mut self, name: &str, code: &str) -> ScriptResult<Dynamic> {
        self.reached = Reached::Nothing;
        let mut ast = crate::language::compile(&self.engine, code)?;
        ast.set_source(name);
        self.global.source = Some(name.into());
        allow_for_reimports(code, &mut self.global);
        self.runs += 1;
        if ast.has_functions() {
            self.add_functions(ast.shared_lib().clone());
        }
        self.reached = Reached::End;
        let result = self.execute_all(ast.statements());
        self.keep_imports();
        result
    }

    /// A closure holds on to the imports that it finds, but looks the engine's modules up anew at each call.
    fn keep_imports(&mut self) {
        for (name, module) in self.global.scan_imports_raw() {
            self.engine.register_static_module(name, module.clone());
            self.modules.insert(name.clone());
        }
        self.global.truncate_imports(0);
    }

    fn add_functions(&mut self, library: Shared<Module>) {
        // Each call looks through all libraries, and a closure brings its own along.
        let has_names = |library: &Module| library.iter_script_fn_info().any(|it| !it.2.starts_with(CLOSURE_PREFIX));
        if self.global.lib.last().is_some_and(|last| !has_names(last)) {
            self.global.lib.pop();
        }
        // Rhai binds a function that is passed by name to the version in the first library, however old that is.
        if self.global.lib.len() == 1 {
            self.global.lib.insert(0, Module::new().into());
        }
        self.global.lib.push(library);
    }

    fn execute_all(&mut self, statements: &[Stmt]) -> ScriptResult<Dynamic> {
        let (mut caches, mut value) = (Caches::new(), Dynamic::UNIT);
        for (index, statement) in statements.iter().enumerate() {
            drop(value);
            value = match self.execute(statement, &mut caches).map_err(|error| *error) {
                Err(EvalAltResult::Return(returned, _)) => return Ok(returned),
                Err(mut error) => {
                    // Rhai gives some errors no place, such as that of a data race.
                    error.set_position(error.position().or_else(statement.position()));
                    let misses_name = matches!(
                        error,
                        EvalAltResult::ErrorVariableNotFound(..) | EvalAltResult::ErrorFunctionNotFound(..)
                    );
                    self.reached = Reached::Statement { index, position: statement.position(), misses_name };
                    return Err(error.into());
                }
                Ok(value) => value,
            };
            if let Stmt::Var(definition, ..) = statement {
                self.note_declared(definition.0.as_str());
            }
        }
        Ok(value.flatten())
    }

    fn execute(&mut self, statement: &Stmt, caches: &mut Caches) -> ScriptResult<Dynamic> {
        let position = statement.position();
        let block = Expr::Stmt(rhai::StmtBlock::new([statement.clone()], position, position).into());
        let mut context = EvalContext::new(&self.engine, &mut self.global, caches, &mut self.scope, None);
        #[allow(deprecated, reason = "Rhai marks its unstable functions so")]
        context.eval_expression_tree_raw(&(&block).into(), false)
    }

    /// Declares a variable between two runs.
    pub fn define(&mut self, name: &str, value: Dynamic) {
        self.runs += 1;
        self.scope.push_dynamic(name, value);
        self.note_declared(name);
    }

    /// Closures that captured an earlier kernel of that name get this one too.
    pub fn define_kernel(&mut self, name: &str, kernel: Dynamic) {
        let is_captured = self.scope.get(name).is_some_and(|old| old.is_shared() && self.is_kernel(old));
        let variable = self.scope.get_mut(name).filter(|_| is_captured);
        if variable.and_then(|old| old.write_lock::<Dynamic>().map(|mut old| *old = kernel.clone())).is_none() {
            self.define(name, kernel);
        }
    }

    /// Removes the variable, unless it has come to hold something else.
    pub fn remove_kernel(&mut self, name: &str) {
        if self.scope.get(name).is_some_and(|value| self.is_kernel(value)) {
            while self.scope.remove::<Dynamic>(name).is_some() {}
        }
    }

    pub fn is_kernel(&self, value: &Dynamic) -> bool {
        self.engine.map_type_name(value.type_name()) == "Kernel"
    }

    /// Drops an earlier run's variable of that name, and so frees its arrays.
    fn note_declared(&mut self, name: &str) {
        // Rhai finds this run's variables by their distance from the scope's end, so older ones can go.
        if self.declared.insert(name.into(), self.runs).is_some_and(|run| run != self.runs) {
            let newest = self.scope.remove::<Dynamic>(name).unwrap_or_default();
            while self.scope.remove::<Dynamic>(name).is_some() {}
            self.scope.push_dynamic(name, newest);
        }
        let constant = self.scope.get(name).filter(|value| value.is_read_only());
        if let Some(mut constants) = self.global.constants.as_deref().and_then(rhai::locked_write) {
            match constant {
                Some(value) => constants.insert(name.into(), value.clone()),
                None => constants.remove(name),
            };
        }
    }

    /// The functions that scripts have defined, as (name, parameters).
    pub fn script_functions(&self) -> Vec<(String, Vec<String>)> {
        let all = self.global.lib.iter().rev().flat_map(|module| module.iter_script_fn_info());
        let named = all.filter(|(_, _, name, ..)| rhai::is_valid_function_name(name));
        let mut functions: Vec<(String, Vec<String>)> = named
            .map(|(_, _, name, _, definition)| (name.into(), definition.params.iter().map(Into::into).collect()))
            .collect();
        functions.sort_by_key(|(name, parameters)| (name.clone(), parameters.len()));
        functions.dedup_by_key(|(name, parameters)| (name.clone(), parameters.len()));
        functions
    }

    /// The name of every function that a script can call.
    pub fn function_names(&self) -> Vec<String> {
        let mut names =
            self.engine.collect_fn_metadata(None, |function| Some(function.metadata.name.to_string()), true);
        names.retain(|name| rhai::is_valid_identifier(name));
        names.extend(self.script_functions().into_iter().map(|(name, _)| name));
        names.sort_unstable();
        names.dedup();
        names
    }

    pub fn variable_names(&self) -> impl Iterator<Item = &str> {
        self.scope.iter_raw().map(|(name, ..)| name)
    }
}

fn fresh_state(engine: &Engine) -> GlobalRuntimeState {
    let mut global = engine.new_global_runtime_state();
    global.constants = Some(Shared::new(Locked::default()));
    global
}
