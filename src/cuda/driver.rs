//! Calling the driver, with its status codes as our errors.
#![allow(unsafe_code)]

use crate::base::{Error, ErrorKind, Result};
use cudarc::driver::{DriverError, sys::CUresult};

/// Calls a driver function. The caller states why its arguments are sound.
macro_rules! cu {
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::cuda::driver::check(cudarc::driver::sys::$function($($argument),*))
    };
}
pub(super) use cu;

pub fn check(status: CUresult) -> Result<()> {
    let kind = match status {
        CUresult::CUDA_SUCCESS => return Ok(()),
        CUresult::CUDA_ERROR_OUT_OF_MEMORY => ErrorKind::OutOfMemory,
        CUresult::CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES
        | CUresult::CUDA_ERROR_INVALID_CLUSTER_SIZE
        | CUresult::CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE => ErrorKind::Launch,
        _ => ErrorKind::Device,
    };
    let error = DriverError(status);
    let [words, name] = [error.error_string(), error.error_name()].map(|text| text.unwrap_or(c"?").to_string_lossy());
    Err(Error::new(kind, format!("{words} ({name})")))
}

/// The value that `call` writes through the pointer that it is given.
pub fn output<T: Default>(call: impl FnOnce(*mut T) -> Result<()>) -> Result<T> {
    let mut value = T::default();
    call(&mut value).map(|()| value)
}

/// A function that every driver has, but for which cudarc binds only a later version that CUDA 12 drivers may lack.
///
/// # Safety
/// `F` must be the function's type.
pub unsafe fn unbound<F: Copy>(name: &str) -> Result<F> {
    // SAFETY: by the caller's promise. The library is never unloaded.
    let function = unsafe { cudarc::driver::sys::culib().get::<F>(name) };
    function
        .map(|function| *function)
        .map_err(|_| Error::new(ErrorKind::Device, format!("the NVIDIA driver lacks {name}")))
}
