//! The fixed pieces of PTX that guards rely on.

use super::words::{RECORDS, Record, Report, State, Word};
use crate::base::Space;
use crate::ptx::Variable;
use std::mem::offset_of;

pub const REGISTERS: &str = "
.reg .pred %guard_miss, %guard_p;
.reg .b32 %guard32_at, %guard32_t, %guard32_offset<4>, %guard_site, %guard_r<5>;
.reg .b64 %guard64_at, %guard64_t, %guard64_offset<4>, %guard_words, %guard_text, %guard_d<3>;
";

/// Where a function finds the launch's [`Word`]s.
#[derive(Clone, Copy)]
pub enum Words {
    Parameter,
    /// In the parameter too, but by address in a local copy, since `cvta.param` takes compute capability 7.0.
    Copied,
    /// Through the pointer that the kernel left in `__guard_words`.
    Published,
}

impl Words {
    /// Puts their generic address in `%guard_words`.
    pub fn locate(self) -> &'static str {
        match self {
            Self::Parameter => "mov.b64 %guard_words, __guard; cvta.param.u64 %guard_words, %guard_words;\n",
            Self::Copied => "cvta.local.u64 %guard_words, __guard_copy;\n",
            Self::Published => "ld.global.u64 %guard_words, [__guard_words];\n",
        }
    }

    pub fn load(self, register: &str, index: usize) -> String {
        match self {
            Self::Parameter | Self::Copied => format!("ld.param.u64 {register}, [__guard+{}];\n", 8 * index),
            Self::Published => format!("{}ld.u64 {register}, [%guard_words+{}];\n", self.locate(), 8 * index),
        }
    }

    fn common(self, register: &str, word: Word) -> String {
        self.load(register, common_index(word))
    }
}

fn common_index(word: Word) -> usize {
    Word::COMMON.iter().take_while(|common| **common != word).count()
}

/// The first block tells the host that all earlier steps have finished.
pub fn stamp() -> String {
    let address = Words::Parameter.common("%guard_d0", Word::Stamp);
    let step = Words::Parameter.common("%guard_d1", Word::PreviousStep);
    let in_first_block = ["x", "y", "z"]
        .map(|axis| format!("mov.u32 %guard_r1, %ctaid.{axis}; or.b32 %guard_r0, %guard_r0, %guard_r1;\n"))
        .concat();
    format!(
        "mov.u32 %guard_r0, %tid.x;
{in_first_block}setp.eq.u32 %guard_p, %guard_r0, 0;
{address}{step}@%guard_p st.global.u64 [%guard_d0], %guard_d1;
"
    )
}

/// Makes the copy of [`Words::Copied`].
pub fn copy_words(count: usize) -> String {
    let copy = |index| {
        format!("{}st.local.u64 [__guard_copy+{}], %guard_d0;\n", Words::Parameter.load("%guard_d0", index), 8 * index)
    };
    format!(".local .align 8 .b8 __guard_copy[{}];\n{}", 8 * count, (0..count).map(copy).collect::<String>())
}

/// Lets called functions find the words. One kernel runs at a time, and all its threads store the same address.
pub fn publish(words: Words) -> String {
    format!(
        "{}ld.global.u64 %guard_d0, [__guard_words];
setp.ne.u64 %guard_p, %guard_d0, %guard_words;
@%guard_p st.global.u64 [__guard_words], %guard_words;
",
        words.locate()
    )
}

/// Sets `%guard_p` if this call of `printf` is among the first `limit`.
pub fn count_print(words: Words, limit: u64) -> String {
    format!(
        "{}atom.global.add.u64 %guard_d0, [%guard_d0+{}], 1; setp.lt.u64 %guard_p, %guard_d0, {limit};\n",
        words.common("%guard_d0", Word::State),
        offset_of!(State, printf_calls)
    )
}

/// Records the fault in `%guard_site`, the first `offsets` of `%guard64_offset` and `%guard_text`, and ends the thread.
pub fn report(words: Words, offsets: usize, has_text: bool, awaits_wgmma: bool) -> String {
    let (state, step) = (words.common("%guard_d0", Word::State), words.common("%guard_d1", Word::Step));
    let (report, faulted) = (words.common("%guard_d2", Word::Report), words.common("%guard_d0", Word::Faulted));
    let (faults, record_bytes) = (offset_of!(State, faults), size_of::<Record>());
    let store_index = |name: &str, fourth: &str, offset: usize| {
        format!(
            "mov.u32 %guard_r0, %{name}.x; mov.u32 %guard_r1, %{name}.y; mov.u32 %guard_r2, %{name}.z;
st.global.v4.u32 [%guard_d0+{offset}], {{%guard_r0, %guard_r1, %guard_r2, {fourth}}};\n"
        )
    };
    let thread_and_site = store_index("tid", "%guard_site", offset_of!(Record, thread));
    let block_and_step = store_index("ctaid", "%guard_r3", offset_of!(Record, block));
    let store = |k| format!("st.global.u64 [%guard_d0+{}], %guard64_offset{k};\n", offset_of!(Record, offsets) + 8 * k);
    let offsets: String = (0..offsets).map(store).collect();
    let text = if has_text { copy_text() } else { String::new() };
    // Left to add this wait by itself, the driver would run all the function's `wgmma` one at a time. It comes last,
    // since it may wait for the rest of the warp for ever.
    let wait = if awaits_wgmma { "wgmma.wait_group.sync.aligned 0;\n" } else { "" };
    // The driver merges a warp's atomics into one, so that a whole grid which faults ends 30 times sooner.
    format!(
        "$guard_report:
{state}atom.global.inc.u32 %guard_r4, [%guard_d0+{faults}], 0xFFFFFFFF;
setp.ge.u32 %guard_p, %guard_r4, {RECORDS};
@%guard_p bra $guard_exit;
{report}mad.wide.u32 %guard_d0, %guard_r4, {record_bytes}, %guard_d2;
{step}cvt.u32.u64 %guard_r3, %guard_d1;
{offsets}{block_and_step}{thread_and_site}{text}{faulted}st.volatile.global.u32 [%guard_d0], 1;
$guard_exit:
{wait}exit;
"
    )
}

/// Copies the string at `%guard_text`, unless that is null, into the report at `%guard_d2`, if this is its first record.
fn copy_text() -> String {
    let (start, room) = (offset_of!(Report, text), size_of::<Report>() - offset_of!(Report, text));
    format!(
        "add.u64 %guard_d1, %guard_text, {room};
setp.eq.u64 %guard_p, %guard_text, 0; setp.ne.or.u32 %guard_p, %guard_r4, 0, %guard_p;
@%guard_p bra $guard_copied;
$guard_copy:
ld.u8 %guard_r1, [%guard_text];
st.global.u8 [%guard_d2+{start}], %guard_r1;
add.u64 %guard_text, %guard_text, 1; add.u64 %guard_d2, %guard_d2, 1;
setp.ne.u32 %guard_p, %guard_r1, 0;
setp.ne.and.u64 %guard_p, %guard_text, %guard_d1, %guard_p;
@%guard_p bra $guard_copy;
$guard_copied:
"
    )
}

pub const REACHABLE_SIGNATURE: &str = ".func (.param .b32 found) __guard_reachable(\
    .param .b64 guard_words, .param .b64 guard_address, .param .b64 guard_extent)";

/// Sets `%guard_miss` unless the launch may reach `extent` bytes at the generic address in `%guard64_offset0`.
pub fn call_reachable(words: Words, extent: u64) -> String {
    format!(
        "{}{{ .param .b64 guard_0; .param .b64 guard_1; .param .b64 guard_2; .param .b32 guard_found;
st.param.b64 [guard_0], %guard_words; st.param.b64 [guard_1], %guard64_offset0; st.param.b64 [guard_2], {extent};
call (guard_found), __guard_reachable, (guard_0, guard_1, guard_2);
ld.param.b32 %guard32_t, [guard_found]; }}
setp.eq.u32 %guard_miss, %guard32_t, 0;
",
        words.locate()
    )
}

/// Tests an address of unknown origin against the launch's table, then `variables`, then the block's shared memory.
pub fn reachable(variables: &[&Variable]) -> String {
    let [table, length] = [Word::Table, Word::TableLength].map(|word| 8 * common_index(word));
    let inline = 8 * Word::COMMON.len();
    let within = "setp.ge.u64 %fits, %address, %start; setp.lt.and.u64 %fits, %address, %end, %fits;
setp.le.and.u64 %fits, %after, %end, %fits; @%fits bra $done;";
    let in_variable = |Variable { name, space, bytes, .. }: &&Variable| {
        let bytes = bytes.unwrap_or(0);
        format!("cvta.{}.u64 %start, {name}; add.u64 %end, %start, {bytes};\n{within}\n", space_word(*space))
    };
    let variables: String = variables.iter().map(in_variable).collect();
    format!(
        "{REACHABLE_SIGNATURE} {{
.reg .pred %fits, %p; .reg .b32 %size, %half, %r; .reg .b64 %words, %address, %after, %table, %middle, %start, %end;
ld.param.u64 %words, [guard_words]; ld.param.u64 %address, [guard_address]; ld.param.u64 %after, [guard_extent];
add.u64 %after, %after, %address;
isspacep.global %p, %address;
@!%p bra $not_global;
ld.u64 %table, [%words+{table}]; ld.u32 %size, [%words+{length}];
setp.eq.u64 %p, %table, 0;
@%p add.u64 %table, %words, {inline};
$search:
shr.u32 %half, %size, 1; sub.u32 %size, %size, %half;
mad.wide.u32 %middle, %half, 16, %table;
ld.u64 %start, [%middle];
setp.le.u64 %p, %start, %address;
selp.b64 %table, %middle, %table, %p;
setp.gt.u32 %p, %size, 1;
@%p bra $search;
ld.u64 %start, [%table]; ld.u64 %end, [%table+8];
{within}
{variables}bra $done;
$not_global:
isspacep.shared %p, %address;
not.pred %fits, %p;
@%fits bra $done;
cvta.shared.u64 %start, __guard_dynamic_shared;
mov.u32 %r, %dynamic_smem_size; mad.wide.u32 %end, %r, 1, %start;
setp.le.u64 %fits, %after, %end;
$done:
selp.b32 %r, 1, 0, %fits;
st.param.b32 [found], %r;
ret;
}}
"
    )
}

pub fn space_word(space: Space) -> &'static str {
    match space {
        Space::Generic | Space::Global => "global",
        Space::Shared => "shared",
        Space::Local => "local",
        Space::Const => "const",
        Space::Param => "param",
    }
}
