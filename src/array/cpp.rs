//! The C++ side of the element types, and the headers that define it.

use crate::base::DType;

/// The text of a file in `kernels/builtin/`.
macro_rules! builtin_file {
    ($name:literal) => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/kernels/builtin/", $name))
    };
}
pub(super) use builtin_file;

/// The type of an element in memory.
pub fn stored(dtype: DType) -> &'static str {
    if dtype == DType::Bool { "b8" } else { dtype.name() }
}

/// The type that an element is computed in.
pub fn computed(dtype: DType) -> &'static str {
    match dtype {
        DType::F16 | DType::BF16 => "f32",
        _ => dtype.name(),
    }
}

/// As [`computed`], but integers are unsigned and no narrower than `int`, so that their overflow is defined.
pub fn wrapping(dtype: DType) -> &'static str {
    match dtype.size() {
        _ if dtype.is_float() => computed(dtype),
        8 => "u64",
        _ => "u32",
    }
}

/// `code`, after the headers that it needs.
pub fn with_headers(code: &str) -> String {
    let if_named = |name: &str, header: &'static str| if code.contains(name) { header } else { "" };
    let halves = if_named("f16", builtin_file!("halves.cuh"));
    let random = if_named("random_bits", builtin_file!("random.cuh"));
    [builtin_file!("types.cuh"), halves, builtin_file!("operations.cuh"), random, code].join("\n")
}
