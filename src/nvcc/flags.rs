//! nvcc's flags as users write them, sorted by the step that needs them.

use super::request::{Input, Request};
use crate::base::{Error, ErrorKind, Result};
use crate::cpp::check_definition;
use crate::toolkit::Target;
use serde::Serialize;
use std::path::Path;

/// Paths are absolute, since the tools run in a folder of their own.
#[derive(Clone, Serialize)]
pub struct Flags {
    pub target: Target,
    /// As in `90a`.
    pub architecture: String,
    /// `-D` and `-U`, in order. They never pass through nvcc, which would hand them to a shell.
    pub macros: Vec<String>,
    pub include: Vec<String>,
    pub libraries: Vec<String>,
    /// Library folders, objects and archives.
    pub for_linker: Vec<String>,
    pub for_nvcc: Vec<String>,
    /// Whether device code may refer to other files, as with `-rdc=true`.
    pub is_relocatable: bool,
    pub has_device_lambdas: bool,
    /// `-x cu`.
    pub is_all_cuda: bool,
}

/// Flags about the output and the runtime, which are ours to choose.
const IGNORED: [&str; 15] = [
    "c",
    "compile",
    "run",
    "link",
    "shared",
    "g",
    "debug",
    "lineinfo",
    "generate-line-info",
    "keep",
    "save-temps",
    "v",
    "verbose",
    "no-compress",
    "Wno-deprecated-gpu-targets",
];
const IGNORED_WITH_VALUE: [&str; 12] = [
    "o",
    "output-file",
    "cudart",
    "cudadevrt",
    "code",
    "gpu-code",
    "t",
    "threads",
    "keep-dir",
    "odir",
    "output-directory",
    "time",
];
const NO_PROGRAM: [&str; 13] =
    ["ptx", "cubin", "fatbin", "cuda", "E", "M", "MM", "lib", "dlink", "dryrun", "version", "V", "help"];

/// Their values may look like flags or files.
const PASSED_ON: [&str; 10] = [
    "Xcompiler",
    "compiler-options",
    "Xlinker",
    "linker-options",
    "Xptxas",
    "ptxas-options",
    "Xcudafe",
    "Xnvlink",
    "Xcicc",
    "Xfatbin",
];
const WITH_PATH: [&str; 6] = ["include", "pre-include", "isystem", "system-include", "ccbin", "compiler-bindir"];

/// Splits a line of flags as a shell would, but expands nothing.
pub fn split_flags(line: &str) -> Result<Vec<String>> {
    shlex::split(line).ok_or_else(|| Error::new(ErrorKind::Argument, format!("a quote is not closed in: {line}")))
}

/// `-std c++20` and `-O3 -g` are two words each, but `-DNAME=a b` and `-I/my files` are one.
fn words_of(flag: &str) -> Vec<&str> {
    let flag = flag.trim();
    match flag.split_once(' ') {
        Some((first, rest)) if first.starts_with('-') && (rest.starts_with('-') || !first.contains(['=', '/'])) => {
            [vec![first], words_of(rest)].concat()
        }
        _ => (!flag.is_empty()).then_some(flag).into_iter().collect(),
    }
}

pub fn absolute(path: impl AsRef<Path>) -> Result<String> {
    let path = path.as_ref();
    let whole = std::path::absolute(Path::new(".").join(path)).ok().and_then(|path| path.to_str().map(String::from));
    whole.filter(|path| !path.contains(['\n', '"', '\\'])).ok_or_else(|| {
        Error::new(ErrorKind::File, format!("nvcc cannot use {}", path.display()))
            .note("its full path must exist, be UTF-8, and have no double quote, backslash or line break")
    })
}

fn extension(path: &Path) -> &str {
    path.extension().and_then(|end| end.to_str()).unwrap_or_default()
}

impl Flags {
    /// Also returns the sources, with those that the flags name.
    pub fn read(request: &Request) -> Result<(Self, Vec<Input>)> {
        let mut flags = Self {
            target: request.target,
            architecture: request.target.architecture().to_string(),
            macros: Vec::new(),
            include: request.include.iter().map(absolute).collect::<Result<_>>()?,
            libraries: request.libraries.clone(),
            for_linker: Vec::new(),
            for_nvcc: Vec::new(),
            is_relocatable: false,
            has_device_lambdas: false,
            is_all_cuda: false,
        };
        for (name, value) in &request.define {
            check_definition(name, value)?;
            flags.macros.push(format!("-D{name}={value}"));
        }
        let mut inputs = request.inputs.clone();
        let mut words = request.flags.iter().flat_map(|flag| words_of(flag)).map(String::from);
        while let Some(word) = words.next() {
            match extension(word.as_ref()) {
                _ if word.starts_with('-') => flags.take(&word, &mut words)?,
                "cu" | "cpp" | "cc" | "cxx" | "c" | "o" | "a" | "so" => inputs.push(Input::File(word.into())),
                _ => flags.for_nvcc.push(word),
            }
        }
        let has_end = |input: &Input, ends: &[&str]| matches!(input, Input::File(it) if ends.contains(&extension(it)));
        for input in inputs.extract_if(.., |input| has_end(input, &["o", "a", "so"])) {
            if let Input::File(path) = input {
                flags.for_linker.push(absolute(path)?);
            }
        }
        // `run *` lists the headers too.
        let is_header = |input: &Input| has_end(input, &["h", "hpp", "cuh"]);
        if !inputs.iter().all(is_header) {
            inputs.retain(|input| !is_header(input));
        }
        Ok((flags, inputs))
    }

    fn take(&mut self, flag: &str, rest: &mut impl Iterator<Item = String>) -> Result<()> {
        let bare = flag.trim_start_matches('-');
        let is_short = !flag.starts_with("--") && !["link", "lib", "lineinfo"].contains(&bare);
        let (name, joined) = match bare.split_at_checked(1) {
            Some((name @ ("D" | "U" | "I" | "L" | "l"), value)) if is_short && !value.is_empty() => {
                (name, Some(value.trim_start_matches('=')))
            }
            _ => bare.split_once('=').map_or((bare, None), |(name, value)| (name, Some(value))),
        };
        let mut value = || {
            let missing = || Error::new(ErrorKind::Argument, format!("the flag {flag} needs a value"));
            joined.map(String::from).or_else(|| rest.next()).ok_or_else(missing)
        };
        match name {
            "D" | "define-macro" => self.macros.push(format!("-D{}", value()?)),
            "U" | "undefine-macro" => self.macros.push(format!("-U{}", value()?)),
            "I" | "include-path" => self.include.push(absolute(value()?)?),
            "L" | "library-path" => self.for_linker.push(format!("-L{}", absolute(value()?)?)),
            "l" | "library" => self.libraries.extend(value()?.split(',').map(String::from)),
            "arch" | "gpu-architecture" | "gencode" | "generate-code" => self.choose_architecture(&value()?, name),
            "rdc" | "relocatable-device-code" => self.is_relocatable = value()? == "true",
            "dc" | "device-c" | "dlto" => self.is_relocatable = true,
            "extended-lambda" | "expt-extended-lambda" => self.has_device_lambdas = true,
            "x" => self.is_all_cuda = value()? == "cu",
            _ if IGNORED.contains(&name) => {}
            _ if IGNORED_WITH_VALUE.contains(&name) => drop(value()?),
            _ if NO_PROGRAM.contains(&name) => {
                crate::fail!(Argument, "with {flag}, nvcc makes no program: leave it out")
            }
            _ if PASSED_ON.contains(&name) || WITH_PATH.contains(&name) => {
                let value = value()?;
                let is_path = WITH_PATH.contains(&name) && Path::new(&value).exists();
                let value = if is_path { absolute(value)? } else { value };
                self.for_nvcc.extend([flag.split('=').next().unwrap_or(flag).into(), value]);
            }
            _ => self.for_nvcc.push(flag.into()),
        }
        Ok(())
    }

    /// An older architecture is kept, since `__CUDA_ARCH__` shows it. One that the device cannot run, or that nvcc
    /// has dropped, gives way to the device's own.
    fn choose_architecture(&mut self, value: &str, flag: &str) {
        let Some((_, rest)) = value.split_once('_') else { return };
        let named = rest.split(|character: char| !character.is_ascii_alphanumeric()).next().unwrap_or(rest);
        let (own, number) = (self.target.architecture(), named.trim_end_matches(['a', 'f']).parse::<u32>());
        // `-gencode` comes in lists, from which the driver would take the nearest.
        let oldest = if flag.starts_with("gen") { own } else { 75 };
        match number {
            Ok(number) if number == own => self.architecture = named.into(),
            Ok(number) if (oldest..own).contains(&number) => self.architecture = number.to_string(),
            _ => {}
        }
    }
}
