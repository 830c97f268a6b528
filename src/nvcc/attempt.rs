//! One run of the tools on a translation unit: its device half beside its host half, and then the host's object.

use super::build::Build;
use super::host::{Renumbering, without_markers};
use super::markers::{files_read, only_files};
use super::messages::ptxas_log;
use super::plan::{CUDA, Plan, Product, Step};
use super::sources::{Language, Main, Sources, header_file};
use super::unit::Unit;
use super::workspace::{Run, Workspace};
use super::{legacy, merge, parameters};
use crate::base::Result;
use crate::compile::DebugBuild;
use crate::compile::cache::Key;
use crate::compile::unoptimised::{marked, markers, shows_marker};
use crate::cpp::preprocess::is_system_folder;
use crate::ptx::mark_library_files;
use parking_lot::Mutex;
use std::thread::{self, Scope};

/// Without `-rdc`, nvcc makes an `extern __device__` variable a second variable, and only warns.
const EXTERN_VARIABLE: &str = "#20044-D";
const DEVICE_LAUNCH: &str = "requires separate compilation mode";

/// What the files of the `-G` compile are called.
const UNOPTIMISED: &str = "__debug";

/// It is taken out, since managed variables are kept in step by us, never by the driver.
const MANAGED: &str = " .attribute(.managed)";

const EXTENDED_LAMBDA: [&str; 2] = ["--extended-lambda", "-D__CUDACC_EXTENDED_LAMBDA__"];

/// In place of libstdc++'s header, with only what programs get through it by chance.
const NO_SPECIAL_FUNCTIONS: &str = "#include <bits/stl_algobase.h>\n#include <limits>\n#include <type_traits>\n";

/// What a unit gets only if it needs it.
#[derive(Clone, Default, PartialEq)]
pub struct Needs {
    /// `--extended-lambda` brings in `<functional>`, which adds half to a small program's build.
    pub device_lambdas: bool,
    /// `std::cyl_bessel_j` and its kin come with `<cmath>`, and take a fifth of that build.
    pub special_functions: bool,
    /// Ignoring case from the start would take a user's `Png.h` for the system's `png.h`.
    pub loose_names: bool,
    /// The headers of CUDA libraries that were installed apart from nvcc.
    pub include: Vec<String>,
}

/// Also returns the tools' log, and whether they succeeded.
pub fn run(build: &Build, main: &Main, sources: Sources, needs: &Needs) -> Result<(Unit, Run)> {
    let (plan, workspace) = (build.plan()?, Workspace::new(&build.environment().interrupt)?);
    let (stem, extension) = main.language.file();
    sources.write(&format!("{stem}.{extension}"), &main.context, &workspace)?;
    legacy::write_headers(&workspace)?;
    if !needs.special_functions {
        workspace.write(&format!("{}/bits/specfun.h", legacy::FIRST), NO_SPECIAL_FUNCTIONS)?;
    }
    let mut unit = Unit {
        cuda_major: plan.cuda_major,
        ptxas: plan.ptxas.first().cloned().unwrap_or_else(|| format!("{}ptxas", plan.nvcc[0].trim_end_matches("nvcc"))),
        files: [&[main.source_file()], &main.context[..]].concat(),
        stamps: sources.stamps,
        ..Unit::default()
    };
    unit.stamps.extend(&plan.stamps);
    let attempt = Attempt { build, plan, main, needs, workspace, unit: unit.into(), log: Mutex::default() };
    let succeeded = attempt.run()?;
    Ok((attempt.unit.into_inner(), Run { succeeded, log: attempt.log.into_inner() }))
}

struct Attempt<'a> {
    build: &'a Build<'a>,
    plan: &'a Plan,
    main: &'a Main,
    needs: &'a Needs,
    workspace: Workspace,
    unit: Mutex<Unit>,
    log: Mutex<String>,
}

/// The methods return whether the tools succeeded, and add to the log.
impl Attempt<'_> {
    fn run(&self) -> Result<bool> {
        let compile = match self.main.language {
            Language::Cuda => return thread::scope(|scope| self.run_both_halves(scope)),
            Language::Cpp => &self.plan.compile_cpp,
            Language::C => &self.plan.compile_c,
        };
        let (stem, extension) = self.main.language.file();
        let (source, object, preprocessed) = (format!("{stem}.{extension}"), format!("{stem}.o"), format!("{stem}.ii"));
        let preprocess = replaced(&replaced(compile, "-c", "-E"), &object, &preprocessed);
        let run = self.preprocess(&preprocess, &preprocessed)?;
        if !self.note(run) {
            return Ok(false);
        }
        let compile = [replaced(compile, &source, &preprocessed), vec!["-fpreprocessed".into()]].concat();
        self.make_object(&compile, &object, &[&self.workspace.read(&preprocessed)?])
    }

    fn run_both_halves<'scope>(&'scope self, scope: &'scope Scope<'scope, '_>) -> Result<bool> {
        let Self { plan, workspace, build, .. } = self;
        let file = |end: &str| format!("{CUDA}.{end}");
        // Part of the names of what is private to the unit.
        workspace.write(&file("module_id"), format!("_{:08x}_7_unit_cu", self.main.number))?;
        let host = scope.spawn(move || self.half(&plan.preprocess_host, &file("cpp4.ii"), || self.step(&plan.cudafe)));
        let compile = || {
            // It has until the host code is compiled. A program runs without it if it fails.
            scope.spawn(|| self.compile_unoptimised());
            self.step(&plan.cicc)
        };
        let device = self.half(&plan.preprocess_device, &file("cpp1.ii"), compile).and_then(|run| self.assemble(run));
        let host = host.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        let (host, (device, crosses_files)) = (host?, device?);
        if crosses_files || (!build.flags.is_relocatable && host.log.contains(DEVICE_LAUNCH)) {
            return Ok(true);
        }
        // The halves mostly make the same complaints, so those of one are enough.
        if !(self.note(host) && self.note(device)) {
            return Ok(false);
        }
        if build.product == Product::SharedObject {
            workspace.write(&file("fatbin.c"), stand_in_for_fat_binary(self.main.number))?;
        }
        let (code, stubs) = (file("cudafe1.cpp"), file("cudafe1.stub.c"));
        let files = self.unit.lock().files.clone();
        let (renumbering, host_code) = Renumbering::new(&workspace.read_text(&code)?, self.main.number, &files);
        let stub_code = without_markers(&workspace.read_text(&stubs)?);
        workspace.write(&code, &host_code).and_then(|()| workspace.write(&stubs, &stub_code))?;
        self.unit.lock().renumbering = renumbering;
        let inputs = [host_code.as_bytes(), stub_code.as_bytes(), &workspace.read(&file("fatbin.c"))?];
        legacy::write_types(&plan.includes, workspace)?;
        let mut compile = plan.compile_cuda.clone();
        compile.insert(1, format!("-I{}", legacy::TYPES));
        self.make_object(&compile, &file("o"), &inputs)
    }

    fn half(&self, preprocess: &Step, output: &str, compile: impl FnOnce() -> Result<Run>) -> Result<Run> {
        match self.preprocess(preprocess, output)? {
            Run { succeeded: true, log } => compile().map(|run| Run { log: log + run.log.as_str(), ..run }),
            failed => Ok(failed),
        }
    }

    /// Compiles the device half once more, with `-G`.
    fn compile_unoptimised(&self) -> Option<()> {
        let files = self.unit.lock().files.clone();
        if self.build.product != Product::SharedObject || !files.iter().any(|file| file.text.contains("__global__")) {
            return None;
        }
        let is_kept = |word: &&String| {
            !word.starts_with("-O") && !["-generate-line-info", "-g", "--debug_mode"].contains(&word.as_str())
        };
        let own = |word: &String| match word.strip_prefix(CUDA) {
            Some(end) if end != ".module_id" => format!("{UNOPTIMISED}{end}"),
            _ => word.clone(),
        };
        let mut step: Step = self.plan.cicc.iter().filter(is_kept).map(own).collect();
        step.splice(1..1, ["--debug_mode", "-g", "-O0"].map(String::from));
        let plain = self.workspace.read_text(&format!("{CUDA}.cpp1.ii")).ok()?;
        // CuTe's would take six times as long as the real compile.
        if ["/cute/config.hpp\"", "/cutlass/cutlass.h\""].iter().any(|header| plain.contains(header)) {
            return None;
        }
        let own_lines = only_files(&plain, |name| files.iter().any(|file| file.ptx_name == name));
        let compile = |text: &str| {
            self.workspace.write(&format!("{UNOPTIMISED}.cpp1.ii"), text).and_then(|()| self.step(&step)).ok()
        };
        let run = compile(&marked(&plain, &markers(&own_lines, false)))?;
        // Markers are placed without knowing the types, so one may be wrong.
        (run.succeeded || shows_marker(&run.log) && compile(&plain)?.succeeded).then_some(())?;
        let ptx = self.workspace.read_text(&format!("{UNOPTIMISED}.ptx")).ok()?.replace(MANAGED, "");
        let (build, warnings) = DebugBuild::read(&ptx, &files).ok()?;
        let mut unit = self.unit.lock();
        (unit.debug_build, unit.warnings) = (Some(build), warnings);
        Some(())
    }

    /// What follows cicc. Also returns whether the code must be compiled again, as relocatable.
    fn assemble(&self, cicc: Run) -> Result<(Run, bool)> {
        if !cicc.succeeded {
            let launches = !self.build.flags.is_relocatable && cicc.log.contains(DEVICE_LAUNCH);
            return Ok((cicc, launches));
        }
        let ptx = self.workspace.read_text(&format!("{CUDA}.ptx"))?;
        let refers_out =
            || !merge::unresolved(&ptx).is_empty() || (self.build.has_several && cicc.log.contains(EXTERN_VARIABLE));
        if !self.build.flags.is_relocatable && refers_out() {
            return Ok((cicc, true));
        }
        // For PTX alone, nvcc runs ptxas only as a check, which `-w` turns off.
        let skipped = || Ok(Run { succeeded: true, log: String::new() });
        let mut run = if self.plan.ptxas.is_empty() { skipped() } else { self.step(&self.plan.ptxas) }?;
        if run.succeeded && self.build.product == Product::Executable {
            run = self.step(&self.plan.fatbinary)?;
        }
        let kernels = parameters::read(&self.workspace.read_text(&format!("{CUDA}.cudafe1.gpu"))?);
        let mut unit = self.unit.lock();
        let ptx = mark_library_files(&ptx, |name| unit.files.iter().any(|file| file.ptx_name == name));
        (unit.ptx, unit.kernels) = (Some(ptx.replace(MANAGED, "").into()), kernels);
        Ok((Run { log: cicc.log + ptxas_log(&run.log, &ptx).as_str(), ..run }, false))
    }

    fn preprocess(&self, step: &Step, output: &str) -> Result<Run> {
        let Main { name, spelling, folder, .. } = self.main;
        let flags = &self.build.flags;
        let mut words = vec![step[0].clone(), "-fno-working-directory".into(), format!("-I{}", legacy::FIRST)];
        // Headers that include each other twice would give errors without end.
        words.push("-fmax-errors=20".into());
        words.extend(["-iquote".into(), folder.clone()]);
        if let Some(prefix) = name.strip_suffix(spelling).filter(|prefix| !prefix.is_empty() && !prefix.contains('=')) {
            words.push(format!("-fmacro-prefix-map={prefix}="));
        }
        words.extend(flags.include.iter().map(|folder| format!("-I{folder}")));
        words.extend(step[1..].iter().chain(&flags.macros).cloned());
        let last = self.needs.include.iter().map(String::as_str).chain([legacy::LAST]);
        words.extend(last.flat_map(|folder| ["-idirafter".into(), folder.into()]));
        let run = self.step(&words)?;
        if !run.succeeded {
            // There is no output to name the files, and the error may be in a header.
            let named = run.log.lines().filter_map(|line| line.split_once(':')).map(|(name, _)| (name, false));
            self.add_files(named.filter(|(name, _)| name.starts_with('/')));
            return Ok(run);
        }
        let bytes = self.workspace.read(output)?;
        self.add_files(files_read(&String::from_utf8_lossy(&bytes)));
        legacy::with_removed_properties(&bytes).map_or(Ok(()), |bytes| self.workspace.write(output, bytes))?;
        Ok(run)
    }

    fn add_files<'a>(&self, read: impl IntoIterator<Item = (&'a str, bool)>) {
        let named = self.build.flags.include.iter().filter(|folder| is_system_folder(folder.as_ref()));
        let named: Vec<_> = named.map(|folder| format!("{folder}/")).collect();
        let mut unit = self.unit.lock();
        for (name, is_system) in read {
            // nvcc's own stamp stands for its headers.
            if self.plan.includes.iter().any(|folder| name.starts_with(folder)) {
                continue;
            }
            if is_system || named.iter().any(|folder| name.starts_with(folder)) {
                unit.stamps.add_metadata(name);
            } else if unit.files.iter().all(|file| file.ptx_name != name) {
                unit.stamps.add_content(name);
                unit.files.extend(header_file(name));
            }
        }
    }

    fn make_object(&self, step: &Step, output: &str, inputs: &[&[u8]]) -> Result<bool> {
        let digests: Vec<_> = inputs.iter().map(|bytes| *blake3::hash(bytes).as_bytes()).collect();
        let key = Key::of(&("object", step, &self.plan.stamps, digests));
        let (cache, log_key) = (self.build.cache(), Key::of(&("log", key)));
        let (object, log) = match cache.get_bytes(key).zip(cache.get(log_key)) {
            Some(known) => known,
            None => {
                let run = self.step(step)?;
                if !run.succeeded {
                    return Ok(self.note(run));
                }
                let object = self.workspace.read(output)?;
                cache.put_bytes(key, &object);
                cache.put(log_key, &run.log);
                (object, run.log)
            }
        };
        let mut unit = self.unit.lock();
        (unit.object, unit.object_key) = (object, Some(key));
        Ok(self.note(Run { succeeded: true, log }))
    }

    fn step(&self, step: &Step) -> Result<Run> {
        let words = step.iter().filter(|word| self.needs.device_lambdas || !EXTENDED_LAMBDA.contains(&word.as_str()));
        self.workspace.run(&words.cloned().collect::<Step>(), &self.plan.variables)
    }

    fn note(&self, run: Run) -> bool {
        self.log.lock().push_str(&run.log);
        run.succeeded
    }
}

fn replaced(step: &Step, old: &str, new: &str) -> Step {
    step.iter().map(|word| if word == old { new } else { word }.into()).collect()
}

/// The stubs register the unit's number where they would register its device code, relocatable or not.
fn stand_in_for_fat_binary(unit: usize) -> String {
    format!(
        "static const unsigned long long __fatDeviceText = {unit};\n\
         #undef ____cudaRegisterLinkedBinary\n\
         #define ____cudaRegisterLinkedBinary __cudaRegisterBinary\n"
    )
}
