//! Headers of our own that stand in for PyTorch's and for Thrust's algorithms, which NVRTC cannot compile.

use super::Words;
use super::headers::has_any;
use std::path::Path;

/// The compiler gets each from memory, under this folder's name.
const FOLDER: &str = "/rhai-cuda/include/";

pub struct Bundled {
    name: &'static str,
    pub text: &'static str,
    /// The CUDA headers that must come before it.
    pub needs: &'static [&'static str],
}

macro_rules! bundled {
    ($name:literal $(, $needed:literal)*) => {
        &Bundled { name: $name, text: include_str!($name), needs: &[$($needed),*] }
    };
}

pub const PYTORCH_MACROS: &Bundled = bundled!("torch/macros.h");

/// Arrays convert with the same code.
const SMALL_FLOATS: &Bundled = &Bundled {
    name: "torch/small_floats.h",
    text: include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/kernels/builtin/small_floats.cuh")),
    needs: &[],
};

const FLOAT_NAMES: [&str; 6] = ["Half", "BFloat16", "Float8_", "kHalf", "kBFloat16", "kFloat8_"];

/// A header that declares global names, which extensions often define for themselves instead.
struct Global {
    header: &'static Bundled,
    /// Parts of the names of PyTorch's headers that bring it.
    asked_for_by: &'static [&'static str],
    /// How the names that it declares begin.
    names: &'static [&'static str],
}

const GLOBALS: [Global; 2] = [
    Global {
        header: bundled!("torch/atomics.h"),
        asked_for_by: &["Atomic", "native/cuda/KernelUtils"],
        names: &["gpuAtomic", "atomicAdd", "fastAtomicAdd", "fastSpecializedAtomicAdd"],
    },
    Global {
        header: bundled!("torch/warps.h"),
        asked_for_by: &["DeviceUtils", "block_reduce"],
        names: &["WARP_SHFL", "WARP_SYNC", "WARP_BALLOT", "ACTIVE_MASK", "doLdg", "cuda_utils"],
    },
];

impl Bundled {
    pub fn path(&self) -> String {
        format!("{FOLDER}{}", self.name)
    }
}

pub fn is_pytorch(header: &str) -> bool {
    ["torch/", "ATen/", "c10/", "THC/", "TH/"].iter().any(|folder| header.starts_with(folder))
}

/// The folders that PyTorch's build adds for an extension. Their headers are the host's, and take minutes to read.
pub fn is_pytorch_folder(folder: &Path) -> bool {
    let signs =
        ["ATen/ATen.h", "torch/extension.h", "torch/torch.h", "THC/THCAtomics.cuh", "THCAtomics.cuh", "Python.h"];
    signs.iter().any(|header| folder.join(header).exists())
}

/// In the order in which they must be read. `is_free` tells whether the program leaves a name to the libraries.
pub fn needed(pytorch_headers: &[String], words: &Words, is_free: impl Fn(&str) -> bool) -> Vec<&'static Bundled> {
    let mut headers = Vec::new();
    let uses = |prefixes: &[&str]| has_any(words, prefixes, |_| true);
    if !pytorch_headers.is_empty() {
        headers.extend([PYTORCH_MACROS, bundled!("torch/basics.h")]);
        let has_limits = words.contains("numeric_limits");
        if uses(&FLOAT_NAMES) || has_limits {
            headers.extend([SMALL_FLOATS, bundled!("torch/floats.h", "cuda_fp16.h", "cuda_bf16.h")]);
        }
        headers.extend(has_limits.then_some(bundled!("torch/limits.h", "cuda/std/limits")));
        headers.extend(uses(&["PhiloxCudaState"]).then_some(bundled!("torch/random.h", "cuda/std/tuple")));
        headers.extend(uses(&["c10::complex"]).then_some(bundled!("torch/complex.h", "cuda/std/complex")));
        for Global { header, asked_for_by, names } in &GLOBALS {
            let is_asked_for = pytorch_headers.iter().any(|it| asked_for_by.iter().any(|part| it.contains(part)));
            let has_own = has_any(words, names, |name| !is_free(name));
            headers.extend((uses(names) && (is_asked_for || !has_own)).then_some(*header));
        }
    }
    let names_from_thrust =
        |name| words.contains(&format!("thrust::{name}")) || (words.contains("thrust::") && words.contains(name));
    if ["seq", "device", "cuda", "device_ptr", "device_pointer_cast"].into_iter().any(names_from_thrust) {
        headers.push(bundled!("thrust/algorithms.h", "thrust/pair.h"));
    }
    headers
}
