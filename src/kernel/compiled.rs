//! One kernel, compiled for one device.

use super::launcher::Launcher;
use super::limits::Geometry;
use super::presets::{Preset, presets};
use super::{Occupancy, textures};
use crate::base::{Error, Result};
use crate::compile::{Compiler, DebugBuild, Program, Resources, Signature, SourceFile, Target};
use crate::device::{FunctionInfo, TextureArgument};
use crate::ptx::{Effects, TextureRead};
use crate::runtime::{Code, KernelLabel, Module, Runtime};
use std::sync::{Arc, Once, OnceLock};

pub struct Compiled {
    pub signature: Signature,
    /// The parameters' names, ready to be shared with each launch's log entry.
    pub param_names: Vec<Arc<str>>,
    /// A launch that passes a packed view with its old stride is warned of once.
    pub stride_warning: Once,
    program: Arc<Program>,
    launcher: Launcher,
    texture_reads: OnceLock<Result<Vec<TextureRead>>>,
    module: Arc<Module>,
    effects: OnceLock<Option<Effects>>,
    presets: OnceLock<Vec<Preset>>,
}

/// Code that NVRTC compiled, and can compile again for machine code.
struct Recompilable {
    program: Arc<Program>,
    compiler: Arc<Compiler>,
    target: Target,
}

impl Code for Recompilable {
    fn files(&self) -> &[SourceFile] {
        &self.program.files
    }

    fn resources(&self, entry: &str) -> Result<Resources> {
        self.compiler.resources(&self.program, entry, self.target)
    }

    fn check_inline_assembly(&self) -> Result<()> {
        self.compiler.check_inline_assembly(&self.program, self.target)
    }

    fn debug_builds(&self) -> Vec<&DebugBuild> {
        self.program.debug_build.iter().collect()
    }
}

/// `twice(float* x)`.
pub fn describe(signature: &Signature) -> String {
    let params = signature.params.iter().map(|param| format!("{} {}", param.type_name, param.name).trim().to_owned());
    format!("{}({})", signature.name, params.collect::<Vec<_>>().join(", "))
}

impl Compiled {
    pub(super) fn new(
        runtime: &Arc<Runtime>,
        program: &Arc<Program>,
        module: &Arc<Module>,
        signature: &Signature,
    ) -> Self {
        let name = |(index, name): (usize, &str)| match name {
            "" => format!("parameter {}", index + 1).into(),
            _ => Arc::from(name),
        };
        let code =
            Recompilable { program: program.clone(), compiler: runtime.compiler().clone(), target: runtime.target() };
        let label = KernelLabel { name: signature.name.clone(), code: Arc::new(code) };
        Self {
            param_names: signature.params.iter().map(|param| param.name.as_str()).enumerate().map(name).collect(),
            program: program.clone(),
            launcher: Launcher::new(runtime, module, &signature.entry, label),
            texture_reads: OnceLock::new(),
            stride_warning: Once::new(),
            module: module.clone(),
            effects: OnceLock::new(),
            presets: OnceLock::new(),
            signature: signature.clone(),
        }
    }

    pub fn program(&self) -> &Arc<Program> {
        &self.program
    }

    /// `None` if our parser does not know its PTX.
    pub fn effects(&self) -> Option<&Effects> {
        let of = |parsed| Some(Effects::of(parsed, crate::ptx::Module::kernel(parsed, &self.signature.entry)?));
        self.effects.get_or_init(|| self.module.parsed().and_then(of)).as_ref()
    }

    /// Refuses to run on variables that only host code would have set.
    pub fn check_presets(&self) -> Result<()> {
        let find = || Some(presets(&self.program, self.module.parsed()?, self.effects()?));
        let console = &self.launcher.runtime().environment().console;
        let mut presets = self.presets.get_or_init(|| find().unwrap_or_default()).iter();
        presets.try_for_each(|preset| preset.check(&self.signature.name, &self.module, console))
    }

    /// Refuses textures that the kernel cannot read.
    pub fn check_textures(&self, given: &[TextureArgument]) -> Result<()> {
        if given.is_empty() {
            return Ok(());
        }
        let Signature { name, entry, .. } = &self.signature;
        let reads = self.texture_reads.get_or_init(|| textures::reads_of(&self.program().ptx, entry, name));
        let given: Vec<_> = given.iter().map(|argument| argument.texture.read()).collect();
        textures::check(name, reads.as_ref().map_err(Error::clone)?, &given)
    }

    pub fn sass(&self) -> Result<String> {
        self.launcher.runtime().compiler().sass(self.program(), &self.signature.entry, self.launcher.runtime().target())
    }

    /// Of the kernel as compiled, without guards.
    pub fn resources(&self) -> Result<(FunctionInfo, Resources)> {
        let runtime = self.launcher.runtime();
        let resources = runtime.compiler().resources(self.program(), &self.signature.entry, runtime.target())?;
        Ok((self.launcher.assembled_info()?, resources))
    }

    pub fn occupancy(&self, block: [i64; 3], dynamic_smem: u64) -> Result<Occupancy> {
        let (device, (info, _)) = (self.launcher.runtime().info(), self.resources()?);
        let fitted = Geometry { grid: [1; 3], block, cluster: None, dynamic_smem }.fit(device)?;
        fitted.check(&self.signature.name, &info, device)?;
        Ok(Occupancy::of(device, &info, fitted.threads, dynamic_smem as u32))
    }

    pub fn launcher(&self) -> &Launcher {
        &self.launcher
    }
}
