//! `:help`, `:vars` and the other commands of the prompt and of notebooks.

use super::history::Repeat;
use super::lexer::{self, Kind};
use super::sources::{normalize, read_script};
use super::{Ending, Session, Shown, history, is_cuda};
use crate::base::text::near_names;
use crate::base::{Error, ErrorKind, Result, Table};
use crate::cpp::entries::Author;
use crate::script::argument::describe;
use crate::script::catalog::suggestion;
use rhai::Dynamic;
use std::path::Path;

/// Each command with its argument, and what it does.
pub const COMMANDS: [(&str, &str, &str); 6] = [
    (":help", "[NAME]", "Lists the functions, or describes one"),
    (":vars", "", "Lists the variables and functions defined so far"),
    (":load", "FILE", "Runs a script here, or defines the kernels of a CUDA file"),
    (":save", "FILE", "Writes what has run as a script, which gives the same values"),
    (":reset", "", "Forgets all variables, functions, imports and pasted CUDA"),
    (":quit", "", "Leaves, as Ctrl-D does"),
];

impl Session {
    pub(super) fn command(&mut self, line: &str) -> Ending {
        let (name, argument) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        let argument = argument.trim().trim_matches('"');
        let shown = match (name, argument) {
            (":help" | ":h", _) => self.help(argument).map(Shown::text).map(Some),
            (":vars", "") => Ok(Some(Shown::table(&self.variables()))),
            (":load", path) if !path.is_empty() => return self.load(Path::new(path)),
            (":save", path) if !path.is_empty() => self.save(Path::new(path)).map(Shown::text).map(Some),
            (":reset", "") => {
                self.reset();
                Ok(None)
            }
            (":quit" | ":q" | ":exit", "") => return Ending::Exit(None),
            _ => Err(bad_command(name)),
        };
        shown.into()
    }

    fn help(&self, name: &str) -> Result<String> {
        let catalog = &self.package.context.catalog;
        if let Some((command, argument, meaning)) = COMMANDS.iter().find(|(command, ..)| *command == name) {
            return Ok(format!("{command} {argument}\n  {meaning}"));
        }
        if !name.is_empty() {
            return catalog.help(name);
        }
        let rows =
            COMMANDS.iter().map(|(name, argument, meaning)| vec![format!("  {name} {argument}"), (*meaning).into()]);
        Ok(format!(
            "An entry is Rhai, or CUDA C++ that defines kernels.\n\nCommands\n{}\n{}",
            Table::new(&[], rows.collect()),
            catalog.overview()
        ))
    }

    fn variables(&self) -> Table {
        let variables =
            self.interpreter.scope.iter_raw().map(|(name, _, value)| vec![name.into(), self.summary(value)]);
        let mut rows: Vec<Vec<String>> = variables.collect();
        rows.sort();
        let functions = self.interpreter.script_functions().into_iter();
        rows.extend(functions.map(|(name, parameters)| vec![name, format!("fn({})", parameters.join(", "))]));
        let caption = if rows.is_empty() { "nothing is defined yet" } else { "" };
        Table { caption: caption.into(), ..Table::new(&[], rows) }
    }

    /// A value in one line, without waiting for the device.
    pub(super) fn summary(&self, value: &Dynamic) -> String {
        self.package.context.catalog.type_of(value).map_or_else(|| describe(value), |own| (own.summary)(value))
    }

    fn load(&mut self, path: &Path) -> Ending {
        let text = match read_script(path) {
            Ok(text) => normalize(&text),
            Err(error) => return Err(error).into(),
        };
        let name = path.to_string_lossy();
        if history::read(&text).is_some() || !is_cuda(&text) {
            return self.run_file(&name, &text);
        }
        if lexer::code(&text)
            .windows(3)
            .any(|run| run[0].kind == Kind::Word && (run[1].text, run[2].text) == ("main", "("))
        {
            self.workspace().environment().console.notice(format!("note: main did not run; run({name:?}) runs it"));
        }
        // Loaded by their path, the kernels follow edits to the file.
        self.supervise(&name, |session| {
            let kernels = session.workspace().load_kernels(path)?;
            let signatures = session.declare_kernels(kernels)?;
            session.history.add(&format!(":load {name}"), &Author::Prompt, Repeat::Succeeds);
            Ok(Some(Shown::text(signatures)))
        })
    }
}

fn bad_command(name: &str) -> Error {
    match COMMANDS.iter().find(|(known, ..)| *known == name) {
        Some((_, argument, _)) => Error::new(ErrorKind::Argument, format!("write {name} {argument}").trim_end()),
        None => Error::new(ErrorKind::Argument, format!("there is no command {name}"))
            .notes(suggestion(&near_names(name, COMMANDS.map(|(known, ..)| known))))
            .note(":help lists the commands"),
    }
}
