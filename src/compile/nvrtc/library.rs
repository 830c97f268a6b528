//! The NVRTC library itself. It is loaded by path, since two devices may need two versions of it.
#![allow(unsafe_code)]

use super::job::{HEADER_END, Job, Output};
use crate::base::{Error, ErrorKind, Result};
use crate::toolkit::Library;
use crate::toolkit::Version;
use parking_lot::Mutex;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::path::{Path, PathBuf};
use std::ptr;

type Handle = *mut c_void;
type Strings = *const *const c_char;
type GetSize = unsafe extern "C" fn(Handle, *mut usize) -> c_int;
type GetBytes = unsafe extern "C" fn(Handle, *mut u8) -> c_int;

const SUCCESS: c_int = 0;

/// The first version with precompiled headers.
const PRECOMPILES: Version = (12, 8);

/// The functions of `nvrtc.h` that we call, all present since CUDA 11.2.
pub struct Nvrtc {
    version: Version,
    count_architectures: unsafe extern "C" fn(*mut c_int) -> c_int,
    list_architectures: unsafe extern "C" fn(*mut c_int) -> c_int,
    create: unsafe extern "C" fn(*mut Handle, *const c_char, *const c_char, c_int, Strings, Strings) -> c_int,
    destroy: unsafe extern "C" fn(*mut Handle) -> c_int,
    add_name: unsafe extern "C" fn(Handle, *const c_char) -> c_int,
    lowered_name: unsafe extern "C" fn(Handle, *const c_char, *mut *const c_char) -> c_int,
    compile: unsafe extern "C" fn(Handle, c_int, Strings) -> c_int,
    log: (GetSize, GetBytes),
    ptx: (GetSize, GetBytes),
    cubin: (GetSize, GetBytes),
}

impl Nvrtc {
    /// Loads each library once, for the life of the process.
    pub fn get(library: &Library) -> Result<&'static Self> {
        static LOADED: Mutex<Vec<(PathBuf, &'static Nvrtc)>> = Mutex::new(Vec::new());
        let mut loaded = LOADED.lock();
        if let Some((_, nvrtc)) = loaded.iter().find(|(path, _)| *path == library.path) {
            return Ok(nvrtc);
        }
        let nvrtc = Self::load(library).map_err(|cause| {
            let cause = std::error::Error::source(&cause).map_or(cause.to_string(), ToString::to_string);
            Error::new(ErrorKind::Device, format!("cannot load the CUDA compiler {}: {cause}", library.path.display()))
                .note("remove that copy, or set RHAI_CUDA_NVRTC to a working libnvrtc")
        })?;
        let nvrtc = &*Box::leak(Box::new(nvrtc));
        loaded.push((library.path.clone(), nvrtc));
        Ok(nvrtc)
    }

    fn load(library: &Library) -> Result<Self, libloading::Error> {
        // SAFETY: these are NVIDIA's libraries, and each symbol gets the type that `nvrtc.h` declares.
        // Neither is ever unloaded, so the function pointers stay valid.
        unsafe {
            // NVRTC opens its builtins by name alone, which finds them only if they are loaded already.
            std::mem::forget(libloading::Library::new(&library.builtins)?);
            let nvrtc = &*Box::leak(Box::new(libloading::Library::new(&library.path)?));
            Ok(Self {
                version: library.version,
                count_architectures: *nvrtc.get("nvrtcGetNumSupportedArchs")?,
                list_architectures: *nvrtc.get("nvrtcGetSupportedArchs")?,
                create: *nvrtc.get("nvrtcCreateProgram")?,
                destroy: *nvrtc.get("nvrtcDestroyProgram")?,
                add_name: *nvrtc.get("nvrtcAddNameExpression")?,
                lowered_name: *nvrtc.get("nvrtcGetLoweredName")?,
                compile: *nvrtc.get("nvrtcCompileProgram")?,
                log: (*nvrtc.get("nvrtcGetProgramLogSize")?, *nvrtc.get("nvrtcGetProgramLog")?),
                ptx: (*nvrtc.get("nvrtcGetPTXSize")?, *nvrtc.get("nvrtcGetPTX")?),
                cubin: (*nvrtc.get("nvrtcGetCUBINSize")?, *nvrtc.get("nvrtcGetCUBIN")?),
            })
        }
    }

    /// Precompiled headers go to `scratch`, which only this process may use.
    pub fn run(&self, job: &Job, scratch: Option<&Path>) -> Output {
        let options = CStrings::new(&self.options(job, scratch));
        let instances = CStrings::new(&job.instances);
        let names = CStrings::new(job.headers.iter().map(|(name, _)| name));
        let texts = CStrings::new(job.headers.iter().map(|(_, text)| text));
        // A compiler with no precompiled headers would warn of their pragma.
        let source =
            if self.version < PRECOMPILES { job.source.replacen(HEADER_END, "", 1) } else { job.source.clone() };
        let (source, name) = (c_string(&source), c_string(&job.name));
        let mut program = ptr::null_mut();
        let mut output = Output::default();
        // SAFETY: every string ends in a zero and outlives the program, every list is as long as its count says,
        // and the program is used only between its creation and its destruction.
        unsafe {
            let status =
                (self.create)(&mut program, source.as_ptr(), name.as_ptr(), names.len(), texts.list(), names.list());
            if status != SUCCESS {
                return Output { log: format!("error: NVRTC refused the program with status {status}"), ..output };
            }
            for &instance in &instances.pointers {
                (self.add_name)(program, instance);
            }
            output.succeeded = (self.compile)(program, options.len(), options.list()) == SUCCESS;
            output.log = text(read(program, self.log));
            if output.succeeded {
                output.ptx = text(read(program, self.ptx));
                output.cubin = read(program, self.cubin);
                for &instance in &instances.pointers {
                    let mut entry = c"".as_ptr();
                    (self.lowered_name)(program, instance, &mut entry);
                    output.entries.push(CStr::from_ptr(entry).to_string_lossy().into_owned());
                }
            }
            (self.destroy)(&mut program);
        }
        output
    }

    fn options(&self, job: &Job, scratch: Option<&Path>) -> Vec<String> {
        let architecture = self.nearest_architecture(job.architecture);
        let kind = if job.assemble { "sm" } else { "compute" };
        let variant = if job.specific && architecture == job.architecture && architecture >= 90 { "a" } else { "" };
        let is_chosen = job.options.iter().any(|option| option.starts_with("-arch="));
        let mut options = Vec::from_iter((!is_chosen).then(|| format!("-arch={kind}_{architecture}{variant}")));
        options.extend(job.options.iter().filter(|option| self.version >= (12, 4) || *option != "-minimal").cloned());
        if self.version >= (12, 9) {
            // NVRTC's own cache starts the driver, which is slow, and which only the worker may do.
            options.push("-no-cache".into());
        }

        if let Some(scratch) = scratch.filter(|_| job.precompiled.is_some() && self.version >= PRECOMPILES) {
            options.extend(["-pch".into(), "-pch-messages=false".into(), format!("-pch-dir={}", scratch.display())]);
        }
        options
    }

    /// The newest that is no newer than `wanted`: the driver translates its PTX for later GPUs.
    fn nearest_architecture(&self, wanted: u32) -> u32 {
        let mut count = 0;
        // SAFETY: the list has room for as many as NVRTC says it has.
        let known = unsafe {
            (self.count_architectures)(&mut count);
            let mut known = vec![0; count as usize];
            (self.list_architectures)(known.as_mut_ptr());
            known
        };
        known.into_iter().map(|known| known as u32).filter(|&known| known <= wanted).max().unwrap_or(wanted)
    }
}

/// # Safety
/// `program` must be alive, and the two functions must be of the same product.
unsafe fn read(program: Handle, (get_size, get_bytes): (GetSize, GetBytes)) -> Vec<u8> {
    let mut size = 0;
    // SAFETY: the buffer has the size that NVRTC asks for.
    unsafe {
        get_size(program, &mut size);
        let mut bytes = vec![0; size];
        if size > 0 {
            get_bytes(program, bytes.as_mut_ptr());
        }
        bytes
    }
}

fn text(bytes: Vec<u8>) -> String {
    String::from_utf8_lossy(&bytes).trim_end_matches('\0').into()
}

fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', " ")).expect("no zero is left")
}

/// A list of strings as C takes it.
struct CStrings {
    pointers: Vec<*const c_char>,
    _owned: Vec<CString>,
}

impl CStrings {
    fn new<'a>(texts: impl IntoIterator<Item = &'a String>) -> Self {
        let owned: Vec<_> = texts.into_iter().map(|text| c_string(text)).collect();
        Self { pointers: owned.iter().map(|text| text.as_ptr()).collect(), _owned: owned }
    }

    fn list(&self) -> Strings {
        self.pointers.as_ptr()
    }

    fn len(&self) -> c_int {
        self.pointers.len() as c_int
    }
}

/// Ends the process without running NVRTC's exit handlers, which would race with a compile on another thread.
pub fn exit_now() -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(0) }
}
