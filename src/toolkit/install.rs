//! Installing NVIDIA's Python packages into the user's data folder, with pip or uv.

use super::target::{Target, Version};
use super::tool::run_to_end;
use crate::base::{Environment, Error, ErrorKind, Interrupt, POLL_INTERVAL, Result};
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;

const OFFLINE: &str = "RHAI_CUDA_OFFLINE";

/// Each is tried in turn, until one succeeds.
const INSTALLERS: [&[&str]; 3] = [&["uv", "pip"], &["python3", "-m", "pip"], &["pip"]];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// With the headers for half precision, tensor cores, cooperative groups, CUB and libcu++.
    Nvrtc,
    /// With the same headers, for whole programs.
    Nvcc,
    Cublas,
    Curand,
    Disassembler,
    /// With CuTe.
    Cutlass,
    /// The headers with which programs mark ranges for a profiler.
    Nvtx,
}

/// The release of CUDA that we install for a target.
pub fn version_for(target: Target) -> Version {
    // There was no toolkit 12.7.
    let releases = [(13, 0), (12, 9), (12, 8), (12, 6), (12, 5), (12, 4), (12, 3), (12, 2), (12, 1)];
    releases.into_iter().find(|&release| target.accepts(release)).unwrap_or((12, 0))
}

impl Part {
    pub const ALL: [Self; 7] =
        [Self::Nvrtc, Self::Nvcc, Self::Cublas, Self::Curand, Self::Disassembler, Self::Cutlass, Self::Nvtx];

    pub fn name(self) -> &'static str {
        ["nvrtc", "nvcc", "cublas", "curand", "disassembler", "cutlass", "nvtx"][self as usize]
    }

    fn title(self) -> &'static str {
        [
            "the CUDA compiler NVRTC",
            "the CUDA compiler nvcc",
            "cuBLAS",
            "cuRAND",
            "the disassembler nvdisasm",
            "CUTLASS",
            "NVTX",
        ][self as usize]
    }

    /// Where we install it. The folder exists only once it is complete.
    pub fn folder(self, target: Target) -> Option<PathBuf> {
        let (major, minor) = version_for(target);
        Some(dirs::data_dir()?.join(format!("rhai-cuda/{}-{major}.{minor}", self.name())))
    }

    fn packages(self, (major, minor): Version) -> Vec<String> {
        let suffix = if major == 12 { "-cu12" } else { "" };
        let pinned = |name| format!("nvidia-{name}{suffix}=={major}.{minor}.*");
        match self {
            Self::Nvrtc => {
                let compiler_headers = if major == 12 { "cuda-nvcc" } else { "cuda-crt" };
                // NVRTC cannot compile an older CUB, and an old NVRTC fails on the atomics of a much newer libcu++.
                let (_, cccl_minor) = (major, minor).max((12, 5));
                let cccl = format!("nvidia-cuda-cccl{suffix}=={major}.{cccl_minor}.*");
                vec![pinned("cuda-nvrtc"), pinned("cuda-runtime"), cccl, pinned(compiler_headers)]
            }
            Self::Nvcc => ["cuda-nvcc", "nvvm", "cuda-runtime", "cuda-cccl", "cuda-crt"].map(pinned).into(),
            Self::Cublas => vec![pinned("cublas")],
            Self::Nvtx => vec![pinned("nvtx")],
            Self::Curand => vec![format!("nvidia-curand{suffix}=={}.*", if major == 12 { "10.3" } else { "10.4.0" })],
            Self::Cutlass => vec!["nvidia-cutlass==4.2.*".into()],
            Self::Disassembler => vec!["nvidia-cuda-nvdisasm==13.*".into()],
        }
    }

    /// What is needed and how to get it, where NVIDIA has no Python package of it.
    fn why_unpackaged(self, target: Target) -> Option<(String, &'static str)> {
        let (12, minor) = version_for(target) else { return None };
        let releases = format!("12.{} to 12.{minor}", target.first_release().1.min(minor));
        Some(match self {
            Self::Nvcc => (
                format!("whole programs need nvcc {releases} for this GPU and driver"),
                "install the CUDA toolkit, since NVIDIA's Python packages have nvcc only from CUDA 13",
            ),
            Self::Disassembler if target.is_before_turing() => (
                "only the nvdisasm of CUDA 12 reads the code of a GPU before Turing".into(),
                "install a CUDA 12 toolkit, or conda's cuda-nvdisasm=12; k.ptx and k.info need neither",
            ),
            Self::Nvrtc | Self::Cublas if cfg!(target_arch = "aarch64") && minor < 3 => (
                format!("this driver needs {} of CUDA {releases}", self.title()),
                "NVIDIA's Python packages for aarch64 start at 12.3: install the CUDA toolkit or JetPack, or a newer driver",
            ),
            _ => return None,
        })
    }

    pub fn install(self, target: Target, environment: &Environment) -> Result<()> {
        if let Some((major, minor)) = target.driver_version.filter(|driver| driver.0 < 12) {
            crate::fail!(Device, "the NVIDIA driver supports CUDA {major}.{minor}: update it to CUDA 12 or later");
        }
        if let Some((headline, remedy)) = self.why_unpackaged(target) {
            return Err(Error::new(ErrorKind::Device, format!("{headline}, and none was found")).note(remedy));
        }
        let installation = Installation { part: self, packages: self.packages(version_for(target)), environment };
        let folder = self.folder(target).ok_or_else(|| installation.refusal("there is no home folder"))?;
        if folder.is_dir() { Ok(()) } else { installation.run(&folder).map_err(|cause| installation.explain(cause)) }
    }
}

struct Installation<'a> {
    part: Part,
    packages: Vec<String>,
    environment: &'a Environment,
}

impl Installation<'_> {
    fn run(&self, folder: &Path) -> io::Result<()> {
        if std::env::var_os(OFFLINE).is_some_and(|value| !value.is_empty() && value != "0") {
            return Err(io::Error::other(format!("{OFFLINE} forbids downloading it")));
        }
        if !self.environment.may_download {
            return Err(io::Error::other("the host program has not allowed downloads"));
        }
        fs::create_dir_all(folder.parent().unwrap_or(folder))?;
        let _lock = self.lock(&folder.with_added_extension("lock"))?;
        if folder.is_dir() {
            return Ok(());
        }
        let (title, packages) = (self.part.title(), self.packages.join(" "));
        self.environment.console.notice(format!("installing {title} into {}, once ({packages})", folder.display()));
        let partial = folder.with_added_extension("partial");
        let installed = self.download(&partial).and_then(|()| fs::rename(&partial, folder));
        let _ = fs::remove_dir_all(&partial);
        installed
    }

    fn lock(&self, path: &Path) -> io::Result<File> {
        let file = File::create(path)?;
        let is_taken = || matches!(file.try_lock(), Err(TryLockError::WouldBlock));
        if is_taken() {
            self.environment.console.notice(format!("waiting for {} to be installed", self.part.title()));
        }
        while is_taken() {
            pause(&self.environment.interrupt)?;
        }
        Ok(file)
    }

    fn download(&self, folder: &Path) -> io::Result<()> {
        let mut failures = Vec::new();
        for installer in INSTALLERS {
            let _ = fs::remove_dir_all(folder);
            let mut command = Command::new(installer[0]);
            command.args(&installer[1..]).args(["install", "--quiet", "--no-deps", "--only-binary", ":all:"]);
            // `python3 -m` would run a `pip.py` that lies in the working directory.
            command.arg("--target").arg(folder).args(&self.packages).current_dir(folder.parent().unwrap_or(folder));
            match run_to_end(&mut command, &self.environment.interrupt) {
                Ok((status, _)) if status.success() => return Ok(()),
                Ok((_, log)) => {
                    let last_line = log.trim().lines().last().unwrap_or("no reason given");
                    failures.push(format!("`{}` failed ({})", installer.join(" "), last_line.trim()));
                    if !log.contains("No module named pip") && installer[0] != "uv" {
                        break;
                    }
                }
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
                Err(cause) => return Err(cause),
            }
        }
        Err(io::Error::other(failures.pop().unwrap_or("neither pip nor uv is there to fetch it".into())))
    }

    fn explain(&self, cause: io::Error) -> Error {
        cause.downcast::<Error>().unwrap_or_else(|cause| self.refusal(&cause.to_string()))
    }

    fn refusal(&self, reason: &str) -> Error {
        let packages: Vec<_> = self.packages.iter().map(|package| format!("'{package}'")).collect();
        let extra = if self.part == Part::Nvrtc { String::new() } else { format!(" {}", self.part.name()) };
        Error::new(ErrorKind::Device, format!("{} is not installed, and {reason}", self.part.title()))
            .note(format!("run `rhai-cuda setup{extra}` with pip or uv and a network, or install the CUDA toolkit"))
            .note(format!("or install it yourself: pip install {}", packages.join(" ")))
    }
}

fn pause(interrupt: &Interrupt) -> io::Result<()> {
    thread::sleep(POLL_INTERVAL);
    interrupt.check().map_err(io::Error::other)
}
