//! A problem's closures, and the arrays and expectations that they give.

use crate::array::{Array, GeneratorState, Pointer, Tolerance};
use crate::base::text::listing;
use crate::base::{Error, ErrorKind, Result};
use crate::fail;
use crate::measure::{Expectation, Output};
use crate::script::argument::{Options, expected};
use crate::script::arrays::assertions::{comparand, tolerance};
use crate::script::json::{DEEPEST, too_deep};
use crate::script::{Call, ScriptResult, tuning};
use rhai::{Dynamic, FnPtr};
use std::time::Duration;

const USUAL_TRIALS: u64 = 3;

/// So many sets of inputs are tried for one that zeros do not pass.
const MOST_DRAWS: u64 = 24;

pub struct Problem<'a> {
    call: &'a Call<'a>,
    /// The smallest first.
    pub cases: Vec<Case>,
    make: FnPtr,
    want: FnPtr,
    tolerance: Tolerance,
    pub timeout: Duration,
    /// Whether a comment in the candidate may excuse a race.
    pub has_intended_races: bool,
}

pub struct Case {
    pub value: Dynamic,
    pub name: String,
    /// Of all its arrays.
    pub elements: usize,
    /// One for each trial. Each has its own random numbers, whatever the candidate does to the generator.
    pub draws: Vec<u64>,
    random: GeneratorState,
}

impl<'a> Problem<'a> {
    /// Refuses a problem that could not tell a right candidate from an idle one.
    pub fn new(call: &'a Call, mut given: Options, random: GeneratorState) -> ScriptResult<Self> {
        let (cases, make, want) = (given.take::<Vec<Dynamic>>("cases")?, given.take("make")?, given.take("want")?);
        let (tolerance, trials) = (tolerance(&mut given)?, given.take("trials")?.unwrap_or(USUAL_TRIALS));
        let timeout = given.take("timeout")?.unwrap_or(tuning::usual_time_limit(&*call.workspace.backend()?));
        let has_intended_races = given.take("intended_races")?.unwrap_or(false);
        given.finish()?;
        let (Some(cases), Some(make), Some(want)) = (cases.filter(|cases| !cases.is_empty()), make, want) else {
            return Err(Error::new(
                ErrorKind::Argument,
                "a problem needs `make`, `want` and a list of `cases` that is not empty",
            )
            .note("#{cases: [1, 1000], make: |n| #{x: randn(n), y: empty(n)}, want: |arrays| #{y: 2 * arrays.x}}")
            .into());
        };
        if !(1..=1_000_000).contains(&trials) {
            fail!(Argument, "trials must be from 1 to 1000000, not {trials}");
        }
        let mut problem = Self { call, cases: vec![], make, want, tolerance, timeout, has_intended_races };
        for (number, value) in (0..).zip(cases) {
            let (name, draws) = (call.printer().eliding_beyond(20).literal(&value)?, (0..trials).collect());
            let mut case = Case { value, name, elements: 0, draws, random: random.branch(number) };
            case.elements = named_arrays(&problem.arrays(&case, 0)?)?.iter().map(|(_, array)| array.size()).sum();
            problem.cases.push(case);
        }
        problem.cases.sort_by_key(|case| case.elements);
        problem.ensure_trial("zeros", |expectation| Ok(!expectation.accepts_zeros()))?;
        problem.ensure_trial("doing nothing", |expectation| Ok(!expectation.accepts_idleness()?))?;
        Ok(problem)
    }

    /// Sees to it that one of the trials `tells` a right candidate from `sham`.
    fn ensure_trial(&mut self, sham: &str, tells: impl Fn(&Expectation) -> Result<bool>) -> ScriptResult<()> {
        for draw in 0..MOST_DRAWS {
            for number in 0..self.cases.len() {
                if tells(&self.pose(&self.cases[number], draw)?.1)? {
                    let draws = &mut self.cases[number].draws;
                    draws.extend(Some(draw).filter(|draw| !draws.contains(draw)));
                    return Ok(());
                }
            }
        }
        Err(too_lenient(format!("{sham} would pass every case of this problem")).into())
    }

    pub fn arrays(&self, case: &Case, draw: u64) -> ScriptResult<Dynamic> {
        self.call.workspace.random.rewind(case.random.branch(draw));
        let arrays = self.call.invoke_flexibly(&self.make, case.value.clone(), Dynamic::UNIT)?;
        if !arrays.is_map() {
            return Err(expected("a map from make, such as #{x: randn(n), y: empty(n)}", &arrays).into());
        }
        Ok(arrays)
    }

    /// A trial's arrays, and what must become of them.
    pub fn pose(&self, case: &Case, draw: u64) -> ScriptResult<(Dynamic, Expectation)> {
        let (arrays, workspace) = (self.arrays(case, draw)?, self.call.workspace);
        workspace.finish()?;
        let (backend, mut outputs) = (workspace.backend()?, vec![]);
        let mut others = named_arrays(&arrays)?;
        // The reference may work in place.
        let journal = backend.runtime().journal();
        let wanted = self.call.invoke_flexibly(&self.want, arrays.clone(), case.value.clone())?;
        if !wanted.as_map_ref().is_ok_and(|map| !map.is_empty()) {
            return Err(expected("a map of outputs from want, such as #{y: 2 * arrays.x}", &wanted).into());
        }
        pair("", &arrays, &wanted, &mut |name, array, want| {
            let want = comparand(want).ok_or_else(|| expected(&format!("numbers from want for {name}"), want))?;
            others.retain(|(other, _)| *other != name);
            outputs.push(Output::new(name, array, want)?);
            Ok(())
        })?;
        drop(wanted);
        workspace.finish().and_then(|()| journal.restore())?;
        let expectation = Expectation::new(outputs, others, self.tolerance)?;
        match expectation.drowned_output() {
            Some(name) => Err(too_lenient(format!("zeros would pass for {name} in the case {}", case.name)).into()),
            None => Ok((arrays, expectation)),
        }
    }
}

fn too_lenient(headline: String) -> Error {
    Error::new(ErrorKind::Argument, headline).note("make the inputs larger or more varied, or atol and rtol smaller")
}

/// The items of a list or the fields of a map, each with its name: `rows[2]`, `layer.weights`.
fn members(name: &str, value: &Dynamic) -> Vec<(String, Dynamic)> {
    if let Ok(list) = value.as_array_ref() {
        return list.iter().enumerate().map(|(index, item)| (format!("{name}[{index}]"), item.clone())).collect();
    }
    let (map, dot) = (value.as_map_ref().ok(), if name.is_empty() { "" } else { "." });
    map.iter().flat_map(|map| map.iter()).map(|(key, field)| (format!("{name}{dot}{key}"), field.clone())).collect()
}

/// All the arrays within what `make` gave.
fn named_arrays(made: &Dynamic) -> Result<Vec<(String, Array)>> {
    let (mut found, mut level) = (vec![], members("", made));
    for _ in 0..DEEPEST {
        for (name, value) in &level {
            let behind_pointer = || value.read_lock::<Pointer>().map(|pointer| pointer.whole.clone());
            let array = value.read_lock::<Array>().map(|array| array.clone()).or_else(behind_pointer);
            found.extend(array.map(|array| (name.clone(), array)));
        }
        level = level.iter().flat_map(|(name, value)| members(name, value)).collect();
    }
    if level.is_empty() { Ok(found) } else { Err(too_deep()) }
}

/// Visits each array of `made` that `wanted` has a value for.
fn pair(
    name: &str,
    made: &Dynamic,
    wanted: &Dynamic,
    visit: &mut impl FnMut(String, Array, &Dynamic) -> Result<()>,
) -> Result<()> {
    if let Some(array) = made.read_lock::<Array>() {
        return visit(name.into(), array.clone(), wanted);
    }
    let (made, wanted) = (members(name, made), members(name, wanted));
    if wanted.is_empty() {
        fail!(Argument, "want gives a value for {name}, but make gives no array for it");
    }
    wanted.iter().try_for_each(|(name, want)| match made.iter().find(|(known, _)| known == name) {
        Some((_, member)) => pair(name, member, want, visit),
        None => {
            let names: Vec<&String> = made.iter().map(|(known, _)| known).take(10).collect();
            Err(Error::new(ErrorKind::Argument, format!("want gives a value for {name}, which make does not give"))
                .notes((!names.is_empty()).then(|| format!("make gives {}", listing(&names)))))
        }
    })
}
