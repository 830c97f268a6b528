//! One kernel, compiled for one device.

use super::limits::{Fitted, Geometry};
use super::{Occupancy, textures};
use crate::base::{Error, ErrorKind, Result, ScriptLine};
use crate::compile::{Program, Resources, Signature};
use crate::device::{Checks, FunctionInfo, TextureArgument};
use crate::ptx::TextureRead;
use crate::runtime::{Argument, Caller, Dispatch, Function, KernelLabel, Module, Runtime, Use, Variant};
use smallvec::SmallVec;
use std::sync::{Arc, OnceLock};

pub struct Compiled {
    pub signature: Signature,
    /// The parameters' names, ready to be shared with each launch's log entry.
    pub param_names: Vec<Arc<str>>,
    runtime: Arc<Runtime>,
    label: Arc<KernelLabel>,
    plain: Function,
    guarded: Function,
    /// Guarded, in no more registers than the plain kernel has.
    squeezed: OnceLock<Function>,
    texture_reads: OnceLock<Result<Vec<TextureRead>>>,
}

/// A launch's arguments as the device takes them.
#[derive(Default)]
pub struct Packed {
    pub params: SmallVec<[u8; 128]>,
    pub uses: SmallVec<[Use; 4]>,
    /// One for each use.
    pub arguments: SmallVec<[Argument; 4]>,
    pub textures: Vec<TextureArgument>,
}

/// A launch that is known to fit.
pub struct Plan<'a> {
    kernel: &'a Compiled,
    function: &'a Function,
    fitted: Fitted,
    checks: Checks,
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
        Self {
            param_names: signature.params.iter().map(|param| param.name.as_str()).enumerate().map(name).collect(),
            runtime: runtime.clone(),
            label: Arc::new(KernelLabel {
                name: signature.name.clone(),
                program: program.clone(),
                compiler: runtime.compiler().clone(),
                target: runtime.target(),
            }),
            plain: module.function(&signature.entry, Variant::PLAIN),
            guarded: module.function(&signature.entry, Variant::GUARDED),
            squeezed: OnceLock::new(),
            texture_reads: OnceLock::new(),
            signature: signature.clone(),
        }
    }

    pub fn program(&self) -> &Program {
        &self.label.program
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
        self.runtime.compiler().sass(self.program(), &self.signature.entry, self.runtime.target())
    }

    /// Of the kernel as compiled, without guards. The emulator has no registers, so the assembler's count stands in.
    pub fn resources(&self) -> Result<(FunctionInfo, Resources)> {
        let resources =
            self.runtime.compiler().resources(self.program(), &self.signature.entry, self.runtime.target())?;
        let mut info = self.runtime.function_info(&self.plain)?;
        info.registers.get_or_insert(resources.registers);
        Ok((info, resources))
    }

    pub fn occupancy(&self, block: [i64; 3], dynamic_smem: u64) -> Result<Occupancy> {
        let (device, (info, _)) = (self.runtime.info(), self.resources()?);
        let fitted = Geometry { grid: [1; 3], block, dynamic_smem }.fit(device)?;
        fitted.check(&self.signature.name, &info, device)?;
        Ok(Occupancy::of(device, &info, fitted.threads, dynamic_smem as u32))
    }

    /// Checks the limits, before any argument is prepared.
    pub fn plan(&self, geometry: &Geometry, checked: bool) -> Result<Plan<'_>> {
        let fitted = geometry.fit(self.runtime.info())?;
        let fits = |function: &Function| {
            let info = self.runtime.function_info(function)?;
            fitted.check(&self.signature.name, &info, self.runtime.info()).map(|()| info)
        };
        let too_large = |error: &Error| error.kind == ErrorKind::Launch;
        let as_guarded = checked.then(|| fits(&self.guarded)).filter(|fit| !fit.as_ref().is_err_and(too_large));
        let function = if as_guarded.transpose()?.is_some() {
            &self.guarded
        } else if checked {
            // Guards take registers, and a launch that fits the plain kernel must fit the guarded one.
            let max_registers = fits(&self.plain)?.registers.map(|count| count.next_multiple_of(8).clamp(32, 255));
            let squeezed =
                self.squeezed.get_or_init(|| self.plain.in_variant(Variant { guarded: true, max_registers }));
            fits(squeezed).map_err(|error| error.note("that counts its guards: #{check: false} runs it without"))?;
            squeezed
        } else {
            fits(&self.plain).map(|_| &self.plain)?
        };
        Ok(Plan { kernel: self, function, fitted, checks: if checked { Checks::On } else { Checks::Off } })
    }
}

impl Plan<'_> {
    pub fn launch(self, Packed { params, uses, arguments, textures }: Packed, line: ScriptLine) -> Result<()> {
        let Fitted { grid, block, threads, dynamic_smem } = self.fitted;
        let threads = grid.volume().saturating_mul(threads.into());
        self.kernel.runtime.launch(Dispatch {
            function: self.function.clone(),
            grid,
            block,
            dynamic_smem: dynamic_smem as u32,
            params,
            uses,
            textures,
            checks: self.checks,
            caller: Some(Caller { kernel: self.kernel.label.clone(), line, arguments, threads }),
        })
    }
}
