//! Kernels' parameters, from the C that cicc lowers device code to. There each kernel has its mangled name and each
//! template its arguments. The host's DWARF has only the stubs' made-up names.

use crate::base::DType;
use crate::cpp::brackets::Brackets;
use crate::cpp::lexer::{Token, text_at, tokenize};
use crate::cpp::words::{is_class_key, is_free_name, is_qualifier};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Parameter {
    /// Empty if it has none.
    pub name: String,
    /// What it points at, if it is a pointer to numbers, or to vectors or arrays of them.
    pub pointee: Option<DType>,
    /// For every pointer to data, the size of what it points at. 0 for `void` and for structs.
    pub pointee_bytes: Option<u32>,
}

/// The words of each typedef's type.
type Typedefs<'a> = FxHashMap<&'a str, &'a str>;

/// By the kernels' names in the PTX.
pub fn read(lowered: &str) -> Vec<(String, Vec<Parameter>)> {
    // A line marker's path may have any character.
    let lowered = &*lowered.split_inclusive('\n').filter(|line| !line.starts_with('#')).collect::<String>();
    let typedefs = lowered.lines().filter_map(|line| line.strip_prefix("typedef ")?.strip_suffix(';'));
    let typedefs: Typedefs = typedefs
        .filter_map(|line| line.rsplit_once([' ', '*']).map(|(_, name)| (name, &line[..line.len() - name.len()])))
        .collect();
    let definition = |(start, _): (usize, &str)| {
        let rest = &lowered[start..];
        let head = &rest[..rest.find([';', '{']).filter(|&end| rest[end..].starts_with('{'))?];
        let tokens = tokenize(head);
        let brackets = Brackets::new(&tokens);
        let open = (1..tokens.len()).find(|&at| brackets.closer(at) == Some(tokens.len() - 1))?;
        let declarations = brackets.list(open + 1, tokens.len() - 1);
        let declarations = declarations.iter().filter(|tokens| tokens.len() > 1);
        Some((tokens[open - 1].to_string(), declarations.map(|tokens| parameter(tokens, &typedefs)).collect()))
    };
    lowered.match_indices("__global__").filter_map(definition).collect()
}

fn parameter(tokens: &[Token], typedefs: &Typedefs) -> Parameter {
    // One that the kernel assigns to is spelled `__val_param(name)`.
    let wrapper = tokens.iter().position(|token| token.is("__val_param"));
    let is_kept = |at: &usize| wrapper.is_none_or(|start| ![start, start + 1, start + 3].contains(at));
    let tokens: Vec<_> = (0..tokens.len()).filter(is_kept).map(|at| tokens[at].clone()).collect();
    // In `int (*rows)[4]` and `void (*f)(int)`, the name ends the first parentheses.
    let end = tokens.iter().position(|token| token.is(")")).unwrap_or(tokens.len());
    let at = tokens[..end].iter().rposition(is_free_name).unwrap_or(0);
    let name = Some(tokens[at].to_string()).filter(|name| !name.starts_with("__T")).unwrap_or_default();
    let mut words = Vec::new();
    spell_out(&tokens[..at], typedefs, 0, &mut words);
    let stars = words.extract_if(.., |word| word == "*").count();
    let is_pointer = stars > 0 && text_at(&tokens, end + 1) != "(";
    let numbers = number_type(&words).filter(|_| is_pointer && stars == 1);
    let element = if stars > 1 { 8 } else { numbers.map_or(0, |(dtype, count)| dtype.size() as u32 * count) };
    let lengths = tokens[end..].iter().filter_map(|token| token.parse().ok());
    let pointee_bytes = is_pointer.then(|| lengths.fold(element, u32::saturating_mul));
    Parameter { name, pointee: numbers.map(|(dtype, _)| dtype), pointee_bytes }
}

fn spell_out(tokens: &[Token], typedefs: &Typedefs, depth: usize, words: &mut Vec<String>) {
    for (at, token) in tokens.iter().enumerate() {
        let is_tag = at > 0 && is_class_key(&tokens[at - 1]);
        match typedefs.get(&**token).filter(|_| depth < 32 && !is_tag && !token.is("__nv_bool")) {
            Some(meaning) => spell_out(&tokenize(meaning), typedefs, depth + 1, words),
            None if is_qualifier(token) || is_class_key(token) || token.is("(") => {}
            None => words.push(token.to_string()),
        }
    }
}

/// With the number of them in a vector.
fn number_type(words: &[String]) -> Option<(DType, u32)> {
    use DType::*;
    let is_unsigned = words.iter().any(|word| word == "unsigned");
    let word = words.iter().map(String::as_str).find(|word| !matches!(*word, "signed" | "unsigned"));
    let scalar = word.unwrap_or("int");
    // `float4`, `uchar3`, `double4_32a`.
    let vector = scalar.split('_').next().and_then(|name| name.strip_suffix(['1', '2', '3', '4']));
    let (name, is_unsigned) = match vector {
        Some(name) => name.strip_prefix('u').map_or((name, false), |name| (name, true)),
        None => (scalar, is_unsigned),
    };
    let [signed, unsigned] = match name {
        "__nv_bool" => [Bool; 2],
        "char" => [I8, U8],
        "short" => [I16, U16],
        "int" => [I32, U32],
        "long" | "longlong" if !words.iter().any(|word| word == "double") => [I64, U64],
        "__half" | "__half2" => [F16; 2],
        "__nv_bfloat16" | "__nv_bfloat162" => [BF16; 2],
        "float" => [F32; 2],
        "double" => [F64; 2],
        _ => return None,
    };
    let is_pair = matches!(name, "__half2" | "__nv_bfloat162");
    let count = vector.and_then(|name| scalar[name.len()..][..1].parse().ok()).unwrap_or(1 + u32::from(is_pair));
    (!words.is_empty()).then_some((if is_unsigned { unsigned } else { signed }, count))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parameters_have_their_names_and_what_they_point_at() {
        let lowered = "typedef unsigned uint;\ntypedef struct __half half;\ntypedef float *floats;\n\
            __global__ __var_used__ extern void k(uint *, int);\n\
            __launch_bounds__(256) __global__ __var_used__ void k(\n# 3 \"a;{.cu\"\n\
            uint *__val_param(a), const half *__restrict__ b, floats c, struct uchar4 *d, double (*e)[3], int **f,\n\
            struct P *g, void (*h)(int, int), long long i, unsigned __T1){}";
        let show =
            |it: &Parameter| format!("{} {} {:?}", it.name, it.pointee.map_or("-", DType::name), it.pointee_bytes);
        let [(name, parameters)] = &read(lowered)[..] else { panic!("there is one kernel") };
        let expected = "a u32 Some(4), b f16 Some(2), c f32 Some(4), d u8 Some(4), e f64 Some(24), f - Some(8), \
            g - Some(0), h - None, i - None,  - None";
        assert_eq!((name.as_str(), parameters.iter().map(show).collect::<Vec<_>>().join(", ")), ("k", expected.into()));
    }
}
