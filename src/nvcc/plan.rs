//! The commands that nvcc would run, from `nvcc --dryrun`.

use super::flags::Flags;
use super::stamp::Stamps;
use super::workspace::Workspace;
use crate::base::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};
use std::env;
use std::ffi::OsStr;
use std::path::Path;

/// What the steps call their files. Each language has its own, so that one dry run lists all three.
pub const CUDA: &str = "__cuda";
pub const CPP: &str = "__cpp";
pub const C: &str = "__c";
pub const OUTPUT: &str = "__program";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Product {
    /// Host code that takes the CUDA runtime from us, and PTX beside it.
    SharedObject,
    /// On NVIDIA's runtime.
    Executable,
}

pub type Step = Vec<String>;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Plan {
    pub cuda_major: u32,
    /// nvcc and the flags that it was given.
    pub nvcc: Step,
    pub variables: Vec<(String, String)>,
    /// The folders of the toolkit's headers.
    pub includes: Vec<String>,
    pub preprocess_host: Step,
    pub cudafe: Step,
    pub preprocess_device: Step,
    pub cicc: Step,
    pub ptxas: Step,
    pub fatbinary: Step,
    pub compile_cuda: Step,
    pub compile_cpp: Step,
    pub compile_c: Step,
    pub link: Step,
    /// Of the tools.
    pub stamps: Stamps,
}

impl Plan {
    pub fn ask(nvcc: &Path, flags: &Flags, product: Product, workspace: &Workspace) -> Result<Self> {
        let mut plan = Self { nvcc: command_line(nvcc, flags, product), ..Self::default() };
        let rest = format!("--dryrun --keep --no-device-link -shared -cudart none -cudadevrt none -o {OUTPUT}");
        let sources = [format!("{CUDA}.cu"), format!("{CPP}.cpp"), format!("{C}.c")];
        sources.iter().try_for_each(|source| workspace.write(source, ""))?;
        let words: Vec<_> = plan.nvcc.iter().cloned().chain(rest.split(' ').map(String::from)).chain(sources).collect();
        let run = workspace.run(&words, &[])?;
        if !run.succeeded {
            return Err(refusal(&run.log, flags));
        }
        plan.stamps.add_metadata(&plan.nvcc[0]);
        run.log.lines().filter_map(|line| line.strip_prefix("#$ ")).try_for_each(|line| plan.read_line(line, flags))?;
        if [&plan.cudafe, &plan.cicc, &plan.compile_cuda, &plan.link].iter().any(|step| step.is_empty()) {
            crate::fail!(Device, "{} did not list the usual steps with the flags {:?}", nvcc.display(), flags.for_nvcc);
        }
        Ok(plan)
    }

    fn variable(&self, name: &str) -> Option<&str> {
        self.variables.iter().rfind(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }

    fn read_line(&mut self, line: &str, flags: &Flags) -> Result<()> {
        if let Some((name, value)) = line.split_once('=').filter(|(name, _)| !name.contains(' ')) {
            if name.ends_with("INCLUDES") {
                let words = shlex::split(value).into_iter().flatten();
                self.includes.extend(words.map(|it| it.trim_start_matches("-I").into()).filter(|it| it != "-isystem"));
            }
            self.variables.push((name.into(), value.into()));
            return Ok(());
        }
        let mut step = shlex::split(line).unwrap_or_default();
        let Some(program) = step.first().filter(|program| *program != "rm") else { return Ok(()) };
        let program = program.replace("$CICC_PATH", self.variable("CICC_PATH").unwrap_or_default());
        let path = self.variable("PATH").map(Into::into).or_else(|| env::var_os("PATH")).unwrap_or_default();
        step[0] = find_program(&program, &path).ok_or_else(|| refusal(&format!("{program} is missing"), flags))?;
        self.stamps.add_metadata(&step[0]);
        let major = step.iter().find_map(|word| word.strip_prefix("-D__CUDACC_VER_MAJOR__=")?.parse().ok());
        self.cuda_major = major.unwrap_or(self.cuda_major);
        // One half would write this file for the other. We write it beforehand, so that they can run at once.
        step.retain(|word| word != "--gen_module_id_file");
        let makes = |stem: &str, end: &str| step.windows(2).any(|it| it[0] == "-o" && it[1] == format!("{stem}{end}"));
        let slot = match program.rsplit('/').next() {
            Some("cudafe++") => &mut self.cudafe,
            Some("cicc") => &mut self.cicc,
            Some("ptxas") => &mut self.ptxas,
            Some("fatbinary") => &mut self.fatbinary,
            _ if makes(CUDA, ".cpp4.ii") => &mut self.preprocess_host,
            _ if makes(CUDA, ".cpp1.ii") => &mut self.preprocess_device,
            _ if makes(CUDA, ".o") => &mut self.compile_cuda,
            _ if makes(CPP, ".o") => &mut self.compile_cpp,
            _ if makes(C, ".o") => &mut self.compile_c,
            _ if makes(OUTPUT, "") => &mut self.link,
            _ => return Ok(()),
        };
        *slot = step;
        Ok(())
    }
}

fn command_line(nvcc: &Path, flags: &Flags, product: Product) -> Step {
    let architecture = &flags.architecture;
    let (code, own) = match product {
        // Tail calls would drop the frames that give a call's line.
        Product::SharedObject => ("compute", "-g -Xcompiler -fPIC,-fvisibility=default,-fno-optimize-sibling-calls"),
        Product::Executable => ("sm", ""),
    };
    let has_debug = flags.for_nvcc.iter().any(|flag| flag == "-G" || flag == "--device-debug");
    let own = format!(
        "-gencode arch=compute_{architecture},code={code}_{architecture} -rdc={} --extended-lambda {own} {} \
         -allow-unsupported-compiler -Wno-deprecated-gpu-targets",
        flags.is_relocatable,
        if has_debug { "" } else { "-lineinfo" },
    );
    let nvcc = [nvcc.to_string_lossy().into_owned()].into_iter();
    nvcc.chain(flags.for_nvcc.iter().cloned()).chain(own.split_whitespace().map(String::from)).collect()
}

fn find_program(name: &str, path: &OsStr) -> Option<String> {
    let mut found = env::split_paths(path).chain(["/".into()]).map(|folder| folder.join(name));
    found.find(|path| path.is_absolute() && path.is_file())?.into_os_string().into_string().ok()
}

/// nvcc runs the host compiler even for a dry run, so this is where a missing one shows.
fn refusal(log: &str, flags: &Flags) -> Error {
    let names_compiler = flags.for_nvcc.iter().any(|flag| flag.ends_with("ccbin") || flag.ends_with("compiler-bindir"));
    let path = env::var_os("PATH").unwrap_or_default();
    if !names_compiler && ["gcc", "g++"].iter().any(|name| find_program(name, &path).is_none()) {
        return Error::new(
            ErrorKind::Device,
            "a whole program needs a C++ compiler for its host code, and g++ is missing",
        )
        .note("install it: `sudo apt install g++` on Debian or Ubuntu, `sudo dnf install gcc-c++` on Fedora")
        .note("kernels that a script launches need none");
    }
    let mut lines = log.lines().filter(|line| !line.starts_with("#$") && !line.trim().is_empty());
    let reason =
        lines.next().unwrap_or("it gave no reason").trim_start_matches("nvcc fatal").trim_start_matches([' ', ':']);
    let kind = if flags.for_nvcc.is_empty() { ErrorKind::Device } else { ErrorKind::Argument };
    Error::new(kind, format!("nvcc refused to start: {reason}")).notes(lines.take(3).map(String::from))
}
