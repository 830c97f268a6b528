//! A Rhai engine whose variables, functions and imports last from one piece of code to the next.

use super::limits;
use super::sources::{Importer, Sources};
use crate::script::ScriptResult;
use crate::script::package::CudaPackage;
use rhai::packages::Package;
use rhai::{Caches, Dynamic, Engine, EvalAltResult, EvalContext, Expr, GlobalRuntimeState, OptimizationLevel};
use rhai::{Scope, Stmt};

pub struct Interpreter {
    pub engine: Engine,
    pub scope: Scope<'static>,
    pub sources: Sources,
    /// Holds the functions and imports.
    global: GlobalRuntimeState,
}

impl Interpreter {
    pub fn new(package: &CudaPackage) -> Self {
        let (mut engine, sources) = (Engine::new(), Sources::default());
        package.register_into_engine(&mut engine).configure(&mut engine);
        limits::impose(&mut engine, package.interrupt());
        engine.set_optimization_level(OptimizationLevel::None).set_module_resolver(Importer::new(sources.clone()));
        Self { global: engine.new_global_runtime_state(), engine, scope: Scope::new(), sources }
    }

    /// Forgets all variables, functions and imports.
    pub fn reset(&mut self) {
        self.scope.clear();
        self.global = self.engine.new_global_runtime_state();
    }

    /// Runs `code`, which errors and launches will call `name`. What it defined before an error stays.
    pub fn run(&mut self, name: &str, code: &str) -> ScriptResult<Dynamic> {
        self.sources.add(name, code);
        let mut ast = self.engine.compile(code)?;
        ast.set_source(name);
        if ast.has_functions() {
            self.global.lib.push(ast.shared_lib().clone());
        }
        self.global.source = Some(name.into());
        self.share_constants();
        let (mut caches, mut inherited) = (Caches::new(), self.scope.len());
        let mut value = Dynamic::UNIT;
        for statement in ast.statements() {
            drop(value);
            value = match self.execute(statement, &mut caches).map_err(|error| *error) {
                Err(EvalAltResult::Return(returned, _)) => return Ok(returned),
                result => result?,
            };
            // Rhai finds this code's variables by their distance from the scope's end, so older ones can go.
            if let Stmt::Var(definition, ..) = statement {
                inherited -= self.forget(definition.0.as_str(), inherited);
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

    pub fn define(&mut self, name: &str, value: Dynamic) {
        self.forget(name, self.scope.len());
        self.scope.push_dynamic(name, value);
    }

    /// Drops the variables called `name` among the oldest `count`, and so frees their arrays. Returns how many.
    fn forget(&mut self, name: &str, count: usize) -> usize {
        let before = self.scope.len();
        if count > 0 {
            for (index, (own_name, value, _)) in std::mem::take(&mut self.scope).into_iter().enumerate() {
                if index >= count || own_name != name {
                    self.scope.push_dynamic(own_name, value);
                }
            }
        }
        before - self.scope.len()
    }

    /// Lets functions reach earlier entries' constants as `global::NAME`.
    fn share_constants(&mut self) {
        let constants = self.scope.iter_raw().filter(|(_, is_constant, _)| *is_constant);
        let constants = constants.map(|(name, _, value)| (name.into(), value.clone())).collect();
        self.global.constants = Some(rhai::Shared::new(rhai::Locked::new(constants)));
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
