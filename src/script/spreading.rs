//! `spread`, and the sharing of items among a job's tasks that `tune` uses too.

use super::captured::Frozen;
use super::json::DEEPEST;
use super::parcel::{Parcel, Raised};
use super::waiting::run_to_end;
use super::{Call, ScriptResult, error};
use crate::base::{Error, ErrorKind, Utterance};
use rhai::{Dynamic, EvalAltResult, FnPtr};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

functions!(
    /// As `list.map`, with the items shared among the tasks of `--jobs` or `srun`. Every task gets all results, in order.
    ///
    /// The results are the same for any number of tasks. For that, each item has random numbers of its own, outer
    /// variables are constants within `work`, and what kernels write to outer arrays is put back after each item. A
    /// result must be data. What items print appears in their order, and the first error in that order is raised.
    ///
    /// ```rhai
    /// assert_eq(spread([1, 2, 3], |n| sum(arange(n + 1))), [1, 3, 6]);
    /// ```
    fn spread(call: &Call, list: Vec<Dynamic>, work: FnPtr) -> ScriptResult<rhai::Array> {
        call.workspace.finish()?;
        let (backend, random) = (call.workspace.backend()?, &call.workspace.random);
        let origin = scopeguard::guard(random.state(), |origin| random.rewind(origin.branch(u64::MAX)));
        let _frozen = Frozen::by(&work);
        let mut has_warned = false;
        let on_item = |index: usize| {
            random.rewind(origin.branch(index as u64));
            let journal = backend.runtime().journal();
            let result = run_to_end(call, || {
                let value = call
                    .invoke_flexibly(&work, list[index].clone(), (index as i64).into())
                    .map_err(explain_constant)?;
                Ok(Parcel::of(&value)?)
            });
            if matches!(result, Ok(Parcel::Unit)) && journal.has_changes() && !std::mem::replace(&mut has_warned, true)
            {
                call.workspace.environment().console.warn(&writes_undone(call));
            }
            let restored = journal.restore();
            result.and_then(|parcel| Ok(restored.map(|()| parcel)?))
        };
        let parcels = share(call, &list, list.len(), on_item)?;
        Ok(parcels.into_iter().map(|parcel| parcel.open(call)).collect::<Result<_, _>>()?)
    }
);

/// What came of an item.
#[derive(Serialize, Deserialize)]
struct Finished<T> {
    said: Vec<Utterance<'static>>,
    result: Result<T, Mishap>,
}

#[derive(Serialize, Deserialize)]
enum Mishap {
    Raised(Raised),
    Exit(Parcel),
}

/// Gives `on_item` of each number below `count`, on whichever task. The `inputs` must be the same for all tasks.
pub fn share<T: Serialize + DeserializeOwned>(
    call: &Call,
    inputs: &[Dynamic],
    count: usize,
    mut on_item: impl FnMut(usize) -> ScriptResult<T>,
) -> ScriptResult<Vec<T>> {
    let Some(job) = call.workspace.job_in_step() else { return (0..count).map(on_item).collect() };
    let console = &call.workspace.environment().console;
    let mut key = blake3::Hasher::new();
    key.update(&call.workspace.random.state().to_bytes()).update(&count.to_le_bytes());
    inputs.iter().for_each(|input| fingerprint(input, 0, &mut key));
    let work = |index| {
        let (result, said) = console.capture_all(|| on_item(index));
        call.workspace.loaded_paths().iter().for_each(|path| job.note_read(path));
        let result = match result {
            Ok(value) => Ok(value),
            Err(failure) => Err(match failure.unwrap_inner() {
                EvalAltResult::Exit(status, _) => Mishap::Exit(Parcel::of(status)?),
                EvalAltResult::ErrorTerminated(..) => {
                    said.into_iter().for_each(|utterance| console.utter(utterance));
                    return Err(failure);
                }
                _ => Mishap::Raised(Raised::of(&failure)),
            }),
        };
        Ok(Finished { said, result })
    };
    let (mut results, mut warnings) = (Vec::with_capacity(count), vec![]);
    let take = |Finished { said, result }| {
        for utterance in said {
            // One task would have given it once.
            if matches!(utterance, Utterance::Report(_)) {
                if warnings.contains(&utterance) {
                    continue;
                }
                warnings.push(utterance.clone());
            }
            console.utter(utterance);
        }
        match result {
            Ok(value) => results.push(value),
            Err(Mishap::Raised(raised)) => return Err(raised.open(call)),
            Err(Mishap::Exit(status)) => drop(call.rhai.call_fn::<Dynamic>("exit", (status.open(call)?,))?),
        }
        Ok(())
    };
    job.share((&call.spelt(), key.finalize()), count, work, |finished| finished.result.is_err(), take).map(|()| results)
}

/// Arrays, kernels and closures count by their type alone.
fn fingerprint(value: &Dynamic, depth: usize, hasher: &mut blake3::Hasher) {
    hasher.update(value.type_name().as_bytes());
    if let Some(list) = value.as_array_ref().ok().filter(|_| depth < DEEPEST) {
        list.iter().for_each(|item| fingerprint(item, depth + 1, hasher));
    } else if let Some(map) = value.as_map_ref().ok().filter(|_| depth < DEEPEST) {
        map.iter().for_each(|(name, field)| fingerprint(field, depth + 1, hasher.update(name.as_bytes())));
    } else if value.is_string() || super::argument::scalar(value).is_some() || value.is_char() {
        hasher.update(format!("{value:?}").as_bytes());
    }
    hasher.update(b";");
}

fn writes_undone(call: &Call) -> Error {
    Error::new(ErrorKind::Argument, format!("{} has put back the outer arrays that its items wrote", call.spelt()))
        .note("only what an item returns comes out of it, since another task may have the item")
}

fn explain_constant(mut failure: Box<EvalAltResult>) -> Box<EvalAltResult> {
    let headline = match &mut *failure {
        EvalAltResult::ErrorInFunctionCall(.., inner, _) => {
            *inner = explain_constant(std::mem::replace(inner, "".into()));
            return failure;
        }
        EvalAltResult::ErrorAssignmentToConstant(..) => "this assigns to a constant".to_owned(),
        EvalAltResult::ErrorNonPureMethodCallOnConstant(method, _) => format!("{method} would change a constant"),
        _ => return failure,
    };
    let mut explained = error::catchable(
        &Error::new(ErrorKind::Argument, headline)
            .note("within spread, outer variables are constants, since another task may have the item")
            .note("return what the item has found, and put the results together afterwards"),
    );
    explained.set_position(failure.position());
    explained
}
