//! The interpreter's shortcuts for whole blocks, on random kernels: they change no value, and hide no race.

use super::bare;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use rhai_cuda::base::{Dim3, ErrorKind};
use std::collections::BTreeSet;

const REGISTERS: usize = 6;
const BLOCKS: u32 = 2;

const HEAD: &str = ".entry k(.param .u64 out) {
    .reg .b32 r<6>, x, y, z, own, block, t; .reg .b64 w<6>, base, at; .reg .pred p; .shared .align 16 .b8 s[32768];
    ld.param.u64 base, [out];";

/// `D`, `A` and `B` stand for words, `E`, `F` and `G` for pairs, and `N` for a number. Labels end in `@`.
const STATEMENTS: &[&str] = &[
    "add.s32 D, A, B;",
    "add.s32 D, A, N;",
    "sub.s32 D, N, A;",
    "mul.lo.s32 D, A, B;",
    "mad.lo.s32 D, A, N, B;",
    "not.b32 D, A;",
    "and.b32 D, A, N;",
    "or.b32 D, N, A;",
    "xor.b32 D, A, N;",
    "xor.b32 D, A, B;",
    "shl.b32 D, A, N;",
    "shr.u32 D, A, N;",
    "shr.s32 D, A, N;",
    "div.s32 D, A, N;",
    "div.u32 D, A, N;",
    "rem.s32 D, A, N;",
    "rem.u32 D, A, N;",
    "min.s32 D, A, N;",
    "max.u32 D, A, B;",
    "mov.b32 D, N;",
    "mov.b32 D, A;",
    "mul.wide.s32 E, A, N;",
    "mul.wide.u32 E, A, N;",
    "mad.wide.s32 E, A, N, F;",
    "cvt.s64.s32 E, A;",
    "cvt.u64.u32 E, A;",
    "mov.b64 E, {A, B};",
    "add.s64 E, F, G;",
    "add.s64 E, F, N;",
    "sub.s64 E, F, G;",
    "mul.lo.s64 E, F, N;",
    "shl.b64 E, F, N;",
    "shr.s64 E, F, N;",
    "div.s64 E, F, N;",
    "rem.u64 E, F, N;",
    "min.s64 E, F, G;",
    "mov.b64 {t, D}, F;",
    "setp.lt.s32 p, A, N; selp.b32 D, A, B, p;",
    "setp.ge.u32 p, A, B; @p add.s32 D, A, 1;",
    "setp.ne.s32 p, A, N; @!p mov.b32 D, B;",
    "setp.lt.s64 p, F, N; @p mov.b64 E, G;",
    "setp.gt.u64 p, F, G; selp.b32 D, A, 7, p;",
    "setp.lt.u32 p, A, N; @p bra else@; add.s32 t, B, 3; mul.lo.s32 D, t, 5; bra end@; else@: sub.s32 t, A, B; add.s32 D, t, t; end@:",
    "and.b32 t, A, 3; again@: mad.lo.s32 D, B, 3, t; sub.s32 t, t, 1; setp.ge.s32 p, t, 0; @p bra again@;",
];

const NUMBERS: &[i32] = &[
    0,
    1,
    2,
    3,
    4,
    5,
    7,
    15,
    16,
    31,
    32,
    33,
    64,
    100,
    255,
    256,
    1 << 20,
    1 << 27,
    i32::MAX,
    i32::MAX - 20,
    i32::MIN,
    -1,
    -4,
    -32,
    -100,
];

fn statement() -> impl Strategy<Value = String> {
    (select(STATEMENTS), [0..REGISTERS, 0..REGISTERS, 0..REGISTERS], select(NUMBERS)).prop_map(
        |(text, [d, a, b], n)| {
            let names = [("D", "r", d), ("A", "r", a), ("B", "r", b), ("E", "w", d), ("F", "w", a), ("G", "w", b)];
            let fill =
                |text: String, (name, kind, index): (&str, &str, usize)| text.replace(name, &format!("{kind}{index}"));
            names.into_iter().fold(text.replace('N', &n.to_string()), fill)
        },
    )
}

fn block() -> impl Strategy<Value = [u32; 3]> {
    select(&[[64, 1, 1], [100, 1, 1], [16, 8, 1], [4, 4, 4], [8, 5, 1], [6, 7, 2], [7, 1, 1], [256, 1, 1]][..])
}

/// Sets `x`, `y`, `z`, `block` and `own`: the thread's number in the grid.
fn whereabouts([width, height, depth]: [u32; 3]) -> String {
    format!(
        "mov.u32 x, %tid.x; mov.u32 y, %tid.y; mov.u32 z, %tid.z; mov.u32 block, %ctaid.x;
        mad.lo.u32 own, block, {depth}, z; mad.lo.u32 own, own, {height}, y; mad.lo.u32 own, own, {width}, x;"
    )
}

/// As [`whereabouts`], where each thread is a block of its own.
fn whereabouts_alone([width, height, depth]: [u32; 3]) -> String {
    format!(
        "mov.u32 own, %ctaid.x; rem.u32 x, own, {width}; div.u32 y, own, {width}; div.u32 z, y, {height};
        div.u32 block, z, {depth}; rem.u32 y, y, {height}; rem.u32 z, z, {depth};"
    )
}

/// Runs the statements, and stores every register.
fn arithmetic(whereabouts: &str, statements: &[String]) -> String {
    let mut ptx = format!("{HEAD} {whereabouts}");
    for (index, start) in ["x", "y", "z", "block", "own", "x"].iter().enumerate() {
        ptx += &format!("mov.b32 r{index}, {start}; cvt.u64.u32 w{index}, {start};");
    }
    for (index, statement) in statements.iter().enumerate() {
        ptx += &statement.replace("@;", &format!("{index};")).replace("@:", &format!("{index}:"));
    }
    ptx += &format!("mad.wide.u32 at, own, {}, base;", 12 * REGISTERS);
    for index in 0..REGISTERS {
        ptx += &format!(
            "st.global.b64 [at+{}], w{index}; st.global.b32 [at+{}], r{index};",
            8 * index,
            8 * REGISTERS + 4 * index
        );
    }
    ptx + "}"
}

/// The threads below `limit` load or store the word at `x × steps[0] + y × steps[1] + block × steps[2] + offset`.
#[derive(Clone, Debug)]
struct Access {
    stores: bool,
    steps: [u32; 3],
    offset: u32,
    limit: u32,
    barrier_before: bool,
}

fn access() -> impl Strategy<Value = Access> {
    let steps = select(
        &[
            [1, 16, 512],
            [1, 16, 512],
            [1, 16, 512],
            [2, 32, 512],
            [8, 1, 512],
            [1, 17, 512],
            [1, 0, 512],
            [1, 16, 127],
            [0, 0, 1],
        ][..],
    );
    let (offset, limit) = (select(&[0, 0, 0, 1, 16, 64, 128, 256][..]), select(&[128, 128, 64, 33, 16, 1][..]));
    (any::<bool>(), steps, offset, limit, any::<bool>()).prop_map(|(stores, steps, offset, limit, barrier_before)| {
        Access { stores, steps, offset, limit, barrier_before }
    })
}

impl Access {
    /// Each block, thread and word.
    fn touches(&self) -> impl Iterator<Item = (u32, u32, u32)> {
        let [across, down, by_block] = self.steps;
        let word = move |block, thread| thread % 16 * across + thread / 16 * down + block * by_block + self.offset;
        (0..BLOCKS).flat_map(move |block| (0..self.limit).map(move |thread| (block, thread, word(block, thread))))
    }

    /// No two stores have the same value, and every load is used at once.
    fn ptx(&self, space: &str, index: usize) -> String {
        let (Self { steps: [across, down, by_block], offset, limit, .. }, barrier) = (self, self.barrier_before);
        let start = if space == "shared" {
            "mov.u64 w0, s; mad.wide.u32 at, t, 4, w0;"
        } else {
            "mad.wide.u32 at, t, 4, base;"
        };
        let work = match self.stores {
            true => format!("mad.lo.u32 t, own, 16, {}; @p st.{space}.b32 [at], t;", index + 1),
            false => format!("@p ld.{space}.b32 r1, [at];"),
        };
        format!(
            "{} mad.lo.u32 t, y, 16, x; setp.lt.u32 p, t, {limit}; mad.lo.u32 t, x, {across}, {offset};
            mad.lo.u32 t, y, {down}, t; mad.lo.u32 t, block, {by_block}, t; {start} {work}",
            if barrier { "bar.sync 0;" } else { "" }
        )
    }
}

/// By the definition: two threads touch one word, one of them stores, and no barrier of theirs stands between.
fn has_race(accesses: &[Access], is_shared: bool) -> bool {
    let mut seen = std::collections::HashMap::<(u32, u32), Vec<(u32, u32, usize, bool)>>::new();
    let mut phase = 0;
    accesses.iter().any(|access| {
        phase += usize::from(access.barrier_before);
        access.touches().any(|(block, thread, word)| {
            let earlier = seen.entry((if is_shared { block } else { 0 }, word)).or_default();
            let races = earlier.iter().any(|&(other_block, other, then, stores)| {
                (stores || access.stores) && (other_block != block || other != thread && then == phase)
            });
            earlier.push((block, thread, phase, access.stores));
            races
        })
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_block_computes_what_its_threads_do_alone(block in block(), statements in prop::collection::vec(statement(), 1..12)) {
        let threads = BLOCKS * block.iter().product::<u32>();
        let words = vec![0; threads as usize * 3 * REGISTERS];
        let together = bare::run(&arithmetic(&whereabouts(block), &statements), BLOCKS, Dim3(block), &words).unwrap();
        let alone = bare::run(&arithmetic(&whereabouts_alone(block), &statements), threads, Dim3::linear(1), &words).unwrap();
        prop_assert_eq!(together.observations.faults, []);
        prop_assert!(together.words.iter().any(|word| *word != 0) && together.words == alone.words);
    }

    #[test]
    fn races_and_footprints_are_those_of_the_definition(is_shared: bool, accesses in prop::collection::vec(access(), 1..5)) {
        let space = if is_shared { "shared" } else { "global" };
        let body: String = accesses.iter().enumerate().map(|(index, access)| access.ptx(space, index)).collect();
        let ptx = format!("{HEAD} {} {body} }}", whereabouts([16, 8, 1]));
        let ran = bare::run(&ptx, BLOCKS, Dim3([16, 8, 1]), &[0; 2048]).unwrap();
        let kinds: Vec<ErrorKind> = ran.observations.faults.iter().map(|fault| fault.kind).collect();
        prop_assert!(kinds.iter().all(|kind| *kind == ErrorKind::Race), "{:?}", ran.observations.faults);
        prop_assert_eq!(!kinds.is_empty(), has_race(&accesses, is_shared));

        let footprint = &ran.observations.footprints[0];
        for (spans, stores) in [(&footprint.reads, false), (&footprint.writes, true)] {
            let found = spans.iter().flat_map(|span| (span.address..span.end()).step_by(4));
            let wanted = accesses.iter().filter(|access| access.stores == stores && !is_shared).flat_map(Access::touches);
            let wanted: BTreeSet<u64> = wanted.map(|(.., word)| ran.address + 4 * u64::from(word)).collect();
            prop_assert!(found.eq(wanted) && spans.is_sorted_by(|a, b| a.end() < b.address));
        }
    }
}
