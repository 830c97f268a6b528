//! Printing.

use super::Call;
use crate::base::Result;
use rhai::Dynamic;

functions!(
    /// Prints a line to stderr.
    fn eprint(call: &Call, value: Option<Dynamic>) -> Result<()> {
        call.workspace.environment().console.notice(value.unwrap_or_default());
        Ok(())
    }
);
