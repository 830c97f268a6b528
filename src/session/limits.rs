//! Keeps scripts from taking the session down by recursion or by sheer size.

use super::exit::Exit;
use super::memory::MemoryWatch;
use crate::base::Interrupt;
use crate::fail;
use crate::language;
use crate::script::arrays::references::CONSTANTS;
use rhai::{Engine, GlobalRuntimeState, Shared};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

pub const MAX_CALL_DEPTH: usize = 1000;
pub const MAX_NESTING: usize = 500;
/// Pages that are never reached cost nothing.
pub const STACK_BYTES: usize = 128 << 20;
/// What scripts must leave of the stack, for our own functions.
const SPARE_STACK_BYTES: usize = 16 << 20;

/// Call it on the thread that will run the scripts.
pub fn impose(engine: &mut Engine, interrupt: Interrupt) -> (Exit, MemoryWatch) {
    engine.set_max_call_levels(MAX_CALL_DEPTH).set_max_expr_depths(MAX_NESTING, MAX_NESTING);
    let alarm = Arc::new(AtomicBool::new(false));
    let (exit, memory) = (Exit::default(), MemoryWatch::start(alarm.clone()));
    exit.register(engine, &alarm);
    super::sizes::register(engine, alarm.clone(), memory.clone());
    // Both limits on depth may hold while their product is still too much.
    let (base, own_exit, own_memory) = (stack_address(), exit.clone(), memory.clone());
    language::make_stoppable(engine, alarm, move |is_alarmed| {
        if base.abs_diff(stack_address()) > STACK_BYTES - SPARE_STACK_BYTES {
            fail!(OutOfMemory, "the script ran out of stack; is a recursion endless?");
        }
        if is_alarmed {
            own_exit.check().and_then(|()| own_memory.check())?;
        }
        interrupt.check()
    });
    #[allow(deprecated, reason = "Rhai marks its unstable hooks so")]
    engine.on_var(|name, _, mut context| {
        drop_repeated_environment(context.global_runtime_state_mut());
        // Rhai lets a closure capture only what is in scope, and these are a module's.
        let constant = CONSTANTS.iter().find(|(known, _)| *known == name && !context.scope().contains(name));
        Ok(constant.map(|(_, value)| (*value).into()))
    });
    (exit, memory)
}

fn stack_address() -> usize {
    let marker = 0u8;
    std::ptr::from_ref(std::hint::black_box(&marker)).addr()
}

/// A closure remembers the lists of function libraries and of imports, and calling it appends them to those lists. A
/// recursion through closures so doubles them at each level, and would fill the memory some thirty levels down.
fn drop_repeated_environment(global: &mut GlobalRuntimeState) {
    const HARMLESS: usize = 32;
    if global.lib.len() > HARMLESS && is_doubled(&global.lib, Shared::ptr_eq) {
        global.lib.truncate(global.lib.len() / 2);
        let imports: Vec<_> = global.scan_imports_raw().collect();
        if is_doubled(&imports, |a, b| a.0 == b.0 && Shared::ptr_eq(a.1, b.1)) {
            global.truncate_imports(global.num_imports() / 2);
        }
    }
}

fn is_doubled<T>(items: &[T], same: impl Fn(&T, &T) -> bool) -> bool {
    let (older, newer) = items.split_at(items.len() / 2);
    older.len() == newer.len() && older.iter().zip(newer).all(|(a, b)| same(a, b))
}
