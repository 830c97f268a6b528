//! The DWARF that a `-G` compile writes into PTX as text, turned back into bytes.

use rustc_hash::FxHashMap;

const WANTED: [&str; 4] = [".debug_abbrev", ".debug_info", ".debug_loc", ".debug_str"];

/// An address of code becomes its label's offset in the text, and that of a variable zero.
pub fn assemble(ptx: &str) -> FxHashMap<&str, Vec<u8>> {
    let mut sections = FxHashMap::default();
    let mut labels = FxHashMap::default();
    let code = ptx.split("\t.section\t").next().unwrap_or_default();
    for (newline, _) in code.match_indices("\n$L__") {
        let label = code[newline + 1..].lines().next().and_then(|line| line.trim_end().strip_suffix(':'));
        labels.extend(label.map(|label| (label, newline as i64)));
    }
    let bodies = ptx.split("\t.section\t").skip(1).filter_map(|section| section.split_once('{'));
    let bodies: Vec<_> = bodies.map(|(name, rest)| (name.trim(), rest)).filter(|it| WANTED.contains(&it.0)).collect();
    // The first round only finds the labels, which may be used before they are set.
    for (name, rest) in bodies.iter().chain(&bodies) {
        let mut bytes = Vec::new();
        for line in rest.lines().map(str::trim).take_while(|line| *line != "}") {
            let line = line.split_once("//").map_or(line, |(code, _)| code.trim_end());
            if let Some(label) = line.strip_suffix(':') {
                labels.insert(label, bytes.len() as i64);
            } else if let Some((width, values)) = data(line) {
                values.split(',').for_each(|text| bytes.extend(&value(text, &labels).to_le_bytes()[..width]));
            }
        }
        sections.insert(*name, bytes);
    }
    sections
}

/// The width in bytes and the values of a line such as `.b32 1,2`.
fn data(line: &str) -> Option<(usize, &str)> {
    let (bits, values) = line.strip_prefix(".b")?.split_once(char::is_whitespace)?;
    Some((bits.parse::<usize>().ok().filter(|bits| *bits <= 64)? / 8, values))
}

/// A number, a label, or a sum or difference of two.
fn value(text: &str, labels: &FxHashMap<&str, i64>) -> i64 {
    let term =
        |text: &str| text.parse::<i128>().map_or_else(|_| labels.get(text).copied().unwrap_or(0), |it| it as i64);
    match (text.trim().split_once('+'), text.trim().split_once('-')) {
        (Some((left, right)), _) => term(left).wrapping_add(term(right)),
        (_, Some((left, right))) => term(left).wrapping_sub(term(right)),
        _ => term(text.trim()),
    }
}
