//! Changes to NVRTC's PTX before it is kept.

use super::program::SymbolInfo;
use rustc_hash::FxHashMap;

/// With `-default-device`, each constant in libcu++ becomes a variable, and the driver would allocate thousands.
pub fn without_unused_variables(ptx: &str, symbols: &[SymbolInfo]) -> String {
    fn mangled_names(text: &str) -> impl Iterator<Item = &str> {
        text.split(|it: char| !it.is_ascii_alphanumeric() && it != '_' && it != '$').filter(|it| it.starts_with("_Z"))
    }
    let mut mentions = FxHashMap::<&str, usize>::default();
    let names = mangled_names(ptx).chain(symbols.iter().map(|symbol| &*symbol.ptx_name));
    names.for_each(|name| *mentions.entry(name).or_default() += 1);
    let is_unused = |line: &str| {
        let is_variable = line.trim_start_matches(".weak ").starts_with(".global ") && line.trim_end().ends_with(';');
        let declared = line.split('=').next().filter(|_| is_variable).and_then(|head| mangled_names(head).next());
        declared.is_some_and(|name| mentions[name] == 1)
    };
    ptx.split_inclusive('\n').filter(|line| !is_unused(line)).collect()
}

/// NVRTC keeps `-maxrregcount` for its own assembler, but ours is the driver's. Launch bounds override it.
pub fn with_register_limit(ptx: String, limit: Option<u32>) -> String {
    let Some(limit) = limit else { return ptx };
    let limited = |entry: &str| match entry.split_once("\n{") {
        Some((head, body)) if head.ends_with(')') => format!("{head}\n.maxnreg {limit}\n{{{body}"),
        _ => entry.into(),
    };
    let mut pieces = ptx.split(".entry ");
    pieces.next().map(String::from).into_iter().chain(pieces.map(limited)).collect::<Vec<_>>().join(".entry ")
}
