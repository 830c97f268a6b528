//! Following `#include` into the user's own files.

use super::{Action, File, Reader};
use crate::base::{Error, ErrorKind, Result, text::byte_size};
use crate::cpp::lexer::{self, Token, spell, text_at, tokenize};
use crate::cpp::library::cutlass::{self, Checkout};
use crate::cpp::library::{self, bundled};
use crate::cpp::source::{self, Excerpt, MAX_SOURCE_BYTES, SourceFile};
use std::path::{Path, PathBuf};
use std::sync::Arc;

const MAX_INCLUDE_DEPTH: usize = 64;
const MAX_FILES: usize = 4096;
const MAX_BYTES: usize = 64 << 20;

/// What `__FILE__` is in text that was typed in.
const TYPED_NAME: &str = "/source.cu";

/// The name between the quotes or angle brackets.
struct HeaderName {
    name: String,
    is_quoted: bool,
}

impl HeaderName {
    fn parse(tokens: &[Token]) -> Option<Self> {
        let text = spell(tokens).replace('\\', "/");
        let (name, _) = text.strip_prefix(['"', '<'])?.split_once(['"', '>'])?;
        // Since CUDA 13, libcu++, CUB and Thrust lie in this folder, which is also an include folder of its own.
        let in_cccl =
            name.strip_prefix("cccl/").filter(|name| library::is_for_devices(name) || name.starts_with("thrust/"));
        Some(Self { name: in_cccl.unwrap_or(name).into(), is_quoted: text.starts_with('"') })
    }
}

/// Where the compiler gets a header from.
enum Origin {
    User(PathBuf),
    /// It opens the file itself, by this name.
    Library(String),
    /// Nowhere: the prelude has all that kernels need of it.
    StandIn,
}

impl Reader<'_> {
    pub(super) fn open(&mut self, path: &Path) -> Result<usize> {
        let folder = path.parent().unwrap_or(path).to_owned();
        let text = source::read(path)?;
        self.progress.bytes += text.len();
        if self.progress.bytes > MAX_BYTES {
            crate::fail!(Compile, "with its includes, the source passes the limit of {}", byte_size(MAX_BYTES as u64));
        }
        Ok(self.add(text, Some(path.to_owned()), folder))
    }

    /// The compiler gets each file from memory, by a name that is absolute, unique and easy to quote.
    fn add(&mut self, text: Arc<str>, path: Option<PathBuf>, folder: PathBuf) -> usize {
        let absolute = path.as_ref().and_then(|path| path.canonicalize().ok()).unwrap_or(TYPED_NAME.into());
        let is_plain = |character: char| character.is_ascii_alphanumeric() || "/.-+_".contains(character);
        let mut ptx_name = absolute.to_string_lossy().replace(|character| !is_plain(character), "_");
        while !self.progress.names_in_use.insert(ptx_name.clone()) {
            ptx_name = format!("{ptx_name}.{}", self.result.files.len());
        }
        let display_name = path.as_ref().map(|path| path.strip_prefix(".").unwrap_or(path).display().to_string());
        let plain = lexer::with_plain_spaces(&text);
        let original = SourceFile { ptx_name, display_name, text };
        self.result.files.push(File { original, path, text: plain, directives: Vec::new(), is_context: false, folder });
        self.result.files.len() - 1
    }

    pub(super) fn add_text(&mut self, text: &str, folder: PathBuf) -> Result<usize> {
        if text.len() > MAX_SOURCE_BYTES {
            crate::fail!(Compile, "the source is over the limit of {}", byte_size(MAX_SOURCE_BYTES as u64));
        }
        Ok(self.add(source::with_plain_line_ends(text), None, folder))
    }

    pub(super) fn add_excerpt(&mut self, excerpt: &Excerpt) -> Result<usize> {
        let file = self.add_text(&excerpt.code, PathBuf::new())?;
        let original = &mut self.result.files[file].original;
        (original.display_name, original.text) = (Some(excerpt.name.clone()), excerpt.shown.clone());
        Ok(file)
    }

    /// Reads it before the main file.
    pub(super) fn read_excerpt(&mut self, excerpt: &Excerpt) -> Result<()> {
        let file = self.add_excerpt(excerpt)?;
        self.result.pre_included.push(file);
        self.read(file)?;
        self.result.files[file..].iter_mut().for_each(|file| file.is_context = excerpt.is_foreign);
        Ok(())
    }

    /// As if the main file began by including it.
    pub(super) fn pre_include(&mut self, name: &str) -> Result<()> {
        match self.origin(&HeaderName { name: name.into(), is_quoted: true }, 0)? {
            Some(Origin::User(path)) => {
                let file = self.open(&path)?;
                self.result.pre_included.push(file);
                self.read(file)
            }
            Some(Origin::Library(name)) => {
                self.result.libraries.push((name, true));
                Ok(())
            }
            Some(Origin::StandIn) => Ok(()),
            None if library::is_standard(name) => Ok(()),
            None => {
                crate::fail!(File, "cannot include {name}: it is neither beside the source nor in an include folder")
            }
        }
    }

    pub(super) fn include(&mut self, operands: &[Token]) -> Result<Action> {
        let nothing = Ok(Action::Replace(String::new()));
        let Some(first) = operands.first().filter(|_| self.is_live() != Some(false)) else { return nothing };
        let operands = if first.is_name() { self.macros.expand(operands)? } else { operands.to_vec() };
        let Some(header) = HeaderName::parse(&operands) else { return nothing };
        if self.result.files.len() + self.result.missing.len() > MAX_FILES {
            let limit = Error::new(ErrorKind::Compile, format!("includes pass the limit of {MAX_FILES} files"));
            return Err(self.result.point_at(limit, first.site));
        }
        match self.origin(&header, first.site.file)? {
            Some(Origin::User(path)) => {
                let file = self.follow(&path, first)?;
                return Ok(Action::Replace(format!("#include \"{}\"", self.result.files[file].original.ptx_name)));
            }
            Some(Origin::Library(name)) => {
                let is_certain = self.is_live() == Some(true);
                self.result.libraries.push((name.clone(), is_certain));
                return if is_certain { nothing } else { Ok(Action::Library(name)) };
            }
            Some(Origin::StandIn) => return nothing,
            None => {}
        }
        self.progress.includes_float_limits |= matches!(&*header.name, "float.h" | "cfloat");
        if matches!(&*header.name, "assert.h" | "cassert") {
            self.result.disables_assert = self.macros.has("NDEBUG");
        } else if !library::is_standard(&header.name) && !self.result.missing.contains(&header.name) {
            let is_own = header.is_quoted && !matches!(&*header.name, "stdafx.h" | "pch.h");
            self.progress.missing_own_header =
                is_own.then(|| header.name.clone()).or(self.progress.missing_own_header.take());
            self.result.missing.push(header.name);
        }
        nothing
    }

    /// A missing header's types and functions show as errors if they are needed, but its macros may go unnoticed.
    pub(super) fn warn_of_missing_definition(&mut self, condition: &[Token]) {
        let is_unset = |name: &&Token| name.is_name() && !self.macros.has(name) && library::could_be_users(name);
        let Some(name) = condition.iter().find(is_unset) else { return };
        if let Some(header) = self.progress.missing_own_header.take() {
            let headline = format!("{header} was not found, so {} counts as undefined", &**name);
            let advice = "if that header defines it, name its folder, as in #{include: [\"inc\"]}";
            self.warn(Error::new(ErrorKind::Compile, headline).note(advice), name.site);
        }
    }

    /// Also learns the macros of the library that the header belongs to.
    fn origin(&mut self, header: &HeaderName, includer: usize) -> Result<Option<Origin>> {
        let mut name = header.name.clone();
        if cutlass::is_utility(&name) {
            return Ok(Some(Origin::StandIn));
        }
        if let Some(path) = self.find(header, includer)? {
            let may_be_cutlass = name.contains("cute/") || name.contains("cutlass/");
            let Some((folder, within)) = may_be_cutlass.then(|| Checkout::locate(&path)).flatten() else {
                return Ok(Some(Origin::User(path)));
            };
            self.result.cutlass.get_or_insert_with(|| Checkout::of(folder));
            name = within;
        }
        if bundled::is_pytorch(&name) {
            if self.result.pytorch_headers.is_empty() {
                self.learn_macros(bundled::PYTORCH_MACROS.text);
            }
            self.result.pytorch_headers.push(name);
            return Ok(Some(Origin::StandIn));
        }
        if cutlass::is_cutlass(&name) && !self.result.libraries.iter().any(|(it, _)| cutlass::is_cutlass(it)) {
            self.learn_macros(cutlass::SPECIFIERS);
        }
        Ok(library::is_for_devices(&name).then_some(Origin::Library(name)))
    }

    /// From a text of nothing but `#define` lines. The user's own definitions stand.
    fn learn_macros(&mut self, definitions: &str) {
        for line in lexer::lines(&tokenize(definitions)) {
            if !self.macros.has(&line[2]) {
                self.macros.define(&line[2..], true);
            }
        }
    }

    fn find(&mut self, header: &HeaderName, includer: usize) -> Result<Option<PathBuf>> {
        let name = &header.name;
        let is_known = library::is_for_devices(name) || library::is_standard(name) || bundled::is_pytorch(name);
        if self.environment.files_forbidden {
            return if is_known || !header.is_quoted {
                Ok(None)
            } else {
                self.environment.allow_file(Path::new(&header.name)).map(|()| None)
            };
        }
        let files = &self.result.files;
        let beside = header.is_quoted.then_some(&files[includer].folder);
        let searched =
            || self.options.include.iter().filter(|folder| !bundled::is_pytorch_folder(folder)).cloned().collect();
        let named = self.progress.folders.get_or_insert_with(searched).iter();
        // CUTLASS may lie among the system's headers, and no compiler brings its own.
        let named = named.filter(|folder| !is_known || cutlass::is_cutlass(name) || !is_system_folder(folder));
        let elsewhere = named.chain((!is_known).then_some(&files[0].folder));
        for path in beside.into_iter().chain(elsewhere).map(|folder| folder.join(&header.name)) {
            if path.is_file() {
                return Ok(Some(path));
            }
            self.result.absent.push(path);
        }
        Ok(None)
    }

    fn follow(&mut self, path: &Path, directive: &Token) -> Result<usize> {
        let earlier = path.canonicalize().ok().and_then(|path| self.progress.guarded.get(&path));
        if let Some((file, _)) = earlier.filter(|(_, guard)| guard.as_ref().is_none_or(|guard| self.macros.has(guard)))
        {
            return Ok(*file);
        }
        if self.progress.include_depth >= MAX_INCLUDE_DEPTH {
            let limit = format!("includes pass the limit of {MAX_INCLUDE_DEPTH} levels");
            let error =
                Error::new(ErrorKind::Compile, limit).note("a header that includes itself needs `#pragma once`");
            return Err(self.result.point_at(error, directive.site));
        }
        let file = self.open(path).map_err(|error| self.result.point_at(error, directive.site))?;
        self.progress.include_depth += 1;
        self.read(file)?;
        self.progress.include_depth -= 1;
        Ok(file)
    }

    pub(super) fn read_only_once(&mut self, file: usize, guard: Option<String>) {
        if let Some(path) = self.result.files[file].path.as_ref().and_then(|path| path.canonicalize().ok()) {
            self.progress.guarded.insert(path, (file, guard));
        }
    }

    /// Notes a file that is one `#ifndef` from its start to its end.
    pub(super) fn note_guard(&mut self, file: usize, tokens: &[Token]) {
        let lines: Vec<_> = lexer::lines(tokens).collect();
        let Some(first) = lines.first().filter(|line| line.len() > 2 && line[0].is("#")) else { return };
        let mut depth = 0;
        let end = lines.iter().position(|line| {
            let directive = if line[0].is("#") { text_at(line, 1) } else { "" };
            depth += i32::from(directive.starts_with("if")) - i32::from(directive == "endif");
            depth == 0 || (depth == 1 && directive.starts_with("el"))
        });
        if let Some(guard) = guard_name(&first[1], &first[2..]).filter(|_| end == Some(lines.len() - 1)) {
            self.read_only_once(file, Some(guard.into()));
        }
    }

    /// The compiler cannot see the user's folders, so it gets a 1 for each of their files that is asked about.
    pub(super) fn answer_has_include(&mut self, condition: &[Token]) -> Result<Option<Vec<Token>>> {
        let mut answered = Vec::new();
        for piece in condition.split_inclusive(|token| token.is(")")) {
            let start = piece.iter().rposition(|token| token.is("__has_include")).unwrap_or(piece.len());
            let is_found = match piece.get(start + 2..).and_then(HeaderName::parse) {
                Some(header) if library::is_standard(&header.name) || bundled::is_pytorch(&header.name) => true,
                Some(header) => self.find(&header, piece[0].site.file)?.is_some(),
                None => false,
            };
            answered.extend(if is_found { [&piece[..start], &tokenize(" 1")].concat() } else { piece.to_vec() });
        }
        Ok((answered.len() != condition.len()).then_some(answered))
    }
}

/// The headers there are not the user's, and may be of another version than our compiler.
pub fn is_system_folder(folder: &Path) -> bool {
    ["cuda_runtime.h", "cub/cub.cuh", "thrust/version.h", "stdio.h"].iter().any(|header| folder.join(header).exists())
}

/// The `X` of `#ifndef X` or of `#if !defined(X)`.
pub fn guard_name<'a>(directive: &str, operands: &'a [Token]) -> Option<&'a str> {
    match (directive, operands) {
        ("ifndef", [name]) => Some(name),
        ("if", [not, defined, name] | [not, defined, _, name, _]) if not.is("!") && defined.is("defined") => Some(name),
        _ => None,
    }
}
