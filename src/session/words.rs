//! The words of the two languages, for completion and colour.

use crate::script::glossary;

pub const KEYWORDS: [&str; 23] = [
    "let", "const", "fn", "if", "else", "switch", "for", "in", "while", "loop", "do", "until", "break", "continue",
    "return", "throw", "try", "catch", "import", "export", "as", "true", "false",
];

const CPP_KEYWORDS: &str = "auto bool char class const constexpr double enum extern float half inline int long namespace \
    nullptr short signed size_t sizeof static static_assert struct template typedef typename union unsigned using void \
    volatile";

const CUDA_LIBRARY: &str = "dim3 float2 float4 int2 int4 half2 make_float2 make_float4 make_int2 make_int4 int32_t \
    uint32_t int64_t uint64_t uint8_t __half __nv_bfloat16 __float2half __half2float __expf __logf __fdividef __clz \
    printf assert min max fminf fmaxf fabsf fmaf sqrtf rsqrtf expf exp2f logf log2f powf sinf cosf tanhf floorf ceilf";

/// CUDA spells its own names with underscores or capitals, which the glossary's terms have not.
pub fn cuda_names() -> impl Iterator<Item = &'static str> {
    let names = glossary::names().filter(|name| name.starts_with("__") || name.contains(char::is_uppercase));
    names.chain(CPP_KEYWORDS.split_whitespace()).chain(CUDA_LIBRARY.split_whitespace())
}

/// The variables that place a thread in its launch.
pub fn is_index_variable(name: &str) -> bool {
    matches!(name, "threadIdx" | "blockIdx" | "blockDim" | "gridDim")
}

pub fn is_cuda_keyword(word: &str) -> bool {
    word.starts_with("__") || is_index_variable(word) || CPP_KEYWORDS.split_whitespace().any(|it| it == word)
}
