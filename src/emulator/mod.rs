//! A [`Device`](crate::device::Device) that runs PTX on the CPU, and finds the bugs that a GPU hides.
//!
//! `decode` turns a kernel into `code` once, whose computations get their meaning from `arithmetic`. `run` interprets
//! that, each instruction for a whole block, and tells an observer what happens. The `checks` are that observer.

mod arithmetic;
mod checks;
mod code;
mod decode;
mod device;
mod host;
mod lanes;
mod memory;
mod module;
mod run;
pub(crate) mod trace;
mod twin;

pub use device::{Emulator, info};

use crate::base::Result;

/// Each kernel of a PTX module by name, with the instructions that it can reach and the emulator lacks.
pub fn unsupported_instructions(ptx: &str) -> Result<Vec<(String, Vec<String>)>> {
    let module = module::Module::new(crate::ptx::parse(ptx)?, memory::addresses::VARIABLES);
    let kernels = module.ptx.functions.iter().zip(0..).filter(|(function, _)| function.is_kernel);
    let lacking = |index| {
        let names = decode::kernel(&module, index, &mut |_, _, _| vec![]).unsupported.into_iter();
        names.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
    };
    Ok(kernels.map(|(function, index)| (function.name.clone(), lacking(index))).collect())
}
