//! What the package offers, for help, completion, hints and the reference.

use super::glossary;
use super::registry::{Function, Registry};
use super::value::ValueType;
use crate::base::text::{listing, near_names};
use crate::base::{Error, ErrorKind, Result, index_in};
use rhai::Dynamic;
use std::any::TypeId;
use std::fmt::Write;
use std::sync::Arc;

const FIRST_STEPS: &str = "\
To try a kernel
  let k = kernel(\"add.cu\");               load it, or paste its CUDA C++ at the prompt
  let x = rand(1000);                     make arrays
  k<<<cdiv(1000, 256), 256>>>(x, 1000);   launch it, with checks
  assert_close(x, want);                  compare it with array arithmetic
  bench(|| k<<<4, 256>>>(x, 1000))        time it
";

pub struct Catalog {
    /// Each with its topic.
    functions: Vec<(&'static str, Arc<Function>)>,
    pub types: Vec<ValueType>,
}

impl Catalog {
    pub fn of(registries: &[&Registry]) -> Self {
        Self {
            functions: registries.iter().flat_map(|registry| registry.functions.clone()).collect(),
            types: registries.iter().flat_map(|registry| registry.types.clone()).collect(),
        }
    }

    pub fn type_of(&self, value: &Dynamic) -> Option<&ValueType> {
        self.types.iter().find(|value_type| value_type.id == value.type_id())
    }

    fn all(&self) -> impl Iterator<Item = &Function> {
        self.functions.iter().map(|(_, function)| &**function)
    }

    fn documented(&self) -> impl Iterator<Item = &Function> {
        self.all().filter(|function| !function.doc.is_empty())
    }

    /// The names of functions, operators and, with a leading dot, properties.
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        self.all().flat_map(|function| function.names.iter().copied())
    }

    /// The functions and properties of one type. Those that take any are meant for arrays and lists.
    pub fn members(&self, owner: TypeId) -> impl Iterator<Item = &'static str> {
        let is_array = owner == TypeId::of::<crate::array::Array>();
        let takes = move |first: TypeId| first == owner || (is_array && first == TypeId::of::<Dynamic>());
        let members = self.all().filter(move |function| function.parameters.first().is_some_and(|p| takes(p.dispatch)));
        members.flat_map(|function| function.names.iter().copied())
    }

    pub fn is_defined_for(&self, name: &str, first: TypeId) -> bool {
        let mut overloads = self.all().filter(|function| function.names.contains(&name));
        overloads.any(|function| function.parameters.first().is_some_and(|parameter| parameter.dispatch == first))
    }

    /// The error for a call that fits no overload. `given` describes its arguments.
    pub fn wrong_arguments(&self, name: &str, given: &[String]) -> Error {
        let headline = match given {
            [] => format!("{name} needs arguments"),
            _ => format!("{name} cannot be called with {}", listing(given)),
        };
        let overloads = self.documented().filter(|function| function.names.contains(&name));
        let forms: Vec<String> = overloads.map(|function| function.usage(name)).collect();
        let advice = (!forms.is_empty()).then(|| format!("write {}; help({name:?}) says more", forms.join(" or ")));
        Error::new(ErrorKind::Argument, headline).notes(advice)
    }

    /// The documentation of a function, property, operator or topic.
    pub fn help(&self, name: &str) -> Result<String> {
        let name = if name.contains("<<<") { "launch" } else { name };
        // `k.ptx`, `.ptx` and `ptx()` all mean the same.
        let bare = |name: &str| name.rsplit('.').next().unwrap_or(name).trim_end_matches("()").to_owned();
        let pages = self.documented().filter_map(|function| {
            let own_name = function.names.iter().find(|own_name| bare(own_name) == bare(name))?;
            let lines = function.doc.lines().filter(|line| !line.trim_start().starts_with("```"));
            let indented: Vec<String> = lines.map(|line| format!(" {line}").trim_end().to_owned()).collect();
            Some(format!("{}\n{}", function.usage(own_name), indented.join("\n")))
        });
        let pages: Vec<String> = pages.collect();
        if name.eq_ignore_ascii_case("cuda") {
            return Ok(glossary::contents());
        }
        match self.topics().into_iter().find(|topic| topic.eq_ignore_ascii_case(name)) {
            _ if !pages.is_empty() => Ok(pages.join("\n\n")),
            Some(topic) => Ok(self.topic_summary(topic)),
            None if let Some(page) = glossary::help(name) => Ok(page),
            None => {
                let functions = self.documented().flat_map(|function| function.names.iter().copied());
                let near = near_names(name, functions.chain(glossary::names()));
                Err(Error::new(ErrorKind::Argument, format!("there is no help on {name:?}"))
                    .notes(suggestion(&near))
                    .note("help() lists the topics; those of Rhai itself are in its book, https://rhai.rs/book"))
            }
        }
    }

    /// The options that a function's documentation lists: what it has in backticks after the word "options".
    pub fn options(&self, name: &str) -> Vec<&'static str> {
        let docs = self.documented().filter(|function| function.names.contains(&name)).map(|function| function.doc);
        let lists = docs.filter_map(|doc| doc.split_once("ptions")?.1.split("\n\n").next());
        let options_in = |list: &'static str| {
            if let Some(other) = list.strip_prefix(" are those of `").and_then(|rest| rest.split('`').next()) {
                return self.options(other);
            }
            let (mut depth, mut options) = (0, Vec::new());
            for (piece, is_quoted) in list.split('`').zip([false, true].into_iter().cycle()) {
                match piece.split(['(', ':']).next() {
                    // Parentheses explain an option's values.
                    _ if !is_quoted => depth += piece.matches('(').count() as i32 - piece.matches(')').count() as i32,
                    Some(word)
                        if depth == 0 && word.len() > 1 && rhai::is_valid_identifier(word) && word != "false" =>
                    {
                        options.push(word);
                    }
                    _ => {}
                }
            }
            options
        };
        lists.flat_map(options_in).collect()
    }

    /// Whether the argument at this index can name an element type.
    pub fn takes_dtype(&self, name: &str, index: usize) -> bool {
        let mut overloads = self.all().filter(|function| function.names.contains(&name));
        overloads.any(|function| function.parameters.get(index).is_some_and(|parameter| parameter.name == "dtype"))
    }

    /// How to begin, and then each topic with its first few functions.
    pub fn overview(&self) -> String {
        const SHOWN: usize = 7;
        let (mut text, topics) = (format!("{FIRST_STEPS}\n"), self.topics());
        let width = topics.iter().map(|topic| topic.len()).max().unwrap_or(0);
        for topic in topics {
            let firsts = self.in_topic(topic).map(|function| function.names[0]);
            let mut names: Vec<&str> = firsts.filter(|name| name.starts_with(char::is_alphabetic)).collect();
            names.dedup();
            let more = if names.len() > SHOWN { " …" } else { "" };
            let _ = writeln!(text, "{topic:width$}  {}{more}", names[..names.len().min(SHOWN)].join(" "));
        }
        text + "\nhelp(\"zeros\") describes a function, help(\"printing\") all of a topic, and help(\"cuda\") CUDA's own words."
    }

    /// The page docs/reference.md.
    pub fn reference(&self) -> String {
        let mut page = String::from(
            "# Reference\n\nEvery function also works as a method: `sum(a)` is `a.sum()`. A parameter marked `?` may be \
             left out. `help(\"name\")`\nshows the same text at the prompt.\n\nThis page is generated from the \
             functions' doc comments, and its examples run as tests. To update it, run\n\
             `cargo run -- reference > docs/reference.md`.\n\n",
        );
        for topic in self.topics() {
            let _ = writeln!(page, "- [{topic}](#{})", topic.to_lowercase().replace(',', "").replace(' ', "-"));
        }
        for topic in self.topics() {
            let _ = writeln!(page, "\n## {topic}");
            for function in self.in_topic(topic) {
                let doc: Vec<&str> = function.doc.lines().map(|line| line.strip_prefix(' ').unwrap_or(line)).collect();
                let _ = writeln!(page, "\n### {}\n\n{}", heading(function, "`"), doc.join("\n"));
            }
        }
        page
    }

    fn topics(&self) -> Vec<&'static str> {
        let mut topics = Vec::new();
        for (topic, _) in &self.functions {
            index_in(&mut topics, *topic);
        }
        topics
    }

    fn in_topic(&self, topic: &str) -> impl Iterator<Item = &Function> {
        let listed = self.functions.iter().filter(move |(own, function)| *own == topic && !function.doc.is_empty());
        listed.map(|(_, function)| &**function)
    }

    fn topic_summary(&self, topic: &str) -> String {
        let summary = |function: &Function| {
            let paragraph: Vec<&str> = function.doc.lines().take_while(|line| !line.is_empty()).collect();
            format!("{}\n {}", heading(function, ""), paragraph.join("\n "))
        };
        self.in_topic(topic).map(summary).collect::<Vec<_>>().join("\n")
    }
}

/// The note "did you mean …?", if there are near names.
pub fn suggestion(near: &[&str]) -> Option<String> {
    let quoted: Vec<String> = near.iter().map(|name| format!("`{name}`")).collect();
    (!near.is_empty()).then(|| format!("did you mean {}?", quoted.join(" or ")))
}

/// The first name's usage, then the other names.
fn heading(function: &Function, quote: &str) -> String {
    let others = function.names[1..].iter().map(ToString::to_string);
    let forms = std::iter::once(function.usage(function.names[0])).chain(others);
    forms.map(|form| format!("{quote}{form}{quote}")).collect::<Vec<_>>().join(", ")
}
