//! The `%` lines of notebooks that were written for IPython and nvcc4jupyter.

use super::history::Repeat;
use super::programs::ProgramOptions;
use super::{Ending, Session, Shown, Typed, lexer};
use crate::array::files::disk::DataFile;
use crate::base::text::count;
use crate::base::{Error, ErrorKind, Result};
use crate::cpp::source::blank;
use crate::nvcc::{Input, split_flags};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};
use std::time::Instant;

const KNOWN: &str = "there are %%cuda, %%writefile, %%shell, %%cuda_group_save, %cuda_group_run and %cuda_group_delete";

/// Where `%%cuda_group_save` puts its files, in a folder for each group.
const GROUPS_FOLDER: &str = "cuda_groups";
/// This group's files are part of every program.
const SHARED_GROUP: &str = "shared";

/// The files that this session has saved in each group.
pub type Groups = BTreeMap<String, BTreeSet<PathBuf>>;

/// An entry whose first line is `%%name arguments`.
pub struct CellMagic<'a> {
    pub line: &'a str,
    name: &'a str,
    arguments: &'a str,
    body: &'a str,
    /// Where the body begins in the entry.
    body_start: usize,
}

impl<'a> CellMagic<'a> {
    pub fn of(entry: &'a str) -> Option<Self> {
        let rest = entry.trim_start().strip_prefix("%%")?;
        let (name, rest) = rest.split_at(rest.find(|c| !lexer::is_word_character(c)).unwrap_or(rest.len()));
        let (mut arguments, mut body) = rest.split_once('\n').unwrap_or((rest, ""));
        // Code may begin on the line of `%%cuda`.
        if is_cuda_magic(name) && !arguments.trim_start().starts_with('-') {
            (arguments, body) = ("", rest);
        }
        let body_start = entry.len() - body.len();
        Some(Self { line: entry[..body_start].trim(), name, arguments: arguments.trim(), body, body_start })
    }

    /// For `%%cuda`, the entry with spaces in place of the magic.
    pub fn cuda_in(&self, entry: &str) -> Option<String> {
        let mut code = is_cuda_magic(self.name).then(|| entry.to_owned())?;
        blank(&mut code, 0..self.body_start);
        Some(code)
    }
}

fn is_cuda_magic(name: &str) -> bool {
    matches!(name, "cuda" | "cu")
}

/// The options of nvcc4jupyter's magics.
#[derive(Default)]
struct MagicOptions {
    name: Option<String>,
    group: Option<String>,
    program: ProgramOptions,
}

impl MagicOptions {
    fn parse(text: &str) -> Result<Self> {
        let (mut found, mut words) = (Self::default(), split_flags(text)?.into_iter());
        while let Some(word) = words.next() {
            let (option, joined) = word.split_once('=').map_or((&*word, None), |(option, value)| (option, Some(value)));
            let mut value = || {
                joined
                    .map(String::from)
                    .or_else(|| words.next())
                    .ok_or_else(|| refusal(format!("{option} needs a value")))
            };
            match option {
                "-c" | "--compiler-args" => found.program.flags.extend(split_flags(&value()?)?),
                "-p" | "--profile" | "-t" | "--timeit" => found.program.shows_profile = true,
                "-l" | "--profiler" | "-a" | "--profiler-args" => drop(value()?),
                "-n" | "--name" => found.name = Some(value()?),
                "-g" | "--group" => found.group = Some(value()?),
                _ => {
                    let error = refusal(format!("the magic has no option {option}"));
                    return Err(error.note("flags for nvcc go in one string, as in %%cuda -c \"-O3 -DN=4\""));
                }
            }
        }
        Ok(found)
    }
}

/// A group's or a file's name must not lead out of its folder.
fn plain_name<'a>(given: &'a Option<String>, option: &str) -> Result<&'a str> {
    let is_plain = |name: &&str| matches!(Path::new(name).components().collect::<Vec<_>>()[..], [Component::Normal(_)]);
    given
        .as_deref()
        .filter(is_plain)
        .ok_or_else(|| refusal(format!("the magic needs {option}, with a name that has no slash")))
}

fn refusal(headline: String) -> Error {
    Error::new(ErrorKind::Argument, headline)
}

impl Session {
    pub(super) fn run_cell_magic(&mut self, typed: Typed, magic: &CellMagic) -> Ending {
        if let Some(code) = magic.cuda_in(typed.code) {
            return match MagicOptions::parse(magic.arguments) {
                Ok(arguments) => {
                    let options = self.with_groups(arguments.program, &[SHARED_GROUP]);
                    self.run_cuda_entry(Typed { code: &code, ..typed }, magic.line, &options)
                }
                Err(error) => Err(error).into(),
            };
        }
        self.forget_cell(typed.author);
        let written = match magic.name {
            "writefile" | "file" => self.write_file(magic),
            "cuda_group_save" => self.save_in_group(magic),
            "shell" | "bash" | "sh" => return self.run_lines(typed, magic.body.lines().map(|line| format!("!{line}"))),
            name => Err(refusal(format!("there is no magic %%{name}")).note(KNOWN)),
        };
        if written.is_ok() {
            self.history.add(typed.code, typed.author, Repeat::Succeeds);
        }
        written.map(Shown::text).map(Some).into()
    }

    /// How many bytes at the start of an entry are `%` and `!` lines, with Python's comments among them.
    pub(super) fn magic_lines_length(&self, entry: &str) -> usize {
        let (mut length, mut seen) = (0, 0);
        for line in entry.split_inclusive('\n') {
            seen += line.len();
            let line = line.trim();
            if line.starts_with('%') || self.is_shell_line(line) {
                length = seen;
            } else if !line.is_empty() && !line.starts_with("# ") {
                break;
            }
        }
        length
    }

    /// Runs `%` and `!` lines until one fails. What each has to say is printed.
    pub(super) fn run_lines(&mut self, typed: Typed, lines: impl Iterator<Item = String>) -> Ending {
        for line in lines {
            let start = Instant::now();
            let ending = self.supervise(typed.name, |session| {
                let answer = match line.trim().split_at_checked(1) {
                    Some(("%", magic)) => session.run_line_magic(magic)?,
                    Some(("!", command)) => session.run_shell_line(command)?,
                    _ => None,
                };
                answer.into_iter().for_each(|answer| session.say(&answer));
                Ok(None)
            });
            self.remember_whole(&line, &ending, start.elapsed());
            if !matches!(ending, Ending::Done(_)) {
                return ending;
            }
        }
        Ending::Done(None)
    }

    fn run_line_magic(&mut self, line: &str) -> Result<Option<String>> {
        let (name, arguments) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        match name {
            "load_ext" | "reload_ext" => Ok(Some(format!("%{line} is not needed: CUDA cells work here as they are"))),
            "pip" | "conda" | "ls" => self.run_shell_line(line),
            "cuda_group_run" => {
                let MagicOptions { group, program, .. } = MagicOptions::parse(arguments)?;
                let group = self.known_group(&group)?;
                self.run_program(&self.with_groups(program, &[group, SHARED_GROUP])).map(|()| None)
            }
            "cuda_group_delete" => {
                let group = MagicOptions::parse(arguments)?.group;
                let group = self.known_group(&group)?;
                self.groups.remove(group).into_iter().flatten().for_each(|path| _ = std::fs::remove_file(path));
                Ok(Some(format!("deleted the files of the group {group}")))
            }
            _ => Err(refusal(format!("there is no magic %{name}")).note(KNOWN)),
        }
    }

    fn write_file(&self, magic: &CellMagic) -> Result<String> {
        let mut words = split_flags(magic.arguments)?;
        let appends = words.extract_if(.., |word| word == "-a" || word == "--append").count() > 0;
        let [path] = &words[..] else { return Err(refusal("write %%writefile FILE, or %%writefile -a FILE".into())) };
        self.write_text(path.as_ref(), magic.body, appends)
    }

    fn write_text(&self, path: &Path, text: &str, appends: bool) -> Result<String> {
        let file = DataFile::to_write(self.workspace().environment(), path)?;
        let mut bytes = if appends && path.exists() { file.check(std::fs::read(path))? } else { Vec::new() };
        bytes.extend(text.bytes().chain((!text.ends_with('\n')).then_some(b'\n')));
        file.write(&bytes)?;
        let lines = count(text.lines().count() as u64, "line");
        Ok(format!("{} {lines} to {}", if appends { "added" } else { "wrote" }, path.display()))
    }

    fn save_in_group(&mut self, magic: &CellMagic) -> Result<String> {
        let MagicOptions { name, group, .. } = MagicOptions::parse(magic.arguments)?;
        let (name, group) = (plain_name(&name, "--name")?, plain_name(&group, "--group")?);
        let folder = Path::new(GROUPS_FOLDER).join(group);
        let made = DataFile::to_write(self.workspace().environment(), &folder)?;
        made.check(std::fs::create_dir_all(&folder))?;
        let answer = self.write_text(&folder.join(name), magic.body, false)?;
        self.groups.entry(group.into()).or_default().insert(folder.join(name));
        Ok(answer)
    }

    fn known_group<'a>(&self, given: &'a Option<String>) -> Result<&'a str> {
        let group = plain_name(given, "--group")?;
        let advice = format!("%%cuda_group_save --name FILE --group {group} adds one");
        self.groups
            .contains_key(group)
            .then_some(group)
            .ok_or_else(|| refusal(format!("the group {group} has no files")).note(advice))
    }

    fn with_groups(&self, mut options: ProgramOptions, groups: &[&str]) -> ProgramOptions {
        for (group, files) in self.groups.iter().filter(|(group, _)| groups.contains(&group.as_str())) {
            options.flags.push(format!("-I{}", Path::new(GROUPS_FOLDER).join(group).display()));
            let sources = files.iter().filter(|file| file.extension().is_some_and(|end| end == "cu" || end == "cpp"));
            options.inputs.extend(sources.cloned().map(Input::File));
        }
        options
    }
}
