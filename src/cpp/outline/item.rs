//! Splits a program into items, each of which is kept or blanked as a whole.

use super::declaration::{Declaration, Function, Scanner, namespace_at};
use crate::base::Result;
use crate::cpp::brackets::Brackets;
use crate::cpp::lexer::{Token, text_at};
use crate::cpp::preprocess::{File, Preprocessed};
use crate::cpp::template::Template;
use crate::cpp::words::{self, is_free_name};
use std::ops::Range;

const MAX_NESTING: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ItemKind {
    Kernel,
    /// Marked `__device__`, or `constexpr`.
    DeviceFunction,
    /// An operator for the device, which is used without being named.
    Operator,
    DeviceVariable,
    /// A type, a constant, an alias, or a kernel's prototype.
    Declaration,
    /// Of a class template. If that is a library's, the library may use it unseen.
    Specialization,
    UsingNamespace,
    Assertion,
    HostFunction,
    HostVariable,
    /// A constructor or a virtual function for the host. Its class's layout depends on it, so only its body goes.
    Hollow {
        body: usize,
        filling: &'static str,
    },
    /// Prose, statements outside any function, and explicit instantiations.
    Junk,
}

impl ItemKind {
    /// Whether it is a function that runs on the device.
    pub fn is_code(self) -> bool {
        matches!(self, Self::Kernel | Self::DeviceFunction | Self::Operator)
    }
}

#[derive(Debug)]
pub struct Item {
    pub tokens: Range<usize>,
    pub kind: ItemKind,
    /// The tokens that spell what it declares.
    pub names: Vec<usize>,
    /// With its namespaces, for a kernel.
    pub qualified_name: String,
    /// The item of the class that it is in. Members that are never blanked have no item.
    pub parent: Option<usize>,
    /// The namespaces that it is in: `a::b::`.
    pub scope: String,
    /// Between a function's parentheses.
    pub parameters: Option<Range<usize>>,
    pub has_body: bool,
}

/// Classes come before their members.
pub fn split(source: &Preprocessed) -> Result<(Vec<Item>, Vec<Template>)> {
    let Preprocessed { files, tokens, pytorch_headers, .. } = source;
    let brackets = Brackets::new(tokens);
    let mut splitter = Splitter { files, brackets: &brackets, tokens, items: Vec::new(), templates: Vec::new() };
    splitter.namespace(0..tokens.len(), "", 0)?;
    Template::tell_overloads_apart(&mut splitter.templates);
    splitter.templates.iter_mut().for_each(|template| template.is_pytorchs = !pytorch_headers.is_empty());
    Ok((splitter.items, splitter.templates))
}

struct Splitter<'a> {
    files: &'a [File],
    brackets: &'a Brackets<'a>,
    tokens: &'a [Token],
    items: Vec<Item>,
    templates: Vec<Template>,
}

impl Splitter<'_> {
    fn namespace(&mut self, range: Range<usize>, prefix: &str, depth: usize) -> Result<()> {
        check_nesting(depth)?;
        let scanner = Scanner { brackets: self.brackets, limit: range.end, expects_junk: true };
        let (mut at, mut last_function) = (range.start, None);
        while at < range.end {
            if let Some((name, brace)) = namespace_at(self.tokens, at) {
                let close = self.brackets.closer(brace).unwrap_or(range.end).min(range.end);
                self.namespace(brace + 1..close, &format!("{prefix}{name}"), depth + 1)?;
                (at, last_function) = (close + 1, None);
                continue;
            }
            // A silenced brace ends this namespace in one branch of an `#if`. It is in no item, and so is never blanked.
            if self.tokens[at].is("")
                || (self.tokens[at].is("}") && last_function.take().is_some_and(|function| self.reopen(function, at)))
            {
                at += 1;
                continue;
            }
            let found = scanner.scan(at);
            let item = self.describe(at, &found, prefix);
            last_function = if item.has_body { Some(self.items.len()) } else { last_function };
            self.items.push(item);
            self.members(&found, self.items.len() - 1, depth + 1)?;
            at = found.end;
        }
        Ok(())
    }

    /// A brace too many in device code cuts its last statements off. They stay with it, so that the compiler
    /// refuses the function rather than compile half of it.
    fn reopen(&mut self, function: usize, stray_brace: usize) -> bool {
        let item = &mut self.items[function];
        let has_statements = self.tokens[item.tokens.end..stray_brace].iter().any(|token| token.is(";"));
        if !item.kind.is_code() || !has_statements {
            return false;
        }
        item.tokens.end = stray_brace + 1;
        self.items.truncate(function + 1);
        true
    }

    fn describe(&mut self, start: usize, found: &Declaration, prefix: &str) -> Item {
        let kind = match self.kind(start, found) {
            ItemKind::Kernel if self.files[self.tokens[start].site.file].is_context => ItemKind::Junk,
            kind => kind,
        };
        let names = self.names(found, kind);
        let mut qualified_name = String::new();
        if let Some(function) = found.function.as_ref().filter(|_| kind == ItemKind::Kernel) {
            let mut first = function.name;
            while first >= start + 2 && self.tokens[first - 1].is("::") {
                first -= 2;
            }
            qualified_name =
                [prefix].into_iter().chain(self.tokens[first..=function.name].iter().map(|it| &**it)).collect();
            if let Some(header) = found.template.as_ref().filter(|header| !header.is_empty()) {
                let [header, parameters] =
                    [header, &function.parameters].map(|it| self.brackets.list(it.start, it.end));
                self.templates.push(Template::new(&qualified_name, self.items.len(), &header, &parameters));
            }
        }
        let has_body = found.function.as_ref().is_some_and(|function| function.body.is_some());
        let (scope, parameters) = (prefix.into(), found.function.as_ref().map(|function| function.parameters.clone()));
        Item { tokens: start..found.end, kind, names, qualified_name, parent: None, scope, parameters, has_body }
    }

    fn has(&self, found: &Declaration, test: impl Fn(&str) -> bool) -> bool {
        found.outline.iter().any(|&at| test(&self.tokens[at]))
    }

    fn kind(&self, start: usize, found: &Declaration) -> ItemKind {
        let has = |words: &[&str]| self.has(found, |word| words.contains(&word));
        let first = found.outline.first().map_or("", |&at| &*self.tokens[at]);
        let is_for_device = self.has(found, words::is_device_space);
        let is_constant = has(&["constexpr", "consteval"]);
        let is_instantiation = found.outline.iter().take(2).any(|&at| self.is_bare_template(at));
        match &found.function {
            _ if is_instantiation || words::is_control(first) => ItemKind::Junk,
            _ if first == "static_assert" => ItemKind::Assertion,
            _ if first == "using" && text_at(self.tokens, start + 1) == "namespace" => ItemKind::UsingNamespace,
            _ if has(&["typedef", "using", "namespace", "concept"]) => ItemKind::Declaration,
            Some(Function { body: Some(body), .. }) if has(&["__global__"]) && self.tokens[*body].is("{") => {
                ItemKind::Kernel
            }
            Some(_) if has(&["__global__"]) && self.tokens[found.end - 1].is(";") => ItemKind::Declaration,
            _ if has(&["__global__"]) => self.kind_of_malformed_kernel(start, found),
            Some(function) if self.tokens[function.name].is("operator") && (is_for_device || is_constant) => {
                ItemKind::Operator
            }
            Some(_) if is_for_device || is_constant => ItemKind::DeviceFunction,
            // `const int n(5);` reads like a function.
            Some(Function { body: None, .. }) if has(&["const"]) && !has(&["*", "&"]) && self.has_value(found) => {
                ItemKind::Declaration
            }
            Some(function) if self.is_deduction_guide(found, function) => ItemKind::Declaration,
            Some(_) => ItemKind::HostFunction,
            None if is_for_device => ItemKind::DeviceVariable,
            None if self.tag(found).is_some_and(|tag| text_at(self.tokens, tag + 1) == "<") => ItemKind::Specialization,
            None if is_constant || self.is_const(found) || self.tag(found).is_some() || found.members.is_some() => {
                ItemKind::Declaration
            }
            None => ItemKind::HostVariable,
        }
    }

    /// `template <class T> Box(T) -> Box<T>;`
    fn is_deduction_guide(&self, found: &Declaration, function: &Function) -> bool {
        let has_arrow = text_at(self.tokens, function.parameters.end + 1) == "->";
        has_arrow && function.body.is_none() && !self.has(found, |word| word == "auto")
    }

    /// Of a variable. A `const float* p` is not.
    fn is_const(&self, found: &Declaration) -> bool {
        let mut words = found.outline.iter().rev().map(|&at| &*self.tokens[at]);
        words.find(|word| matches!(*word, "const" | "*")) == Some("const")
    }

    fn is_bare_template(&self, at: usize) -> bool {
        self.tokens[at].is("template") && text_at(self.tokens, at.wrapping_sub(1)) != "::"
    }

    /// The compiler should hear of a broken kernel, but not of a sentence about kernels.
    fn kind_of_malformed_kernel(&self, start: usize, found: &Declaration) -> ItemKind {
        let is_code = self.tokens[start..found.end].iter().any(|token| token.is("{") || token.is(";"));
        if is_code && self.has(found, |word| word == "void") { ItemKind::Kernel } else { ItemKind::Junk }
    }

    /// Whether the parentheses of what looks like a prototype hold a value.
    fn has_value(&self, found: &Declaration) -> bool {
        let inside = found.function.as_ref().map_or(&[][..], |function| &self.tokens[function.parameters.clone()]);
        let declares = inside.windows(2).any(|pair| pair[0].is_name() && pair[1].is_name());
        inside.first().is_some_and(|first| !words::can_begin_declaration(first)) && !declares
    }

    /// The name of the class or enum that is declared.
    fn tag(&self, found: &Declaration) -> Option<usize> {
        let from_key = found.outline.iter().copied().skip_while(|&at| !words::is_class_key(&self.tokens[at]));
        let head: Vec<_> = from_key.take_while(|&at| !matches!(&*self.tokens[at], "{" | ":")).collect();
        let mut names = head.iter().copied().filter(|&at| is_free_name(&self.tokens[at]));
        let last = names.next_back();
        last.filter(|_| found.members.is_some() || names.next().is_none())
    }

    fn names(&self, found: &Declaration, kind: ItemKind) -> Vec<usize> {
        if let Some(function) = &found.function {
            return vec![function.name];
        }
        let tokens = self.tokens;
        let mut names: Vec<_> = self.tag(found).into_iter().collect();
        // A base class is not declared here.
        let declarators =
            found.outline.iter().copied().filter(|&at| found.members.as_ref().is_none_or(|it| at > it.end));
        let declarators: Vec<_> = declarators.collect();
        for (index, &at) in declarators.iter().enumerate() {
            let next = |ahead: usize| declarators.get(index + ahead).map_or(";", |&next| &*tokens[next]);
            let follower = if next(1) == "<" && found.template.is_some() { next(2) } else { next(1) };
            if is_free_name(&tokens[at]) && matches!(follower, ";" | "," | "=" | "[" | "{") {
                names.push(at);
            } else if tokens[at].is("(") && matches!(text_at(tokens, at + 1), "*" | "&") {
                names.extend((at..self.brackets.after(at)).find(|&at| is_free_name(&tokens[at])));
            }
        }
        let is_plain_enum = self.has(found, |word| word == "enum") && !self.has(found, |word| word == "class");
        if let Some(values) = found.members.clone().filter(|_| is_plain_enum) {
            names.extend(values.filter(|&at| tokens[at].is_name() && matches!(&*tokens[at - 1], "{" | ",")));
        }
        if kind == ItemKind::Junk { Vec::new() } else { names }
    }

    fn members(&mut self, class: &Declaration, parent: usize, depth: usize) -> Result<()> {
        let Some(range) = class.members.clone().filter(|_| !self.has(class, |word| word == "enum")) else {
            return Ok(());
        };
        check_nesting(depth)?;
        let class_name = self.tag(class).map_or("", |tag| &*self.tokens[tag]);
        let has_bases = self.has(class, |word| word == ":");
        let scanner = Scanner { brackets: self.brackets, limit: range.end, expects_junk: false };
        let mut at = range.start;
        while at < range.end {
            let found = scanner.scan(at);
            if let Some(kind) = self.member_kind(at, &found, class_name, has_bases) {
                let (tokens, names, parent) = (at..found.end, self.names(&found, kind), Some(parent));
                let (qualified_name, scope, parameters, has_body) = Default::default();
                self.items.push(Item { tokens, kind, names, qualified_name, parent, scope, parameters, has_body });
            }
            self.members(&found, parent, depth + 1)?;
            at = found.end;
        }
        Ok(())
    }

    fn member_kind(&self, start: usize, found: &Declaration, class_name: &str, has_bases: bool) -> Option<ItemKind> {
        let has = |words: &[&str]| self.has(found, |word| words.contains(&word));
        let kind = self.kind(start, found);
        // One that is only constexpr may be meant for the host, so it can be left out like a constant if it fails,
        // unless a base's function could take its place unnoticed.
        let is_plain =
            |function: &Function| !has_bases && !self.tokens[function.name].is(class_name) && function.body.is_some();
        if kind == ItemKind::DeviceFunction
            && !has(&["__device__", "virtual"])
            && found.function.as_ref().is_some_and(is_plain)
        {
            return Some(ItemKind::Declaration);
        }
        let is_host = kind == ItemKind::HostFunction;
        let Some(function) = found.function.as_ref().filter(|_| is_host) else {
            let takes_no_room = found.members.is_none() && has(&["typedef", "using", "static", "friend"]);
            return (takes_no_room && found.function.is_none()).then_some(ItemKind::Declaration);
        };
        let after = &self.tokens[function.parameters.end..function.body.unwrap_or(found.end)];
        let is_virtual = has(&["virtual"]) || after.iter().any(|token| token.is("override") || token.is("final"));
        let is_assignment = text_at(self.tokens, function.name + 1) == "=";
        let is_special = self.tokens[function.name].is(class_name) || is_assignment;
        match function.body {
            _ if !is_virtual && !is_special && !has(&["="]) => Some(ItemKind::HostFunction),
            Some(body) if body + 2 < found.end => {
                let filling = if is_virtual || has(&["~"]) { "{}" } else { ";" };
                Some(ItemKind::Hollow { body, filling })
            }
            _ => Some(ItemKind::Hollow { body: found.end, filling: "" }),
        }
    }
}

fn check_nesting(depth: usize) -> Result<()> {
    if depth > MAX_NESTING {
        crate::fail!(Compile, "namespaces and classes are nested deeper than the limit of {MAX_NESTING}");
    }
    Ok(())
}
