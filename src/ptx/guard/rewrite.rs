//! Writes one function's guards as PTX.

use super::access::{Access, Condition};
use super::plan::Check;
use super::routines::{self, Words, space_word};
use super::words::{INLINE_RANGES, Word};
use super::{Bounds, Pass, Site};
use crate::base::{SourceLine, Space, index_in};
use crate::ptx::{Body, Function, Instruction, Operand, type_bytes};

/// A way from the user's code to the report. Sites share them, since each block of code costs time to load.
#[derive(Default, PartialEq)]
struct Exit {
    /// Brings the offsets into `%guard64_offset`.
    code: String,
    offsets: usize,
    has_text: bool,
}

pub struct Rewrite<'a, 'm> {
    pass: &'a mut Pass<'m>,
    body: &'m Body,
    source: Words,
    /// For the code of a library's function, which has no line of the user's.
    callers_line: Option<SourceLine>,
    words: Vec<Word>,
    exits: Vec<Exit>,
    /// The instructions that have had code put before them.
    positions: Vec<usize>,
}

impl<'a, 'm> Rewrite<'a, 'm> {
    /// Returns the words that the function needs, if it is a kernel.
    pub fn run(
        pass: &'a mut Pass<'m>,
        index: usize,
        function: &Function,
        body: &'m Body,
        checks: Vec<Check>,
    ) -> Vec<Word> {
        let calls_functions = body.instructions.iter().any(|instruction| pass.calls_guarded_code(instruction));
        let mut words = Word::COMMON.to_vec();
        let needs_address = calls_functions || checks.iter().any(|check| check.bounds == [Bounds::Reachable]);
        words.extend((0..2 * INLINE_RANGES).filter(|_| needs_address).map(Word::Inline));
        let source = match (function.is_kernel, pass.module.target) {
            (false, _) => Words::Published,
            (true, ..70) if needs_address => Words::Copied,
            (true, _) => Words::Parameter,
        };
        let mut opening = routines::REGISTERS.to_owned();
        if function.is_kernel {
            opening.extend(pass.awaits_predecessor.then_some("griddepcontrol.wait;\n"));
            opening.push_str(&routines::stamp());
            opening.extend(matches!(source, Words::Copied).then(|| routines::copy_words(words.len())));
            opening.extend(calls_functions.then(|| routines::publish(source)));
        }
        pass.insert(body.span.start + 1, opening);

        let callers_line = pass.callers_line(index);
        let mut rewrite = Self { pass, body, source, callers_line, words, exits: Vec::new(), positions: Vec::new() };
        checks.into_iter().for_each(|check| rewrite.check(check));
        (0..body.instructions.len()).for_each(|position| rewrite.intercept(position));
        rewrite.close()
    }

    fn check(&mut self, mut check: Check) {
        let access = &check.access;
        // Only global and generic addresses need 64 bits.
        let bits = if matches!(access.space, Space::Generic | Space::Global) { 64 } else { 32 };
        let mut code = self.address(access, bits);
        for (index, bounds) in check.bounds.iter().enumerate() {
            code.push_str(&self.compare(bounds, index, &check, bits));
        }
        let (at, t, low_bits) = (format!("%guard{bits}_at"), format!("%guard{bits}_t"), access.align - 1);
        if check.bounds.is_empty() {
            code.push_str(&format!("mov.b{bits} %guard{bits}_offset0, {at}; mov.pred %guard_miss, 0;\n"));
        }
        if check.tests_alignment {
            code.push_str(&format!("and.b{bits} {t}, {at}, {low_bits};\n"));
            code.push_str(&format!("setp.ne.or.u{bits} %guard_miss, {t}, 0, %guard_miss;\n"));
        }
        code.extend(access.conditions.iter().map(|condition| self.only_if(condition)));

        let offsets = check.bounds.len().max(1);
        let widen = |k| format!("cvt.s64.s32 %guard64_offset{k}, %guard32_offset{k};\n");
        let mut on_exit: String = (0..offsets).filter(|_| bits == 32).map(widen).collect();
        for touch in &mut check.touches {
            touch.line = touch.line.take().or(self.callers_line.clone());
        }
        let Check { before, access: Access { space, align, .. }, bounds, touches, .. } = check;
        let may_be_shared = space == Space::Generic && bounds == [Bounds::Reachable];
        let mut sites = vec![Site::Access { space, align, bounds, touches: touches.clone() }];
        if may_be_shared {
            // The next site tells the host that the address turned out to be a shared one.
            sites.push(Site::Access { space: Space::Shared, align, bounds: vec![Bounds::AllShared], touches });
            on_exit.push_str(
                "isspacep.shared %guard_p, %guard64_offset0;
@%guard_p cvta.to.shared.u64 %guard64_offset0, %guard64_offset0; @%guard_p add.u32 %guard_site, %guard_site, 1;\n",
            );
        }
        code.push_str(&self.leave("@%guard_miss", sites, Exit { code: on_exit, offsets, has_text: false }));
        self.insert_before(before, code);
    }

    /// The branch that reports the first of these new sites if `predicate` holds.
    fn leave(&mut self, predicate: &str, sites: impl IntoIterator<Item = Site>, exit: Exit) -> String {
        let number = self.pass.sites.len() + 1;
        self.pass.sites.extend(sites);
        let exit = index_in(&mut self.exits, exit);
        format!("mov.u32 %guard_site, {number}; {predicate} bra $guard_{exit};\n")
    }

    /// Puts the access's address in `%guard_at`.
    fn address(&self, access: &Access, bits: u32) -> String {
        let (at, base) = (format!("%guard{bits}_at"), self.text(&access.base));
        let mut code = match &access.base {
            Operand::Register(index) => match type_bytes(&self.body.registers[*index as usize].ty) {
                Some(bytes) if bytes * 8 != bits => format!("cvt.u{bits}.u{} {at}, {base};", bytes * 8),
                _ => format!("mov.b{bits} {at}, {base};"),
            },
            Operand::Symbol(symbol, _) => {
                let space = self.pass.module.variable(self.body, *symbol).map_or(access.space, |found| found.space);
                address_of(&at, &base, space, access.space, bits)
            }
            _ => format!("mov.u{bits} {at}, {base};"),
        };
        code.extend((access.offset != 0).then(|| format!(" add.s{bits} {at}, {at}, {};\n", access.offset)));
        if let Some((count, scale)) = &access.scaled {
            let half = if bits == 64 { "wide" } else { "lo" };
            let count = self.text(count);
            code.push_str(&format!("mov.b32 %guard_r0, {count}; mad.{half}.s32 {at}, %guard_r0, {scale}, {at};\n"));
        }
        code
    }

    /// Leaves `%guard_miss` set if the check misses these bounds and all before them.
    fn compare(&mut self, bounds: &Bounds, index: usize, check: &Check, bits: u32) -> String {
        let (at, t, offset) =
            (format!("%guard{bits}_at"), format!("%guard{bits}_t"), format!("%guard{bits}_offset{index}"));
        let (space, extent) = (check.access.space, check.extent());
        let dynamic_size = format!("mov.u32 %guard_r0, %dynamic_smem_size; cvt.u{bits}.u32 {t}, %guard_r0;");
        let size_to_places = format!("sub.s{bits} {t}, {t}, {}; max.s{bits} {t}, {t}, 0;", extent - 1);
        // These put the start in `offset`, and in `t` the number of offsets at which the extent fits.
        let (start, places) = match bounds {
            Bounds::Argument(param) => {
                let align = if check.tests_alignment { 1 } else { check.access.align };
                (self.load(&offset, Word::Start(*param)), self.load(&t, Word::Places { param: *param, extent, align }))
            }
            Bounds::Variable { name, space: home, bytes } => {
                let places = match bytes {
                    Some(bytes) => format!("mov.u{bits} {t}, {};", bytes.saturating_sub(extent - 1)),
                    None => format!("{dynamic_size} {size_to_places}"),
                };
                (address_of(&offset, name, *home, space, bits), places)
            }
            Bounds::AllShared => {
                let add_static = format!("mov.u32 %guard_r0, __guard_dynamic_shared; add.u32 {t}, {t}, %guard_r0;");
                (format!("mov.u32 {offset}, 0;"), format!("{dynamic_size} {add_static} {size_to_places}"))
            }
            Bounds::Reachable => {
                let to_generic = if space == Space::Global { "cvta.global" } else { "mov" };
                return format!("{to_generic}.u64 {offset}, {at};\n{}", routines::call_reachable(self.source, extent));
            }
        };
        let (and, earlier) = if index == 0 { ("", "") } else { (".and", ", %guard_miss") };
        format!(
            "{start} sub.s{bits} {offset}, {at}, {offset}; {places}
setp.ge{and}.u{bits} %guard_miss, {offset}, {t}{earlier};\n"
        )
    }

    fn load(&mut self, register: &str, word: Word) -> String {
        self.source.load(register, index_in(&mut self.words, word))
    }

    /// Clears `%guard_miss` unless the condition holds.
    fn only_if(&self, condition: &Condition) -> String {
        match condition {
            Condition::Predicate(register, negated) => {
                let (copy, name) =
                    (if *negated { "not" } else { "mov" }, &self.body.registers[*register as usize].name);
                format!("{copy}.pred %guard_p, {name}; and.pred %guard_miss, %guard_miss, %guard_p;\n")
            }
            Condition::NotZero(count) => {
                let count = self.text(count);
                format!("mov.b32 %guard_r0, {count}; setp.ne.and.u32 %guard_miss, %guard_r0, 0, %guard_miss;\n")
            }
            Condition::LaneBelow(lanes) => {
                format!("mov.u32 %guard_r0, %laneid; setp.lt.and.u32 %guard_miss, %guard_r0, {lanes}, %guard_miss;\n")
            }
        }
    }

    /// Turns a trap or a failed assertion, which would end the context, into a report, and counts `printf` calls.
    fn intercept(&mut self, position: usize) {
        let instruction = &self.body.instructions[position];
        let line = || instruction.line.clone().or(self.callers_line.clone());
        if instruction.opcode == "trap" {
            let condition = instruction.predicate.map_or(String::new(), |(register, negated)| {
                format!("@{}{}", if negated { "!" } else { "" }, self.body.registers[register as usize].name)
            });
            let leave = self.leave(&condition, [Site::Trap { line: line() }], Exit::default());
            return self.insert_before(position, leave);
        }
        let Some(callee) = self.pass.module.callee(instruction).filter(|_| instruction.predicate.is_none()) else {
            return;
        };
        match (callee.name.as_str(), self.arguments(position)) {
            ("vprintf", (start, _)) => {
                self.insert_before(start, routines::count_print(self.source, self.pass.printf_limit));
                // Not every thread makes the call now, so it loses its `.uni`.
                let opcode = instruction.span.start..instruction.span.start + "call.uni".len();
                let replaced = if instruction.has("uni") { opcode } else { opcode.start..opcode.start + "call".len() };
                self.pass.edits.push((replaced, "@%guard_p call".to_owned()));
            }
            ("__assertfail", (start, arguments)) if arguments.len() >= 3 => {
                // Where the compiler merged several assertions, the line is a variable. Otherwise the site knows it.
                let varying_line =
                    if let Operand::Register(_) = arguments[2] { arguments[2] } else { &Operand::Integer(0) };
                let (text, number) = (self.text(arguments[0]), self.text(varying_line));
                let code = "cvt.u64.u32 %guard64_offset0, %guard_r0;\n".to_owned();
                let leave =
                    self.leave("", [Site::Assertion { line: line() }], Exit { code, offsets: 1, has_text: true });
                self.insert_before(start, format!("mov.b64 %guard_text, {text}; mov.b32 %guard_r0, {number}; {leave}"));
            }
            _ => {}
        }
    }

    /// Where the stores that pass a call's arguments start, and the values that they store.
    fn arguments(&self, call: usize) -> (usize, Vec<&'m Operand>) {
        let passes = |instruction: &&Instruction| instruction.opcode == "st" && instruction.has("param");
        let before = &self.body.instructions[..call];
        let start = call - before.iter().rev().take_while(passes).count();
        (start, before[start..].iter().filter_map(|store| store.operands.get(1)).collect())
    }

    /// Adds the exits and the report after the function's own code.
    fn close(self) -> Vec<Word> {
        let Some(most_offsets) = self.exits.iter().map(|exit| exit.offsets).max() else { return self.words };
        let any_text = self.exits.iter().any(|exit| exit.has_text);
        let mut closing = "bra $guard_end;\n".to_owned();
        for (index, Exit { code, offsets, has_text }) in self.exits.iter().enumerate() {
            closing.push_str(&format!("$guard_{index}:\n{code}"));
            // A register that some path leaves unset would count as live throughout the function.
            closing.extend((*offsets..most_offsets).map(|k| format!("mov.u64 %guard64_offset{k}, 0;\n")));
            closing.extend((any_text && !has_text).then_some("mov.u64 %guard_text, 0;\n"));
            closing.push_str("bra $guard_report;\n");
        }
        let in_flight = wgmma_in_flight(self.body);
        let awaits_wgmma = self.positions.iter().any(|position| in_flight[*position]);
        closing.push_str(&routines::report(self.source, most_offsets, any_text, awaits_wgmma));
        closing.push_str("$guard_end:\n");
        self.pass.insert(self.body.span.end - 1, closing);
        self.words
    }

    fn insert_before(&mut self, position: usize, code: String) {
        self.positions.push(position);
        self.pass.insert(self.body.instructions[position].span.start, code);
    }

    fn text(&self, operand: &Operand) -> String {
        match operand {
            Operand::Register(index) => self.body.registers[*index as usize].name.clone(),
            Operand::Integer(value) => value.to_string(),
            Operand::Special(name) => format!("%{name}"),
            Operand::Symbol(symbol, _) => {
                self.pass.module.variable(self.body, *symbol).map_or(String::new(), |variable| variable.name.clone())
            }
            _ => "0".to_owned(),
        }
    }
}

/// For each instruction, whether a `wgmma` may be running as it starts.
fn wgmma_in_flight(body: &Body) -> Vec<bool> {
    let code = &body.instructions;
    let mut in_flight = vec![false; code.len()];
    let mut pending: Vec<usize> = (0..code.len()).filter(|&at| code[at].has("mma_async")).map(|at| at + 1).collect();
    while let Some(position) = pending.pop() {
        let Some(instruction) = code.get(position) else { continue };
        let ends_all = instruction.opcode == "wgmma" && instruction.operands == [Operand::Integer(0)];
        if !std::mem::replace(&mut in_flight[position], true) && !ends_all {
            pending.extend(instruction.labels().chain(instruction.falls_through().then_some(position + 1)));
        }
    }
    in_flight
}

/// Puts the address of a variable that lives in `home` in `register`, as an access to `space` sees it.
fn address_of(register: &str, name: &str, home: Space, space: Space, bits: u32) -> String {
    match space {
        Space::Generic => format!("cvta.{}.u64 {register}, {name};", space_word(home)),
        _ => format!("mov.u{bits} {register}, {name};"),
    }
}
