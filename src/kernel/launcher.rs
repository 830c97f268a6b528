//! A kernel in a module, with or without its guards: all that a launch needs beside its parameters.

use super::guarding::{Guarded, Proofs};
use super::limits::{Fitted, Geometry};
use super::occupancy::most_threads;
use crate::base::{Dim3, Error, ErrorKind, Result, ScriptLine};
use crate::compile::Resources;
use crate::device::{Checks, FunctionInfo, TextureArgument};
use crate::ptx::{Habits, MOST_PRINTF_ARGUMENTS};
use crate::runtime::{Argument, Caller, Dispatch, Function, KernelLabel, Module, Runtime, Use, Variant, snippet_at};
use smallvec::SmallVec;
use std::sync::{Arc, OnceLock};

pub struct Launcher {
    runtime: Arc<Runtime>,
    label: Arc<KernelLabel>,
    plain: Function,
    guarded: Guarded,
    proofs: OnceLock<Option<Proofs>>,
    /// A mistake in its code that a GPU would pass over in silence.
    flaw: OnceLock<Result<()>>,
    habits: Habits,
    /// The values that its PTX names. 0 if its launch bounds limit its registers.
    values: u32,
    assembled: OnceLock<FunctionInfo>,
    /// Set once its inline assembly is known to be valid.
    assembles: OnceLock<()>,
}

/// A launch's arguments as the device takes them.
#[derive(Default)]
pub struct Packed {
    pub params: SmallVec<[u8; 128]>,
    pub uses: SmallVec<[Use; 4]>,
    /// One for each use.
    pub arguments: Vec<Argument>,
    pub textures: Vec<TextureArgument>,
    /// Whether the device should report which bytes the launch touched.
    pub footprint: bool,
}

/// A launch that is known to fit.
pub struct Plan<'a> {
    kernel: &'a Launcher,
    geometry: Geometry,
    checked: bool,
    pub info: FunctionInfo,
    pub cluster: Dim3,
}

impl Launcher {
    /// `entry` is the kernel's name in the PTX.
    pub fn new(runtime: &Arc<Runtime>, module: &Arc<Module>, entry: &str, label: KernelLabel) -> Self {
        let plain = module.function(entry, Variant::PLAIN);
        let guarded = Guarded::new(&plain, Variant::GUARDED);
        let (proofs, flaw, assembled, assembles) = Default::default();
        let code = module.parsed().and_then(|ptx| Some((ptx, ptx.kernel(entry)?)));
        let habits = code.map_or(Habits { reads_block_index: [true; 3], extends_chars: false }, |(ptx, kernel)| {
            ptx.habits_of(kernel)
        });
        let values =
            code.filter(|(_, kernel)| kernel.max_threads.is_none()).map_or(0, |(ptx, kernel)| ptx.values_of(kernel));
        Self {
            runtime: runtime.clone(),
            label: Arc::new(label),
            plain,
            guarded,
            proofs,
            flaw,
            habits,
            values,
            assembled,
            assembles,
        }
    }

    pub fn runtime(&self) -> &Arc<Runtime> {
        &self.runtime
    }

    pub fn name(&self) -> &str {
        &self.label.name
    }

    /// Of the kernel as compiled, without guards.
    pub fn info(&self) -> Result<FunctionInfo> {
        self.runtime.function_info(&self.plain)
    }

    /// As [`Self::info`]. The emulator has no registers and spills none, so the assembler's figures stand in.
    pub fn assembled_info(&self) -> Result<FunctionInfo> {
        let info = self.info()?;
        if info.registers.is_some() {
            return Ok(info);
        }
        if let Some(known) = self.assembled.get() {
            return Ok(*known);
        }
        let Resources { registers, local_bytes, .. } = self.label.code.resources(self.plain.name())?;
        let max_threads = info.max_threads.min(most_threads(self.runtime.info(), registers));
        Ok(*self.assembled.get_or_init(|| FunctionInfo {
            registers: Some(registers),
            local_bytes,
            max_threads,
            ..info
        }))
    }

    fn check_inline_assembly(&self) -> Result<()> {
        if self.assembles.get().is_none() {
            self.label.code.check_inline_assembly()?;
            self.assembles.get_or_init(|| ());
        }
        Ok(())
    }

    /// Asks the assembler only of a kernel that is large enough to run out of registers, since that takes a compile.
    fn check_registers(&self, fitted: &Fitted) -> Result<()> {
        let device = self.runtime.info();
        if most_threads(device, self.values.min(255)) >= fitted.threads {
            return Ok(());
        }
        match self.assembled_info() {
            Ok(info) => fitted.check(self.name(), &info, device),
            // The emulator takes some code that the assembler refuses.
            Err(error) => {
                if error.kind.is_stop() {
                    Err(error)
                } else {
                    Ok(())
                }
            }
        }
    }

    /// Checks the limits, for a launch whose arguments are not known yet.
    pub fn plan(&self, geometry: &Geometry, checked: bool) -> Result<Plan<'_>> {
        let (_, info) = self.fit(&geometry.fit(self.runtime.info())?, checked.then_some(&self.guarded))?;
        Ok(Plan { kernel: self, geometry: *geometry, checked, info, cluster: self.fit_cluster(geometry)? })
    }

    pub fn launch(&self, geometry: &Geometry, checked: bool, packed: Packed, line: ScriptLine) -> Result<()> {
        let fitted = geometry.fit(self.runtime.info())?;
        let cluster = self.fit_cluster(geometry)?;
        let proofs = || self.proofs.get_or_init(|| Proofs::of(&self.plain)).as_ref();
        let lighter = || proofs()?.lighter(&fitted, cluster, &packed);
        let (function, _) = self.fit(&fitted, checked.then(|| lighter().unwrap_or(&self.guarded)))?;
        let Packed { params, uses, arguments, textures, footprint } = packed;
        let Fitted { grid, block, threads, dynamic_smem } = fitted;
        let threads = grid.volume().saturating_mul(threads.into());
        self.runtime.launch(Dispatch {
            function: function.clone(),
            grid,
            block,
            cluster,
            dynamic_smem: dynamic_smem as u32,
            params,
            uses,
            textures,
            checks: if checked { Checks::On } else { Checks::Off },
            footprint,
            caller: Some(Caller {
                kernel: self.label.clone(),
                line,
                arguments,
                threads,
                grid,
                block,
                habits: self.habits,
            }),
        })
    }

    fn fit_cluster(&self, geometry: &Geometry) -> Result<Dim3> {
        let bounds = self.plain.module().facts().clustered_kernels.iter().find(|it| it.0 == self.plain.name());
        geometry.fit_cluster(self.name(), bounds.map(|it| it.1).unwrap_or_default(), self.runtime.info())
    }

    /// The function that runs a launch of these sizes, with these guards or with none.
    fn fit<'a>(&'a self, fitted: &Fitted, guarded: Option<&'a Guarded>) -> Result<(&'a Function, FunctionInfo)> {
        let fits = |function: &'a Function| {
            let info = self.runtime.function_info(function)?;
            fitted.check(self.name(), &info, self.runtime.info())?;
            if info.registers.is_none() {
                self.check_inline_assembly()?;
                self.check_registers(fitted)?;
            }
            Ok::<_, Error>((function, info))
        };
        let Some(guarded) = guarded else { return fits(&self.plain) };
        self.flaw.get_or_init(|| self.check_prints()).clone()?;
        match fits(&guarded.function) {
            Err(error) if error.kind == ErrorKind::Launch => {
                // Guards take registers, and a launch that fits the plain kernel must fit the guarded one.
                let registers = fits(&self.plain)?.1.registers.map(|count| count.next_multiple_of(8).clamp(32, 255));
                fits(guarded.squeezed(registers))
                    .map_err(|error| error.note("that counts its guards: #{check: false} runs it without"))
            }
            fit => fit,
        }
    }

    fn check_prints(&self) -> Result<()> {
        let module = self.plain.module();
        let parsed = module.parsed().filter(|_| module.facts().prints);
        let Some((count, line)) = parsed.and_then(|ptx| ptx.overlong_printf(ptx.kernel(self.plain.name())?)) else {
            return Ok(());
        };
        let name = self.name();
        let headline = format!("{name} has a printf of {count} arguments, and CUDA takes {MOST_PRINTF_ARGUMENTS}");
        let error = Error::new(ErrorKind::Compile, headline)
            .note("a GPU would print arbitrary values for the rest: split it into several calls");
        Err(error.snippets(line.and_then(|line| snippet_at(self.label.code.files(), &line, ""))))
    }
}

impl Plan<'_> {
    pub fn launch(self, packed: Packed, line: ScriptLine) -> Result<()> {
        self.kernel.launch(&self.geometry, self.checked, packed, line)
    }
}
