//! The names that nvcc's users take for granted: macros, C's types, and the namespace `std`.

use super::Words;
use rustc_hash::FxHashMap;
use std::sync::LazyLock;

/// Each line of the header by the name that it declares.
static STAND_INS: LazyLock<FxHashMap<String, &str>> =
    LazyLock::new(|| include_str!("stand_ins.h").lines().filter_map(|line| Some((declared_by(line)?, line))).collect());

/// What `std` has of the global namespace, besides the stand-in types. Each also has its form that ends in `f`.
const MATHEMATICS: &str = "acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp2 expm1 \
    fabs fdim floor fma fmax fmin fmod frexp hypot ilogb ldexp lgamma llrint llround log log10 log1p log2 logb lrint \
    lround modf nan nearbyint nextafter pow remainder remquo rint round scalbn sin sinh sqrt tan tanh tgamma trunc";
const OTHER_GLOBALS: &str =
    "abs labs llabs isfinite isinf isnan signbit clock clock_t printf malloc free memcpy memset";

const CONCEPTS: &str = "integral signed_integral unsigned_integral floating_point same_as convertible_to invocable";

/// Functions that `using namespace std` brings in, and that the global namespace has no form of.
const ONLY_IN_STD: &str = "swap clamp gcd make_pair make_tuple tie";

/// Names of `std` or `thrust` that libcu++ has too, under its headers. The forms that end in `_t` and `_v` are implied.
const IN_LIBCUDACXX: [(&str, &str); 13] = [
    ("limits", "numeric_limits"),
    (
        "type_traits",
        "is_same is_void is_integral is_floating_point is_arithmetic is_signed is_unsigned is_pointer is_reference \
         is_array is_enum is_class is_const is_empty is_scalar is_fundamental is_base_of is_convertible \
         is_constructible is_default_constructible is_invocable is_pod is_trivial is_trivially_copyable is_standard_layout \
         is_lvalue_reference is_rvalue_reference add_const add_pointer add_lvalue_reference remove_const \
         remove_volatile remove_cv remove_cvref remove_reference remove_pointer remove_extent make_signed make_unsigned conditional enable_if decay common_type underlying_type void_t \
         integral_constant bool_constant true_type false_type conjunction disjunction negation alignment_of \
         invoke_result aligned_storage extent rank",
    ),
    (
        "utility",
        "pair make_pair declval exchange index_sequence integer_sequence make_index_sequence make_integer_sequence",
    ),
    ("tuple", "tuple make_tuple tuple_cat forward_as_tuple tie get tuple_size tuple_element apply"),
    ("array", "array"),
    ("complex", "complex conj polar arg norm real imag"),
    ("functional", "plus minus multiplies divides negate less greater less_equal greater_equal equal_to invoke"),
    ("cstddef", "byte max_align_t"),
    ("bit", "bit_cast popcount countl_zero countr_zero has_single_bit bit_ceil bit_floor bit_width rotl rotr"),
    ("optional", "optional nullopt"),
    ("span", "span"),
    ("variant", "variant visit holds_alternative monostate"),
    ("concepts", CONCEPTS),
];

fn declared_by(line: &str) -> Option<String> {
    let last_word = |text: &str| text.rsplit(' ').next().map(String::from);
    match line.split_once(' ')? {
        ("#define", rest) => rest.split([' ', '(']).next().map(String::from),
        ("typedef", rest) => last_word(rest.strip_suffix(';')?),
        ("constexpr", rest) => last_word(rest.split_once('(')?.0),
        ("namespace", rest) => {
            let name = match rest.split_once("struct ") {
                Some((_, from_name)) => from_name.split(' ').next()?.into(),
                None => last_word(rest.split_once('(')?.0)?,
            };
            Some(format!("{}::{name}", rest.split(' ').next()?))
        }
        _ => None,
    }
}

/// Whether the compiler defines a macro. `None` where that depends on its version, the target or the headers.
pub fn is_predefined(name: &str) -> Option<bool> {
    const ALWAYS: &str = "__CUDACC__ __CUDACC_RTC__ __CUDA_ARCH__ __cplusplus __LP64__ __host__ __device__ __global__ \
        __forceinline__ CUDART_VERSION NULL assert";
    const NEVER: &str = "_WIN32 _WIN64 __WIN32__ _MSC_VER __APPLE__ __MACOSX __CYGWIN__ __MINGW32__ __QNX__ __ANDROID__ \
        __HIPCC__ __HIP__ __HIP_PLATFORM_AMD__ __HIP_PLATFORM_HCC__ __clang__ __INTELLISENSE__ _OPENMP _DEBUG";
    const LIBRARY_PREFIXES: [&str; 8] = ["_", "CU", "cuda", "CCCL", "LIBCUDACXX", "THRUST", "NV", "defined"];
    if lists(ALWAYS, name) || STAND_INS.get(name).is_some_and(|line| line.starts_with('#')) {
        return Some(true);
    }
    (lists(NEVER, name) || !LIBRARY_PREFIXES.iter().any(|prefix| name.starts_with(prefix))).then_some(false)
}

/// The value of `__cplusplus` for a standard such as `c++17`.
pub fn standard_date(standard: &str) -> Option<&'static str> {
    let dates = [("c++11", "201103L"), ("c++14", "201402L"), ("c++17", "201703L"), ("c++20", "202002L")];
    dates.into_iter().find(|(name, _)| *name == standard).map(|(_, date)| date)
}

/// Whether a macro is neither the compiler's nor a platform's.
pub fn could_be_users(name: &str) -> bool {
    is_predefined(name) == Some(false)
        && !name.starts_with('_')
        && !matches!(name, "WIN32" | "WIN64" | "true" | "false")
}

/// Whether a macro configures CUDA's headers, and so must come before them.
pub fn is_setting(name: &str) -> bool {
    let prefixes = ["CG_", "CUDA_NO_", "CUB_", "CCCL_", "LIBCUDACXX_", "THRUST_", "CUTE_", "CUTLASS_", "QUALIFIERS"];
    prefixes.iter().any(|prefix| name.trim_start_matches('_').starts_with(prefix))
}

pub fn is_namespace(name: &str) -> bool {
    matches!(name, "std" | "cuda" | "cub" | "thrust" | "nvcuda" | "cooperative_groups")
        || matches!(name, "cute" | "cutlass" | "at" | "c10" | "torch")
}

pub fn is_concept(name: &str) -> bool {
    lists(CONCEPTS, name)
}

pub fn is_only_in_std(name: &str) -> bool {
    lists(ONLY_IN_STD, name)
}

fn lists(list: &str, name: &str) -> bool {
    list.split_whitespace().any(|listed| listed == name)
}

/// The lines that declare what the program uses, unless `is_free` says that it has its own.
pub fn stand_ins(words: &Words, is_free: impl Fn(&str) -> bool) -> Vec<String> {
    let mut lines = Vec::new();
    for word in words {
        match (STAND_INS.get(word), word.strip_prefix("std::")) {
            (Some(line), _) if line.starts_with('#') && is_free(word) => lines.push(format!("#undef {word}\n{line}")),
            (Some(line), _) if is_free(word) => lines.push(line.to_string()),
            (None, Some(name)) => {
                let is_mathematical =
                    [name, name.strip_suffix('f').unwrap_or(name)].iter().any(|it| lists(MATHEMATICS, it));
                let line = match STAND_INS.get(name).filter(|line| line.starts_with("typedef")) {
                    Some(typedef) => Some(typedef.to_string()),
                    None => (is_mathematical || lists(OTHER_GLOBALS, name)).then(|| format!("using ::{name};")),
                };
                lines.extend(line.map(|line| format!("namespace std {{ {line} }}")));
            }
            _ => {}
        }
    }
    lines
}

/// The overloads of `<cmath>` that take integers or mixed types, as `pow(2, n)` does, and compute in `double`.
pub fn mixed_mathematics(words: &Words, is_free: impl Fn(&str) -> bool) -> Vec<String> {
    const BINARY: &str = "atan2 copysign fdim fmax fmin fmod hypot nextafter pow remainder";
    const NUMBERS: &str = "bool,char,signed char,unsigned char,short,unsigned short,int,unsigned,long,unsigned long,\
        long long,unsigned long long,float,double";
    // libcu++ has such overloads of its own, and these bring them into scope.
    if ["cuda::", "std::complex", "thrust::complex"].into_iter().any(|word| words.contains(word)) {
        return Vec::new();
    }
    let overload = |name: &str| {
        let (types, parameters, arguments) = match name {
            "modf" | "nan" | "remquo" => return None,
            "fma" => ("ABC", "A a, B b, C c", "double(a), double(b), double(c)"),
            "ldexp" | "scalbn" => ("A", "A a, int b", "double(a), b"),
            "frexp" => ("A", "A a, int* b", "double(a), b"),
            _ if lists(BINARY, name) => ("AB", "A a, B b", "double(a), double(b)"),
            _ => ("A", "A a", "double(a)"),
        };
        let types: Vec<_> = types.chars().map(|it| format!("class {it}, int = __is_number<{it}>::yes")).collect();
        let result = format!("decltype({name}({arguments}))");
        Some(format!(
            "template <{}> inline auto {name}({parameters}) -> {result} {{ return {name}({arguments}); }}",
            types.join(", ")
        ))
    };
    let names = MATHEMATICS.split_whitespace().chain(["isfinite", "isinf", "isnan", "signbit"]);
    let mut lines: Vec<_> = names.filter(|&name| words.contains(name) && is_free(name)).filter_map(overload).collect();
    if !lines.is_empty() {
        let number = |name| format!("template <> struct __is_number<{name}> {{ enum {{ yes }}; }};");
        let numbers: String = NUMBERS.split(',').map(number).collect();
        lines.insert(0, format!("template <class> struct __is_number {{}}; {numbers}"));
    }
    lines
}

/// The headers to include, and the lines that bring their names into `std` and `thrust`.
pub fn borrow_from_libcudacxx(words: &Words) -> (Vec<String>, Vec<String>) {
    let (mut headers, mut lines) = (Words::new(), Vec::new());
    let has_complex = |space: &str| words.contains(&format!("{space}::complex"));
    for (space, name) in words.iter().filter_map(|word| word.split_once("::")) {
        let stem = name.strip_suffix("_t").or(name.strip_suffix("_v")).unwrap_or(name);

        let listed = IN_LIBCUDACXX.iter().find(|(_, names)| lists(names, name) || lists(names, stem));
        let is_complex_function = has_complex(space) && (name == "abs" || lists(MATHEMATICS, name));
        let header = listed.map(|(header, _)| *header).or(is_complex_function.then_some("complex"));
        // Thrust's own complex numbers need the host's headers.
        if let Some(header) = header.filter(|header| space == "std" || (space == "thrust" && *header == "complex")) {
            headers.insert(format!("cuda/std/{header}"));
            lines.push(format!("namespace {space} {{ using ::cuda::std::{name}; }}"));
        }
    }
    (headers.into_iter().collect(), lines)
}
