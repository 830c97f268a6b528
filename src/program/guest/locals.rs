//! The functions of the API that the program's process answers by itself.

use crate::base::Dim3;
use crate::program::protocol::Status;
use std::cell::RefCell;
use std::ffi::{c_char, c_int, c_void};
use std::mem::ManuallyDrop;

/// What stood between `<<<` and `>>>`. An argument of a launch may launch another kernel, so they nest.
type Configuration = (Dim3, Dim3, usize, usize);

thread_local! {
    /// It is never dropped, so that destructors can still launch at exit.
    static CONFIGURATIONS: RefCell<ManuallyDrop<Vec<Configuration>>> = const { RefCell::new(ManuallyDrop::new(Vec::new())) };
}

extern "C" fn push_configuration(grid: Dim3, block: Dim3, smem: usize, stream: usize) -> c_int {
    CONFIGURATIONS.with_borrow_mut(|stack| stack.push((grid, block, smem, stream)));
    0
}

unsafe extern "C" fn pop_configuration(
    grid: *mut Dim3,
    block: *mut Dim3,
    smem: *mut usize,
    stream: *mut usize,
) -> c_int {
    let Some(pushed) = CONFIGURATIONS.with_borrow_mut(|stack| stack.pop()) else {
        return Status::BAD_CONFIGURATION.0;
    };
    // SAFETY: nvcc's stub passes its own variables.
    unsafe { (*grid, *block, *smem, *stream) = pushed };
    0
}

/// A module's handle is the pointer that it was registered by, and a kernel's is its stub.
extern "C" fn same_handle(handle: *mut c_void) -> *mut c_void {
    handle
}

unsafe extern "C" fn kernel_of(kernel: *mut usize, stub: usize) -> c_int {
    // SAFETY: the caller passes its own variable.
    unsafe { *kernel = stub };
    0
}

extern "C" fn succeed() -> c_int {
    0
}

extern "C" fn module_is_ready() -> c_char {
    1
}

#[repr(C)]
struct ChannelFormat([c_int; 5]);

extern "C" fn channel_format(x: c_int, y: c_int, z: c_int, w: c_int, kind: c_int) -> ChannelFormat {
    ChannelFormat([x, y, z, w, kind])
}

extern "C" fn blas_status_text(status: c_int) -> *const c_char {
    match status {
        0 => c"CUBLAS_STATUS_SUCCESS",
        7 => c"CUBLAS_STATUS_INVALID_VALUE",
        15 => c"CUBLAS_STATUS_NOT_SUPPORTED",
        _ => c"CUBLAS_STATUS_EXECUTION_FAILED",
    }
    .as_ptr()
}

/// Hints and settings that change no result, and which a serial schedule has no use for.
const IGNORED: &[&str] = &[
    "__cudaRegisterFatBinaryEnd",
    "__cudaUnregisterFatBinary",
    "cudaCtxResetPersistingL2Cache",
    "cudaDeviceSetCacheConfig",
    "cudaDeviceSetSharedMemConfig",
    "cudaFuncSetCacheConfig",
    "cudaFuncSetSharedMemConfig",
    "cudaGraphUpload",
    "cudaInitDevice",
    "cudaMemAdvise",
    "cudaMemAdvise_v2",
    "cudaMemPoolSetAttribute",
    "cudaMemPoolTrimTo",
    "cudaMemPrefetchAsync",
    "cudaMemPrefetchAsync_v2",
    "cudaProfilerStart",
    "cudaProfilerStop",
    "cudaSetDeviceFlags",
    "cudaStreamAttachMemAsync",
    "cudaStreamSetAttribute",
    "cudaThreadExchangeStreamCaptureMode",
    "cuInit",
    "cublasDestroy_v2",
    "cublasSetAtomicsMode",
    "cublasSetMathMode",
    "cublasSetWorkspace_v2",
];

pub fn exports() -> Vec<(&'static str, usize)> {
    let mut exports = vec![
        ("__cudaPushCallConfiguration", push_configuration as *const () as usize),
        ("__cudaPopCallConfiguration", pop_configuration as *const () as usize),
        ("__cudaRegisterFatBinary", same_handle as *const () as usize),
        ("__cudaGetKernel", kernel_of as *const () as usize),
        ("cudaGetKernel", kernel_of as *const () as usize),
        ("__cudaInitModule", module_is_ready as *const () as usize),
        ("cudaCreateChannelDesc", channel_format as *const () as usize),
        ("cublasGetStatusName", blas_status_text as *const () as usize),
        ("cublasGetStatusString", blas_status_text as *const () as usize),
    ];
    exports.extend(IGNORED.iter().map(|name| (*name, succeed as *const () as usize)));
    exports.extend(super::driver::exports());
    exports
}
