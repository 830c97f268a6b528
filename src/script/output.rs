//! Help, and printing to stderr.

use super::{Call, show};
use crate::base::{Result, Stream};
use rhai::{Dynamic, FnPtr};

functions!(
    /// Prints a line to stderr, after waiting for the device as `print` does.
    ///
    /// ```rhai
    /// eprint("no files were found");
    /// ```
    fn eprint(call: &Call, value: Option<Dynamic>) -> Result<()> {
        call.workspace.environment().console.notice(show::printed(call, value.as_slice())?);
        Ok(())
    }

    /// Describes a function, a property, an operator, a topic or one of CUDA's words. With no name, it lists the functions.
    ///
    /// ```rhai
    /// assert(capture(|| help("eprint")).contains("stderr"));
    /// ```
    fn help(call: &Call, name: Option<Dynamic>) -> Result<()> {
        let catalog = &call.context.catalog;
        let text = match name {
            None => catalog.overview(),
            Some(name) if name.is_string() => catalog.help(&name.to_string())?,
            Some(function) if function.is_fnptr() => catalog.help(function.cast::<FnPtr>().fn_name())?,
            Some(value) => call.printer().text(&value)?,
        };
        call.workspace.wait()?;
        call.workspace.environment().console.write(Stream::Out, &format!("{text}\n"));
        Ok(())
    }
);
