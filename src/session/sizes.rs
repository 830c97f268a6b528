//! Replacements for those of Rhai's functions whose result can be many times the size of their arguments.
//!
//! The memory watch acts only between operations, and a failed allocation ends the process, so these measure first.

use super::memory::MemoryWatch;
use crate::base::host_memory::check_size;
use crate::script::ScriptResult;
use rhai::{Blob, Dynamic, Engine, FuncRegistration, ImmutableString, Map, NativeCallContext, Variant};
use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

const ITEM_BYTES: usize = size_of::<Dynamic>();
/// A string in a list also has a block of its own, with its reference counts.
const PIECE_BYTES: usize = ITEM_BYTES + 48;
/// While JSON is parsed, a value is both a node of the syntax tree and an item.
const JSON_VALUE_BYTES: usize = 64;

pub fn register(engine: &mut Engine, alarm: Arc<AtomicBool>, memory: MemoryWatch) {
    register_padding(engine, alarm, memory);
    register_replace::<ImmutableString>(engine);
    register_replace::<char>(engine);
    register_split::<ImmutableString>(engine);
    register_split::<char>(engine);
    engine.register_fn("split", |text: &str| match text {
        "" => pieces(std::iter::once(text)),
        _ => pieces(text.split_whitespace()),
    });
    engine.register_fn("to_chars", |text: &str| list(text.chars().map(Dynamic::from)));
    engine.register_fn("to_array", |blob: &mut Blob| list(blob.iter().map(|byte| i64::from(*byte).into())));
    engine.register_fn("parse_json", parse_json);
}

fn register_padding(engine: &mut Engine, alarm: Arc<AtomicBool>, memory: MemoryWatch) {
    let pad_list = move |list: &mut rhai::Array, length: i64, item: Dynamic| -> ScriptResult<()> {
        let length = allowed("a list", length, ITEM_BYTES)?;
        list.reserve(length.saturating_sub(list.len()));
        while list.len() < length {
            // The item may be a long list itself.
            if alarm.load(Relaxed) {
                memory.check()?;
            }
            list.push(item.clone());
        }
        Ok(())
    };
    let pad = || FuncRegistration::new("pad").with_purity(false);
    pad().register_into_engine(engine, pad_list);
    pad().register_into_engine(engine, pad_text);
    pad().register_into_engine(engine, |text: &mut ImmutableString, length, filler: char| {
        pad_text(text, length, &filler.to_string())
    });
    pad().register_into_engine(engine, |blob: &mut Blob, length: i64, byte: i64| -> ScriptResult<()> {
        blob.resize(allowed("a blob", length, 1)?.max(blob.len()), byte as u8);
        Ok(())
    });
    engine.register_fn("blob", blob).register_fn("blob", |length| blob(length, 0));
}

fn allowed(what: &str, length: i64, each: usize) -> ScriptResult<usize> {
    let length = usize::try_from(length).unwrap_or(0);
    check_size(what, length as u64, each)?;
    Ok(length)
}

fn pad_text(text: &mut ImmutableString, length: i64, filler: &str) -> ScriptResult<()> {
    let widest = filler.chars().map(char::len_utf8).max().unwrap_or(0);
    let missing = allowed("a string", length, widest)?.saturating_sub(text.chars().count());
    *text += filler.chars().cycle().take(missing).collect::<String>();
    Ok(())
}

fn blob(length: i64, byte: i64) -> ScriptResult<Blob> {
    Ok(vec![byte as u8; allowed("a blob", length, 1)?])
}

fn register_replace<Sought: Variant + Clone + Display>(engine: &mut Engine) {
    let replace = |text: &mut ImmutableString, sought: Sought, new: &str| -> ScriptResult<()> {
        let sought = sought.to_string();
        if !text.is_empty() {
            let growth = text.matches(&sought).count().saturating_mul(new.len().saturating_sub(sought.len()));
            check_size("a string", text.len().saturating_add(growth) as u64, 1)?;
            *text = text.replace(&sought, new).into();
        }
        Ok(())
    };
    FuncRegistration::new("replace").with_purity(false).register_into_engine(engine, replace);
}

fn register_split<Delimiter: Variant + Clone + Display>(engine: &mut Engine) {
    for (name, from_end) in [("split", false), ("split_rev", true)] {
        let split = move |text: &str, delimiter: Delimiter, most: i64| {
            let most = if text.is_empty() { 1 } else { most.max(1) as usize };
            let delimiter = delimiter.to_string();
            match from_end {
                false => pieces(text.splitn(most, delimiter.as_str())),
                true => pieces(text.rsplitn(most, delimiter.as_str())),
            }
        };
        engine.register_fn(name, split);
        engine.register_fn(name, move |text: &str, delimiter: Delimiter| split(text, delimiter, i64::MAX));
    }
}

fn pieces<'a>(pieces: impl Iterator<Item = &'a str> + Clone) -> ScriptResult<rhai::Array> {
    check_size("a list", pieces.clone().count() as u64, PIECE_BYTES)?;
    Ok(pieces.map(Into::into).collect())
}

fn list(items: impl Iterator<Item = Dynamic> + Clone) -> ScriptResult<rhai::Array> {
    check_size("a list", items.clone().count() as u64, ITEM_BYTES)?;
    Ok(items.collect())
}

fn parse_json(context: NativeCallContext, text: &str) -> ScriptResult<Map> {
    let values = text.bytes().filter(|byte| b",[{".contains(byte)).count();
    check_size("a list", values as u64, JSON_VALUE_BYTES)?;
    context.engine().parse_json(text, true)
}
