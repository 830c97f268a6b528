//! Linking the units' objects into a shared object or an executable.

use super::build::Build;
use super::legacy;
use super::messages::line_snippet;
use super::plan::{C, CPP, CUDA, OUTPUT, Plan, Product, Step};
use super::stamp::Stamps;
use super::unit::Unit;
use super::workspace::Workspace;
use crate::base::{Error, ErrorKind, Result, text::listing};
use crate::toolkit::{Part, find_library};
use object::{Object, ObjectSymbol};
use std::collections::BTreeSet;
use std::path::Path;

/// The program's process supplies `__wrap_` functions for these, to know the sizes of host blocks.
const ALLOCATORS: [&str; 12] = [
    "malloc",
    "calloc",
    "realloc",
    "free",
    "posix_memalign",
    "aligned_alloc",
    "_Znwm",
    "_Znam",
    "_ZdlPv",
    "_ZdlPvm",
    "_ZdaPv",
    "_ZdaPvm",
];

/// Each library of CUDA by the start of its functions' names, the more specific first.
const LIBRARIES: [(&str, &str); 10] = [
    ("cuda", "cudart"),
    ("cublasLt", "cublasLt"),
    ("cublas", "cublas"),
    ("curand", "curand"),
    ("cufft", "cufft"),
    ("cusparse", "cusparse"),
    ("cusolver", "cusolver"),
    ("cudnn", "cudnn"),
    ("nvrtc", "nvrtc"),
    ("cu", "cuda"),
];

/// The library of CUDA that has a symbol.
pub fn cuda_library(symbol: &str) -> Option<&'static str> {
    let name = symbol.trim_start_matches('_');
    let has = |prefix: &str| name.strip_prefix(prefix).is_some_and(|rest: &str| rest.starts_with(char::is_uppercase));
    LIBRARIES.into_iter().find(|(prefix, _)| has(prefix)).map(|(_, library)| library)
}

fn is_cuda_library(name: &str) -> bool {
    matches!(name, "cudadevrt" | "cudart_static" | "nvToolsExt") || LIBRARIES.iter().any(|(_, known)| *known == name)
}

/// What a shared object needs, and no library with versioned symbols has.
pub fn open_symbols(shared_object: &[u8]) -> Vec<String> {
    let Ok(file) = object::File::parse(shared_object) else { return Vec::new() };
    let weak: Vec<_> = file.dynamic_symbols().filter(|it| it.is_weak()).filter_map(|it| it.name_bytes().ok()).collect();
    let imports = file.imports().unwrap_or_default().into_iter();
    let open = imports.filter(|import| import.library().is_empty() && !weak.contains(&import.name()));
    open.map(|import| String::from_utf8_lossy(import.name()).into()).collect()
}

/// Returns the product, and stamps of the libraries that went into it.
pub fn link(build: &Build, units: &[Unit]) -> Result<(Vec<u8>, Stamps)> {
    let (plan, workspace) = (build.plan()?, Workspace::new(&build.environment().interrupt)?);
    let mut inputs = Vec::new();
    for (number, unit) in units.iter().enumerate() {
        inputs.push(object_name(number));
        workspace.write(&inputs[number], &unit.object)?;
    }
    let files: Vec<_> = units.iter().filter_map(|unit| object::File::parse(&*unit.object).ok()).collect();
    let symbols = || files.iter().flat_map(|file| file.symbols());
    let has_objects = build.flags.for_linker.iter().any(|word| word.ends_with(".o"));
    if !has_objects && !symbols().any(|symbol| symbol.is_definition() && symbol.name() == Ok("main")) {
        return Err(Error::new(ErrorKind::Compile, "the program has no main function")
            .note("to launch its kernels from a script, load them with kernels(…)"));
    }
    inputs.extend(build.flags.for_linker.iter().cloned());
    inputs.extend(build.flags.libraries.iter().filter(|name| !is_cuda_library(name)).map(|name| format!("-l{name}")));
    let folders = build.flags.for_linker.iter().filter_map(|word| word.strip_prefix("-L"));
    inputs.extend(folders.flat_map(|folder| ["-Xlinker".into(), format!("-rpath={folder}")]));

    let run = |step: &Step| {
        let run = workspace.run(step, &plan.variables)?;
        if run.succeeded { Ok((workspace.read(OUTPUT)?, run.log)) } else { Err(link_error(&run.log, units)) }
    };
    let (product, trace) = match build.product {
        Product::SharedObject => {
            let mut step = shared_object_step(plan, inputs);
            let (product, trace) = run(&step)?;
            // Only now is the linker made to complain of what is undefined, since CUDA's functions always are.
            let is_supplied = |name: &String| cuda_library(name).is_some() || name.starts_with("__wrap_");
            let (supplied, others): (Vec<_>, Vec<_>) = open_symbols(&product).into_iter().partition(is_supplied);
            if !others.is_empty() {
                step.extend(supplied.iter().map(|name| format!("-Wl,--ignore-unresolved-symbol={name}")));
                run(&[step, vec!["-Wl,-z,defs".into()]].concat())?;
            }
            (product, trace)
        }
        Product::Executable => {
            let used = symbols().filter(|it| it.is_undefined()).filter_map(|it| cuda_library(it.name().ok()?));
            run(&executable_step(build, plan, inputs, used.collect())?)?
        }
    };
    let mut stamps = Stamps::default();
    let read = trace.lines().filter(|line| line.starts_with('/') && Path::new(line).is_file());
    read.for_each(|path| stamps.add_metadata(path));
    Ok((product, stamps))
}

fn shared_object_step(plan: &Plan, inputs: Vec<String>) -> Step {
    let mut step = plan.link.clone();
    let is_placeholder = |word: &String| [CUDA, CPP, C].iter().any(|stem| *word == format!("{stem}.o"));
    let at = step.iter().position(is_placeholder).unwrap_or(step.len());
    step.retain(|word| !is_placeholder(word));
    step.splice(at..at, inputs);
    // As in an executable, the program's own `index` or `time` wins over the C library's.
    step.push("-Wl,-Bsymbolic,--compress-debug-sections=none,--trace".into());
    step.extend(ALLOCATORS.map(|name| format!("-Wl,--wrap={name}")));
    // nvcc adds these with its runtime, and before glibc 2.34 they are libraries of their own.
    step.extend(["-lrt", "-lpthread", "-ldl"].map(String::from));
    step
}

/// The libraries of CUDA that the program calls are linked whether or not they were named.
fn executable_step(build: &Build, plan: &Plan, inputs: Vec<String>, used: BTreeSet<&str>) -> Result<Step> {
    let mut step = [plan.nvcc.clone(), inputs].concat();
    // nvcc from Python packages looks for its libraries in `lib64`, and has them in `lib`.
    step.push(format!("-L{}", Path::new(&plan.nvcc[0]).with_file_name("../lib").display()));
    for name in used.into_iter().filter(|name| *name != "cudart") {
        let found = match name {
            "cuda" => None,
            "cublas" => Some(build.locate(Part::Cublas)?),
            _ => find_library(name, build.flags.target),
        };
        match found.as_ref().and_then(|path| Some((path.parent()?.to_str()?, path.file_name()?.to_str()?))) {
            None => step.push(format!("-l{name}")),
            Some((folder, file)) => {
                step.extend([
                    format!("-L{folder}"),
                    format!("-Xlinker=-l:{file}"),
                    format!("-Xlinker=-rpath={folder}"),
                ]);
            }
        }
    }
    step.extend([format!("-Xlinker=--trace,--wrap={}", legacy::WRAPPED), "-o".into(), OUTPUT.into()]);
    Ok(step)
}

fn object_name(unit: usize) -> String {
    format!("unit{unit}.o")
}

/// The linker's first complaint, with its lines where it gives them.
fn link_error(log: &str, units: &[Unit]) -> Error {
    let mut lines = log.lines().filter(|line| !line.ends_with(':') && !line.contains("warning: "));
    let Some(line) = lines.find(|line| line.contains(": ")) else {
        return Error::new(ErrorKind::Compile, "the linker failed without saying why");
    };
    let line = line.split_once("ld: ").map_or(line, |(_, rest)| rest);
    let (origin, message) = line.split_once(": ").filter(|(origin, _)| origin.contains(':')).unwrap_or(("", line));
    let (message, earlier) = message.split_once("; ").unwrap_or((message, ""));
    let message = message.replace('`', "'");
    let error = match message.strip_prefix("undefined reference to ") {
        Some(name) => Error::new(ErrorKind::Compile, format!("{name} is used but not defined"))
            .note("if another file defines it, build them together: `rhai-cuda run a.cu b.cu`; a library needs `-l`"),
        None if earlier.ends_with("first defined here") => {
            let named =
                units.iter().enumerate().filter(|(number, _)| log.contains(&format!(" {}:", object_name(*number))));
            let names: Vec<_> = named.map(|(_, unit)| unit.name()).collect();
            Error::new(ErrorKind::Compile, format!("{message}, in {}", listing(&names)))
                .note("keep one definition, or in a header make it static or inline")
        }
        None => Error::new(ErrorKind::Compile, message),
    };
    let locate = |name: &str, line| units.iter().find_map(|it| it.renumbering.original(name, line, &it.files));
    let snippet = |origin: &str| {
        let parts: Vec<_> = origin.split(':').collect();
        let (file, line) = parts.windows(2).find_map(|it| locate(it[0], it[1].split(' ').next()?.parse().ok()?))?;
        Some(line_snippet(file, line))
    };
    error.snippets([origin, earlier].into_iter().filter_map(snippet))
}
