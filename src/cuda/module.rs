//! Loaded PTX, and launching its kernels.
#![allow(unsafe_code)]

use super::context::Context;
use super::driver::{cu, output};
use crate::base::{Dim3, Error, ErrorKind, Result};
use crate::device::{FunctionInfo, Image, Launch, PORTABLE_CLUSTER, Span};
use crate::ptx::Facts;
use cudarc::driver::sys::{self, CUfunction_attribute::*, CUjit_option::*, CUlaunchAttributeID::*};
use rustc_hash::FxHashMap;
use std::ffi::{CStr, CString, c_void};
use std::ptr::{null_mut, without_provenance_mut as word};

pub struct Module {
    handle: sys::CUmodule,
    facts: Facts,
    /// By kernel, for those that have [`Function::param_offsets`].
    param_offsets: FxHashMap<String, Vec<u32>>,
}

// SAFETY: a module belongs to its context, not to the thread that loaded it.
unsafe impl Send for Module {}

pub struct Function {
    handle: sys::CUfunction,
    pub module: u32,
    pub info: FunctionInfo,
    pub prints: bool,
    dynamic_smem_allowed: u32,
    /// Where each parameter starts and the last ends, if they must be passed one by one. The assembler aligns their
    /// addresses and not their offsets, so past 16 bytes its layout differs from ours.
    param_offsets: Option<Vec<u32>>,
}

fn c_string(text: &str) -> Result<CString> {
    CString::new(text).map_err(|_| Error::new(ErrorKind::Compile, "the PTX holds a NUL character"))
}

impl Module {
    fn new(handle: sys::CUmodule, ptx: &str, image: &Image) -> Result<Self> {
        let mut module = Self { handle, facts: image.facts.clone(), param_offsets: FxHashMap::default() };
        if image.facts.has_overaligned_params {
            let kernels = crate::ptx::parse(ptx)?.functions.into_iter().filter(|it| it.has_overaligned_params());
            module.param_offsets = kernels.map(|kernel| (kernel.name.clone(), kernel.param_offsets())).collect();
        }
        Ok(module)
    }

    pub fn load(ptx: &str, image: &Image) -> Result<Self> {
        let text = c_string(ptx)?;
        let mut log = [0u8; 4096];
        let mut options = vec![CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
        let mut values: Vec<*mut c_void> = vec![log.as_mut_ptr().cast(), word(log.len() - 1)];
        if let Some(registers) = image.max_registers {
            options.push(CU_JIT_MAX_REGISTERS);
            values.push(word(registers as usize));
        }
        let count = options.len() as u32;
        // SAFETY: the text ends in NUL, each option has its value, and the log outlives the call.
        let loaded = output(|module| unsafe {
            cu!(cuModuleLoadDataEx(module, text.as_ptr().cast(), count, options.as_mut_ptr(), values.as_mut_ptr()))
        });
        let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
        match loaded {
            Ok(handle) => Self::new(handle, ptx, image),
            Err(error) if log.is_empty() => Err(error),
            Err(_) => Err(Error::new(ErrorKind::Compile, "the driver refused the kernel's PTX")
                .notes(log.lines().map(String::from))),
        }
    }

    /// As `load`, but through the linker, which unlike the loader compiles on several threads at once.
    pub fn link(ptx: &str, image: &Image) -> Result<Self> {
        let text = c_string(ptx)?;
        let (data, size) = (text.as_ptr().cast_mut().cast(), text.as_bytes_with_nul().len());
        let kind = sys::CUjitInputType::CU_JIT_INPUT_PTX;
        // SAFETY: the text is only read. The machine code belongs to the linker, which outlives the load.
        let handle = unsafe {
            let linker = output(|linker| cu!(cuLinkCreate_v2(0, null_mut(), null_mut(), linker)))?;
            let loaded = cu!(cuLinkAddData_v2(linker, kind, data, size, c"".as_ptr(), 0, null_mut(), null_mut()))
                .and_then(|()| output(|code| cu!(cuLinkComplete(linker, code, &mut 0))))
                .and_then(|code| output(|module| cu!(cuModuleLoadData(module, code))));
            cu!(cuLinkDestroy(linker)).and(loaded)?
        };
        Self::new(handle, ptx, image)
    }

    pub fn function(&self, module: u32, entry: &str) -> Result<Function> {
        let name = c_string(entry)?;
        // SAFETY: the module is live, and the name ends in NUL.
        let handle = output(|function| unsafe { cu!(cuModuleGetFunction(function, self.handle, name.as_ptr())) })?;
        // SAFETY: the pointer is to a live integer.
        let get = |which| output(|value| unsafe { cu!(cuFuncGetAttribute(value, which, handle)) }).map(|n| n as u32);
        let info = FunctionInfo {
            registers: Some(get(CU_FUNC_ATTRIBUTE_NUM_REGS)?),
            static_smem: get(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)?,
            local_bytes: get(CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES)?,
            max_threads: get(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
            cooperative: self.facts.grid_syncing_kernels.iter().any(|name| name == entry),
            cluster: self.facts.clustered_kernels.iter().find(|it| it.0 == entry).map(|it| it.1).unwrap_or_default(),
        };
        let dynamic_smem_allowed = get(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)?;
        let param_offsets = self.param_offsets.get(entry).cloned();
        Ok(Function { handle, module, info, prints: self.facts.prints, dynamic_smem_allowed, param_offsets })
    }

    pub fn symbol(&self, name: &str) -> Result<Span> {
        let (name, mut bytes) = (c_string(name)?, 0);
        // SAFETY: the module is live, the name ends in NUL, and the pointers are to live integers.
        let address = output(|out| unsafe { cu!(cuModuleGetGlobal_v2(out, &mut bytes, self.handle, name.as_ptr())) })?;
        Ok(Span { address, bytes: bytes as u64 })
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // SAFETY: this is the handle's only owner, and its functions are dropped first.
        let _ = unsafe { cu!(cuModuleUnload(self.handle)) };
    }
}

impl Function {
    /// Calls `call` with the driver's two ways of passing parameters, of which one is null: a list, and one block.
    pub fn with_params<T>(&self, params: &[u8], call: impl FnOnce(*mut *mut c_void, *mut *mut c_void) -> T) -> T {
        if let Some((end, starts)) = self.param_offsets.as_ref().and_then(|offsets| offsets.split_last()) {
            let mut all = params.to_vec();
            all.resize(all.len().max(*end as usize), 0);
            let first = all.as_mut_ptr();
            let mut each: Vec<*mut c_void> =
                starts.iter().map(|start| first.wrapping_add(*start as usize).cast()).collect();
            return call(each.as_mut_ptr(), null_mut());
        }
        let mut size = params.len();
        // CU_LAUNCH_PARAM_BUFFER_POINTER, _BUFFER_SIZE and _END.
        let mut extra: [*mut c_void; 5] =
            [word(1), params.as_ptr().cast_mut().cast(), word(2), (&raw mut size).cast(), word(0)];
        call(null_mut(), if params.is_empty() { null_mut() } else { extra.as_mut_ptr() })
    }

    /// Its handle, once it is allowed the launch's shared memory and clusters.
    pub fn ready_for(&mut self, launch: &Launch) -> Result<sys::CUfunction> {
        if launch.dynamic_smem > self.dynamic_smem_allowed {
            let limit = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            // SAFETY: the function is live.
            unsafe { cu!(cuFuncSetAttribute(self.handle, limit, launch.dynamic_smem as i32)) }?;
            self.dynamic_smem_allowed = launch.dynamic_smem;
        }
        if launch.cluster.volume() > PORTABLE_CLUSTER {
            // SAFETY: the function is live.
            unsafe { cu!(cuFuncSetAttribute(self.handle, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1)) }?;
        }
        Ok(self.handle)
    }

    pub fn is_clustered(&self, launch: &Launch) -> bool {
        launch.cluster != Dim3::ONE || self.info.cluster.is_explicit
    }

    /// A kernel that `overlaps` may start before the one ahead of it has ended, and waits for that itself.
    pub fn launch(&mut self, context: &Context, launch: &Launch, params: &[u8], overlaps: bool) -> Result<()> {
        let handle = self.ready_for(launch)?;
        // SAFETY: they hold integers alone, and an id for which zero means "ignore".
        let (mut attributes, mut count): ([sys::CUlaunchAttribute; 2], usize) = (unsafe { std::mem::zeroed() }, 0);
        if self.info.cooperative {
            (attributes[0].id, attributes[0].value.cooperative, count) = (CU_LAUNCH_ATTRIBUTE_COOPERATIVE, 1, 1);
        } else if overlaps {
            (attributes[0].id, count) = (CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, 1);
            attributes[0].value.programmaticStreamSerializationAllowed = 1;
        }
        if self.is_clustered(launch) {
            let (attribute, [x, y, z]) = (&mut attributes[count], launch.cluster.0);
            (attribute.id, count) = (CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, count + 1);
            attribute.value.clusterDim = sys::CUlaunchAttributeValue_union__bindgen_ty_1 { x, y, z };
        }
        let config = sys::CUlaunchConfig {
            gridDimX: launch.grid.0[0],
            gridDimY: launch.grid.0[1],
            gridDimZ: launch.grid.0[2],
            blockDimX: launch.block.0[0],
            blockDimY: launch.block.0[1],
            blockDimZ: launch.block.0[2],
            sharedMemBytes: launch.dynamic_smem,
            hStream: context.stream,
            attrs: attributes.as_mut_ptr(),
            numAttrs: count as u32,
        };
        // SAFETY: the driver copies the configuration and the parameters before it returns.
        self.with_params(params, |each, extra| unsafe { cu!(cuLaunchKernelEx(&config, handle, each, extra)) })
    }
}
