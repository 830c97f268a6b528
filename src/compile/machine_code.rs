//! What a kernel becomes on a real GPU. NVRTC has the assembler, so this needs no GPU.

use super::cache::Key;
use super::compiler::Compiler;
use super::nvrtc::{Job, Output};
use super::program::Program;
use super::signature::mangling::stable_form;
use crate::base::{Error, ErrorKind, Result, ScriptLine, SourceLine, Space};
use crate::cpp::lexer::tokenize;
use crate::toolkit::{Part, Target, run_to_end};
use std::io::{self, Write};
use std::path::Path;
use std::process::Command;

/// What one kernel takes, as the assembler reports it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Resources {
    pub registers: u32,
    pub static_smem: u32,
    /// Of each thread's stack frame.
    pub local_bytes: u32,
    pub spill_store_bytes: u32,
    pub spill_load_bytes: u32,
}

impl Resources {
    /// From the log of `ptxas -v`.
    pub fn of(entry: &str, log: &str) -> Result<Self> {
        Ok(Self::reported(report_of(log, entry)?.1))
    }

    fn reported(report: &str) -> Self {
        let figure = |unit: &str| {
            let before = report.split_once(unit).and_then(|(before, _)| before.split_whitespace().next_back());
            before.and_then(|number| number.parse().ok()).unwrap_or(0)
        };
        Self {
            registers: figure(" registers"),
            static_smem: figure(" bytes smem"),
            local_bytes: figure(" bytes stack frame"),
            spill_store_bytes: figure(" bytes spill stores"),
            spill_load_bytes: figure(" bytes spill loads"),
        }
    }
}

impl Compiler {
    pub fn resources(&self, program: &Program, entry: &str, target: Target) -> Result<Resources> {
        Resources::of(entry, &self.assemble(program, target)?.log)
    }

    /// The compiler passes inline assembly on unread, so only the assembler can tell whether a GPU would take it.
    pub fn check_inline_assembly(&self, program: &Program, target: Target) -> Result<()> {
        let mut own_code = program.job.headers.iter().take(program.files.len()).map(|(_, text)| text);
        let is_keyword = |word: &str| matches!(word, "asm" | "__asm" | "__asm__");
        match own_code.any(|text| text.contains("asm") && tokenize(text).iter().any(|token| is_keyword(token))) {
            true => self.assemble(program, target).map(drop),
            false => Ok(()),
        }
    }

    /// Installs the disassembler on first need.
    pub fn sass(&self, program: &Program, entry: &str, target: Target) -> Result<String> {
        let disassembler = self.0.toolkits.locate(Part::Disassembler, target)?;
        let output = self.assemble(program, target)?;
        let (symbol, report) = report_of(&output.log, entry)?;
        let listing = self.disassemble(&disassembler, &output.cubin).map_err(|cause| {
            let failed = |cause| Error::new(ErrorKind::Compile, format!("{} failed: {cause}", disassembler.display()));
            cause.downcast::<Error>().unwrap_or_else(failed)
        })?;
        let label = format!(".text.{symbol}:");
        let code =
            listing.lines().skip_while(|line| *line != label).skip(1).take_while(|line| !line.starts_with("//--"));
        let spills = Resources::reported(report).spill_store_bytes > 0;
        Ok(beside_source(code, program, spills.then(|| local_array_bytes(program, entry))))
    }

    fn disassemble(&self, disassembler: &Path, cubin: &[u8]) -> io::Result<String> {
        let mut file = tempfile::tempfile()?;
        file.write_all(cubin)?;
        // It has no name in any folder, so that no signal leaves it behind.
        let path = format!("/proc/{}/fd/{}", std::process::id(), std::os::fd::AsRawFd::as_raw_fd(&file));
        let mut command = Command::new(disassembler);
        let (status, listing) = run_to_end(
            command.args(["--print-code", "--print-line-info-inline"]).arg(path),
            &self.0.environment.interrupt,
        )?;
        if status.success() { Ok(listing) } else { Err(io::Error::other(listing.trim().to_string())) }
    }

    fn assemble(&self, program: &Program, target: Target) -> Result<Output> {
        let toolkit = self.0.toolkits.get(target, &[])?;
        let mut job = Job { assemble: true, precompiled: None, ..program.job.with_options(&["--ptxas-options=-v"]) };
        job.options.iter_mut().for_each(|option| *option = option.replace("=compute_", "=sm_"));
        let key = Key::of(&(&toolkit.library, &job));
        if let Some(output) = self.0.cache.get(key) {
            return Ok(output);
        }
        let output = Output { ptx: String::new(), ..self.0.pool.run(&toolkit.library, &job)? };
        if !output.succeeded {
            // The log counts the lines of the PTX as it was before it was retouched.
            return Err(refusal(&output.log, &self.0.pool.run(&toolkit.library, &program.job)?.ptx, program));
        }
        self.0.cache.put(key, &output);
        Ok(output)
    }
}

fn refusal(log: &str, ptx: &str, program: &Program) -> Error {
    let error = |why: &str| Error::new(ErrorKind::Compile, format!("the assembler refused the kernel: {why}"));
    match log.lines().find_map(|line| refused_instruction(line, ptx)) {
        Some((line, why)) => {
            let file = program.files.iter().find(|file| file.ptx_name == line.file);
            error(why).snippets(file.and_then(|file| file.snippet(&line, "")))
        }
        None => error(log.lines().find(|line| line.contains("error")).unwrap_or(log.trim())),
    }
}

/// The source's line and the message, from a line of the assembler's log such as `a.ptx, line 30; error   : …`.
pub fn refused_instruction<'a>(logged: &'a str, ptx: &str) -> Option<(SourceLine, &'a str)> {
    let (number, rest) = logged.split_once(", line ")?.1.split_once("; ")?;
    let message = rest.strip_prefix("error   : ").or(rest.strip_prefix("fatal   : "))?;
    let end = ptx.split_inclusive('\n').take(number.parse().ok()?).map(str::len).sum();
    Some((source_line_before(ptx, end)?, message))
}

/// Of the last instruction that starts before this byte of the PTX.
pub fn source_line_before(ptx: &str, end: usize) -> Option<SourceLine> {
    let module = crate::ptx::parse(ptx).ok()?;
    let before = module.functions.iter().flat_map(|it| it.instructions()).filter(|it| it.span.start < end);
    before.max_by_key(|instruction| instruction.span.start)?.line.clone()
}

/// The start of a kernel's frame holds its local arrays, and spilled registers follow.
fn local_array_bytes(program: &Program, entry: &str) -> u64 {
    let module = crate::ptx::parse(&program.ptx).unwrap_or_default();
    let variables = module.kernel(entry).into_iter().flat_map(|kernel| &kernel.body).flat_map(|body| &body.variables);
    variables.filter(|variable| variable.space == Space::Local).filter_map(|variable| variable.bytes).sum()
}

/// Where in the frame an instruction loads or stores, if that is a fixed place. `R1` is the stack pointer.
fn frame_offset(instruction: &str) -> Option<u64> {
    let is_local = instruction.split([' ', '.']).any(|word| matches!(word, "STL" | "LDL"));
    match instruction.split_once("[R1").filter(|_| is_local)?.1.split_once(']')?.0 {
        "" => Some(0),
        offset => u64::from_str_radix(offset.strip_prefix("+0x")?, 16).ok(),
    }
}

/// Puts each line of the user's source above its instructions. If registers spill, to the frame from `spills_from`
/// on, the lines that store or reload them come first. Only some disassemblers mark those themselves.
fn beside_source<'a>(listing: impl Iterator<Item = &'a str>, program: &Program, spills_from: Option<u64>) -> String {
    let (mut text, mut spilling) = (String::new(), Vec::new());
    let (mut announced, mut shown) = (None, None);
    for line in listing {
        // An inlined call has a marker for each level, the innermost first.
        if let Some(marker) = line.trim_start().strip_prefix("//## File \"") {
            announced = announced.or_else(|| source_line(marker, program));
            continue;
        }
        if let Some((name, code)) = announced.take().filter(|source| shown.as_ref() != Some(&source.0)) {
            text += &format!("// {name}: {code}\n");
            shown = Some(name);
        }
        let spills = spills_from.is_some_and(|start| frame_offset(line).is_some_and(|offset| offset >= start));
        if let Some(name) = shown.as_ref().filter(|name| spills && !spilling.contains(*name)) {
            spilling.push(name.clone());
        }
        text.extend([line.strip_prefix("        ").unwrap_or(line).trim_end(), "\n"]);
    }
    let heading = spills_from.map(|_| format!("// registers spill at {}\n", spilling.join("; ")));
    format!("{}{}\n", heading.unwrap_or_default(), text.trim_end())
}

/// The name and the text of the line that `a.cu", line 6` means, if that is in one of the user's files.
fn source_line<'a>(marker: &str, program: &'a Program) -> Option<(String, &'a str)> {
    let (name, rest) = marker.split_once("\", line ")?;
    let (file, line) = (program.files.iter().find(|it| it.ptx_name == name)?, rest.split(' ').next()?.parse().ok()?);
    let name = ScriptLine { source: file.display_name.as_deref().map(Into::into), line };
    Some((name.to_string(), file.text.lines().nth(line.checked_sub(1)? as usize)?.trim()))
}

/// The kernel's name in the machine code, and the assembler's lines about it.
fn report_of<'a>(log: &'a str, entry: &str) -> Result<(&'a str, &'a str)> {
    let mut reports = log.split("Compiling entry function '").skip(1).filter_map(|report| report.split_once('\''));
    let found = reports.find(|(symbol, _)| stable_form(symbol) == stable_form(entry));
    found.ok_or_else(|| Error::new(ErrorKind::Compile, format!("the assembler did not report on {entry}")))
}
