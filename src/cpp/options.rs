//! How users want a source compiled, and nvcc's flags as NVRTC takes them.

use super::lexer::is_identifier;
use crate::base::{Environment, Result};
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Options {
    pub define: Vec<(String, String)>,
    pub include: Vec<PathBuf>,
    pub fast_math: bool,
    pub debug: bool,
    /// For NVRTC, as nvcc takes them.
    pub flags: Vec<String>,
}

/// Flags of nvcc that concern the host compiler alone, or that say what NVRTC does anyway.
const IDLE_FLAGS: [&str; 12] = [
    "-O0",
    "-O1",
    "-O2",
    "-O3",
    "-g",
    "-lineinfo",
    "--generate-line-info",
    "--expt-relaxed-constexpr",
    "-expt-relaxed-constexpr",
    "--expt-extended-lambda",
    "--extended-lambda",
    "-extended-lambda",
];

const IDLE_WITH_VALUE: [[&str; 2]; 4] = [
    ["-Xcompiler", "--compiler-options"],
    ["-Xfatbin", "--fatbin-options"],
    ["-code", "--gpu-code"],
    ["-threads", "--threads"],
];

/// Flags that make NVRTC open a file, without their dashes.
const FILE_FLAGS: [&str; 5] = ["time", "fdevice-time-trace", "create-pch", "use-pch", "pch"];

/// Our preprocessor reads these files, so that the cache and the blanking know them.
const PRE_INCLUDE: &str = "-include=";

/// Kept until the target is known.
const GENERATE: &str = "-gencode=";

impl Options {
    pub fn pre_included(&self) -> impl Iterator<Item = &str> {
        self.flags.iter().filter_map(|flag| flag.strip_prefix(PRE_INCLUDE))
    }

    pub fn flags_for_nvrtc(&self) -> impl Iterator<Item = &String> {
        self.flags.iter().filter(|flag| !flag.starts_with(PRE_INCLUDE) && !flag.starts_with(GENERATE))
    }

    /// Whether a `-gencode` asks for the `a` variant of this architecture. Those for other GPUs have no effect.
    pub fn asks_for_specific(&self, architecture: u32) -> bool {
        let mut lists = self.flags.iter().filter_map(|flag| flag.strip_prefix(GENERATE));
        lists.any(|list| list.contains(&format!("_{architecture}a")))
    }

    /// What the flags choose, such as `c++17`.
    pub fn standard(&self) -> Option<&str> {
        self.value_of("std=")
    }

    pub fn register_limit(&self) -> Option<u32> {
        self.value_of("maxrregcount=")?.parse().ok()
    }

    fn value_of(&self, name: &str) -> Option<&str> {
        self.flags.iter().rev().find_map(|flag| flag.trim_start_matches('-').strip_prefix(name))
    }

    /// Checks the options, and moves flags that the preprocessor must know of to their fields.
    pub fn normalised(mut self, environment: &Environment) -> Result<Self> {
        let flags = std::mem::take(&mut self.flags);
        let mut flags = flags.iter().map(|flag| flag.trim()).filter(|flag| !flag.is_empty());
        while let Some(flag) = flags.next() {
            let mut operand = |prefixes: [&str; 2]| {
                let joined = prefixes.iter().find_map(|prefix| flag.strip_prefix(prefix))?;
                let joined = joined.trim_start_matches(['=', ' ']);
                if joined.is_empty() { flags.next() } else { Some(joined) }
            };
            if let Some(definition) = operand(["-D", "--define-macro"]) {
                let (name, value) = definition.split_once('=').unwrap_or((definition, "1"));
                self.define.push((name.into(), value.into()));
            } else if let Some(folder) =
                operand(["-I", "--include-path"]).or_else(|| operand(["-isystem", "--system-include"]))
            {
                self.include.push(folder.into());
            } else if let Some(name) = operand(["-include", "--pre-include"]) {
                self.flags.push(format!("{PRE_INCLUDE}{name}"));
            } else if let Some(limit) = operand(["-maxrregcount", "--maxrregcount"]) {
                self.flags.push(format!("-maxrregcount={limit}"));
            } else if IDLE_WITH_VALUE.into_iter().any(|prefixes| operand(prefixes).is_some()) {
                continue;
            } else if let Some(list) = operand(["-gencode", "--generate-code"]) {
                self.flags.push(format!("{GENERATE}{list}"));
            } else if let Some(list) = operand(["-Xptxas", "--ptxas-options"]) {
                self.flags.push(format!("--ptxas-options={list}"));
            } else if let Some(standard) = operand(["-std", "--std"]) {
                self.flags.push(format!("-std={standard}"));
            } else if let Some(architecture) = operand(["-arch", "--gpu-architecture"]) {
                // Machine code is the driver's job: `sm_90a` means its PTX.
                self.flags.extend(
                    (architecture != "native").then(|| format!("-arch={}", architecture.replace("sm_", "compute_"))),
                );
            } else if matches!(flag, "-G" | "--device-debug") {
                self.debug = true;
            } else if !IDLE_FLAGS.contains(&flag) {
                if FILE_FLAGS.iter().any(|name| flag.trim_start_matches('-').starts_with(name)) {
                    environment.allow_file(Path::new(flag))?;
                }
                self.flags.push(flag.into());
            }
        }
        self.define.iter().try_for_each(|(name, value)| check_definition(name, value))?;
        Ok(self)
    }
}

/// Each becomes one `#define` line, and must not reach beyond it.
pub fn check_definition(name: &str, value: &str) -> Result<()> {
    if !is_identifier(name.split_once('(').map_or(name, |(name, _)| name)) {
        crate::fail!(Argument, "cannot define {name:?}: a macro's name has only letters, digits and underscores");
    }
    let line = format!("{name} {value}");
    let opens_comment = line.rsplit_once("/*").is_some_and(|(_, rest)| !rest.contains("*/"));
    if line.contains(['\n', '\r']) || line.trim_end().ends_with('\\') || opens_comment {
        crate::fail!(Argument, "cannot define {name} as {value:?}: the value must fit on one line");
    }
    Ok(())
}
