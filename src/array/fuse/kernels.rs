//! The fused kernels of one device: those that are compiled, and those whose compile was put off.

use super::blueprint::Blueprint;
use crate::base::Result;
use crate::runtime::{Function, Runtime};
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Default)]
pub struct Kernels {
    compiled: Mutex<FxHashMap<Blueprint<'static>, Function>>,
    put_off: Mutex<FxHashSet<Blueprint<'static>>>,
}

impl Kernels {
    pub(super) fn find(&self, blueprint: &Blueprint) -> Option<Function> {
        FxHashMap::<Blueprint, _>::get(&self.compiled.lock(), blueprint).cloned()
    }

    /// Compiles the kernel if need be.
    pub(super) fn get(&self, blueprint: &Blueprint, runtime: &Runtime) -> Result<Function> {
        if let Some(function) = self.find(blueprint) {
            return Ok(function);
        }
        let function = runtime.builtin(&blueprint.source(), blueprint.entry())?;
        let blueprint = blueprint.clone().into_owned();
        self.put_off.lock().remove(&blueprint);
        self.compiled.lock().insert(blueprint, function.clone());
        Ok(function)
    }

    pub(super) fn is_put_off(&self, blueprint: &Blueprint) -> bool {
        FxHashSet::<Blueprint>::contains(&self.put_off.lock(), blueprint)
    }

    pub(super) fn put_off(&self, blueprint: Blueprint) {
        self.put_off.lock().insert(blueprint.into_owned());
    }

    /// Compiles and loads all that were put off.
    pub fn catch_up(&self, runtime: &Runtime) -> Result<()> {
        let put_off: Vec<_> = self.put_off.lock().iter().cloned().collect();
        put_off.iter().try_for_each(|blueprint| runtime.function_info(&self.get(blueprint, runtime)?).map(drop))
    }
}
