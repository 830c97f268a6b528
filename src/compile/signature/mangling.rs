//! The little that we need to know of C++'s encoded names.

/// The plain name with its namespaces and classes: `n::k` for `_ZN1n1kIfEEvPT_`.
pub fn qualified_name(symbol: &str) -> String {
    if symbol.starts_with("_Z") { split(symbol).0.join("::") } else { symbol.into() }
}

/// The name without its namespaces and classes.
pub fn last_name(qualified: &str) -> &str {
    qualified.rsplit("::").next().unwrap_or(qualified)
}

pub fn is_template_instance(symbol: &str) -> bool {
    symbol.starts_with("_Z") && split(symbol).1.starts_with('I')
}

/// The same in every compile of a source, which the names of unnamed namespaces are not.
pub fn stable_form(symbol: &str) -> String {
    let mut stable = symbol.to_string();
    while let Some(start) = PRIVATE.iter().filter_map(|mark| stable.find(mark)).min() {
        // The name before it may end in digits too, so its length is the longest number that fits.
        let first = stable[..start].trim_end_matches(|digit: char| digit.is_ascii_digit()).len();
        let fitting =
            |at: usize| Some((at, stable[at..start].parse().ok().filter(|length| *length <= stable.len() - start)?));
        let (digits, length) = (first..start).find_map(fitting).unwrap_or((start, 1usize));
        stable.replace_range(digits..stable.ceil_char_boundary(start + length.max(1)), "?");
    }
    stable
}

/// `s`, for the symbol of a `__shared__ s` inside some kernel.
pub fn variable_name(symbol: &str) -> String {
    let mangled = symbol.starts_with("_Z").then(|| cpp_demangle::Symbol::new(symbol).ok()).flatten();
    let full = mangled.and_then(|symbol| symbol.demangle().ok());
    full.as_deref().map_or(symbol, last_name).into()
}

/// Whether a variable is declared in a function, given the stable form of its symbol and the function's symbol.
pub fn is_local_to(variable: &str, function: &str) -> bool {
    let function = stable_form(function);
    let encoding = function.strip_prefix("_Z").map_or_else(|| format!("{}{function}", function.len()), String::from);
    variable.starts_with(&format!("_ZZ{encoding}E"))
}

const PRIVATE: [&str; 2] = ["_GLOBAL__N_", "_INTERNAL_"];

/// The parts of the name, and what follows them.
fn split(symbol: &str) -> (Vec<&str>, &str) {
    let is_nested = symbol.starts_with("_ZN");
    let mut rest = symbol.trim_start_matches(['_', 'Z', 'N', 'K', 'L']);
    let mut parts = Vec::new();
    while let Some((part, after)) = counted(rest).filter(|_| is_nested || parts.is_empty()) {
        parts.extend(Some(part).filter(|part| !PRIVATE.iter().any(|mark| part.starts_with(mark))));
        rest = after.strip_prefix('L').unwrap_or(after);
    }
    (parts, rest)
}

/// Splits off a name that comes after its length.
fn counted(text: &str) -> Option<(&str, &str)> {
    let (digits, rest) = text.split_at(text.find(|digit: char| !digit.is_ascii_digit())?);
    rest.split_at_checked(digits.parse().ok()?)
}
