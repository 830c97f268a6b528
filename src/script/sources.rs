//! CUDA sources and their options, as scripts give them to `kernel` and `run`.

use super::argument::{Options, expected};
use super::arrays::convert::OneOrMore;
use super::{Call, FromScript};
use crate::base::Result;
use rhai::{Dynamic, Map};
use std::path::{Path, PathBuf};

/// A number, a `bool` or a string, as C++ source.
pub struct Cpp(pub String);

impl FromScript for Cpp {
    fn from_script(value: Dynamic) -> Result<Self> {
        match super::argument::scalar(&value) {
            Some(number) => Ok(Self(number.to_string())),
            None if value.is_string() => Ok(Self(value.cast())),
            None => Err(expected("a number, or C++ as a string", &value)),
        }
    }
}

pub fn strings(options: &mut Options, name: &'static str) -> Result<Vec<String>> {
    Ok(options.take::<OneOrMore<String>>(name)?.map(|strings| strings.0).unwrap_or_default())
}

pub fn defines(options: &mut Options) -> Result<Vec<(String, String)>> {
    let define = options.take::<Map>("define")?.unwrap_or_default().into_iter().map(|(name, value)| {
        let value =
            Option::<Cpp>::from_script(value).map_err(|error| error.note(format!("that is the define {name}")))?;
        Ok((name.to_string(), value.map(|value| value.0).unwrap_or_default()))
    });
    define.collect()
}

pub fn include_folders(call: &Call, options: &mut Options) -> Result<Vec<PathBuf>> {
    Ok(strings(options, "include")?.iter().map(|path| call.folder().join(path)).collect())
}

/// The file that `source` names, or `None` if it is source text.
pub fn path_of(call: &Call, source: &str) -> Option<PathBuf> {
    // Hardly any path has a line end or a brace, and text without `__global__` may still include or expand to a kernel.
    let is_text = source.contains("__global__") || source.contains(['\n', '{']) || source.starts_with("#include");
    let path = || super::call::beside_or_here(&call.folder(), Path::new(source));
    // People give their files any name, and no code ends as a name does.
    (!is_text || ([".cu", ".CU"].iter().any(|end| source.ends_with(end)) && path().exists())).then(path)
}
