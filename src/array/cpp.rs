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
    super::promote::widened(dtype).name()
}

/// As [`computed`], but integers are unsigned and no narrower than `int`, so that their overflow is defined.
pub fn wrapping(dtype: DType) -> &'static str {
    match dtype.size() {
        _ if dtype.is_float() => computed(dtype),
        8 => "u64",
        _ => "u32",
    }
}

/// The code of an operation whose result is of `dtype`, with its `$` signs filled in.
pub fn expression(code: &str, dtype: DType, operands: impl Iterator<Item = String>) -> String {
    let typed = code.replace("$T", computed(dtype)).replace("$U", wrapping(dtype));
    operands.enumerate().fold(typed, |code, (number, operand)| code.replace(&format!("${number}"), &operand))
}

/// `code`, after the headers that it needs. Each of the others would add about a millisecond to its compile time.
pub fn with_headers(code: &str) -> String {
    const NEEDED_FOR: [(&str, &str); 7] = [
        ("b8", builtin_file!("bools.cuh")),
        ("f16", builtin_file!("halves.cuh")),
        ("f8e", builtin_file!("small_floats.cuh")),
        ("f8e", builtin_file!("quarters.cuh")),
        ("op::", builtin_file!("operations.cuh")),
        ("random_bits", builtin_file!("random.cuh")),
        ("auto custom", builtin_file!("constants.cuh")),
    ];
    let headers = NEEDED_FOR.into_iter().filter(|(word, _)| code.contains(word)).map(|(_, header)| header);
    [builtin_file!("types.cuh")].into_iter().chain(headers).chain([code]).collect::<Vec<_>>().join("\n")
}
