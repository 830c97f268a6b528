//! Loading and calling the driver, with its status codes as our errors.
#![allow(unsafe_code)]

use super::library::symbol;
use crate::base::{Error, ErrorKind, Result, WATCHDOG};
use cudarc::driver::sys::CUresult;
use libloading::Library;
use std::ffi::CStr;
use std::path::PathBuf;
use std::sync::OnceLock;

/// The name by which NVIDIA's own libraries open it. `libcuda.so` is for linkers, and often a stub.
const NAME: &str = "libcuda.so.1";

/// Where distributions, WSL2, Jetson, Colab and container runtimes put the driver.
const USUAL_FOLDERS: [&str; 8] = [
    "/usr/lib/x86_64-linux-gnu",
    "/usr/lib/aarch64-linux-gnu",
    "/usr/lib/aarch64-linux-gnu/nvidia",
    "/usr/lib64",
    "/usr/lib",
    "/usr/lib/wsl/lib",
    "/usr/lib64-nvidia",
    "/usr/local/nvidia/lib64",
];

/// Calls a driver function, and gives its status. The caller states why its arguments are sound.
macro_rules! status {
    ($function:ident($($argument:expr),* $(,)?)) => {{
        static FOUND: std::sync::OnceLock<$crate::base::Result<usize>> = std::sync::OnceLock::new();
        let address = FOUND.get_or_init(|| $crate::cuda::driver::unbound(stringify!($function))).clone();
        $crate::cuda::library::call!(address, cudarc::driver::sys::$function, $($argument),*)
    }};
}

/// The same, where any status but success is an error.
macro_rules! cu {
    ($($call:tt)*) => {
        $crate::cuda::driver::status!($($call)*).and_then($crate::cuda::driver::check)
    };
}
pub(super) use {cu, status};

/// The driver, or why there is none. It is never unloaded.
pub fn library() -> Result<&'static Library, &'static str> {
    static DRIVER: OnceLock<Result<Library, &'static str>> = OnceLock::new();
    DRIVER.get_or_init(load).as_ref().map_err(|reason| *reason)
}

fn load() -> Result<Library, &'static str> {
    // SAFETY: loading the driver runs only its own initialisers.
    let open = |path: PathBuf| unsafe { Library::new(path) }.ok();
    let first = open(NAME.into()).or_else(|| open("libcuda.so".into())).ok_or("no NVIDIA driver is installed")?;
    // Containers often link a stub under the driver's name. It is unloaded, or cuBLAS would get it by that name.
    let listed = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let folders = std::env::split_paths(&listed).filter(|folder| folder.is_absolute());
    let hidden = folders.chain(USUAL_FOLDERS.map(PathBuf::from)).filter_map(|folder| open(folder.join(NAME)));
    let real = std::iter::once(first).chain(hidden).find(|library| !is_stub(library));
    real.ok_or("only a stub of the NVIDIA driver is installed")
}

fn is_stub(library: &Library) -> bool {
    // SAFETY: that is the function's type.
    unsafe {
        let init = symbol::<unsafe extern "C" fn(u32) -> u32>(library, "cuInit");
        init.is_none_or(|init| init(0) == CUresult::CUDA_ERROR_STUB_LIBRARY as u32)
    }
}

pub fn check(status: CUresult) -> Result<()> {
    let kind = match status {
        CUresult::CUDA_SUCCESS => return Ok(()),
        CUresult::CUDA_ERROR_LAUNCH_TIMEOUT => return Err(Error::new(ErrorKind::Device, WATCHDOG)),
        CUresult::CUDA_ERROR_OUT_OF_MEMORY => ErrorKind::OutOfMemory,
        CUresult::CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES
        | CUresult::CUDA_ERROR_INVALID_CLUSTER_SIZE
        | CUresult::CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE => ErrorKind::Launch,
        _ => ErrorKind::Device,
    };
    let mut texts = [std::ptr::null(); 2];
    // SAFETY: the pointers are to live pointers, which the driver leaves null or sets to static strings.
    let [words, name] = unsafe {
        let _ = status!(cuGetErrorString(status, &mut texts[0]));
        let _ = status!(cuGetErrorName(status, &mut texts[1]));
        texts.map(|text| if text.is_null() { c"?" } else { CStr::from_ptr(text) }.to_string_lossy())
    };
    Err(Error::new(kind, format!("{words} ({name})")))
}

/// The value that `call` writes through the pointer that it is given.
pub fn output<T: Default>(call: impl FnOnce(*mut T) -> Result<()>) -> Result<T> {
    let mut value = T::default();
    call(&mut value).map(|()| value)
}

/// A function by its name, such as one for which cudarc declares only a later version that CUDA 12 drivers may lack.
///
/// # Safety
/// `F` must be the function's type, or `usize` for its address.
pub unsafe fn unbound<F: Copy>(name: &str) -> Result<F> {
    let library = library().map_err(|reason| Error::new(ErrorKind::Device, reason))?;
    // SAFETY: by the caller's promise.
    unsafe { symbol(library, name) }
        .ok_or_else(|| Error::new(ErrorKind::Device, format!("the NVIDIA driver lacks {name}")))
}
