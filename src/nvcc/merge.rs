//! Linking PTX modules into one, as text. nvlink works on machine code, which neither the guards nor the emulator take.

use crate::base::{Error, ErrorKind, Result};
use rustc_hash::{FxHashMap, FxHashSet};

/// The functions that the driver and the emulator supply.
const SYSTEM_CALLS: [&str; 4] = ["vprintf", "malloc", "free", "__assertfail"];

/// A top-level statement of a module.
struct Statement<'a> {
    text: &'a str,
    /// What it declares, if anything.
    name: &'a str,
}

impl<'a> Statement<'a> {
    fn new(text: &'a str) -> Self {
        let mut words = text.split(|character| !is_name_character(character) && character != '.');
        let is_name = |word: &&str| word.starts_with(|it: char| !it.is_ascii_digit() && it != '.');
        Self { text, name: words.find(|word| is_name(word) && !word.starts_with("func_retval")).unwrap_or_default() }
    }

    fn directive(&self) -> &'a str {
        self.text.split_whitespace().next().unwrap_or_default()
    }

    fn head(&self) -> &'a str {
        self.text.split(['{', '=']).next().unwrap_or_default()
    }

    fn is_function(&self) -> bool {
        self.head().split_whitespace().take(2).any(|word| word == ".func" || word == ".entry")
    }

    fn is_symbol(&self) -> bool {
        !matches!(self.directive(), ".version" | ".target" | ".address_size" | ".file" | ".section" | ".pragma")
    }

    fn is_private(&self) -> bool {
        self.is_symbol() && !matches!(self.directive(), ".visible" | ".extern" | ".weak" | ".common")
    }

    fn is_definition(&self) -> bool {
        self.is_symbol() && self.directive() != ".extern" && (!self.is_function() || self.text.ends_with('}'))
    }
}

fn is_name_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '$' | '%')
}

fn statements(ptx: &str) -> Vec<Statement<'_>> {
    let (mut found, mut start, mut end, mut depth) = (Vec::new(), None, 0, 0);
    for line in ptx.split_inclusive('\n') {
        let is_file = line.trim_start().starts_with(".file");
        let code = if is_file { line } else { line.split("//").next().unwrap_or(line) }.trim_end();
        if !code.is_empty() {
            let text = ptx[*start.get_or_insert(end)..end + code.len()].trim_start();
            depth += if is_file { 0 } else { code.matches('{').count() as isize - code.matches('}').count() as isize };
            let is_one_line = is_file || [".version", ".target", ".address_size"].iter().any(|it| code.starts_with(it));
            if depth == 0 && (is_one_line || code.ends_with([';', '}'])) {
                found.push(Statement::new(text));
                start = None;
            }
        }
        end += line.len();
    }
    found
}

/// The functions and variables that a module uses and that nothing in it defines.
pub fn unresolved(ptx: &str) -> Vec<&str> {
    let is_open = |it: &Statement| it.directive() == ".extern" && !it.head().contains(".shared");
    let names = statements(ptx).into_iter().filter(is_open).map(|statement| statement.name);
    names.filter(|name| !SYSTEM_CALLS.contains(name) && !name.starts_with("__cuda_syscall")).collect()
}

/// As C++ spells it.
pub fn demangled(symbol: &str) -> String {
    let parsed = symbol.starts_with("_Z").then(|| cpp_demangle::Symbol::new(symbol).ok()).flatten();
    parsed.and_then(|symbol| symbol.demangle().ok()).unwrap_or(symbol.into())
}

/// Each module comes with its source's name, for messages.
pub fn merge(modules: &[(&str, &str)]) -> Result<String> {
    let (mut taken, mut files) = (FxHashSet::default(), 0);
    let apart: Vec<_> = modules.iter().map(|(_, ptx)| set_apart(ptx, &mut taken, &mut files)).collect();
    let all =
        apart.iter().zip(modules).flat_map(|(ptx, (source, _))| statements(ptx).into_iter().map(|it| (it, *source)));
    let all: Vec<_> = all.collect();

    let mut definitions = FxHashMap::<&str, usize>::default();
    for (index, (statement, source)) in all.iter().enumerate().filter(|(_, (it, _))| it.is_definition()) {
        let (first, first_source) = &all[*definitions.entry(statement.name).or_insert(index)];
        if !std::ptr::eq(first, statement) && first.directive() == ".visible" && statement.directive() == ".visible" {
            let headline = format!("{} is defined in both {first_source} and {source}", demangled(statement.name));
            return Err(Error::new(ErrorKind::Compile, headline).note("in a header, make it static or inline"));
        }
    }

    // PTX wants a name declared before its use: prototypes, then variables, then those that hold addresses, then code.
    let mut parts: [String; 6] = Default::default();
    let (mut declared, mut strings) = (FxHashSet::default(), String::new());
    for (index, (statement, _)) in all.iter().enumerate() {
        let (definition, mut text) = (definitions.get(statement.name), statement.text.to_owned());
        let part = match statement.directive() {
            ".version" | ".target" | ".address_size" if declared.insert(statement.directive()) => {
                text = text.replace(", debug", "");
                0
            }
            ".file" => 5,
            // The names of inlined functions, which `.loc` refers to.
            ".section" if statement.head().contains(".debug_str") => {
                strings += text[statement.head().len()..].trim_matches(['{', '}']);
                continue;
            }
            _ if !statement.is_symbol() => continue,
            _ if statement.is_definition() && definition != Some(&index) => continue,
            _ if statement.is_definition() && statement.is_function() => 4,
            _ if statement.is_definition() => 2 + usize::from(text.contains("generic(")),
            _ if !declared.insert(statement.name) || (definition.is_some() && !statement.is_function()) => continue,
            _ => {
                if let Some(&definition) = definition.filter(|_| !statement.is_private()) {
                    text = text.replacen(statement.directive(), all[definition].0.directive(), 1);
                }
                1
            }
        };
        parts[part].extend([text.as_str(), "\n"]);
    }
    if !strings.is_empty() {
        parts[5] += &format!(".section .debug_str\n{{{strings}}}\n");
    }
    Ok(parts.concat())
}

/// Renames what is private to a module and was named before, and numbers its files after the earlier ones.
fn set_apart(ptx: &str, taken: &mut FxHashSet<String>, files: &mut u32) -> String {
    let own = statements(ptx);
    let private: FxHashSet<_> = own.iter().filter(|it| it.is_private()).map(|it| it.name).collect();
    let clashing: FxHashSet<_> = private.into_iter().filter(|name| !taken.insert(name.to_string())).collect();
    let (first_file, suffix) = (*files, format!("${files}"));
    *files += own.iter().filter(|it| it.directive() == ".file").count().max(1) as u32;
    let (mut apart, mut previous) = (String::with_capacity(ptx.len()), "");
    for piece in ptx.split_inclusive(|character| !is_name_character(character) && character != '.') {
        let (word, rest) = piece.split_at(piece.trim_end_matches(|it| !is_name_character(it)).len());
        match word.parse::<u32>() {
            Ok(file) if matches!(previous, ".loc" | ".file" | "inlined_at") => {
                apart += &(first_file + file).to_string()
            }
            _ if clashing.contains(word) || word.starts_with("$L__info_string") => apart.extend([word, &suffix]),
            _ => apart += word,
        }
        apart += rest;
        previous = if word.is_empty() { previous } else { word };
    }
    apart
}
