//! What all the stages of one build share: its flags, its tools and the cache.

use super::flags::{Flags, absolute};
use super::plan::{Plan, Product};
use super::workspace::Workspace;
use crate::base::{Environment, Result};
use crate::compile::cache::{Cache, Key};
use crate::toolkit::{Part, Toolkits};
use std::path::PathBuf;
use std::sync::OnceLock;

/// The environment variables that choose the tools or change what they do.
const VARIABLES: [&str; 15] = [
    "PATH",
    "RHAI_CUDA_NVCC",
    "RHAI_CUDA_SEARCH",
    "CUDA_HOME",
    "CUDA_PATH",
    "CUTLASS_PATH",
    "CONDA_PREFIX",
    "XDG_DATA_HOME",
    "NVCC_PREPEND_FLAGS",
    "NVCC_APPEND_FLAGS",
    "NVCC_CCBIN",
    "CPATH",
    "C_INCLUDE_PATH",
    "CPLUS_INCLUDE_PATH",
    "LIBRARY_PATH",
];

/// What outlasts a build.
pub struct Shared {
    pub environment: Environment,
    pub toolkits: Toolkits,
    pub cache: Cache,
}

/// One build, with one set of flags.
pub struct Build<'a> {
    pub shared: &'a Shared,
    pub flags: Flags,
    pub product: Product,
    /// Whether more than one unit has device code.
    pub has_several: bool,
    pub plan: OnceLock<Result<Plan>>,
}

impl Build<'_> {
    pub fn environment(&self) -> &Environment {
        &self.shared.environment
    }

    pub fn cache(&self) -> &Cache {
        &self.shared.cache
    }

    /// Installs the part if it is missing.
    pub fn locate(&self, part: Part) -> Result<PathBuf> {
        self.shared.toolkits.locate(part, self.flags.target)
    }

    pub fn headers_of(&self, library: Part) -> Result<String> {
        let found = self.locate(library)?;
        absolute(found.with_file_name(if library == Part::Cublas { "../include" } else { "" }))
    }

    pub fn key(&self, what: &impl serde::Serialize) -> Key {
        Key::for_this_build(&(what, self.product, self.flags.target, VARIABLES.map(std::env::var_os)))
    }

    pub fn plan(&self) -> Result<&Plan> {
        let make = || {
            let Flags { architecture, for_nvcc, is_relocatable, .. } = &self.flags;
            let key = self.key(&("plan", architecture, for_nvcc, is_relocatable));
            if let Some(plan) = self.cache().get::<Plan>(key).filter(|plan| plan.stamps.hold()) {
                return Ok(plan);
            }
            let (nvcc, workspace) = (self.locate(Part::Nvcc)?, Workspace::new(&self.environment().interrupt)?);
            Plan::ask(&nvcc, &self.flags, self.product, &workspace).inspect(|plan| self.cache().put(key, plan))
        };
        self.plan.get_or_init(make).as_ref().map_err(Clone::clone)
    }
}
