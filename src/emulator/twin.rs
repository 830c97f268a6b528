//! A kernel's unoptimised build, which runs on the same memory as the kernel itself.

use super::code::Kernel;
use super::decode;
use super::module::Module;
use super::run::STACK_BYTES;
use std::sync::Arc;

pub struct Twin {
    /// Its variables and functions have the addresses of the optimised module's.
    pub module: Arc<Module>,
    pub kernel: Kernel,
}

impl Twin {
    /// `None` for a library's kernel, and for one whose frame is too large.
    pub fn new(module: Arc<Module>, entry: &str) -> Option<Self> {
        let index = module.ptx.functions.iter().position(|found| found.is_kernel && found.name == entry)? as u32;
        module.source.as_ref()?.functions.get(&index)?;
        let kernel = decode::kernel(&module, index, &mut |_, _, _| vec![]);
        (kernel.functions[0].local_bytes <= STACK_BYTES).then_some(Self { module, kernel })
    }
}
