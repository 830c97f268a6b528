//! `exit(n)`, which ends a script from anywhere.

use crate::base::{Error, ErrorKind};
use crate::script::argument::expected;
use crate::script::{FromScript, ScriptResult};
use parking_lot::Mutex;
use rhai::{Dynamic, Engine, EvalAltResult, Position};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Rhai's own `exit` is lost in an import, and can be caught around `map` and its kin.
#[derive(Clone, Default)]
pub struct Exit(Arc<Mutex<Option<u8>>>);

impl Exit {
    /// `alarm` makes the engine ask [`Exit::check`] at once.
    pub fn register(&self, engine: &mut Engine, alarm: &Arc<AtomicBool>) {
        let (this, alarm) = (self.clone(), alarm.clone());
        let exit = move |status: Dynamic| -> ScriptResult<()> {
            let number = Option::<u64>::from_script(status.clone()).ok().map(Option::unwrap_or_default);
            let number = number.and_then(|number| u8::try_from(number).ok());
            *this.0.lock() = Some(number.ok_or_else(|| expected("an exit status from 0 to 255", &status))?);
            alarm.store(true, Relaxed);
            Err(EvalAltResult::Exit(status, Position::NONE).into())
        };
        engine.register_fn("exit", exit.clone()).register_fn("exit", move || exit(Dynamic::UNIT));
    }

    pub fn check(&self) -> Result<(), Error> {
        self.0.lock().map_or(Ok(()), |_| Err(Error::new(ErrorKind::Argument, "the script has called exit")))
    }

    /// The status, if `exit` was called since the last time.
    pub fn take(&self) -> Option<u8> {
        self.0.lock().take()
    }
}
