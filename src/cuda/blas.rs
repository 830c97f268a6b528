//! Matrix products through cuBLAS, always in the precision of their type or better.
#![allow(unsafe_code)]

use super::context::Context;
use super::library::{call, symbol};
use crate::base::{DType, Error, ErrorKind, Result};
use crate::device::{Gemm, GemmOperand};
use crate::fail;
use cudarc::cublas::sys::{self, cublasComputeType_t::*, cublasOperation_t::*, cudaDataType_t::*};
use libloading::Library;
use std::ffi::c_void;
use std::path::Path;
use std::ptr::without_provenance_mut as pointer;

/// Calls a function of the library. The caller states why its arguments are sound.
macro_rules! cublas {
    ($library:expr, $function:ident($($argument:expr),* $(,)?)) => {{
        let missing = || Error::new(ErrorKind::Device, concat!("cuBLAS lacks ", stringify!($function)));
        let address = symbol::<usize>($library, stringify!($function)).ok_or_else(missing);
        call!(address, sys::$function, $($argument),*).and_then(check)
    }};
}

pub struct Blas {
    /// Never unloaded, since it has registered its kernels with the driver.
    library: &'static Library,
    handle: sys::cublasHandle_t,
}

fn check(status: sys::cublasStatus_t) -> Result<()> {
    match status {
        sys::cublasStatus_t::CUBLAS_STATUS_SUCCESS => Ok(()),
        sys::cublasStatus_t::CUBLAS_STATUS_ALLOC_FAILED => fail!(OutOfMemory, "cuBLAS ran out of GPU memory"),
        _ => fail!(Device, "cuBLAS failed with {status:?}"),
    }
}

impl Blas {
    pub fn open(path: &Path, context: &Context) -> Result<Self> {
        // SAFETY: loading cuBLAS runs only its own initialisers.
        let library = unsafe { Library::new(path) }
            .map_err(|error| Error::new(ErrorKind::Device, format!("cannot load {}: {error}", path.display())))?;
        let (library, mut handle) = (&*Box::leak(Box::new(library)), std::ptr::null_mut());
        // SAFETY: the pointer is to a live handle.
        unsafe { cublas!(library, cublasCreate_v2(&mut handle)) }?;
        let blas = Self { library, handle };
        // SAFETY: the handle and the stream are live.
        unsafe {
            cublas!(library, cublasSetStream_v2(handle, context.stream.cast()))?;
            let full_sums = sys::cublasMath_t::CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
            cublas!(library, cublasSetMathMode(handle, full_sums))?;
        }
        Ok(blas)
    }

    /// cuBLAS is column-major, so this asks for the transpose: `cᵀ = bᵀ × aᵀ`.
    pub fn multiply(&self, gemm: &Gemm) -> Result<()> {
        static SINGLE: [f32; 2] = [1.0, 0.0];
        static DOUBLE: [f64; 2] = [1.0, 0.0];
        let single = SINGLE.each_ref().map(|factor| std::ptr::from_ref(factor).cast::<c_void>());
        let double = DOUBLE.each_ref().map(|factor| std::ptr::from_ref(factor).cast::<c_void>());
        let (element, compute, [alpha, beta]) = match gemm.dtype {
            DType::F16 => (CUDA_R_16F, CUBLAS_COMPUTE_32F, single),
            DType::BF16 => (CUDA_R_16BF, CUBLAS_COMPUTE_32F, single),
            DType::F32 => (CUDA_R_32F, CUBLAS_COMPUTE_32F, single),
            DType::F64 => (CUDA_R_64F, CUBLAS_COMPUTE_64F, double),
            other => fail!(DType, "cuBLAS does not multiply {other} matrices"),
        };
        let product = if gemm.product == DType::F32 { CUDA_R_32F } else { element };
        let int = |size: u64| {
            i32::try_from(size).map_err(|_| Error::new(ErrorKind::Shape, format!("{size} is too long for cuBLAS")))
        };
        let operation = |operand: GemmOperand| if operand.transposed { CUBLAS_OP_T } else { CUBLAS_OP_N };
        let Gemm { a, b, m, n, k, .. } = *gemm;
        let [rows, columns, depth, a_stride, b_stride, batches] =
            [m, n, k, a.leading_stride, b.leading_stride, gemm.batches].map(int);
        let (rows, columns, depth, a_stride, b_stride) = (rows?, columns?, depth?, a_stride?, b_stride?);
        let [a_start, b_start, c_start] =
            [a.address, b.address, gemm.c].map(|address| pointer::<c_void>(address as usize));
        let (handle, algorithm) = (self.handle, sys::cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT);
        // SAFETY: the handle is live, the factors are static, and the rest are device addresses.
        #[rustfmt::skip]
        let queued = unsafe {
            match batches? {
                // cuBLAS has quicker kernels for a single product.
                1 => cublas!(self.library, cublasGemmEx(
                    handle, operation(b), operation(a), columns, rows, depth, alpha,
                    b_start, element, b_stride,
                    a_start, element, a_stride,
                    beta, c_start, product, columns,
                    compute, algorithm,
                )),
                batches => cublas!(self.library, cublasGemmStridedBatchedEx(
                    handle, operation(b), operation(a), columns, rows, depth, alpha,
                    b_start, element, b_stride, b.batch_stride as i64,
                    a_start, element, a_stride, a.batch_stride as i64,
                    beta, c_start, product, columns, (m * n) as i64,
                    batches, compute, algorithm,
                )),
            }
        };
        queued
    }
}

impl Drop for Blas {
    fn drop(&mut self) {
        // SAFETY: this is the handle's only owner.
        let _ = unsafe { cublas!(self.library, cublasDestroy_v2(self.handle)) };
    }
}
