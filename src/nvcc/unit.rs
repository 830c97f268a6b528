//! Compiling one translation unit, again for as long as its errors show something that can be mended.

use super::attempt::{self, Needs};
use super::driver::Job;
use super::host::Renumbering;
use super::messages::Messages;
use super::parameters::Parameter;
use super::prose::{self, Passage};
use super::sources::{Main, Sources};
use super::stamp::Stamps;
use crate::base::{Error, Result};
use crate::compile::DebugBuild;
use crate::compile::cache::Key;
use crate::compile::unoptimised::without_repeats;
use crate::cpp::SourceFile;
use crate::cpp::library::cutlass::is_cutlass;
use crate::toolkit::Part;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// Parts of the names of C++17's special mathematical functions.
const SPECIAL_FUNCTIONS: [&str; 9] =
    ["beta", "bessel", "ellint", "expint", "hermite", "laguerre", "legendre", "neumann", "riemann_zeta"];

#[derive(Default, Serialize, Deserialize)]
pub struct Unit {
    pub cuda_major: u32,
    /// The path of the assembler.
    pub ptxas: String,
    /// The user's own, the main one first.
    pub files: Vec<SourceFile>,
    pub ptx: Option<Arc<str>>,
    pub debug_build: Option<DebugBuild>,
    pub kernels: Vec<(String, Vec<Parameter>)>,
    pub warnings: Vec<Error>,
    pub renumbering: Renumbering,
    /// Of the object in the cache. `None` if device code refers to other files, and must be compiled as relocatable.
    pub object_key: Option<Key>,
    /// Empty in a unit that came from the cache.
    #[serde(skip)]
    pub object: Vec<u8>,
    pub stamps: Stamps,
}

impl Unit {
    pub fn name(&self) -> &str {
        self.files[0].display_name.as_deref().unwrap_or("the source")
    }

    /// A cached unit under its source's present name, since a cell gets a new one each time that it runs.
    pub fn named(mut self, main: &Main) -> Self {
        let old = std::mem::replace(&mut self.files[0], main.source_file()).display_name;
        for warning in &mut self.warnings {
            let mut snippets = warning.snippets.clone();
            snippets.iter_mut().filter(|it| it.file == old).for_each(|it| it.file = main.display_name.clone());
            let bare = Error::new(warning.kind, &warning.headline).notes(warning.notes.clone());
            *warning = snippets.into_iter().fold(bare, Error::snippet);
        }
        self
    }
}

pub fn compile(job: &Job, main: &Main) -> Result<Unit> {
    let mut passages = prose::passages(&main.text);
    let mut text = prose::blank(&main.text, &passages.extract_if(.., |it| it.is_certain).collect::<Vec<_>>());
    let mut needs = Needs { device_lambdas: job.flags.has_device_lambdas, ..Needs::default() };
    loop {
        let sources = Sources::find(main, text.clone(), job, needs.loose_names)?;
        needs.device_lambdas |= sources.texts().any(has_device_lambda);
        let (unit, run) = attempt::run(job, main, sources, &needs)?;
        let messages = Messages::read(&run.log, &unit.files, &unit.renumbering);
        if run.succeeded {
            let mut warnings = messages.warnings();
            warnings.extend(without_repeats(unit.warnings.clone(), &warnings));
            return Ok(Unit { warnings, ..unit });
        }
        let is_refused = |passage: &mut Passage| messages.refused_lines().any(|line| passage.lines.contains(&line));
        let refused: Vec<_> = passages.extract_if(.., is_refused).collect();
        let mut mended = prose::blank(&text, &refused);
        // Visual Studio allows it.
        if messages.mention("'::main' must return 'int'") {
            mended = mended.replace("void main", "int  main").into();
        }
        let more = learn_needs(&needs, &messages, job)?;
        if more == needs && mended == text {
            return Err(messages.report(&run.log));
        }
        (needs, text) = (more, mended);
    }
}

/// A guess, which saves a failed attempt.
fn has_device_lambda(text: &str) -> bool {
    let spaces = ["__device__", "__host__"].into_iter().flat_map(|space| text.match_indices(space));
    spaces.map(|(at, _)| text[..at].trim_end()).any(|before| before.ends_with(']'))
}

fn learn_needs(known: &Needs, messages: &Messages, job: &Job) -> Result<Needs> {
    let mut needs = known.clone();
    needs.device_lambdas |= messages.mention("extended-lambda");
    needs.special_functions |= SPECIAL_FUNCTIONS.iter().any(|name| messages.mention(name));
    let Some(header) = messages.missing_header() else { return Ok(needs) };
    if is_cutlass(header) {
        let folder = job.locate(Part::Cutlass)?;
        let folders = [folder.clone(), folder.with_file_name("tools/util/include")].map(|it| it.display().to_string());
        needs.include.extend(folders.into_iter().filter(|it| !known.include.contains(it)));
        return Ok(needs);
    }
    match [Part::Cublas, Part::Curand].into_iter().find(|part| header.starts_with(part.name())) {
        Some(part) => needs.include.extend(Some(job.headers_of(part)?).filter(|it| !known.include.contains(it))),
        None => needs.loose_names = true,
    }
    Ok(needs)
}
