//! The temporary folder in which the tools run.

use crate::base::host_memory::{LIMIT, refusal};
use crate::base::text::byte_size;
use crate::base::{Error, ErrorKind, Interrupt, Result};
use crate::toolkit::run_to_end;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{fs, io};

/// Steps name their files relative to it, so that what they make does not depend on where it is.
pub struct Workspace {
    folder: tempfile::TempDir,
    interrupt: Interrupt,
}

/// How a tool ended.
pub struct Run {
    pub succeeded: bool,
    pub log: String,
}

pub fn io_error(cause: io::Error) -> Error {
    let describe = |cause| {
        Error::new(ErrorKind::File, format!("cannot build the program: {cause}"))
            .note(format!("building needs room in {}; TMPDIR names another folder", std::env::temp_dir().display()))
    };
    cause.downcast().unwrap_or_else(describe)
}

impl Workspace {
    pub fn new(interrupt: &Interrupt) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("rhai-cuda-").tempdir().map_err(io_error)?;
        Ok(Self { folder, interrupt: interrupt.clone() })
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> Result<()> {
        let path = self.folder.path().join(name);
        let write = || fs::write(&path, &bytes);
        write().or_else(|_| fs::create_dir_all(path.with_file_name("")).and_then(|()| write())).map_err(io_error)
    }

    pub fn read(&self, name: &str) -> Result<Vec<u8>> {
        let path = self.folder.path().join(name);
        let bytes = path.metadata().map_err(io_error)?.len();
        if bytes > *LIMIT {
            let refusal = refusal(format!("the compiler's output of {} does not fit in", byte_size(bytes)));
            let advice = "an array with an initial value is stored whole, so fill a large one as the program runs";
            return Err(Error::new(ErrorKind::Compile, &refusal.headline).note(advice).notes(refusal.notes.clone()));
        }
        fs::read(path).map_err(io_error)
    }

    pub fn read_text(&self, name: &str) -> Result<String> {
        Ok(String::from_utf8(self.read(name)?).unwrap_or_else(|it| String::from_utf8_lossy(it.as_bytes()).into()))
    }

    pub fn run(&self, words: &[String], variables: &[(String, String)]) -> Result<Run> {
        let Some((program, arguments)) = words.split_first() else { crate::fail!(Device, "nvcc listed an empty step") };
        let mut command = Command::new(program);
        command.args(arguments).envs(variables.iter().cloned()).current_dir(self.folder.path());
        // Messages are read in English. A killed tool leaves its files here, and its children die with its group.
        command.env("LC_ALL", "C").env("TMPDIR", ".").process_group(0);
        let unusable = |cause| Error::new(ErrorKind::Device, format!("cannot run {program}: {cause}"));
        let (status, mut log) =
            run_to_end(&mut command, &self.interrupt).map_err(|cause| cause.downcast().unwrap_or_else(unusable))?;
        if status.code().is_none() {
            let tool = program.rsplit('/').next().unwrap_or(program);
            log += &format!(
                "\n{tool}: error: the compiler {tool} was ended by {status}\n  it may have run out of memory\n"
            );
        }
        Ok(Run { succeeded: status.success(), log })
    }
}
