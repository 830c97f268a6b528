//! Finding the compilers and the CUDA headers among what is installed, without loading anything.

use super::install;
use super::target::{Target, Version};
use crate::base::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};
use std::env;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

const OVERRIDE: &str = "RHAI_CUDA_NVRTC";
const NVCC_OVERRIDE: &str = "RHAI_CUDA_NVCC";
const SEARCH: &str = "RHAI_CUDA_SEARCH";
const BUILTINS: &str = "libnvrtc-builtins.so.";

pub const CUTLASS: &str = "cutlass/cutlass.h";

/// Where the libraries are within a toolkit, a conda environment or a folder of Python packages.
const LIBRARY_FOLDERS: [&str; 6] = ["", "lib64", "lib", "targets/*/lib", "nvidia/cu*/lib", "nvidia/cublas/lib"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Library {
    pub path: PathBuf,
    pub builtins: PathBuf,
    pub version: Version,
    /// With the path, tells one build of a version from another.
    modified: Option<SystemTime>,
}

/// One NVRTC and the headers that go with it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Toolkit {
    pub library: Library,
    pub includes: Vec<PathBuf>,
}

impl Toolkit {
    /// The first one installed that suits the target and has all of `headers`.
    pub fn find(target: Target, headers: &[&str]) -> Result<Option<Self>> {
        // CUTLASS lies apart from the compiler, and is looked for only when it is needed.
        let cutlass = headers.contains(&CUTLASS).then(|| find_cutlass(target)).flatten();
        let with_cutlass = |mut toolkit: Self| {
            toolkit.includes.extend(cutlass.clone());
            toolkit
        };
        if let Some(chosen) = chosen_nvrtc() {
            return Self::chosen(&chosen, target).map(with_cutlass).map(Some);
        }
        let found = library_folders(target).flat_map(|folder| Self::all_in(&folder, target)).map(with_cutlass);
        let mut usable = found.filter(|toolkit| target.accepts(toolkit.library.version) && toolkit.has_all(headers));
        Ok(match usable.next() {
            Some(old) if !old.knows(target) => usable.find(|toolkit| toolkit.knows(target)).or(Some(old)),
            first => first,
        })
    }

    pub fn knows(&self, target: Target) -> bool {
        self.library.version >= target.first_release()
    }

    fn chosen(path: &Path, target: Target) -> Result<Self> {
        let root = path.parent().filter(|_| path.is_file()).unwrap_or(path);
        let found: Vec<_> = folders_within(root).flat_map(|folder| Self::all_in(&folder, target)).collect();
        if let Some(toolkit) = found.iter().find(|toolkit| target.accepts(toolkit.library.version)) {
            return Ok(toolkit.clone());
        }
        let problem = match found.first().map(|toolkit| toolkit.library.version) {
            Some((major, minor)) => format!("its NVRTC {major}.{minor} does not suit this GPU and driver"),
            None => "libnvrtc and libnvrtc-builtins are not there".into(),
        };
        let (major, minor) = install::version_for(target);
        Err(Error::new(ErrorKind::Device, format!("{OVERRIDE} is {}, but {problem}", path.display()))
            .note(format!("point it at NVRTC {major}.{minor}, or unset it to have one found or installed")))
    }

    /// The name of the builtins is the one place that has the minor version.
    fn all_in(folder: &Path, target: Target) -> Vec<Self> {
        let describe = |builtins: PathBuf| {
            let (major, minor) = builtins.file_name()?.to_str()?.strip_prefix(BUILTINS)?.split_once('.')?;
            let version = (major.parse().ok()?, minor.parse().ok()?);
            let path = folder.join(format!("libnvrtc.so.{major}")).canonicalize().ok()?;
            let modified = path.metadata().ok()?.modified().ok();
            let library = Library { path, builtins: builtins.canonicalize().ok()?, version, modified };
            Some(Self { library, includes: include_folders(folder, target.with_driver(version)) })
        };
        matches(folder, &format!("{BUILTINS}*")).filter_map(describe).collect()
    }

    pub fn has_all(&self, headers: &[&str]) -> bool {
        headers.iter().all(|header| self.header(header).is_some())
    }

    pub fn header(&self, name: &str) -> Option<PathBuf> {
        self.includes.iter().map(|folder| folder.join(name)).find(|path| path.is_file())
    }
}

pub fn chosen_nvrtc() -> Option<PathBuf> {
    env::var_os(OVERRIDE).filter(|path| !path.is_empty()).map(PathBuf::from)
}

fn include_folders(libraries: &Path, target: Target) -> Vec<PathBuf> {
    let Some(root) = libraries.parent() else { return Vec::new() };
    let mut folders: Vec<_> = if root.ends_with("nvidia/cuda_nvrtc") {
        // Before CUDA 13, each Python package has a folder of its own.
        ["cuda_runtime", "cuda_cccl", "cuda_nvcc", "curand"]
            .map(|name| root.with_file_name(name).join("include"))
            .into()
    } else if root == Path::new("/usr/lib") {
        vec!["/usr/include".into()]
    } else {
        let conda = matches(root, "targets/*/include").take(1);
        conda.chain([root.join("include")]).flat_map(|folder| [folder.join("cccl"), folder]).collect()
    };
    folders.extend(install::Part::Curand.folder(target).iter().flat_map(|root| matches(root, "nvidia/*/include")));
    folders.retain(|folder| folder.is_dir());
    folders
}

/// The cuBLAS that the target's driver can run.
pub fn find_cublas(target: Target) -> Option<PathBuf> {
    let (newest, _) = install::version_for(target);
    let within = |major| library_folders(target).map(move |folder| folder.join(format!("libcublas.so.{major}")));
    (12..=newest).rev().flat_map(within).find(|path| path.is_file())
}

/// Another of CUDA's libraries, such as `curand`.
pub fn find_library(name: &str, target: Target) -> Option<PathBuf> {
    library_folders(target).find_map(|folder| matches(&folder, &format!("lib{name}.so.*")).last())
}

/// The include folder of NVIDIA's Python package, or of a checkout or a prefix that has the headers.
pub fn find_cutlass(target: Target) -> Option<PathBuf> {
    let within = |root: PathBuf| ["cutlass_library/source/include", "include"].map(|folder| root.join(folder));
    paths_in("CUTLASS_PATH")
        .into_iter()
        .chain(roots(target))
        .flat_map(within)
        .find(|folder| folder.is_absolute() && folder.join(CUTLASS).is_file())
}

/// The folder `nvtx3`.
pub fn find_nvtx(target: Target) -> Option<PathBuf> {
    let within = |root: PathBuf| ["include/nvtx3", "nvidia/*/include/nvtx3"].map(|folder| matches(&root, folder));
    roots(target).flat_map(within).flatten().next()
}

pub fn find_disassembler(target: Target) -> Option<PathBuf> {
    let is_picky = target.is_before_turing() || target.first_release() > (12, 0);
    let reads = |release: Version| release >= target.first_release() && (release.0 == 12 || !target.is_before_turing());
    programs("nvdisasm", target).find(|program| !is_picky || release_of(program).is_some_and(reads))
}

fn release_of(program: &Path) -> Option<Version> {
    let banner = std::process::Command::new(program).arg("--version").output().ok()?.stdout;
    let (major, rest) = str::from_utf8(&banner).ok()?.split_once("release ")?.1.split_once('.')?;
    Some((major.parse().ok()?, rest.split_once(',')?.0.parse().ok()?))
}

pub fn chosen_nvcc() -> Result<Option<PathBuf>> {
    let Some(chosen) = env::var_os(NVCC_OVERRIDE).filter(|path| !path.is_empty()) else { return Ok(None) };
    let missing = || {
        Error::new(ErrorKind::Device, format!("{NVCC_OVERRIDE} is {}, but there is no such program", chosen.display()))
            .note("point it at an nvcc, or unset it to have one found or installed")
    };
    std::path::absolute(&chosen).ok().filter(|path| path.is_file()).map(Some).ok_or_else(missing)
}

/// The first nvcc whose PTX the target takes. nvcc finds its other parts from its own path, so links are resolved.
pub fn find_nvcc(target: Target) -> Option<PathBuf> {
    let mut found = programs("nvcc", target).filter_map(|path| path.canonicalize().ok());
    found.find(|nvcc| {
        release_of(nvcc).is_some_and(|release| target.accepts(release) && release >= target.first_release())
    })
}

fn programs(name: &str, target: Target) -> impl Iterator<Item = PathBuf> {
    let within = move |root: PathBuf| ["bin", "nvidia/*/bin"].map(|folder| matches(&root, &format!("{folder}/{name}")));
    roots(target).flat_map(within).flatten()
}

fn library_folders(target: Target) -> impl Iterator<Item = PathBuf> {
    roots(target).flat_map(|root| folders_within(&root))
}

fn folders_within(root: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let root = root.to_owned();
    LIBRARY_FOLDERS.into_iter().flat_map(move |pattern| matches(&root, pattern))
}

/// Where CUDA may be installed, the most deliberate first. Later places are searched only if they are needed.
fn roots(target: Target) -> impl Iterator<Item = PathBuf> {
    let ours = install::Part::ALL.into_iter().filter_map(move |part| part.folder(target));
    let usual = env::var_os(SEARCH).is_none().then(usual_roots);
    ours.chain(paths_in(SEARCH)).chain(usual.into_iter().flatten()).filter(|root| root.is_absolute())
}

fn paths_in(variable: &str) -> Vec<PathBuf> {
    env::split_paths(&env::var_os(variable).unwrap_or_default()).collect()
}

fn usual_roots() -> impl Iterator<Item = PathBuf> {
    let named = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"].into_iter().flat_map(paths_in);
    let usual = ["usr/local/cuda", "usr/local/cuda-*", "opt/cuda", "usr/lib/*-linux-gnu", "usr"];
    let usual = usual.into_iter().flat_map(|pattern| matches(Path::new("/"), pattern));
    let prefixes = paths_in("PATH").into_iter().filter_map(|folder| folder.parent().map(Path::to_owned));
    let at_home = [".local", ".pyenv/versions/*"].into_iter();
    let at_home = at_home.flat_map(|pattern| dirs::home_dir().into_iter().flat_map(|home| matches(&home, pattern)));
    let pythons = paths_in("VIRTUAL_ENV").into_iter().chain(paths_in("CONDA_PREFIX")).chain(prefixes.clone());
    let packages = pythons.chain(at_home).flat_map(|prefix| matches(&prefix, "lib/python3*/*-packages"));
    let all = named.chain(usual).chain(prefixes).chain(paths_in("LD_LIBRARY_PATH")).chain(packages);
    all.chain(paths_in("PYTHONPATH"))
}

/// The paths under `root` that match, with later versions first.
fn matches(root: &Path, pattern: &str) -> impl Iterator<Item = PathBuf> + use<> {
    let pattern = Path::new(&glob::Pattern::escape(&root.to_string_lossy())).join(pattern);
    let found: Vec<_> = glob::glob(&pattern.to_string_lossy()).into_iter().flatten().flatten().collect();
    found.into_iter().rev()
}
