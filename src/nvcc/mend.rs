//! Compiling one translation unit, again for as long as its errors show something that can be mended.

use super::attempt::{self, Needs};
use super::build::Build;
use super::messages::Messages;
use super::prose::{self, Passage};
use super::sources::{Main, Sources};
use super::unit::Unit;
use crate::base::Result;
use crate::compile::unoptimised::without_repeats;
use crate::cpp::library::cutlass::is_cutlass;
use crate::toolkit::Part;

/// Parts of the names of C++17's special mathematical functions.
const SPECIAL_FUNCTIONS: [&str; 9] =
    ["beta", "bessel", "ellint", "expint", "hermite", "laguerre", "legendre", "neumann", "riemann_zeta"];

pub fn compile(build: &Build, main: &Main) -> Result<Unit> {
    let mut passages = prose::passages(&main.text);
    let mut text = prose::blank(&main.text, &passages.extract_if(.., |it| it.is_certain).collect::<Vec<_>>());
    let mut needs = Needs { device_lambdas: build.flags.has_device_lambdas, ..Needs::default() };
    loop {
        let sources = Sources::find(main, text.clone(), build, needs.loose_names)?;
        needs.device_lambdas |= sources.texts().any(has_device_lambda);
        let (unit, run) = attempt::run(build, main, sources, &needs)?;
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
        let more = learn_needs(&needs, &messages, build)?;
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

fn learn_needs(known: &Needs, messages: &Messages, build: &Build) -> Result<Needs> {
    let mut needs = known.clone();
    needs.device_lambdas |= messages.mention("extended-lambda");
    needs.special_functions |= SPECIAL_FUNCTIONS.iter().any(|name| messages.mention(name));
    let Some(header) = messages.missing_header() else { return Ok(needs) };
    if is_cutlass(header) {
        let folder = build.locate(Part::Cutlass)?;
        let folders = [folder.clone(), folder.with_file_name("tools/util/include")].map(|it| it.display().to_string());
        needs.include.extend(folders.into_iter().filter(|it| !known.include.contains(it)));
        return Ok(needs);
    }
    match [Part::Cublas, Part::Curand, Part::Nvtx].into_iter().find(|part| header.starts_with(part.name())) {
        Some(part) => needs.include.extend(Some(build.headers_of(part)?).filter(|it| !known.include.contains(it))),
        None => needs.loose_names = true,
    }
    Ok(needs)
}
