//! Rhai's functions that search, filter and sort lists and maps read any answer but `true` as "no", so a mask, or a
//! difference of floats, would silently give a wrong result. These refuse the one and obey the other.

use super::comparisons::equal;
use crate::script::ScriptResult;
use crate::script::argument::expected;
use rhai::{Array as List, Dynamic, FnPtr, FuncRegistration, ImmutableString, Map, Module, NativeCallContext};

pub fn register(module: &mut Module) {
    let reading = FuncRegistration::new;
    let changing = |name| FuncRegistration::new(name).with_purity(false);

    reading("contains").set_into_module(module, |context: NativeCallContext, list: &mut List, value: Dynamic| {
        index_of(context, list, value, 0).map(|index| index >= 0)
    });
    register_index_of::<Dynamic>(module);
    register_index_of::<FnPtr>(module);
    // Rhai would first try the string as the name of a function to call on each item.
    register_index_of::<ImmutableString>(module);
    reading("find").set_into_module(module, find);
    reading("find").set_into_module(module, |context: NativeCallContext, list: &mut List, test: FnPtr| {
        find(context, list, test, 0)
    });
    reading("some").set_into_module(module, |context: NativeCallContext, list: &mut List, test: FnPtr| {
        first_answering(true, &context, list, &test, 0).map(|index| index.is_some())
    });
    reading("all").set_into_module(module, |context: NativeCallContext, list: &mut List, test: FnPtr| {
        first_answering(false, &context, list, &test, 0).map(|index| index.is_none())
    });
    for registration in [reading("filter"), changing("drain"), changing("retain")] {
        registration.clone().set_into_module(module, pick_items);
        registration.set_into_module(module, pick_fields);
    }
    changing("dedup").set_into_module(module, |context: NativeCallContext, list: &mut List| {
        dedup(list, |kept, next| equal(&context, kept, next))
    });
    changing("dedup").set_into_module(module, |context: NativeCallContext, list: &mut List, same: FnPtr| {
        dedup(list, |kept, next| truth(&context, same.call_raw(&context, None, [kept.clone(), next.clone()])?))
    });
    for name in ["sort", "sort_by"] {
        changing(name).set_into_module(module, |context: NativeCallContext, list: &mut List, order: FnPtr| {
            sorted(&context, list, &order).map(|sorted| *list = sorted)
        });
    }
    for name in ["order", "order_by"] {
        reading(name).set_into_module(module, |context: NativeCallContext, list: &mut List, order: FnPtr| {
            sorted(&context, list, &order)
        });
    }
}

fn register_index_of<T: rhai::Variant + Clone>(module: &mut Module) {
    let from = |context: NativeCallContext, list: &mut List, sought: T, start: i64| {
        index_of(context, list, Dynamic::from(sought), start)
    };
    FuncRegistration::new("index_of").set_into_module(module, from);
    FuncRegistration::new("index_of")
        .set_into_module(module, move |context: NativeCallContext, list: &mut List, sought: T| {
            from(context, list, sought, 0)
        });
}

/// A closure's answer. `()`, as a missing field gives, is a no.
fn truth(context: &NativeCallContext, answer: Dynamic) -> ScriptResult<bool> {
    if answer.is_unit() {
        return Ok(false);
    }
    answer.as_bool().map_err(|_| {
        expected(&format!("true or false from the closure of {}", context.fn_name()), &answer)
            .note("compare a number, as in n != 0; reduce a mask with any(mask) or all(mask)")
            .into()
    })
}

/// The closure may take the item or have it as `this`, and may take its index too.
fn passes(context: &NativeCallContext, test: &FnPtr, item: &mut Dynamic, index: usize) -> ScriptResult<bool> {
    let index = [Dynamic::from(index as i64)];
    truth(context, test.call_raw_with_extra_args(context.fn_name(), context, Some(item), [], index, Some(0))?)
}

/// A negative `start` counts from the end.
fn items_from(list: &mut List, start: i64) -> impl Iterator<Item = (usize, &mut Dynamic)> {
    let start = usize::try_from(start).unwrap_or(list.len().saturating_sub(start.unsigned_abs() as usize));
    list.iter_mut().enumerate().skip(start)
}

fn first_answering(
    answer: bool,
    context: &NativeCallContext,
    list: &mut List,
    test: &FnPtr,
    start: i64,
) -> ScriptResult<Option<usize>> {
    for (index, item) in items_from(list, start) {
        if passes(context, test, item, index)? == answer {
            return Ok(Some(index));
        }
    }
    Ok(None)
}

/// `index_of` takes a closure for a test, and `contains` for a value.
fn index_of(context: NativeCallContext, list: &mut List, sought: Dynamic, start: i64) -> ScriptResult<i64> {
    if let Some(test) = sought.read_lock::<FnPtr>().filter(|_| context.fn_name() == "index_of") {
        return Ok(first_answering(true, &context, list, &test, start)?.map_or(-1, |index| index as i64));
    }
    for (index, item) in items_from(list, start) {
        if equal(&context, item, &sought)? {
            return Ok(index as i64);
        }
    }
    Ok(-1)
}

fn find(context: NativeCallContext, list: &mut List, test: FnPtr, start: i64) -> ScriptResult<Dynamic> {
    Ok(first_answering(true, &context, list, &test, start)?.map(|index| list[index].clone()).unwrap_or_default())
}

/// `filter` copies the items that pass. `drain` takes those out, and `retain` the others.
fn pick_items(context: NativeCallContext, list: &mut List, test: FnPtr) -> ScriptResult<List> {
    let is_picked = |(index, item)| Ok(passes(&context, &test, item, index)? != (context.fn_name() == "retain"));
    let mut picks = list.iter_mut().enumerate().map(is_picked).collect::<ScriptResult<Vec<bool>>>()?.into_iter();
    Ok(match context.fn_name() {
        "filter" => list.iter().filter(|_| picks.next() == Some(true)).cloned().collect(),
        _ => list.extract_if(.., |_| picks.next() == Some(true)).collect(),
    })
}

/// As [`pick_items`]. The closure takes the key, and the value either after it or as `this`.
fn pick_fields(context: NativeCallContext, map: &mut Map, test: FnPtr) -> ScriptResult<Map> {
    let (name, mut picked) = (context.fn_name(), Map::new());
    for (key, value) in map.iter_mut() {
        let answer = test.call_raw_with_extra_args(name, &context, Some(value), [key.into()], [], Some(1))?;
        if truth(&context, answer)? != (name == "retain") {
            picked.insert(key.clone(), value.clone());
        }
    }
    if name != "filter" {
        map.retain(|key, _| !picked.contains_key(key));
    }
    Ok(picked)
}

/// After an error, the rest of the list stays as it is.
fn dedup(list: &mut List, same: impl Fn(&Dynamic, &Dynamic) -> ScriptResult<bool>) -> ScriptResult<()> {
    let mut outcome = Ok(());
    list.dedup_by(|next, kept| {
        outcome.is_ok()
            && same(kept, next).unwrap_or_else(|error| {
                outcome = Err(error);
                false
            })
    });
    outcome
}

/// A stable merge sort. That of Rust's library may panic if the closure contradicts itself, and cannot stop at an error.
fn sorted(context: &NativeCallContext, items: &[Dynamic], order: &FnPtr) -> ScriptResult<List> {
    if items.len() < 2 {
        return Ok(items.to_vec());
    }
    let (left, right) = items.split_at(items.len() / 2);
    let mut left = sorted(context, left, order)?.into_iter().peekable();
    let mut right = sorted(context, right, order)?.into_iter().peekable();
    let mut merged = List::with_capacity(items.len());
    while let (Some(earlier), Some(later)) = (left.peek(), right.peek()) {
        merged.extend(if comes_before(context, order, later, earlier)? { right.next() } else { left.next() });
    }
    merged.extend(left.chain(right));
    Ok(merged)
}

/// The closure says so with `true` or with a negative number.
fn comes_before(context: &NativeCallContext, order: &FnPtr, first: &Dynamic, second: &Dynamic) -> ScriptResult<bool> {
    let answer = order.call_raw(context, None, [first.clone(), second.clone()])?;
    let by_sign = answer.as_int().map(|sign| sign < 0).or_else(|_| answer.as_float().map(|sign| sign < 0.0));
    by_sign.or_else(|_| answer.as_bool()).map_err(|_| {
        expected(&format!("a number, true or false from the closure of {}", context.fn_name()), &answer)
            .note("write |a, b| a.size - b.size, or |a, b| a.name < b.name")
            .into()
    })
}
