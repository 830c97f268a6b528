//! Reading one declaration far enough to know where it ends and what it names.

use crate::cpp::brackets::Brackets;
use crate::cpp::lexer::{Kind, Token, text_at};
use crate::cpp::words::{self, is_free_name};
use std::ops::Range;

/// All numbers index the tokens.
#[derive(Default)]
pub struct Declaration {
    pub end: usize,
    /// What stands outside all brackets and initial values, with a group's opener for the whole group.
    pub outline: Vec<usize>,
    /// Between the angle brackets of `template <…>`.
    pub template: Option<Range<usize>>,
    pub function: Option<Function>,
    /// Between the braces of a class or an enum.
    pub members: Option<Range<usize>>,
    in_initial_value: bool,
    /// How many types or other names it has had.
    names: usize,
    /// Whether it has had what the start of a declaration never has.
    is_odd: bool,
}

pub struct Function {
    /// The keyword, for an operator.
    pub name: usize,
    /// Between the parentheses.
    pub parameters: Range<usize>,
    /// From the `{`, or from the `:` before a constructor's initializers.
    pub body: Option<usize>,
}

pub struct Scanner<'a> {
    pub brackets: &'a Brackets<'a>,
    pub limit: usize,
    /// Outside classes, there may be prose and broken code between declarations.
    pub expects_junk: bool,
}

impl Scanner<'_> {
    fn text(&self, at: usize) -> &str {
        text_at(&self.brackets.tokens[..self.limit], at)
    }

    /// Always takes at least one token.
    pub fn scan(&self, start: usize) -> Declaration {
        let (mut found, mut at) = (Declaration::default(), start);
        while at < self.limit && !(at > start && self.expects_junk && self.begins_another(&found, start, at)) {
            let (next, is_last) = self.step(&mut found, start, at);
            at = next.min(self.limit);
            if is_last {
                break;
            }
        }
        Declaration { end: at, ..found }
    }

    /// Takes the token or group at `at`. Returns where the next begins, and whether the declaration ends there.
    fn step(&self, found: &mut Declaration, start: usize, at: usize) -> (usize, bool) {
        let brackets = self.brackets;
        let after = brackets.after(at);
        match self.text(at) {
            ";" => return (after, true),
            "}" => return (if at == start { after } else { at }, true),
            "{" if brackets.closer(at).is_none() => {
                found.function.iter_mut().for_each(|function| function.body = Some(at));
                return (self.end_of_broken_block(start, at), true);
            }
            "," if found.in_initial_value => found.in_initial_value = false,
            _ if found.in_initial_value => return (after, false),
            "{" => return (after, self.take_braces(found, at)),
            "requires" => return (self.end_of_constraint(after), false),
            word if words::is_attribute(word) => {
                return (if self.text(after) == "(" { brackets.after(after) } else { after }, false);
            }
            "[" if self.text(at + 1) == "[" => return (after, false),
            "template" if self.text(after) == "<" && self.text(at.wrapping_sub(1)) != "::" => {
                let end = brackets.after(after);
                found.template = Some(after + 1..(end - 1).max(after + 1));
                return (end, false);
            }
            "operator" if found.function.is_none() => return (self.take_operator(found, at), false),
            "(" if found.function.is_none() => found.function = self.function_at(found, at),
            ":" if matches!(self.text(at.wrapping_sub(1)), "public" | "private" | "protected") => return (after, true),
            ":" => found.function.iter_mut().for_each(|function| function.body = function.body.or(Some(at))),
            "=" => found.in_initial_value = true,
            _ => {}
        }
        self.note_shape(found, at, after);
        found.outline.push(at);
        (after, false)
    }

    fn note_shape(&self, found: &mut Declaration, at: usize, after: usize) {
        let token = &self.brackets.tokens[at];
        let before = self.text(at.wrapping_sub(1));
        match (&**token, token.kind) {
            (name, Kind::Name) => {
                let is_library_macro = name.starts_with("_CCCL") || name.starts_with("CUB_");
                found.names += usize::from(is_free_name(token) && before != "::" && !is_library_macro);
            }
            (_, Kind::Quoted) => found.is_odd |= before != "extern",
            ("<", _) => found.is_odd |= after == at + 1,
            ("(", _) => found.is_odd |= before != "decltype",
            (mark, _) => found.is_odd |= !matches!(mark, "::" | "*" | "&" | "&&"),
        }
    }

    /// Returns whether they are a body, after which no semicolon is needed.
    fn take_braces(&self, found: &mut Declaration, at: usize) -> bool {
        let tokens = self.brackets.tokens;
        let before = at.checked_sub(1).map(|before| &tokens[before]);
        let follows_name = before.is_some_and(|token| is_free_name(token) || token.is(">"));
        if let Some(function) = &mut found.function {
            let initializes_member = function.body.is_some() && follows_name;
            function.body = function.body.or(Some(at));
            return !initializes_member;
        }
        let is_class =
            found.members.is_none() && found.outline.iter().take(16).any(|&at| words::is_class_key(&tokens[at]));
        if is_class {
            found.members = Some(at + 1..self.brackets.after(at) - 1);
        }
        found.outline.push(at);
        found.is_odd = true;
        !(is_class || follows_name || self.text(at.wrapping_sub(1)) == "]")
    }

    fn take_operator(&self, found: &mut Declaration, at: usize) -> usize {
        found.outline.push(at);
        let open = (at + 2..at + 32).take_while(|&at| self.text(at) != ";").find(|&at| self.text(at) == "(");
        let Some((open, close)) = open.and_then(|open| Some((open, self.brackets.closer(open)?))) else {
            return at + 1;
        };
        found.function = Some(Function { name: at, parameters: open + 1..close, body: None });
        found.is_odd = true;
        close + 1
    }

    fn function_at(&self, found: &Declaration, open: usize) -> Option<Function> {
        let name = *found.outline.iter().rev().take(2).find(|&&at| self.text(at) != "<")?;
        let is_pointer = matches!(self.text(open + 1), "*" | "&");
        let parameters = open + 1..self.brackets.closer(open).unwrap_or(open + 1);
        (is_free_name(&self.brackets.tokens[name]) && !is_pointer).then_some(Function { name, parameters, body: None })
    }

    /// A constraint is names and parentheses, joined by `&&`, `||` and `::`.
    fn end_of_constraint(&self, mut at: usize) -> usize {
        loop {
            at = self.brackets.after(at);
            if self.text(at) == "<" {
                at = self.brackets.after(at);
            }
            if !matches!(self.text(at), "&&" | "||" | "::") {
                return at;
            }
            at += 1;
        }
    }

    /// With no brace to go by, the block ends where the indentation does.
    fn end_of_broken_block(&self, start: usize, brace: usize) -> usize {
        let tokens = self.brackets.tokens;
        let margin = tokens[start].indent.unwrap_or(0);
        let is_outdented = |at: usize| tokens[at].indent.is_some_and(|indent| indent <= margin);
        let begins_next = |&at: &usize| is_outdented(at) && words::can_begin_declaration(&tokens[at]);
        let end = (brace + 1..self.limit).find(|at| begins_next(at) || tokens[*at].is("__global__"));
        let ends_statement = |at: &usize| matches!(self.text(*at), ";" | "{" | "}");
        match end {
            // Whatever stands before `__global__` in its declaration stays with it.
            Some(end) if !begins_next(&end) => (brace..end).rfind(ends_statement).unwrap_or(brace) + 1,
            _ => end.unwrap_or(self.limit),
        }
    }

    /// Whether what was read is junk or lacks its semicolon, and a new declaration begins at `at`.
    fn begins_another(&self, found: &Declaration, start: usize, at: usize) -> bool {
        let token = &self.brackets.tokens[at];
        let begins_line = token.indent.is_some() && words::can_begin_declaration(token);
        if !(begins_line || token.is("__global__") || self.is_template_header(at)) {
            return false;
        }
        let before = self.text(at - 1);
        let is_continued = match before {
            "::" => true,
            _ if words::is_leading_specifier(token) => false,
            ":" => found.outline.iter().take(2).any(|&at| words::is_class_key(self.text(at))),
            ")" => token.is("const") && matches!(self.text(at + 1), "{" | "noexcept"),
            _ => {
                matches!(before, "," | "=" | "<" | "->" | "+" | "-" | "?") || (found.in_initial_value && before == "*")
            }
        };
        let is_return_type = found.names == 1 && !self.has_own_type(at) && self.text(start) != "using";
        !is_continued && (found.is_odd || (found.names > 0 && !is_return_type))
    }

    fn is_template_header(&self, at: usize) -> bool {
        self.text(at) == "template" && self.text(at + 1) == "<"
    }

    /// False for `__device__ f(`, whose type must be what came before.
    fn has_own_type(&self, at: usize) -> bool {
        let is_specifier = |token: &&Token| words::is_leading_specifier(token) || words::is_qualifier(token);
        let specifiers = self.brackets.tokens[at..self.limit].iter().take(16).take_while(is_specifier).count();
        let name = at + specifiers;
        let is_declarator = self.text(name) == "operator" || matches!(self.text(name + 1), "(" | "=" | "[" | ";");
        !is_declarator || words::is_attribute(self.text(name)) || matches!(self.text(at), "using" | "namespace")
    }
}

/// What a namespace adds to the names in it, and its brace. `extern "C" {` counts as one.
pub fn namespace_at(tokens: &[Token], at: usize) -> Option<(String, usize)> {
    if tokens[at].is("extern") && tokens.get(at + 1)?.kind == Kind::Quoted {
        return (text_at(tokens, at + 2) == "{").then(|| (String::new(), at + 2));
    }
    let keyword = at + usize::from(tokens[at].is("inline"));
    let rest = tokens.get(keyword + 1..).filter(|_| tokens[keyword].is("namespace"))?;
    let path = &rest[..rest.iter().take(16).position(|token| !token.is_name() && !token.is("::"))?];
    let name = path.iter().filter(|token| token.is_name()).flat_map(|name| [name, "::"]).collect();
    rest[path.len()].is("{").then_some((name, keyword + 1 + path.len()))
}
