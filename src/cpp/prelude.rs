//! The includes, stand-ins and definitions that the compiler reads before the user's source.

use super::lexer::tokenize;
use super::library::bundled::{self, Bundled};
use super::library::{cutlass, headers, is_setting, names};
use super::options::Options;
use super::outline::{Choices, ItemKind, Outline, Selection};
use rustc_hash::FxHashSet;

pub struct Prelude {
    /// The includes, which come first so that they can be precompiled and the user's macros cannot break them.
    pub stable: String,
    pub rest: String,
    pub headers: Vec<String>,
    pub bundled: Vec<&'static Bundled>,
    /// Whether NVRTC can do without its slowest declarations.
    pub is_minimal: bool,
}

impl Prelude {
    pub fn new(outline: &Outline, selection: &Selection, choices: &Choices, options: &Options) -> Self {
        let source = &outline.source;
        let words = &selection.words;
        let declares =
            |name: &str| outline.items_named(name).any(|it| selection.kept[it] && outline.items[it].parent.is_none());
        let is_free = |name: &str| !declares(name) && !source.macro_bodies.contains_key(name);
        let (borrowed_headers, aliases) = names::borrow_from_libcudacxx(words);
        let mut headers = headers::needed(&source.libraries, words, is_free);
        let bundled = bundled::needed(&source.pytorch_headers, words, is_free);
        headers.extend(borrowed_headers);
        headers.extend(bundled.iter().flat_map(|header| header.needs).map(ToString::to_string));
        let mut seen = FxHashSet::default();
        headers.retain(|header| seen.insert(header.clone()) && !choices.left_out_headers.contains(header));

        let definitions = options.define.iter().map(|(name, value)| format!("{name} {value}"));
        let definitions: Vec<_> = definitions.collect();
        let settings = definitions.iter().filter(|line| is_setting(line)).chain(&source.settings);
        let settings: Vec<_> = settings.filter(|_| !headers.is_empty()).collect();
        let mut stable: Vec<_> = settings.iter().map(|line| format!("#define {line}")).collect();
        stable.extend(headers.iter().map(|header| headers::include(header)));
        stable.extend(bundled.iter().map(|header| format!("#include \"{}\"", header.path())));

        let mut rest: Vec<_> = settings.iter().map(|line| format!("#undef {}", &*tokenize(line)[0])).collect();
        // Static variables are named after the first external definition, or after the process if there is none.
        rest.push("__device__ void __rhai_cuda_anchor() {}".into());
        rest.push("namespace std { using ::size_t; using ::ptrdiff_t; }".into());
        rest.extend(words.iter().any(|word| word.starts_with("thrust::")).then(|| "namespace thrust {}".into()));
        rest.extend(names::mixed_mathematics(words, is_free));
        rest.extend(names::stand_ins(words, |name| is_free(name) || outline.has_kind(name, ItemKind::HostFunction)));
        rest.extend(aliases);
        if source.disables_assert {
            rest.push("#undef assert\n#define assert(...) ((void)0)".into());
        }
        rest.extend(definitions.iter().map(|line| format!("#define {line}")));

        let in_place =
            source.libraries.iter().filter(|(header, is_certain)| !is_certain && headers::is_used(header, words));
        headers.extend(in_place.map(|(header, _)| header.clone()));
        let is_minimal =
            !headers.iter().any(|header| headers::is_heavy(header)) && !words.iter().any(|it| needs_runtime(it));
        Self { stable: stable.join("\n"), rest: rest.join("\n"), headers, bundled, is_minimal }
    }

    pub fn uses_cutlass(&self) -> bool {
        self.headers.iter().any(|header| cutlass::is_cutlass(header))
    }
}

/// The names that `-minimal` leaves out.
fn needs_runtime(word: &str) -> bool {
    ["cuda", "CU", "tex", "surf", "<<<"].iter().any(|prefix| word.starts_with(prefix))
}
