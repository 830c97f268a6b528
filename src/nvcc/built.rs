//! What building a program yields.

use super::host::{DebugInfo, Variable};
use super::image::Image;
use super::link::{cuda_library, open_symbols};
use super::merge::{demangled, merge, unresolved};
use super::messages::line_snippet;
use super::parameters::Parameter;
use super::unit::Unit;
use super::workspace::Workspace;
use crate::base::{Error, ErrorKind, Interrupt, Result, SourceLine};
use crate::compile::{DebugBuild, Resources};
use crate::cpp::SourceFile;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::sync::{Arc, OnceLock};

pub struct Built {
    pub object: Image,
    /// PTX, with its library files marked.
    pub modules: Vec<Arc<str>>,
    /// The functions of CUDA's libraries that host or device code calls, sorted.
    pub undefined: Vec<String>,
    pub warnings: Vec<Error>,
    pub files: Vec<SourceFile>,
    /// Of the toolkit, whose structs differ between major versions.
    pub cuda_major: u32,
    units: Vec<Unit>,
    /// Read on first need.
    debug_info: OnceLock<Option<Mutex<DebugInfo>>>,
    /// By return address. A program's loops ask for the same few again and again.
    lines: Mutex<FxHashMap<u64, Option<SourceLine>>>,
}

/// A call that is under way in the object.
#[derive(Clone, Copy, Debug)]
pub struct Frame {
    /// Where its function goes on, as an offset into the object.
    pub return_offset: u64,
    /// The canonical frame address of that function.
    pub cfa: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct HostVariable {
    pub name: String,
    pub start: u64,
    pub bytes: u64,
    /// `None` for a variable of a library.
    pub line: Option<SourceLine>,
}

impl Built {
    pub(super) fn new(object: Image, units: Vec<Unit>, is_relocatable: bool) -> Result<Self> {
        let mut modules: Vec<_> = units.iter().filter_map(|unit| unit.ptx.clone()).collect();
        let mut undefined = open_symbols(object.bytes());
        undefined.retain(|name| cuda_library(name).is_some());
        if is_relocatable && !modules.is_empty() {
            let merged = linked_device_code(&units)?;
            undefined.extend(unresolved(&merged).into_iter().map(String::from));
            modules = vec![merged.into()];
        }
        undefined.sort();
        let (mut files, mut warnings) = (Vec::<SourceFile>::new(), Vec::new());
        for unit in &units {
            let is_new = |file: &&SourceFile| files.iter().all(|known| known.ptx_name != file.ptx_name);
            files.extend(unit.files.iter().filter(is_new).cloned().collect::<Vec<_>>());
            warnings.extend(unit.warnings.iter().filter(|it| !warnings.contains(*it)).cloned().collect::<Vec<_>>());
        }
        let cuda_major = units[0].cuda_major;
        Ok(Self {
            object,
            modules,
            undefined,
            warnings,
            files,
            cuda_major,
            units,
            debug_info: OnceLock::new(),
            lines: Mutex::default(),
        })
    }

    /// The index of the module for a unit. `__cudaRegisterFatBinary` gets a pointer to the unit's number, a `u64`.
    pub fn module_of(&self, unit: u64) -> Option<usize> {
        let (earlier, rest) = self.units.split_at_checked(unit.try_into().ok()?)?;
        rest.first()?.ptx.as_ref()?;
        Some(earlier.iter().filter(|unit| unit.ptx.is_some()).count().min(self.modules.len() - 1))
    }

    /// What ptxas makes of a kernel, for the architecture that the PTX names.
    pub fn resources(&self, entry: &str, interrupt: &Interrupt) -> Result<Resources> {
        let workspace = Workspace::new(interrupt)?;
        let ptx = self.modules.iter().find(|ptx| ptx.contains(&format!(".entry {entry}("))).map_or("", |ptx| ptx);
        let target =
            ptx.split_once(".target ").and_then(|(_, rest)| rest.split([',', '\n']).next()).unwrap_or_default();
        workspace.write("module.ptx", ptx)?;
        let words = [&self.units[0].ptxas, "-v", "-arch", target.trim(), "-e", entry, "module.ptx"];
        Resources::of(entry, &workspace.run(&words.map(String::from), &[])?.log)
    }

    pub fn debug_builds(&self) -> impl Iterator<Item = &DebugBuild> {
        self.units.iter().filter_map(|unit| unit.debug_build.as_ref())
    }

    /// `None` for a module that was linked from several units.
    pub fn debug_build_of(&self, module: usize) -> Option<&DebugBuild> {
        let units: Vec<_> = self.units.iter().filter(|unit| unit.ptx.is_some()).collect();
        units.get(module).filter(|_| units.len() == self.modules.len())?.debug_build.as_ref()
    }

    /// By the kernel's name in the PTX.
    pub fn parameters(&self, entry: &str) -> Option<&[Parameter]> {
        let mut kernels = self.units.iter().flat_map(|unit| &unit.kernels);
        kernels.find(|(name, _)| name == entry).map(|(_, parameters)| parameters.as_slice())
    }

    /// The innermost line in the user's own files, for return addresses as offsets into the object, innermost first.
    pub fn host_line(&self, returns: &[u64]) -> Option<SourceLine> {
        let read = |offset: u64| {
            self.debug_info()?.lines(offset.saturating_sub(1)).find_map(|(file, line)| self.users_line(file, line))
        };
        let mut lines = self.lines.lock();
        returns.iter().find_map(|&offset| lines.entry(offset).or_insert_with(|| read(offset)).clone())
    }

    /// The variable at an offset into the object. Its `start` is such an offset too.
    pub fn static_variable(&self, offset: u64) -> Option<HostVariable> {
        let variable = self.debug_info()?.static_variable(offset)?;
        Some(self.host_variable(variable))
    }

    pub fn stack_variable(&self, address: u64, frames: &[Frame]) -> Option<HostVariable> {
        let mut debug_info = self.debug_info()?;
        let within =
            |frame: &Frame| debug_info.stack_variable(address, frame.return_offset.saturating_sub(1), frame.cfa);
        frames.iter().find_map(within).map(|variable| self.host_variable(variable))
    }

    fn debug_info(&self) -> Option<parking_lot::MutexGuard<'_, DebugInfo>> {
        self.debug_info.get_or_init(|| DebugInfo::read(self.object.bytes()).map(Mutex::new)).as_ref().map(Mutex::lock)
    }

    fn host_variable(&self, Variable { name, start, bytes, declared }: Variable) -> HostVariable {
        HostVariable { name, start, bytes, line: declared.and_then(|(file, line)| self.users_line(&file, line)) }
    }

    fn users_line(&self, file: &str, line: u32) -> Option<SourceLine> {
        let (file, line) = self.units.iter().find_map(|unit| unit.renumbering.original(file, line, &unit.files))?;
        Some(SourceLine { file: file.ptx_name.clone(), line, column: 0, called_from: None })
    }
}

fn linked_device_code(units: &[Unit]) -> Result<String> {
    let merged = merge(&units.iter().filter_map(|it| Some((it.name(), it.ptx.as_deref()?))).collect::<Vec<_>>())?;
    let Some(name) = unresolved(&merged).into_iter().find(|name| cuda_library(name).is_none()) else {
        return Ok(merged);
    };
    let error = Error::new(ErrorKind::Compile, format!("device code uses '{}', which is not defined", demangled(name)))
        .note("if another file defines it, build them together: `rhai-cuda run a.cu b.cu`");
    let code = merged.split("\n.file").next().unwrap_or_default();
    let last_use = [",", ";", "]", "+"].iter().find_map(|end| code.rfind(&format!("{name}{end}")));
    let last_use = last_use.and_then(|at| crate::compile::source_line_before(&merged, at));
    let mut files = units.iter().flat_map(|unit| &unit.files);
    let snippet = last_use.and_then(|used| Some(line_snippet(files.find(|it| it.ptx_name == used.file)?, used.line)));
    Err(error.snippets(snippet))
}
