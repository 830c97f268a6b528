//! Finds the atomic and volatile reads with which a thread waits for another.

use super::uses::{Uses, is_arithmetic, is_param_access};
use crate::emulator::decode::blocks;
use crate::ptx::{Body, Instruction, Operand};
use rustc_hash::FxHashSet;

/// How far back an address is followed to see that a loop leaves it alone.
const DEEPEST: u32 = 8;

/// The places of the reads that decide whether their loop goes on, or that test one word again and again.
pub fn find(is_kernel: bool, body: &Body, uses: &Uses) -> FxHashSet<usize> {
    let code = uses.code;
    let is_strong_read = |read: &Instruction| read.opcode == "atom" || read.opcode == "ld" && !read.is_plain_access();
    let passes = |at: usize| {
        is_arithmetic(&code[at])
            || matches!(code[at].opcode.as_str(), "shfl" | "vote" | "redux" | "match" | "call")
            || code[at].opcode.starts_with("bar") && code[at].has("red")
    };
    let reads = (0..code.len()).filter(|&at| is_strong_read(&code[at]));
    let reads: Vec<(usize, Vec<usize>)> = reads.filter_map(|at| Some((at, uses.sinks(at, passes)?))).collect();
    if reads.is_empty() {
        return FxHashSet::default();
    }
    let loops = Loops::of(body);
    let address = |read: usize| code[read].operands.get(1);
    let branches = |sinks: &[usize]| sinks.iter().copied().filter(|&at| code[at].ends_block()).collect::<Vec<_>>();
    let waits = |&&(read, ref sinks): &&(usize, Vec<usize>)| {
        // What the caller of a helper does with its result cannot be seen from here.
        let is_returned = !is_kernel && sinks.iter().any(|&at| is_param_access(&code[at], "st"));
        let decides = |&head: &usize, branch: usize| {
            let leaves = code[branch].opcode != "bra"
                || code[branch].labels().chain([branch + 1]).any(|next| !loops.holds(head, next));
            loops.holds(head, branch)
                && (leaves || address(read).is_some_and(|it| loops.keeps(head, it, uses, DEEPEST)))
        };
        is_returned || loops.around(read).iter().any(|head| branches(sinks).into_iter().any(|at| decides(head, at)))
    };
    let polls: Vec<usize> = reads.iter().filter(waits).map(|(read, _)| *read).collect();
    // The first try often stands before the loop.
    let is_first_try = |&&(read, ref sinks): &&(usize, Vec<usize>)| {
        let is_alike = |&poll: &usize| {
            code[poll].opcode == code[read].opcode
                && (code[poll].line.is_some() && code[poll].line == code[read].line
                    || address(poll).zip(address(read)).is_some_and(|(a, b)| uses.are_alike(a, b)))
        };
        !branches(sinks).is_empty() && polls.iter().any(is_alike)
    };
    reads.iter().filter(is_first_try).map(|(read, _)| *read).chain(polls.iter().copied()).collect()
}

/// For each basic block, in the order of the text: where it starts, and the heads of the loops around it.
struct Loops(Vec<(usize, Vec<usize>)>);

impl Loops {
    fn of(body: &Body) -> Self {
        let mut all: Vec<_> = blocks(body).into_iter().map(|block| (block.instructions.start, block.loops)).collect();
        all.sort_unstable();
        Self(all)
    }

    fn around(&self, at: usize) -> &[usize] {
        self.0[..self.0.partition_point(|(start, _)| *start <= at)].last().map_or(&[], |(_, heads)| heads)
    }

    fn holds(&self, head: usize, at: usize) -> bool {
        self.around(at).contains(&head)
    }

    /// Whether an operand is the same in every pass of a loop.
    fn keeps(&self, head: usize, operand: &Operand, uses: &Uses, depth: u32) -> bool {
        let keeps = |source| depth > 0 && self.keeps(head, source, uses, depth - 1);
        match operand {
            Operand::Address(base, _) => keeps(base),
            _ if !uses.writers(operand).iter().any(|&at| self.holds(head, at)) => true,
            _ => uses.definition(operand).is_some_and(|it| is_arithmetic(it) && it.operands[1..].iter().all(keeps)),
        }
    }
}
