//! Users' arguments: checked against the kernel's real signature, converted and packed.

mod accessor;
mod convert;
mod copies;
mod pack;
mod pointee;
mod small_floats;
mod strides;
mod symbol;
mod value;

pub use pointee::dtype_of;
pub use symbol::{set_symbol, symbol};
pub use value::Value;

use crate::array::Backend;
use crate::base::{Error, ErrorKind, Result, ScriptLine};
use crate::kernel::{Compiled, Geometry, Kernel, describe};
use convert::Converted;
use std::sync::Arc;

pub struct Request<'a> {
    pub geometry: Geometry,
    pub arguments: &'a [Value],
    pub checked: bool,
    pub line: ScriptLine,
}

/// Launches on the device that holds the arrays, or on `current` if there are none.
pub fn launch(kernel: &Kernel, request: Request, current: impl FnOnce() -> Result<Arc<Backend>>) -> Result<()> {
    let backend = value::common_backend(request.arguments)?.map_or_else(current, |backend| Ok(backend.clone()))?;
    let candidates = kernel.candidates(backend.runtime(), || request.arguments.iter().map(Value::kind).collect())?;
    let (compiled, converted) = choose(&candidates, request.arguments)?;
    compiled.check_textures(&converted.textures)?;
    compiled.check_presets()?;
    strides::warn_of_stale_stride(compiled, request.arguments, &converted, &backend.runtime().environment().console);
    let (packed, copies) = pack::pack(compiled, converted, &backend)?;
    compiled.launcher().launch(&request.geometry, request.checked, packed, request.line.clone())?;
    copies.write_back(&backend, &compiled.signature.name, request.line)
}

/// The overload that takes the arguments with the least converting.
fn choose<'a>(candidates: &'a [Arc<Compiled>], arguments: &'a [Value]) -> Result<(&'a Compiled, Converted<'a>)> {
    if let [only] = candidates {
        return Ok((only, convert::arguments(only, arguments)?));
    }
    let attempts = candidates.iter().map(|compiled| Ok((&**compiled, convert::arguments(compiled, arguments)?)));
    let (fitting, refusals): (Vec<Result<_>>, Vec<_>) = attempts.partition(Result::is_ok);
    fitting.into_iter().flatten().min_by_key(|(_, converted)| converted.distance).ok_or_else(|| {
        let reasons = candidates.iter().zip(refusals.into_iter().filter_map(Result::err));
        Error::new(ErrorKind::Argument, "none of the kernel's overloads takes these arguments")
            .notes(reasons.map(|(compiled, why)| format!("{}: {}", describe(&compiled.signature), why.headline)))
    })
}
