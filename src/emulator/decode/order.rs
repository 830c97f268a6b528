//! The order in which a function's basic blocks are laid out.
//!
//! The interpreter runs the lanes with the lowest address first. They meet again where a GPU's would if each block
//! comes after those that lead to it, and each loop's blocks come before those that follow the loop.

use crate::ptx::{Body, Instruction};
use std::ops::Range;

pub struct Block {
    pub instructions: Range<usize>,
    /// Whether the instruction after its last can follow.
    pub falls_through: bool,
    /// The first instructions of the loops that it is in.
    pub loops: Vec<usize>,
}

/// The blocks that can be reached. An empty one stands for the function's end.
pub fn blocks(body: &Body) -> Vec<Block> {
    let code = &body.instructions;
    let after_jumps = code.iter().zip(1..).filter(|(instruction, _)| instruction.ends_block()).map(|(_, next)| next);
    let mut starts: Vec<usize> =
        after_jumps.chain(code.iter().flat_map(Instruction::labels)).chain([0, code.len()]).collect();
    starts.sort_unstable();
    starts.dedup();
    let range = |block: usize| starts[block]..starts.get(block + 1).copied().unwrap_or(code.len());
    let last = |block: usize| code[range(block)].last();
    let falls_through = |block: usize| last(block).is_some_and(|last| last.predicate.is_some() || !last.ends_block());
    let successors = |block: usize| {
        let targets = last(block)
            .into_iter()
            .flat_map(Instruction::labels)
            .filter_map(|target| starts.binary_search(&target).ok());
        let mut successors: Vec<usize> = targets.chain(falls_through(block).then_some(block + 1)).collect();
        successors.sort_unstable();
        successors
    };
    let successors: Vec<Vec<usize>> = (0..starts.len()).map(successors).collect();
    let order = reverse_postorder(&successors);
    let loops = enclosing_loops(&order, &successors);
    let mut ranks: Vec<usize> = (0..order.len()).collect();
    ranks.sort_by_cached_key(|&rank| [&loops[rank][..], &[rank]].concat());
    let block = |rank: usize| Block {
        instructions: range(order[rank]),
        falls_through: falls_through(order[rank]),
        loops: loops[rank].iter().map(|&head| starts[order[head]]).collect(),
    };
    ranks.into_iter().map(block).collect()
}

/// Later successors are visited first, which keeps the text's order where that will do.
fn reverse_postorder(successors: &[Vec<usize>]) -> Vec<usize> {
    let mut seen = vec![false; successors.len()];
    seen[0] = true;
    let (mut order, mut path) = (vec![], vec![(0, successors[0].iter())]);
    while let Some((block, rest)) = path.last_mut() {
        match rest.next_back() {
            Some(&next) if !std::mem::replace(&mut seen[next], true) => path.push((next, successors[next].iter())),
            Some(_) => {}
            None => {
                order.push(*block);
                path.pop();
            }
        }
    }
    order.reverse();
    order
}

/// For each place in `order`, the places of the heads of the loops around that block, outermost first.
fn enclosing_loops(order: &[usize], successors: &[Vec<usize>]) -> Vec<Vec<usize>> {
    let mut rank = vec![0; successors.len()];
    order.iter().enumerate().for_each(|(place, &block)| rank[block] = place);
    let mut predecessors = vec![vec![]; order.len()];
    for &block in order {
        successors[block].iter().for_each(|&next| predecessors[rank[next]].push(rank[block]));
    }
    let mut loops: Vec<Vec<usize>> = vec![vec![]; order.len()];
    for head in 0..order.len() {
        let mut pending = predecessors[head].clone();
        while let Some(member) = pending.pop() {
            if member >= head && loops[member].last() != Some(&head) {
                loops[member].push(head);
                pending.extend(&predecessors[member]);
            }
        }
    }
    loops
}
