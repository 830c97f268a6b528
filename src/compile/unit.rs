//! A source that has been read with all its includes, ready to be compiled for any target.

use super::cache::Key;
use super::nvrtc::{HEADER_END, Job};
use super::signature;
use crate::base::{Environment, Result};
use crate::cpp::Options;
use crate::cpp::Template;
use crate::cpp::lexer::{Kind, Token};
use crate::cpp::library::{self, cutlass};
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
            outline.source.cutlass.as_ref().map(|checkout| checkout.stamp),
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

    /// Whether even its templates alone take seconds to read.
    pub fn uses_cutlass(&self) -> bool {
        self.prelude(&self.0.selection, &Choices::default()).uses_cutlass()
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
            || read.cutlass.as_ref().is_some_and(cutlass::Checkout::is_stale)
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

    /// The headers that the toolkit must have.
    pub(super) fn headers(&self, instances: &[String]) -> Vec<String> {
        let headers = self.prelude(&self.first_selection(instances), &Choices::default()).headers;
        // The user's own CUTLASS needs only what this one does.
        let is_users = |header: &str| self.0.outline.source.cutlass.is_some() && cutlass::is_cutlass(header);
        headers.into_iter().map(|header| if is_users(&header) { "mma.h".into() } else { header }).collect()
    }

    pub(super) fn prelude(&self, selection: &Selection, choices: &Choices) -> Prelude {
        Prelude::new(&self.0.outline, selection, choices, &self.0.options)
    }

    fn first_selection(&self, instances: &[String]) -> Cow<'_, Selection> {
        match instances {
            [] => Cow::Borrowed(&self.0.selection),
            _ => Cow::Owned(self.0.outline.select(&Choices::for_instances(instances))),
        }
    }

    pub(super) fn job(&self, selection: &Selection, choices: &Choices, instances: &[String], target: Target) -> Job {
        let Contents { outline, options, .. } = &*self.0;
        let prelude = self.prelude(selection, choices);
        let include = |&file: &usize| format!("#include \"{}\"\n", outline.source.files[file].original.ptx_name);
        let includes: String = outline.source.pre_included.iter().chain(&[0]).map(include).collect();
        let wanted = [
            ("-default-device", true),
            ("-device-int128", true),
            ("-minimal", prelude.is_minimal),
            ("-use_fast_math", options.fast_math),
        ];
        let flags = wanted.into_iter().filter(|(_, is_wanted)| *is_wanted).map(|(flag, _)| flag.to_string());
        let checkout = outline.source.cutlass.iter().map(|checkout| format!("-I{}", checkout.folder.display()));
        let flags: Vec<_> = flags.chain(options.flags_for_nvrtc().cloned()).chain(checkout).collect();
        let bundled = prelude.bundled.iter().map(|header| (header.path(), header.text.into()));
        let specific = self.first_specific_architecture(selection);
        // The emulator takes any PTX, and names the instructions that it lacks when it meets them.
        let at_least = specific.filter(|_| target.driver_version.is_none()).unwrap_or(0);
        Job {
            name: MAIN_NAME.into(),
            source: format!("{}\n{HEADER_END}\n{}\n{includes}", prelude.stable, prelude.rest),
            headers: outline.render(selection, choices).into_iter().chain(bundled).collect(),
            // CuTe's would take 300 MB, to save half a second.
            precompiled: (!prelude.uses_cutlass()).then(|| Key::of(&(&prelude.stable, &flags)).short()),
            options: flags,
            // After `using namespace cute`, a plain `gemm` would be ambiguous.
            instances: instances.iter().map(|instance| format!("::{}", Template::split_suffix(instance).0)).collect(),
            architecture: target.architecture().max(at_least),
            // CUTLASS turns its newest instructions into traps for the plain variant.
            specific: specific.is_some() || prelude.uses_cutlass() || options.asks_for_specific(target.architecture()),
            assemble: false,
        }
    }

    /// A debug compile whose kernels are empty, for a source with CUTLASS. With their bodies, it would take six times as
    /// long as the real compile.
    pub(super) fn job_for_signatures(
        &self,
        selection: &Selection,
        choices: &Choices,
        instances: &[String],
        target: Target,
    ) -> Option<Job> {
        let outline = &self.0.outline;
        if self.0.options.debug || !self.prelude(selection, choices).uses_cutlass() {
            return None;
        }
        let kept: Vec<_> = outline.kernels().filter(|&kernel| selection.kept[kernel]).collect();
        let name = |&kernel: &usize| outline.items[kernel].qualified_name.as_str();
        let is_plain = |kernel: &&usize| {
            outline.templates.iter().all(|template| template.item != **kernel)
                && kept.iter().filter(|other| name(other) == name(kernel)).count() == 1
        };
        let probe =
            signature::probe_of(kept.iter().filter(is_plain).map(name).chain(instances.iter().map(String::as_str)));
        let mut job = self.job(selection, &Choices { empties_kernels: true, ..choices.clone() }, instances, target);
        job.source.extend(probe);
        Some(job.with_options(&["-G"]))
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
