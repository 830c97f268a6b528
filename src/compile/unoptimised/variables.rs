//! The user's variables and scopes, from the debug information.

use super::markers::TYPE_OF;
use super::statements::Sources;
use crate::base::{SourceLine, Space};
use crate::compile::program::{CType, Field};
use crate::compile::signature::dwarf::{Dwarf, Entry, Location};
use crate::compile::signature::mangling::{is_local_to, stable_form, variable_name};
use crate::compile::signature::types::Types;
use crate::ptx::unoptimised::{DEPOT, Local, Place, Scope, SourceFunction, SourceVariable, Unoptimised, frame_offset};
use crate::ptx::{Body, Module};
use gimli::constants as dw;
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::Arc;

const EVERYWHERE: Range<u32> = 0..u32::MAX;

struct Reader<'a> {
    dwarf: &'a Dwarf,
    module: &'a Module,
    sources: &'a Sources<'a>,
    variables: Vec<SourceVariable>,
    types: Vec<Field>,
    /// Indexes the types, by the address of the entry that has one.
    known_types: FxHashMap<*const Entry, u32>,
}

/// The function in hand.
struct Function<'a> {
    index: u32,
    body: &'a Body,
    registers: FxHashMap<&'a str, u32>,
    found: SourceFunction,
    /// The locals that are arrays: each one's name, end and length.
    arrays: Vec<(String, u32, u32)>,
}

/// Also returns the variables' types. `module` is what `ptx` parses to.
pub fn read(dwarf: &Dwarf, ptx: Arc<str>, module: &Module, sources: &Sources) -> (Unoptimised, Vec<Field>) {
    let (variables, types, known_types) = Default::default();
    let mut reader = Reader { dwarf, module, sources, variables, types, known_types };
    for entry in dwarf.globals(dw::DW_TAG_variable) {
        reader.global(entry, None);
    }
    let mut functions = std::collections::BTreeMap::new();
    let described: Vec<&Entry> = dwarf.functions().collect();
    for (function, index) in module.functions.iter().zip(0..) {
        let is_users = |body: &&Body| body.instructions.iter().any(|it| it.line.is_some() && !it.in_library);
        let Some(body) = function.body.as_ref().filter(is_users) else { continue };
        let Some(entry) = described.iter().find(|entry| body.span.contains(&entry.code.start)) else { continue };
        let registers = body.registers.iter().map(|register| register.name.as_str()).zip(0..).collect();
        let mut function = Function { index, body, registers, found: SourceFunction::default(), arrays: Vec::new() };
        reader.scope(&mut function, entry, None, "");
        functions.insert(index, function.finish(sources));
    }
    (Unoptimised { ptx, functions, variables: reader.variables }, reader.types)
}

pub fn has_members(ty: &CType) -> bool {
    match ty {
        CType::Array { of, .. } => has_members(of),
        ty => matches!(ty, CType::Struct { .. } | CType::Opaque { .. }),
    }
}

impl<'a> Reader<'a> {
    /// `None` outside the user's files.
    fn line(&self, (file, line): (u32, u32)) -> Option<SourceLine> {
        let file = self.module.files.get(&file).filter(|file| self.sources.has_file(file))?;
        Some(SourceLine { file: file.clone(), line, column: 0, called_from: None })
    }

    /// Of the type that an entry has.
    fn type_index(&mut self, entry: &'a Entry) -> u32 {
        let key = self.dwarf.type_of(entry).map_or(std::ptr::null(), std::ptr::from_ref);
        *self.known_types.entry(key).or_insert_with(|| {
            self.types.push(Types::new(self.dwarf).field(entry, 0));
            self.types.len() as u32 - 1
        })
    }

    fn variable(&mut self, name: &str, line: u32, typed: &'a Entry) -> SourceVariable {
        let ty = self.type_index(typed);
        let (name, bytes, places) = (name.into(), self.types[ty as usize].ty.size(), Vec::new());
        SourceVariable { name, line, scope: None, is_parameter: false, is_restrict: false, ty, bytes, places }
    }

    /// A variable that has a symbol of its own.
    fn global(&mut self, entry: &'a Entry, scope: Option<(u32, u32)>) {
        let Some(line) = self.line(entry.declared) else { return };
        let wanted = stable_form(entry.symbol());
        // A shared variable that only one kernel uses is moved into that.
        let inner = self.module.functions.iter().flat_map(|function| &function.body).flat_map(|body| &body.variables);
        let mut all = self.module.variables.iter().chain(inner.filter(|variable| variable.space == Space::Shared));
        if let Some(found) = all.find(|variable| stable_form(&variable.name) == wanted) {
            let variable = self.variable(&variable_name(&entry.name), line.line, entry);
            let places = vec![(EVERYWHERE, Place::Memory(found.name.clone()))];
            self.variables.push(SourceVariable { scope, places, ..variable });
        }
    }

    /// `owner` is the symbol of the function that the source has around it.
    fn scope(&mut self, function: &mut Function, entry: &'a Entry, parent: Option<u32>, mut owner: &'a str) {
        let (origin, index) = (self.dwarf.origin_of(entry), function.found.scopes.len() as u32);
        let is_block = entry.tag == dw::DW_TAG_lexical_block;
        let outer = parent.map(|parent| &function.found.scopes[parent as usize]);
        let scope = Scope {
            parent,
            code: match outer {
                None => 0..function.body.instructions.len() as u32,
                Some(outer) if entry.code.is_empty() && is_block => outer.code.clone(),
                Some(_) => function.instructions(&entry.code),
            },
            function: (!is_block).then(|| origin.name.clone()),
            called_at: self.line(entry.called),
            is_library: match outer {
                Some(outer) if is_block => outer.is_library,
                _ => self.line(origin.declared).is_none(),
            },
        };
        function.found.scopes.push(scope);
        if !is_block {
            owner = origin.symbol();
        }
        for child in self.dwarf.all_children(entry) {
            match child.tag {
                dw::DW_TAG_lexical_block | dw::DW_TAG_inlined_subroutine => {
                    self.scope(function, child, Some(index), owner)
                }
                dw::DW_TAG_variable | dw::DW_TAG_formal_parameter => self.local(function, child, index),
                _ => {}
            }
        }
        // An inlined call lists only the variables that have a place.
        let own = if is_block { Vec::new() } else { self.dwarf.variables(origin) };
        for (position, marker) in own.iter().enumerate() {
            let earlier = own.iter().filter(|it| it.name == marker.name && it.declared < marker.declared).count();
            if own[..position].iter().all(|it| (&it.name, it.declared) != (&marker.name, marker.declared)) {
                self.shared(function, marker, (index, owner), earlier);
            }
        }
    }

    /// The variable that a marker stands for, after so many `earlier` ones of its name in its function.
    fn shared(&mut self, function: &Function, marker: &'a Entry, (scope, owner): (u32, &str), earlier: usize) {
        let (Some(name), Some(pointer)) = (marker.name.strip_prefix(TYPE_OF), self.dwarf.type_of(marker)) else {
            return;
        };
        let variable = self.variable(name, marker.declared.1, pointer);
        let all = function.body.variables.iter().chain(&self.module.variables).filter(|it| it.space == Space::Shared);
        let named = all.filter(|it| is_local_to(&stable_form(&it.name), owner) && variable_name(&it.name) == name);
        let mut fitting: Vec<_> = named.filter(|it| it.bytes == Some(variable.bytes.into())).collect();
        fitting.sort_by_key(|it| &it.name);
        if let Some(found) = fitting.get(earlier).or(fitting.last()) {
            let places = vec![(EVERYWHERE, Place::Memory(found.name.clone()))];
            self.variables.push(SourceVariable { scope: Some((function.index, scope)), places, ..variable });
        }
    }

    fn local(&mut self, function: &mut Function, entry: &'a Entry, scope: u32) {
        let origin = self.dwarf.origin_of(entry);
        let is_library = function.found.scopes[scope as usize].is_library;
        if is_library || origin.name.starts_with(TYPE_OF) {
            return;
        }
        if origin.linkage_name.is_some() {
            return self.global(origin, Some((function.index, scope)));
        }
        let mut variable = self.variable(&origin.name, origin.declared.1, origin);
        variable.scope = Some((function.index, scope));
        variable.is_parameter = entry.tag == dw::DW_TAG_formal_parameter;
        variable.is_restrict = variable.is_parameter
            && self.sources.at(self.line(origin.declared).as_ref()).declares_restrict(&origin.name);
        for (code, location) in &entry.locations {
            let place = match location {
                Location::Register(name) => function.registers.get(name.as_str()).copied().map(Place::Register),
                Location::Frame(offset) => function.place(&variable, *offset, &self.types[variable.ty as usize].ty),
            };
            let code = code.as_ref().map_or(EVERYWHERE, |code| function.instructions(code));
            variable.places.extend(place.map(|place| (code, place)));
        }
        self.variables.push(variable);
    }
}

impl Function<'_> {
    /// Those that stand in a range of the text.
    fn instructions(&self, text: &Range<usize>) -> Range<u32> {
        let from = |byte: usize| self.body.instructions.partition_point(|it| it.span.start < byte) as u32;
        from(text.start)..from(text.end.max(text.start))
    }

    /// `None` where variables overlap in part, or lie outside the frame.
    fn place(&mut self, variable: &SourceVariable, offset: u32, ty: &CType) -> Option<Place> {
        let depot = self.body.variables.iter().find(|variable| variable.name.starts_with(DEPOT))?;
        let (bytes, locals) = (variable.bytes, &mut self.found.locals);
        let end = offset.checked_add(bytes).filter(|end| bytes > 0 && Some(u64::from(*end)) <= depot.bytes)?;
        if let Some(other) = locals.iter().find(|other| other.offset < end && offset < other.offset + other.bytes) {
            return ((other.offset, other.bytes) == (offset, bytes)).then(|| Place::Memory(other.symbol.clone()));
        }
        // The size of a type that we cannot describe is a guess.
        if matches!(ty, CType::Opaque { .. } | CType::Void) {
            return None;
        }
        if let CType::Array { length, .. } = ty {
            self.arrays.push((variable.name.clone(), end, *length));
        }
        let symbol = format!("{}+{offset}", depot.name);
        locals.push(Local { symbol: symbol.clone(), offset, bytes, has_members: has_members(ty) });
        Some(Place::Memory(symbol))
    }

    fn finish(mut self, sources: &Sources) -> SourceFunction {
        self.found.locals.sort_by_key(|local| local.offset);
        for (instruction, at) in self.body.instructions.iter().zip(0..).filter(|it| it.0.opcode != "add") {
            let Some((offset, _)) = frame_offset(self.body, instruction) else { continue };
            let Some((name, _, length)) = self.arrays.iter().find(|array| array.1 == offset) else { continue };
            // Its declaration looks the same, but for what stands before the name.
            let statement = sources.at(instruction.line.as_ref());
            let is_past_end = |at: &usize| {
                let words = statement.tokens[*at..].iter().map(|token| &**token).take(4);
                let is_declared = at.checked_sub(1).map(|before| &statement.tokens[before]).is_some_and(|before| {
                    before.is_name() && !before.is("return") || matches!(&**before, "," | "*" | ">" | "&")
                });
                !is_declared && words.eq([name.as_str(), "[", &length.to_string(), "]"])
            };
            if (0..statement.tokens.len()).any(|at| is_past_end(&at)) {
                self.found.overruns.push(at);
            }
        }
        self.found
    }
}
