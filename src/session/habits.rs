//! Hints for what C and Python programmers write out of habit.

use super::lexer::{self, Kind, Token};

const C_TYPES: [&str; 13] =
    ["int", "float", "double", "auto", "long", "unsigned", "size_t", "bool", "char", "short", "half", "dim3", "var"];

/// What to write in place of a function or variable that only another language has.
pub fn for_name(name: &str) -> Option<&'static str> {
    Some(match name {
        "cudaDeviceSynchronize" | "cudaStreamSynchronize" => "to wait for the device, call synchronize()",
        "printf" | "println" | "puts" | "console" | "cout" => "print with print(`x is ${x}`)",
        "cudaMalloc" | "cudaMallocManaged" | "malloc" => "make an array with zeros(n) or empty(n, \"i32\")",
        "cudaMemcpy" | "cpu" | "numpy" | "tolist" | "to_list" | "list" => {
            "gpu(list) uploads a list, and a.to_array() downloads one"
        }
        "cudaFree" | "free" | "del" => "an array is freed with its last handle, so `a = ();` frees it",
        "array" | "asarray" | "tensor" | "cuda" => "gpu([1, 2, 3]) makes an array from a list",
        "dim3" => "a grid or block is a number or a list, such as [16, 16]",
        "np" | "cp" | "torch" | "math" => "functions need no prefix: write zeros(3) or sqrt(x)",
        "var" => "`var` is called variance",
        "index_add" | "index_add_" | "scatter_add" | "scatter_add_" => "write a.add_at(indices, values)",
        "bincount" => "count with zeros(n, \"i64\").add_at(indices, 1)",
        "gather" | "take_along_axis" => "index each axis, as in m[[arange(m.len).expand_dims(1), columns]]",
        "flip" => "a.every(-1, axis) reverses an axis",
        "relu" => "write maximum(a, 0)",
        "clamp" => "write clip(a, low, high)",
        "unsqueeze" => "write a.expand_dims(axis)",
        "permute" | "swapaxes" => "write a.transpose([1, 0, 2]) or a.transpose(0, 1)",
        "cat" | "concatenate" | "hstack" | "vstack" => "write concat([a, b], axis)",
        "clone" | "contiguous" => "write a.copy()",
        "outer" => "write a.expand_dims(1) * b",
        "diff" => "write a[1..] - a[..-1]",
        "str" => "write to_string(x) or `${x}`",
        "int" | "float" | "double" => "convert a number with to_int or to_float, and an array with .astype(\"f32\")",
        "type" | "typeof" => "type_of(x) names a value's type, and a.dtype an array's elements",
        "time" | "clock" => "time work with bench(|| work), or with timestamp() and .elapsed",
        "True" | "False" => "write true and false",
        "None" | "null" | "nil" | "NULL" | "nullptr" => "() stands for nothing, and for a null pointer",
        "pi" | "PI" | "M_PI" => "write PI()",
        "threadIdx" | "blockIdx" | "blockDim" | "gridDim" => "that exists only inside a __global__ function",
        "quit" | "exit" | "q" => "leave with :quit, Ctrl-D or exit()",
        "help" => "write help(), help(\"zeros\") or, at the prompt, :help",
        _ if name.parse::<crate::base::DType>().is_ok() => "an element type is a string, such as \"f32\"",
        _ => return None,
    })
}

/// What to write in place of another language's syntax on a line that Rhai refused.
pub fn for_line(line: &str) -> Option<&'static str> {
    let tokens = lexer::code(line);
    let words: Vec<&str> = tokens.iter().map(|token| token.text).collect();
    for_opening(&words)
        .or_else(|| in_brackets(&tokens))
        .or_else(|| (0..tokens.len()).find_map(|at| for_token(&tokens[at]).or_else(|| for_sequence(&words[at..]))))
}

fn for_opening(words: &[&str]) -> Option<&'static str> {
    let is_name = |word: &str| word.starts_with(lexer::is_word_character);
    Some(match words {
        ["def", ..] => "define a function with fn name(x) { … }",
        [">", ">", ">", ..] => "leave out the >>>, which is only the prompt",
        ["#", "include" | "define" | "pragma", ..] | ["__global__" | "__device__", ..] => {
            "a script is Rhai: load CUDA C++ with kernel(\"file.cu\"), or quote it as in kernel(`…`)"
        }
        ["#", next, ..] if *next != "{" => "a comment starts with //",
        ["import" | "from", name, ..] if is_name(name) => {
            "our functions need no import; a script is imported with import \"file\" as name;"
        }
        ["let", "mut", ..] => "every `let` variable can change: leave out `mut`",
        ["let", _, ":", ..] => "variables have no declared type: write let x = 1;",
        [kind, name, ..] if C_TYPES.contains(kind) && (is_name(name) || *name == "*") => {
            "declare a variable with let, as in let n = 256;"
        }
        ["for" | "if" | "while" | "else" | "try", .., ":"] => "a block goes in braces, as in if x > 0 { … }",
        ["print", value, ..] if *value != "(" => "print needs parentheses: print(x)",
        _ => return None,
    })
}

pub fn for_token(token: &Token) -> Option<&'static str> {
    let is_decimal = token.kind == Kind::Number && !token.text.starts_with("0x");
    Some(match token.text {
        number if is_decimal && number.ends_with(['f', 'F', 'u', 'U', 'l', 'L']) => {
            "numbers take no suffix: write 1.0, not 1.0f; a kernel's parameter converts it"
        }
        text if text.starts_with('\'') && text.chars().count() > 3 && !text.contains('\\') => {
            "a string goes in double quotes"
        }
        "“" | "”" | "‘" | "’" => "that is a typographic quote, as word processors write: use a plain \"",
        "−" | "–" | "—" => "that is a typographic dash: use a plain -",
        "\u{fffd}" | "\0" => "the file is not in UTF-8, nor in UTF-16 with a byte-order mark: save it as UTF-8",
        "and" | "or" | "not" => "write &&, || and !; for arrays, &, | and !",
        "elif" => "write else if",
        "lambda" => "a closure is written |x| x + 1",
        "@" => "multiply matrices with matmul(a, b)",
        "?" => "choose a value with if c { a } else { b }, or for arrays with where(c, a, b)",
        "~" => "negate a mask with !",
        _ => return None,
    })
}

fn for_sequence(words: &[&str]) -> Option<&'static str> {
    Some(match words {
        ["for", "(", rest @ ..] if rest.contains(&";") => "a counting loop is written for i in 0..n { … }",
        ["+", "+", ..] | ["-", "-", ..] => "write i += 1 or i -= 1",
        ["f", text, ..] if text.starts_with('"') => "put values into a string with backticks: `x is ${x}`",
        ["(", kind, ")", ..] if C_TYPES.contains(kind) => return for_name("int"),
        ["(" | "," | "=", "&", ..] => "there is no address-of: pass the array itself, or a slice such as a[4..]",
        ["(" | "," | "=", "{", _, ":", ..] => "a map starts with #, as in #{name: 1}",
        ["(" | "," | "=", "{", _, ",", ..] => "a list goes in square brackets, as in [1, 2, 3]",
        ["(" | "," | "=", "(", _, ",", ..] => "there are no tuples: write a list, as in zeros([2, 3])",
        ["(" | "," | "=" | "*" | "+" | "-", ".", _, ..] => "a float starts with a digit: write 0.5",
        ["(" | ",", _, "=", value, ..] if *value != "=" => {
            "arguments have no names: pass options as a map, as in sum(m, #{axis: 1})"
        }
        [">", "<", "<", "<", ..] => "give template arguments with k.instance(\"float\", 4)<<<grid, block>>>(…)",
        _ => return None,
    })
}

/// `a[1, 2]` and `a[1:3]`.
fn in_brackets(tokens: &[Token]) -> Option<&'static str> {
    let is_index = |at: &usize| {
        let before = &tokens[at - 1];
        tokens[*at].text == "["
            && before.end() == tokens[*at].start
            && (before.kind == Kind::Word || before.nesting() < 0)
    };
    (1..tokens.len()).filter(is_index).find_map(|open| {
        let mut depth = 0;
        let depths = tokens[open..].iter().map(|token| {
            depth += token.nesting();
            (depth, token.text)
        });
        depths.take_while(|(depth, _)| *depth > 0).find_map(|token| match token {
            (1, ",") => Some("index several axes with a[1][2] or a[[1, 2]]"),
            (1, ":") => Some("a slice is written a[1..3], a[2..] or, on several axes, m[[1..3, 0..]]"),
            _ => None,
        })
    })
}
