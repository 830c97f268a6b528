//! From sources to a finished run.

use super::api;
use super::code::ProgramCode;
use super::confinement::Confinement;
use super::process::Guest;
use super::protocol::Setup;
use super::server::{CopyTotal, LaunchRecord, Server};
use super::supervisor::{Streams, Supervisor};
use crate::array::{Array, Devices};
use crate::base::text::listing;
use crate::base::{Environment, Error, ErrorKind, Result, Severity};
use crate::device::DeviceKind;
use crate::nvcc::{Built, Input, Nvcc, Request};
use rustix::fs::MemfdFlags;
use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Once};
use std::time::Duration;

/// What to build, and how to run it.
#[derive(Clone, Default)]
pub struct Invocation {
    pub inputs: Vec<Input>,
    pub define: Vec<(String, String)>,
    pub include: Vec<PathBuf>,
    pub libraries: Vec<String>,
    /// For nvcc, one word each.
    pub flags: Vec<String>,
    pub arguments: Vec<String>,
    /// It leaves out the building.
    pub timeout: Option<Duration>,
    pub is_unchecked: bool,
    /// Whether it runs in a folder of its own, and can write no other files and signal no other process.
    pub is_confined: bool,
    /// Whether the launches are timed and listed, and the arrays kept.
    pub keeps_results: bool,
}

pub struct Run {
    /// 128 plus the signal's number for a program that died of one.
    pub status: i32,
    /// Empty unless they were [`Streams::Kept`].
    pub stdout: String,
    pub stderr: String,
    pub faults: Vec<Error>,
    pub launches: Vec<LaunchRecord>,
    pub copies: Vec<CopyTotal>,
    pub arrays: Vec<(String, Array)>,
    /// The user's files that it was built from.
    pub files: Vec<PathBuf>,
}

impl Run {
    /// The program's own, or 1 if that was 0 and an error was found.
    pub fn exit_status(&self) -> i32 {
        let has_error = self.faults.iter().any(|fault| fault.severity == Severity::Error);
        if self.status == 0 { has_error.into() } else { self.status }
    }
}

/// Fails only if the program cannot be built or started, or is stopped from outside. The device has no work left.
pub fn run(environment: &Environment, devices: &Devices, invocation: &Invocation, streams: Streams) -> Result<Run> {
    let worker = allowed_worker(environment)?;
    let request_for = |target| {
        let Invocation { inputs, define, include, libraries, flags, .. } = invocation.clone();
        Request { inputs, target, define, include, libraries, flags }
    };
    let (nvcc, target) = (Nvcc::new(environment.clone()), || Ok(devices.current()?.runtime().target()));
    let compiling = environment.interrupt.compiling();
    let built = Arc::new(match devices.unopened_choice() {
        Some(choice) => nvcc.build_while_starting(&format!("{choice:?}"), request_for, target)?,
        None => nvcc.build(&request_for(target()?))?,
    });
    let backend = devices.current()?;
    let runtime = backend.runtime();
    let _collecting = runtime.start_collecting()?;
    let request = request_for(runtime.target());
    let is_shown = !matches!(streams, Streams::Kept(_));
    for warning in built.warnings.iter().filter(|_| is_shown) {
        environment.console.warn(warning);
    }
    let is_native = needs_real_runtime(&built, !runtime.is_emulated(), invocation.is_unchecked, environment)?;
    let native = is_native.then(|| nvcc.build_native(&request)).transpose()?;
    if is_native {
        runtime.make_way()?;
    }
    drop(compiling);

    let image = native.as_ref().unwrap_or(&built.object);
    let confinement = invocation.is_confined.then(|| confine(image.as_fd(), environment)).transpose()?;
    let setup = Setup {
        path: confinement.as_ref().map_or_else(|| image.path(), Confinement::image_path),
        is_native,
        arguments: [program_name(&request.inputs)].into_iter().chain(invocation.arguments.iter().cloned()).collect(),
        asks_for_input: matches!(streams, Streams::Console(_)),
        is_line_buffered: matches!(streams, Streams::Console(_)),
    };
    let input = input_of(&streams)
        .map_err(|cause| Error::new(ErrorKind::File, format!("no input for the program: {cause}")))?;
    let guest =
        Guest::start(environment, worker, &setup, input, !matches!(streams, Streams::Inherited), confinement.as_ref())?;
    let code = Arc::new(ProgramCode { built: built.clone(), interrupt: environment.interrupt.clone() });
    let mut server = Server::new(backend.clone(), built.clone(), code, guest, !invocation.is_unchecked);
    server.profile.is_wanted = invocation.keeps_results;

    let mut supervisor = Supervisor::new(server, streams);
    let status = supervisor.run(invocation.timeout)?;
    let Supervisor { server, kept: [stdout, stderr], .. } = supervisor;
    let faults = server.faults.all();
    runtime.relay(&faults);
    if is_shown && environment.shows_progress && !is_native && faults.is_empty() {
        remarks(&server).for_each(|remark| environment.console.notice(format!("note: {remark}")));
    }
    Ok(Run {
        status,
        stdout,
        stderr,
        faults,
        arrays: if invocation.keeps_results { server.arrays() } else { vec![] },
        files: built.files.iter().filter_map(|file| file.display_name.as_ref().map(PathBuf::from)).collect(),
        launches: server.profile.launches,
        copies: server.profile.copies,
    })
}

fn confine(image: BorrowedFd, environment: &Environment) -> Result<Confinement> {
    static WARNING: Once = Once::new();
    let confinement = Confinement::new(image)
        .map_err(|cause| Error::new(ErrorKind::Device, format!("cannot confine the program: {cause}")))?;
    if !confinement.is_enforced() {
        let warning = "warning: programs keep all your rights, since confining them needs Linux 6.12 with Landlock";
        WARNING.call_once(|| environment.console.notice(warning));
    }
    Ok(confinement)
}

fn allowed_worker(environment: &Environment) -> Result<&Path> {
    let refusal =
        |remedy| Error::new(ErrorKind::Argument, "the host program does not allow whole programs to run").note(remedy);
    match &environment.worker_program {
        _ if !environment.allows_programs => {
            Err(refusal("they are native code with all the user's rights: see allow_programs"))
        }
        None => Err(refusal("each runs in a process of its own, which needs a worker")),
        Some(worker) => Ok(worker),
    }
}

/// Whether the program is to run on NVIDIA's runtime. Fails if it needs that, and there is no GPU to run it on.
fn needs_real_runtime(built: &Built, is_on_gpu: bool, is_unchecked: bool, environment: &Environment) -> Result<bool> {
    if is_unchecked && is_on_gpu {
        return Ok(true);
    }
    let supplied = api::exports();
    let mut lacking: Vec<&str> = built.undefined.iter().map(String::as_str).collect();
    lacking.retain(|name| supplied.iter().all(|(known, _)| known != name));
    if lacking.is_empty() && reads_other_textures(built) {
        lacking.push("textures other than tex2D's and tex1Dfetch's");
    }
    if lacking.is_empty() && looks_up_other_functions(built) {
        lacking.push("functions of the driver other than those for tensor maps");
    }
    if lacking.is_empty() {
        return Ok(false);
    }
    let more = format!("{} more", lacking.len().saturating_sub(3));
    let named = if lacking.len() > 4 { [&lacking[..3], &[&more]].concat() } else { lacking };
    let need = format!("the program uses {}, which rhai-cuda does not supply", listing(&named));
    if !is_on_gpu {
        return Err(
            Error::new(ErrorKind::Unsupported, need).note("on a GPU it runs on NVIDIA's own runtime, unchecked")
        );
    }
    environment.console.notice(format!("note: {need}, so it runs on the real CUDA runtime, unchecked"));
    Ok(true)
}

/// Which names a program looks up is known only as it runs. One that has tensor maps usually wants just their encoder.
fn looks_up_other_functions(built: &Built) -> bool {
    built
        .undefined
        .iter()
        .any(|name| name.starts_with("cudaGetDriverEntryPoint") || name.starts_with("cuGetProcAddress"))
        && !built.modules.iter().any(|ptx| ptx.contains("bulk.tensor"))
        && !built.files.iter().any(|file| file.text.contains("cuTensorMap"))
}

fn reads_other_textures(built: &Built) -> bool {
    let has_other = |module: crate::ptx::Module| {
        let kernels = module.functions.iter().filter(|function| function.is_kernel);
        kernels.flat_map(|kernel| module.texture_instructions(kernel)).any(|read| read.texture_read().is_none())
    };
    built.undefined.iter().any(|name| name == "cudaCreateTextureObject")
        && built.modules.iter().filter_map(|ptx| crate::ptx::parse(ptx).ok()).any(has_other)
}

/// What `argv[0]` is: the first file's path without its extension, as if it had been built beside it.
fn program_name(inputs: &[Input]) -> String {
    match inputs.first() {
        Some(Input::File(path)) => Path::new(".").join(path.with_extension("")).to_string_lossy().into(),
        _ => "./a.out".into(),
    }
}

fn input_of(streams: &Streams) -> std::io::Result<OwnedFd> {
    let text = match streams {
        Streams::Inherited => return std::io::stdin().as_fd().try_clone_to_owned(),
        Streams::Console(_) => "",
        Streams::Kept(text) => text,
    };
    let file = File::from(rustix::fs::memfd_create("stdin", MemfdFlags::CLOEXEC)?);
    file.write_all_at(text.as_bytes(), 0).map(|()| file.into())
}

/// What somebody at a terminal should know of a run without faults.
fn remarks(server: &Server) -> impl Iterator<Item = &'static str> {
    let is_on_gpu = server.runtime().info().kind == DeviceKind::Gpu;
    let more_checks = "a GPU hides races and unwritten memory, which --device emulator finds";
    let times = if is_on_gpu {
        "the events' times include the checks; --no-check gives the real ones"
    } else {
        "the events' times are the emulator's, with its checks, and say nothing of a GPU"
    };
    let remarks = [(is_on_gpu && !server.kernels.is_empty(), more_checks), (server.has_read_times, times)];
    remarks.into_iter().filter_map(|(applies, remark)| applies.then_some(remark))
}
