//! A source that has been read with all its includes, ready to be compiled for any target.

use super::cache::Key;
use super::nvrtc::{HEADER_END, Job};
use crate::base::{Environment, Result};
use crate::cpp::Options;
use crate::cpp::Template;
use crate::cpp::lexer::{Kind, Token};
use crate::cpp::library;
use crate::cpp::preprocess::Preprocessed;
use crate::cpp::source::{self, Source};
use crate::cpp::{
    Prelude,
    outline::{Choices, Outline, Selection},
    words,
};
use crate::toolkit::Target;
use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::Arc;

/// The file that includes the prelude and then the user's main file.
pub const MAIN_NAME: &str = "/rhai-cuda/prelude.cu";

/// What only the `a` variant of an architecture has, and the first architecture to have it.
const SPECIFIC_FEATURES: [(&str, u32); 7] = [
    ("wgmma", 90),
    ("setmaxnreg", 90),
    ("tensormap.replace", 90),
    ("tensormap_replace", 90),
    ("tcgen05", 100),
    ("__CUDA_ARCH_FEAT_SM", 0),
    ("__CUDA_ARCH_SPECIFIC__", 0),
];

#[derive(Clone)]
pub struct Unit(Arc<Contents>);

struct Contents {
    outline: Outline,
    options: Options,
    key: Key,
    /// The first selection for the plain kernels, with no exceptions.
    selection: Selection,
}

impl Unit {
    pub(super) fn new(source: &Source, options: Options, environment: &Environment) -> Result<Self> {
        let (options, preprocessed) = preprocess(source, options.normalised(environment)?, environment)?;
        Self::of(preprocessed, options)
    }

    pub(super) fn of(preprocessed: Preprocessed, options: Options) -> Result<Self> {
        let outline = Outline::new(preprocessed)?;
        let files: Vec<_> = outline.source.files.iter().map(|file| &file.original).collect();
        let key = Key::of(&(
            files,
            &outline.source.warnings,
            &options.define,
            options.fast_math,
            options.debug,
            &options.flags,
        ));
        let selection = outline.select(&Choices::default());
        Ok(Self(Arc::new(Contents { outline, options, key, selection })))
    }

    /// The kernel templates, in the order of their definitions.
    pub fn templates(&self) -> &[Template] {
        &self.0.outline.templates
    }

    /// The files that were read, the main one first.
    pub fn paths(&self) -> Vec<PathBuf> {
        self.0.outline.source.files.iter().filter_map(|file| file.path.clone()).collect()
    }

    /// Whether reading the source again would give something else. Contents are compared, since a quick edit
    /// can leave a file's time and size as they were.
    pub fn is_stale(&self) -> bool {
        let read = &self.0.outline.source;
        let mut files = read.files.iter().filter_map(|file| Some((file.path.as_ref()?, &file.original.text)));
        files.any(|(path, text)| source::read(path).ok().as_ref() != Some(text))
            || read.absent.iter().any(|it| it.is_file())
    }

    pub(super) fn outline(&self) -> &Outline {
        &self.0.outline
    }

    pub(super) fn options(&self) -> &Options {
        &self.0.options
    }

    /// Covers the files as they are and as the compiler gets them.
    pub(super) fn key(&self, instances: &[String], target: Target) -> Key {
        Key::of(&(
            self.0.key,
            instances,
            self.job(&self.first_selection(instances), &Choices::default(), instances, target),
        ))
    }

    /// The CUDA headers that the toolkit must have.
    pub(super) fn headers(&self, instances: &[String]) -> Vec<String> {
        Prelude::new(&self.0.outline, &self.first_selection(instances), &self.0.options).headers
    }

    fn first_selection(&self, instances: &[String]) -> Cow<'_, Selection> {
        match instances {
            [] => Cow::Borrowed(&self.0.selection),
            _ => Cow::Owned(self.0.outline.select(&Choices::for_instances(instances))),
        }
    }

    pub(super) fn job(&self, selection: &Selection, choices: &Choices, instances: &[String], target: Target) -> Job {
        let Contents { outline, options, .. } = &*self.0;
        let prelude = Prelude::new(outline, selection, options);
        let include = |&file: &usize| format!("#include \"{}\"\n", outline.source.files[file].original.ptx_name);
        let includes: String = outline.source.pre_included.iter().chain(&[0]).map(include).collect();
        let wanted = [
            ("-default-device", true),
            ("-device-int128", true),
            ("-minimal", prelude.is_minimal),
            ("-use_fast_math", options.fast_math),
        ];
        let flags = wanted.into_iter().filter(|(_, is_wanted)| *is_wanted).map(|(flag, _)| flag.to_string());
        let flags: Vec<_> = flags.chain(options.flags_for_nvrtc().cloned()).collect();
        let specific = self.first_specific_architecture(selection);
        // The emulator takes any PTX, and names the instructions that it lacks when it meets them.
        let at_least = specific.filter(|_| target.driver_version.is_none()).unwrap_or(0);
        Job {
            name: MAIN_NAME.into(),
            source: format!("{}\n{HEADER_END}\n{}\n{includes}", prelude.stable, prelude.rest),
            headers: outline.render(selection, choices),
            precompiled: Some(Key::of(&(&prelude.stable, &flags)).short()),
            options: flags,
            instances: instances.iter().map(|instance| Template::split_suffix(instance).0.into()).collect(),
            architecture: target.architecture().max(at_least),
            specific: specific.is_some(),
            assemble: false,
        }
    }

    fn first_specific_architecture(&self, selection: &Selection) -> Option<u32> {
        let outline = &self.0.outline;
        let kept = outline.items.iter().zip(&selection.kept).filter(|(_, is_kept)| **is_kept);
        let tokens = kept.flat_map(|(item, _)| &outline.source.tokens[item.tokens.clone()]);
        let assembly = tokens.filter(|token| token.kind == Kind::Quoted).map(|token| &**token);
        let texts: Vec<_> = assembly.chain(selection.words.iter().map(String::as_str)).collect();
        let used = SPECIFIC_FEATURES.iter().filter(|(feature, _)| texts.iter().any(|text| text.contains(feature)));
        used.map(|(_, architecture)| *architecture).min()
    }
}

/// Unless the flags choose a standard, it is C++17, or C++20 for a source that needs it.
fn preprocess(source: &Source, options: Options, environment: &Environment) -> Result<(Options, Preprocessed)> {
    let read_as = |standard: Option<&str>| {
        let mut options = options.clone();
        options.flags.extend(standard.map(|standard| format!("-std={standard}")));
        Preprocessed::new(source, &options, environment).map(|preprocessed| (options, preprocessed))
    };
    if options.standard().is_some() {
        return read_as(None);
    }
    let first = read_as(Some("c++17"))?;
    if first.1.tokens.windows(3).any(needs_cpp20) { read_as(Some("c++20")) } else { Ok(first) }
}

fn needs_cpp20(run: &[Token]) -> bool {
    match [&*run[0], &*run[1], &*run[2]] {
        ["concept" | "consteval" | "constinit" | "requires", ..] | ["{", ".", _] => true,
        ["]", "<", "class" | "typename"] => true,
        ["std", "::", name] => library::is_concept(name),
        [_, "(", "auto"] => words::is_free_name(&run[0]),
        _ => false,
    }
}
