//! Kernel templates, and the instance that a launch's arguments call for.

use super::lexer::{Token, spell, text_at, tokenize};
use super::{brackets::Brackets, words};
use crate::base::{DType, Error, ErrorKind, Result, text};
use rustc_hash::FxHashMap;
use std::fmt;

const OVERLOAD: &str = " (overload ";

/// The floats that CUDA and PyTorch have different types for.
const NARROW_FLOATS: [DType; 4] = [DType::F16, DType::BF16, DType::F8E4M3, DType::F8E5M2];

/// What a launch passes for one parameter.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ArgumentKind {
    Array(DType),
    /// A list of arrays. A 2-D array may be either this or an `Array`.
    Rows(DType),
    Integer(i64),
    Float,
    Bool,
    /// Nothing can be deduced from it.
    Other,
}

/// A kernel that is not instantiated yet.
#[derive(Clone, Debug)]
pub struct Template {
    /// With its namespaces: `n::k`.
    pub name: String,
    /// As written: `class T, int N = 2`.
    pub template_parameters: String,
    /// As written: `T* out, int n`.
    pub parameters: String,
    slots: Vec<Slot>,
    /// For each of the kernel's parameters.
    patterns: Vec<Option<Pattern>>,
    /// The first template arguments, where they are already chosen.
    given: Vec<String>,
    /// Its item in the outline.
    pub item: usize,
    /// What follows the names of its instances, where C++'s own would fit another template too.
    pub suffix: String,
    /// Whether its source includes PyTorch's headers, so that element types stand for PyTorch's floats.
    pub is_pytorchs: bool,
}

/// A template parameter.
#[derive(Clone, Debug)]
struct Slot {
    name: String,
    default: Option<String>,
    is_type: bool,
    is_pack: bool,
}

/// A kernel parameter of a form that C++ deduces from: `T`, `const T*`, `T**` and so on. An accessor,
/// `A<T, 2>`, counts as `T*`.
#[derive(Clone, Copy, Debug)]
struct Pattern {
    slot: usize,
    pointers: usize,
}

impl Template {
    pub fn new(name: &str, item: usize, header: &[&[Token]], parameters: &[&[Token]]) -> Self {
        let slots: Vec<_> = header.iter().map(|tokens| Slot::parse(tokens)).collect();
        let patterns = parameters.iter().map(|tokens| Pattern::parse(tokens, &slots)).collect();
        let join = |list: &[&[Token]]| list.iter().map(|tokens| spell(tokens)).collect::<Vec<_>>().join(", ");
        let (template_parameters, parameters) = (join(header), join(parameters));
        Self {
            name: name.into(),
            template_parameters,
            parameters,
            slots,
            patterns,
            given: Vec::new(),
            item,
            suffix: String::new(),
            is_pytorchs: false,
        }
    }

    /// Splits `k<float, 4>` into `k` and its arguments.
    pub fn split_name(text: &str) -> (&str, Option<Vec<String>>) {
        let Some((name, rest)) = Self::split_suffix(text).0.split_once('<') else { return (text.trim(), None) };
        let tokens = tokenize(rest.trim_end().strip_suffix('>').unwrap_or(rest));
        (name.trim(), Some(Brackets::new(&tokens).list(0, tokens.len()).into_iter().map(spell).collect()))
    }

    /// The same template with its next arguments chosen. Element types such as `f32` count as types.
    pub fn with(&self, arguments: &[String]) -> Self {
        let mut template = self.clone();
        for argument in arguments.iter().map(|argument| argument.trim()) {
            let dtype = DType::ALL.into_iter().find(|dtype| dtype.name() == argument);
            template.given.push(dtype.map_or(argument, |dtype| cpp_name(dtype, self.is_pytorchs)).into());
        }
        template
    }

    /// Whether nothing is left that a launch's arguments could decide.
    pub fn is_complete(&self) -> bool {
        let is_deducible = |slot| self.patterns.iter().flatten().any(|pattern| pattern.slot == slot);
        (self.given.len()..self.slots.len()).all(|slot| self.slots[slot].default.is_some() && !is_deducible(slot))
    }

    /// The name to compile: `n::k<float, 4>`.
    pub fn instance(&self, arguments: &[String]) -> String {
        self.instance_name(&self.with(arguments).given)
    }

    /// The instance that C++ would choose, except that numbers follow the arrays' types as they do in any launch.
    pub fn deduce(&self, arguments: &[ArgumentKind]) -> Result<String> {
        let mut chosen: Vec<Option<String>> = self.given.iter().cloned().map(Some).collect();
        for (index, slot) in self.slots.iter().enumerate().skip(self.given.len()) {
            let uses = self.patterns.iter().enumerate().filter_map(|(at, pattern)| Some((at, (*pattern)?)));
            let mut uses = uses.filter(|(_, pattern)| pattern.slot == index);
            if slot.is_pack {
                let Some((first, pattern)) = uses.next() else { continue };
                for &argument in arguments.iter().skip(first) {
                    chosen.push(Some(
                        pattern.deduce(argument, self.is_pytorchs).ok_or_else(|| self.undecided(slot, arguments))?.1,
                    ));
                }
            } else {
                let candidates = uses.filter_map(|(at, pattern)| pattern.deduce(*arguments.get(at)?, self.is_pytorchs));
                let deduced = self.agree(slot, candidates.collect())?;
                if deduced.is_none() && slot.default.is_none() {
                    return Err(self.undecided(slot, arguments));
                }
                chosen.push(deduced);
            }
        }
        Ok(self.instance_name(&self.spell_out_defaults(chosen)))
    }

    /// The same instance with CUDA's floats in place of PyTorch's, if it has any.
    pub fn with_cuda_floats(instance: &str) -> Option<String> {
        // `c10::Float8_e5m2fnuz` begins like one of them, so what follows is matched too.
        let replace = |text: String, dtype| {
            let [from, to] = [true, false].map(|is_pytorchs| cpp_name(dtype, is_pytorchs));
            [',', '>', '*'].iter().fold(text, |text, end| text.replace(&format!("{from}{end}"), &format!("{to}{end}")))
        };
        Some(NARROW_FLOATS.into_iter().fold(instance.into(), replace)).filter(|replaced| replaced != instance)
    }

    fn instance_name(&self, arguments: &[String]) -> String {
        format!("{}<{}>{}", self.name, arguments.join(", "), self.suffix)
    }

    pub fn tell_overloads_apart(templates: &mut [Self]) {
        let mut by_name = FxHashMap::<_, Vec<_>>::default();
        templates.iter_mut().for_each(|template| by_name.entry(template.name.clone()).or_default().push(template));
        for overloads in by_name.into_values().filter(|overloads| overloads.len() > 1) {
            overloads
                .into_iter()
                .zip(1..)
                .for_each(|(template, number)| template.suffix = format!("{OVERLOAD}{number})"));
        }
    }

    /// An instance's name as C++ has it, and its suffix.
    pub fn split_suffix(instance: &str) -> (&str, &str) {
        instance.split_at(instance.rfind(OVERLOAD).unwrap_or(instance.len()))
    }

    fn agree(&self, slot: &Slot, candidates: Vec<(Evidence, String)>) -> Result<Option<String>> {
        let mut of_arrays: Vec<_> = candidates.iter().filter(|it| it.0 == Evidence::Array).map(|it| &it.1).collect();
        of_arrays.dedup();
        if let [first, second, ..] = of_arrays[..] {
            let headline = format!("{} needs one type for {}, but got {first} and {second}", self.name, slot.name);
            let error = Error::new(ErrorKind::Argument, headline).note(self.to_string());
            return Err(error.note("convert one of the arrays with .astype(…)"));
        }
        Ok(candidates.into_iter().max().map(|(_, name)| name))
    }

    /// Defaults at the end are left to the compiler; those before a deduced argument must be written.
    fn spell_out_defaults(&self, mut chosen: Vec<Option<String>>) -> Vec<String> {
        while chosen.pop_if(|last| last.is_none()).is_some() {}
        let mut arguments: Vec<String> = Vec::new();
        for (index, argument) in chosen.into_iter().enumerate() {
            let earlier = |name: &str| self.slots.iter().zip(&arguments).find(|(slot, _)| slot.name == name);
            let argument = argument.unwrap_or_else(|| {
                let default = self.slots.get(index).and_then(|slot| slot.default.as_deref()).unwrap_or_default();
                let word = |token: &Token| earlier(token).map_or(token.to_string(), |(_, value)| value.clone());
                tokenize(default).iter().map(word).collect::<Vec<_>>().join(" ")
            });
            arguments.push(argument);
        }
        arguments
    }

    fn undecided(&self, slot: &Slot, arguments: &[ArgumentKind]) -> Error {
        let name = &self.name;
        let headline = if arguments.len() < self.patterns.len() && !self.slots.iter().any(|slot| slot.is_pack) {
            format!("{name} takes {}, but got {}", text::count(self.patterns.len() as u64, "argument"), arguments.len())
        } else {
            format!("the arguments of {name} do not tell what its template parameter {} is", slot.name)
        };
        let needed = self.slots.iter().take_while(|slot| slot.default.is_none());
        let example: Vec<_> = needed.map(|slot| if slot.is_type { "\"float\"" } else { "4" }).collect();
        let (quoted, plain) = (example.join(", "), example.join(", ").replace('"', ""));
        Error::new(ErrorKind::Argument, headline)
            .note(self.to_string())
            .note(format!("choose the instance, as in .instance({quoted}) or kernel(source, \"{name}<{plain}>\")"))
    }
}

impl fmt::Display for Template {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "template <{}> {}({})", self.template_parameters, self.name, self.parameters)
    }
}

impl Slot {
    fn parse(tokens: &[Token]) -> Self {
        let brackets = Brackets::new(tokens);
        let mut outside =
            std::iter::successors(Some(0), |&at| Some(brackets.after(at))).take_while(|&at| at < tokens.len());
        let equals = outside.find(|&at| tokens[at].is("="));
        let head = &tokens[..equals.unwrap_or(tokens.len())];
        Self {
            name: head.last().filter(|last| words::is_free_name(last)).map(|it| it.to_string()).unwrap_or_default(),
            default: equals.map(|equals| spell(&tokens[equals + 1..])),
            is_type: matches!(text_at(head, 0), "class" | "typename") && head.len() <= 3,
            is_pack: head.iter().any(|token| token.is("...")),
        }
    }
}

/// How firmly an argument decides a type, from the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Evidence {
    Bool,
    Integer,
    LongInteger,
    Float,
    Array,
}

impl Pattern {
    fn parse(tokens: &[Token], slots: &[Slot]) -> Option<Self> {
        let declaration = tokens.split(|token| token.is("=")).next()?;
        if let Some(slot) = Self::accessor_slot(declaration, slots) {
            return Some(Self { slot, pointers: 1 });
        }
        let mut words = declaration.iter().filter(|token| !words::is_qualifier(token) && !token.is("..."));
        let first = words.next()?;
        let slot = slots.iter().position(|slot| first.is(&slot.name))?;
        let mut pointers = 0;
        for word in words {
            match &**word {
                "*" => pointers += 1,
                // `T x[]` and `T x[][4]` both take an array of T.
                "[" => return Some(Self { slot, pointers: pointers + 1 }),
                "(" => return Some(Self { slot, pointers: 1 }),
                "::" | "<" => return None,
                _ => {}
            }
        }
        Some(Self { slot, pointers })
    }

    /// Any class template that is taken by value may be an alias of an accessor, since no other takes an array.
    fn accessor_slot(declaration: &[Token], slots: &[Slot]) -> Option<usize> {
        let open = declaration.iter().position(|token| token.is("<"))?;
        let after = declaration.get(Brackets::new(declaration).after(open)..)?;
        let element = declaration[open + 1..].iter().find(|token| !words::is_qualifier(token))?;
        let slot = slots.iter().position(|slot| slot.is_type && element.is(&slot.name));
        slot.filter(|_| after.iter().all(Token::is_name))
    }

    fn deduce(self, argument: ArgumentKind, is_pytorchs: bool) -> Option<(Evidence, String)> {
        let cpp_name = |dtype| cpp_name(dtype, is_pytorchs);
        let (evidence, name, pointers) = match (argument, self.pointers) {
            (ArgumentKind::Array(dtype), 0) => (Evidence::Array, cpp_name(dtype), "*"),
            (ArgumentKind::Rows(dtype), 0) => (Evidence::Array, cpp_name(dtype), "**"),
            (ArgumentKind::Array(dtype) | ArgumentKind::Rows(dtype), _) => (Evidence::Array, cpp_name(dtype), ""),
            (ArgumentKind::Integer(value), 0) if i32::try_from(value).is_ok() => (Evidence::Integer, "int", ""),
            (ArgumentKind::Integer(_), 0) => (Evidence::LongInteger, "long long", ""),
            (ArgumentKind::Float, 0) => (Evidence::Float, "double", ""),
            (ArgumentKind::Bool, 0) => (Evidence::Bool, "bool", ""),
            _ => return None,
        };
        Some((evidence, format!("{name}{pointers}")))
    }
}

fn cpp_name(dtype: DType, is_pytorchs: bool) -> &'static str {
    match dtype {
        DType::Bool => "bool",
        DType::I8 => "signed char",
        DType::U8 => "unsigned char",
        DType::I16 => "short",
        DType::U16 => "unsigned short",
        DType::I32 => "int",
        DType::U32 => "unsigned int",
        DType::I64 => "long long",
        DType::U64 => "unsigned long long",
        DType::F16 if is_pytorchs => "c10::Half",
        DType::BF16 if is_pytorchs => "c10::BFloat16",
        DType::F8E4M3 if is_pytorchs => "c10::Float8_e4m3fn",
        DType::F8E5M2 if is_pytorchs => "c10::Float8_e5m2",
        DType::F8E4M3 => "__nv_fp8_e4m3",
        DType::F8E5M2 => "__nv_fp8_e5m2",
        DType::F16 => "__half",
        DType::BF16 => "__nv_bfloat16",
        DType::F32 => "float",
        DType::F64 => "double",
    }
}
