//! The outer variables that a closure can assign, as they were before an experiment ran it.

use super::Call;
use crate::array::{Array, Generator, GeneratorState, Pointer};
use rhai::{Dynamic, FnPtr};
use rustc_hash::FxHashSet;

pub struct Captured<'a> {
    variables: Vec<Variable>,
    random: (&'a Generator, GeneratorState),
}

struct Variable {
    /// The cell that the closure shares with its scope.
    cell: Dynamic,
    was: Dynamic,
}

impl<'a> Captured<'a> {
    /// Those of `work`, and of every closure that it can reach through them.
    pub fn by(call: &'a Call, work: &FnPtr) -> Self {
        let variable = |cell: Dynamic| {
            let was = cell.read_lock::<Dynamic>().filter(|held| is_input(held))?.clone();
            Some(Variable { cell, was })
        };
        let variables = assignable_cells(work).into_iter().filter_map(variable).collect();
        let generator = &call.workspace.random;
        Self { variables, random: (generator, generator.state()) }
    }

    /// Puts back the variables and the random numbers, for another run from the same inputs.
    pub fn restore(&self) {
        self.variables.iter().for_each(Variable::restore);
        self.random.0.rewind(self.random.1);
    }

    /// Whether a variable now holds another array in the place of one that it held.
    pub fn has_other_arrays(&self) -> bool {
        self.variables.iter().any(Variable::has_other_arrays)
    }

    /// Puts back only such variables.
    pub fn restore_arrays(&self) {
        self.variables.iter().filter(|variable| variable.has_other_arrays()).for_each(Variable::restore);
    }
}

/// Makes the variables that a closure can assign constants, until it is dropped.
pub struct Frozen(Vec<Dynamic>);

impl Frozen {
    pub fn by(work: &FnPtr) -> Self {
        let mut frozen = Self(assignable_cells(work));
        frozen.replace_each(Dynamic::into_read_only);
        frozen
    }

    fn replace_each(&mut self, change: impl Fn(Dynamic) -> Dynamic) {
        for mut held in self.0.iter_mut().filter_map(Dynamic::write_lock::<Dynamic>) {
            *held = change(held.take());
        }
    }
}

impl Drop for Frozen {
    fn drop(&mut self) {
        // Rhai's only way back is a copy, which is never a constant.
        self.replace_each(|constant| Dynamic::clone(&constant));
    }
}

/// The cells of the variables that `work` captures, and those of every closure that it can reach through them.
fn assignable_cells(work: &FnPtr) -> Vec<Dynamic> {
    let (mut cells, mut seen) = (Vec::new(), FxHashSet::default());
    let mut unvisited = work.curry().to_vec();
    while let Some(cell) = unvisited.pop() {
        let Some(held) = cell.read_lock::<Dynamic>() else { continue };
        // A closure may be held by a variable that it captures.
        if cell.is_shared() && !seen.insert(std::ptr::from_ref::<Dynamic>(&held).addr()) {
            continue;
        }
        any_within(&held, &mut |item| {
            unvisited.extend(item.read_lock::<FnPtr>().iter().flat_map(|closure| closure.curry()).cloned());
            false
        });
        if cell.is_shared() && !held.is_read_only() {
            cells.push(cell.clone());
        }
    }
    cells
}

impl Variable {
    fn restore(&self) {
        if let Some(mut held) = self.cell.clone().write_lock::<Dynamic>() {
            *held = self.was.clone();
        }
    }

    fn has_other_arrays(&self) -> bool {
        self.cell.read_lock::<Dynamic>().is_some_and(|is| !holds_same_arrays(&self.was, &is))
    }
}

/// `()`, and a string, a list or a map with no array in it, is where work collects its results.
fn is_input(value: &Dynamic) -> bool {
    let may_collect = value.is_unit() || value.is_string() || value.is_array() || value.is_map();
    !may_collect || any_within(value, &mut |item| item.is::<Array>() || item.is::<Pointer>())
}

/// Whether `test` holds for a value that is no list or map, or for such an item at any depth.
fn any_within(value: &Dynamic, test: &mut impl FnMut(&Dynamic) -> bool) -> bool {
    if let Ok(list) = value.as_array_ref() {
        list.iter().any(|item| any_within(item, test))
    } else if let Ok(map) = value.as_map_ref() {
        map.values().any(|item| any_within(item, test))
    } else {
        test(value)
    }
}

/// Whether each array that `was` held is still in its place.
fn holds_same_arrays(was: &Dynamic, is: &Dynamic) -> bool {
    let same = |was: &Dynamic, is: Option<&Dynamic>| holds_same_arrays(was, is.unwrap_or(&Dynamic::UNIT));
    if let Some(array) = was.read_lock::<Array>() {
        is.read_lock::<Array>().is_some_and(|now| array.is_same_view(&now))
    } else if let Some(pointer) = was.read_lock::<Pointer>() {
        is.read_lock::<Pointer>()
            .is_some_and(|now| pointer.whole.is_same_view(&now.whole) && pointer.position == now.position)
    } else if let Ok(list) = was.as_array_ref() {
        let now = is.as_array_ref().ok();
        list.iter().enumerate().all(|(index, item)| same(item, now.as_ref().and_then(|now| now.get(index))))
    } else if let Ok(map) = was.as_map_ref() {
        let now = is.as_map_ref().ok();
        map.iter().all(|(key, item)| same(item, now.as_ref().and_then(|now| now.get(key))))
    } else {
        true
    }
}
