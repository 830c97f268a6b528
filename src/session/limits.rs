//! Keeps scripts from taking the session down by recursion or by sheer size.

use crate::base::Interrupt;
use crate::fail;
use crate::script::{ScriptResult, language};
use rhai::{Dynamic, Engine, FuncRegistration, GlobalRuntimeState, Shared};

pub const MAX_CALL_DEPTH: usize = 1000;
pub const MAX_NESTING: usize = 500;
/// Pages that are never reached cost nothing.
pub const STACK_BYTES: usize = 128 << 20;
/// What scripts must leave of the stack, for our own functions.
const SPARE_STACK_BYTES: usize = 16 << 20;

/// Call it on the thread that will run the scripts.
pub fn impose(engine: &mut Engine, interrupt: Interrupt) {
    engine.set_max_call_levels(MAX_CALL_DEPTH).set_max_expr_depths(MAX_NESTING, MAX_NESTING);
    // Both limits may hold while their product is still too much.
    let base = stack_address();
    language::make_stoppable(engine, move || {
        if base.abs_diff(stack_address()) > STACK_BYTES - SPARE_STACK_BYTES {
            fail!(OutOfMemory, "the script ran out of stack; is a recursion endless?");
        }
        interrupt.check()
    });
    #[allow(deprecated, reason = "Rhai marks its unstable hooks so")]
    engine.on_var(|_, _, mut context| {
        drop_repeated_libraries(context.global_runtime_state_mut());
        Ok(None)
    });
    FuncRegistration::new("pad").with_purity(false).register_into_engine(engine, pad);
}

fn stack_address() -> usize {
    let marker = 0u8;
    std::ptr::from_ref(std::hint::black_box(&marker)).addr()
}

/// A closure remembers the list of function libraries, and calling it appends that to the list. A recursion through
/// closures so doubles the list at each level, and would fill the memory some thirty levels down.
fn drop_repeated_libraries(global: &mut GlobalRuntimeState) {
    const HARMLESS: usize = 16;
    let (older, newer) = global.lib.split_at(global.lib.len() / 2);
    if older.len() > HARMLESS
        && older.len() == newer.len()
        && older.iter().zip(newer).all(|(a, b)| Shared::ptr_eq(a, b))
    {
        global.lib.truncate(older.len());
    }
}

/// Rhai's own aborts the process when the list cannot be allocated.
fn pad(list: &mut rhai::Array, length: i64, item: Dynamic) -> ScriptResult<()> {
    let length = usize::try_from(length).unwrap_or(0).max(list.len());
    if list.try_reserve(length - list.len()).is_err() {
        fail!(OutOfMemory, "a list of {length} items does not fit in memory; zeros(n) makes an array on the device");
    }
    list.resize(length, item);
    Ok(())
}
