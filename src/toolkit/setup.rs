//! Getting a toolkit that has what a source needs, from what is installed or by installing it.

use super::find::{self, CUTLASS, Toolkit};
use super::install::Part;
use super::target::Target;
use crate::base::{Environment, Error, ErrorKind, Result, text};
use crate::cpp::library::cutlass::is_cutlass;
use parking_lot::Mutex;
use std::path::PathBuf;
use std::sync::Arc;

/// Finds the parts of CUDA, installs those that are missing, and remembers what it has found.
pub struct Toolkits {
    environment: Environment,
    known: Mutex<Vec<(Target, Arc<Toolkit>)>>,
    /// The targets for which a newer NVRTC has been sought.
    renewed: Mutex<Vec<Target>>,
}

impl Toolkits {
    pub fn new(environment: Environment) -> Self {
        Self { environment, known: Mutex::default(), renewed: Mutex::default() }
    }

    /// Installs NVRTC and the named extras where they are missing. Returns a line for each, saying where it is.
    pub fn setup(&self, extras: &[impl AsRef<str>], target: Target) -> Result<Vec<String>> {
        let extras = extras.iter().map(|name| part_named(name.as_ref()));
        let parts: Vec<_> = [Ok(Part::Nvrtc)].into_iter().chain(extras).collect::<Result<_>>()?;
        let describe = |part: Part| Ok(format!("{}: {}", part.name(), self.locate(part, target)?.display()));
        parts.into_iter().map(describe).collect()
    }

    /// Where a part is, after installing it if need be.
    pub fn locate(&self, part: Part, target: Target) -> Result<PathBuf> {
        let find = match part {
            Part::Nvrtc => return Ok(self.get(target, &USUAL_HEADERS)?.library.path.clone()),
            Part::Curand => {
                return self.get(target, &[CURAND])?.header(CURAND).ok_or_else(|| incomplete(part, target));
            }
            Part::Nvcc => match find::chosen_nvcc()? {
                Some(chosen) => return Ok(chosen),
                None => find::find_nvcc,
            },
            Part::Cublas => find::find_cublas,
            Part::Cutlass => find::find_cutlass,
            Part::Nvtx => find::find_nvtx,
            Part::Disassembler => find::find_disassembler,
        };
        if find(target).is_none() {
            part.install(target, &self.environment)?;
        }
        find(target).ok_or_else(|| incomplete(part, target))
    }

    /// A toolkit with the given headers, installed if there is none, or only one that is older than the GPU.
    pub fn get(&self, target: Target, headers: &[&str]) -> Result<Arc<Toolkit>> {
        let toolkit = self.get_any(target, headers)?;
        if toolkit.knows(target) {
            return Ok(toolkit);
        }
        let mut renewed = self.renewed.lock();
        if renewed.contains(&target) {
            return self.get_any(target, headers);
        }
        if find::chosen_nvrtc().is_none() {
            // The old one still works, so only an interrupt is an error.
            let _ = Part::Nvrtc.install(target, &self.environment);
            self.environment.interrupt.check()?;
            self.known.lock().clear();
        }
        renewed.push(target);
        let toolkit = self.get_any(target, headers)?;
        if !toolkit.knows(target) {
            let [found, needed] = [toolkit.library.version, target.first_release()].map(|(a, b)| format!("{a}.{b}"));
            self.environment.console.notice(format!(
                "warning: NVRTC {found} does not know sm_{}, so kernels are compiled for an older GPU: \
                 install NVRTC {needed} or later, as `rhai-cuda setup` does with a network",
                target.architecture()
            ));
        }
        Ok(toolkit)
    }

    fn get_any(&self, target: Target, headers: &[&str]) -> Result<Arc<Toolkit>> {
        if let Some(toolkit) = self.installed(target, headers)?.filter(|toolkit| toolkit.has_all(headers)) {
            return Ok(toolkit);
        }
        if headers.contains(&CUTLASS) {
            self.locate(Part::Cutlass, target)?;
        }
        let general: Vec<_> = headers.iter().copied().filter(|header| *header != CURAND).collect();
        if self.installed(target, &general)?.is_none() {
            Part::Nvrtc.install(target, &self.environment)?;
        }
        if let Some(toolkit) = self.installed(target, &general)?.filter(|_| headers.contains(&CURAND)) {
            Part::Curand.install(target.with_driver(toolkit.library.version), &self.environment)?;
        }
        self.installed(target, headers)?.ok_or_else(|| incomplete(Part::Nvrtc, target))
    }

    pub fn installed(&self, target: Target, headers: &[&str]) -> Result<Option<Arc<Toolkit>>> {
        let mut known = self.known.lock();
        if let Some((_, toolkit)) = known.iter().find(|(suits, toolkit)| *suits == target && toolkit.has_all(headers)) {
            return Ok(Some(toolkit.clone()));
        }
        let found = Toolkit::find(target, headers)?.map(Arc::new);
        known.extend(found.iter().filter(|toolkit| toolkit.has_all(headers)).map(|toolkit| (target, toolkit.clone())));
        Ok(found)
    }
}

/// One from each package that is installed with NVRTC.
const USUAL_HEADERS: [&str; 3] = ["cuda_fp16.h", "cuda/std/type_traits", "crt/mma.h"];
const CURAND: &str = "curand_kernel.h";
/// It came with the first CUB that NVRTC can compile, in CUDA 12.5.
const RECENT_CUB: &str = "cub/device/device_for.cuh";

/// A header for each package that the `included` headers need.
pub fn required_headers(included: &[String]) -> Vec<&'static str> {
    let [runtime, cccl, crt] = USUAL_HEADERS;
    let package = |header: &str| match header {
        CURAND => vec![runtime, cccl, CURAND],
        _ if header.starts_with("cub/") => vec![runtime, cccl, RECENT_CUB],
        _ if is_cutlass(header) => vec![runtime, cccl, crt, CUTLASS],
        "mma.h" => vec![runtime, cccl, crt],
        _ if header.contains('/') || header.starts_with("cooperative_groups") => vec![runtime, cccl],
        _ => vec![runtime],
    };
    included.iter().flat_map(|header| package(header)).collect()
}

fn part_named(name: &str) -> Result<Part> {
    Part::ALL.into_iter().find(|part| part.name() == name).ok_or_else(|| {
        let extras: Vec<_> = Part::ALL[1..].iter().map(|part| part.name()).collect();
        Error::new(ErrorKind::Argument, format!("there is no extra named {name:?}"))
            .note(format!("the extras are {}", text::listing(&extras)))
    })
}

fn incomplete(part: Part, target: Target) -> Error {
    let folder = part.folder(target).unwrap_or_default();
    Error::new(ErrorKind::Device, format!("the installation in {} lacks some of its files", folder.display()))
        .note("remove that folder and run `rhai-cuda setup`")
}
