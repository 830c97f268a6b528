//! The `!` lines of notebooks. There is no shell, but `!nvcc a.cu -o a` and `!./a` build and run the program here.

use super::programs::ProgramOptions;
use super::{Session, Style, lexer};
use crate::base::{Error, ErrorKind, Result};
use crate::nvcc::{Input, split_flags};
use std::collections::HashMap;
use std::path::Path;

/// These run the program that follows them, and report on its time.
const PROFILERS: [&str; 4] = ["nvprof", "ncu", "nsys", "time"];
/// These check the program that follows them, as we always do.
const CHECKERS: [&str; 2] = ["compute-sanitizer", "cuda-memcheck"];

/// For each file that an `nvcc` line would have made, the sources and flags that it is made from.
pub type Builds = HashMap<String, Vec<String>>;

impl Session {
    /// `!done` and `!any(mask)` are Rhai.
    pub(super) fn is_shell_line(&self, line: &str) -> bool {
        let Some(command) = line.strip_prefix('!').map(str::trim_start) else { return false };
        let (word, rest) = command.split_at(command.find(|c| !lexer::is_word_character(c)).unwrap_or(command.len()));
        match word {
            "" => rest.starts_with("./") || rest.starts_with('/'),
            "true" | "false" => false,
            _ if self.interpreter.scope.contains(word) => false,
            _ => rest.starts_with([' ', '-', '+']) || (rest.is_empty() && self.style == Style::Notebook),
        }
    }

    /// Runs the commands between the line's `&&` and `;` in turn.
    pub(super) fn run_shell_line(&mut self, line: &str) -> Result<Option<String>> {
        let mut command = Vec::new();
        for word in split_flags(line)?.into_iter().chain([";".into()]) {
            let ends_command = word == "&&" || word.ends_with(';');
            command.extend(Some(word.trim_end_matches(';').to_owned()).filter(|word| !word.is_empty() && word != "&&"));
            if ends_command && !command.is_empty() {
                self.run_command(&std::mem::take(&mut command))?;
            }
        }
        Ok(None)
    }

    fn run_command(&mut self, words: &[String]) -> Result<()> {
        let tool = words[0].rsplit('/').next().unwrap_or_default();
        let is_wrapper = PROFILERS.contains(&tool) || CHECKERS.contains(&tool);
        let is_program = |word: &String| word.starts_with("./") || self.builds.contains_key(word);
        let is_built = |word: &String| self.builds.contains_key(word.trim_start_matches("./"));
        let program = if is_wrapper { words.iter().rposition(is_built) } else { is_program(&words[0]).then_some(0) };
        if let Some(at) = program {
            return self.run_built(&words[at], &words[at + 1..], PROFILERS.contains(&tool));
        }
        if tool == "nvcc" && words.iter().any(|word| is_source(word) || self.builds.contains_key(word)) {
            return self.note_build(&words[1..]);
        }
        let advice = match tool {
            "nvcc" | "pip" | "apt" | "apt-get" => ", and CUDA's compiler is installed when it is first needed",
            "nvidia-smi" => ", and devices() lists the GPUs",
            _ => "",
        };
        self.say(&format!("`{}` did not run: there is no shell here{advice}", words.join(" ")));
        Ok(())
    }

    /// An object file stands for its own sources and flags.
    fn note_build(&mut self, words: &[String]) -> Result<()> {
        let (mut output, mut recipe, mut words) = (None, Vec::new(), words.iter());
        while let Some(word) = words.next() {
            match (word.as_str(), self.builds.get(word)) {
                ("-o" | "--output-file", _) => {
                    output = words.next().map(|name| name.trim_start_matches("./").to_owned())
                }
                (_, Some(parts)) => recipe.extend(parts.iter().filter(|part| !is_compile_only(part)).cloned()),
                _ => recipe.push(word.clone()),
            }
        }
        if recipe.iter().any(|word| is_compile_only(word)) {
            let (sources, flags): (Vec<_>, Vec<_>) = recipe.into_iter().partition(|word| is_source(word));
            for source in sources {
                let own_name =
                    Path::new(&source).with_extension("o").file_name().unwrap_or_default().display().to_string();
                self.builds.insert(output.clone().unwrap_or(own_name), [&flags[..], &[source]].concat());
            }
            return Ok(());
        }
        let (output, runs) =
            (output.unwrap_or("a.out".into()), recipe.iter().any(|word| word == "-run" || word == "--run"));
        self.builds.insert(output.clone(), recipe);
        if runs {
            return self.run_built(&output, &[], false);
        }
        self.say(&format!("!./{output} will build this and run it, with checks"));
        Ok(())
    }

    fn run_built(&mut self, program: &str, arguments: &[String], shows_profile: bool) -> Result<()> {
        let Some(recipe) = self.builds.get(program.trim_start_matches("./")) else {
            let error = Error::new(ErrorKind::File, format!("no !nvcc line of this session has made {program}"));
            return Err(error.note("there is no shell here, so other programs cannot run"));
        };
        if let Some(mark) = arguments.iter().find(|word| word.starts_with(['<', '>', '|']) || word.starts_with("2>")) {
            let error = Error::new(ErrorKind::Argument, format!("there is no shell here to understand {mark}"));
            return Err(error.note("run(\"a.cu\", #{stdin: text}).stdout gives a program input and takes its output"));
        }
        let (sources, flags): (Vec<_>, Vec<_>) = recipe.iter().cloned().partition(|word| is_source(word));
        let inputs = sources.into_iter().map(|source| Input::File(source.into())).collect();
        self.run_program(&ProgramOptions { inputs, flags, arguments: arguments.into(), shows_profile })
    }
}

fn is_source(word: &str) -> bool {
    !word.starts_with('-') && [".cu", ".cpp", ".cc", ".cxx", ".c"].iter().any(|end| word.ends_with(end))
}

fn is_compile_only(word: &str) -> bool {
    matches!(word, "-c" | "-dc" | "--compile" | "--device-c")
}
