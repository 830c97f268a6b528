//! Help on CUDA's own names and terms, from the sections of docs/cuda.md.

const PAGE: &str = include_str!("../../docs/cuda.md");

/// Each section's heading, which lists its names in backticks, and its text.
fn sections() -> impl Iterator<Item = (&'static str, &'static str)> {
    let sections = PAGE.split("\n### ").skip(1).filter_map(|section| section.split_once('\n'));
    sections.map(|(heading, text)| (heading, text.split("\n## ").next().unwrap_or(text).trim()))
}

fn names_in(heading: &str) -> impl Iterator<Item = &str> {
    heading.split('`').skip(1).step_by(2)
}

pub fn names() -> impl Iterator<Item = &'static str> {
    sections().flat_map(|(heading, _)| names_in(heading))
}

/// `threadIdx.x` and `__syncthreads()` name sections too, and so do plurals.
pub fn help(name: &str) -> Option<String> {
    let name = name.split(['.', '(']).next()?;
    let is_meant = |own: &str| own == name || name.strip_suffix('s') == Some(own);
    let (heading, text) = sections().find(|(heading, _)| names_in(heading).any(is_meant))?;
    let lines =
        text.lines().filter(|line| !line.starts_with("```")).map(|line| format!("  {line}").trim_end().to_owned());
    Some(format!("{}\n{}", heading.replace('`', ""), lines.collect::<Vec<_>>().join("\n")))
}

/// A line for each section.
pub fn contents() -> String {
    sections().map(|(heading, _)| heading.replace('`', "")).collect::<Vec<_>>().join("\n")
}
