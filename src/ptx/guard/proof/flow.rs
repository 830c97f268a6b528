//! A function's basic blocks, with their dominators and loops.

use crate::ptx::{Body, Instruction};
use smallvec::SmallVec;
use std::ops::Range;

const DEEPEST_NESTING: usize = 12;

pub struct Block {
    pub instructions: Range<usize>,
    /// The predicate register that decides how it ends, and whether that is negated.
    pub condition: Option<(u32, bool)>,
    /// Each with the value that `condition` has on the way there.
    pub successors: SmallVec<[(usize, bool); 2]>,
    /// The headers of the loops that it is in, outermost first.
    pub loops: SmallVec<[usize; 4]>,
    /// Its subtree's places in a preorder of the dominator tree.
    dominated: Range<usize>,
}

impl Block {
    pub fn dominates(&self, other: &Self) -> bool {
        self.dominated.contains(&other.dominated.start)
    }
}

fn leaves(instruction: &Instruction) -> bool {
    instruction.ends_block() || instruction.opcode == "trap"
}

/// The reachable blocks, in reverse postorder. `None` if a loop has two entrances.
pub fn blocks(body: &Body) -> Option<Vec<Block>> {
    let mut blocks = in_reverse_postorder(split(body)?);
    let mut predecessors = vec![vec![]; blocks.len()];
    for (index, block) in blocks.iter().enumerate() {
        block.successors.iter().for_each(|&(next, _)| predecessors[next].push(index));
    }
    find_dominators(&mut blocks, &predecessors);
    for header in 0..blocks.len() {
        let mut pending: Vec<usize> = predecessors[header].iter().copied().filter(|&from| from >= header).collect();
        while let Some(member) = pending.pop() {
            if !blocks[header].dominates(&blocks[member]) || blocks[member].loops.len() > DEEPEST_NESTING {
                return None;
            }
            if blocks[member].loops.last() != Some(&header) {
                blocks[member].loops.push(header);
                pending.extend(predecessors[member].iter().filter(|_| member != header));
            }
        }
    }
    Some(blocks)
}

fn split(body: &Body) -> Option<Vec<Block>> {
    let code = &body.instructions;
    let after_leaving = (1..code.len()).filter(|&position| leaves(&code[position - 1]));
    let mut starts: Vec<usize> =
        code.iter().flat_map(Instruction::labels).chain(after_leaving).chain([0, code.len()]).collect();
    starts.sort_unstable();
    starts.dedup();
    let block = |bounds: &[usize]| {
        let last = Some(&code[bounds[1] - 1]).filter(|last| leaves(last));
        if last.is_some_and(|last| last.opcode.starts_with("br") && last.labels().next().is_none()) {
            return None;
        }
        let jumps = last.into_iter().flat_map(Instruction::labels).map(|target| (target, true));
        let onward = last.is_none_or(|last| last.predicate.is_some()).then_some((bounds[1], false));
        let within = jumps.chain(onward).filter(|(target, _)| *target < code.len());
        Some(Block {
            instructions: bounds[0]..bounds[1],
            condition: last.and_then(|last| last.predicate),
            successors: within.map(|(target, value)| (starts.partition_point(|&it| it < target), value)).collect(),
            loops: SmallVec::new(),
            dominated: 0..0,
        })
    };
    starts.windows(2).map(block).collect::<Option<Vec<_>>>().filter(|blocks| !blocks.is_empty())
}

fn in_reverse_postorder(blocks: Vec<Block>) -> Vec<Block> {
    let (mut is_seen, mut finished, mut path) = (vec![false; blocks.len()], vec![], vec![(0, 0)]);
    is_seen[0] = true;
    while let Some((index, edge)) = path.pop() {
        let Some(&(next, _)) = blocks[index].successors.get(edge) else {
            finished.push(index);
            continue;
        };
        path.push((index, edge + 1));
        path.extend((!std::mem::replace(&mut is_seen[next], true)).then_some((next, 0)));
    }
    let mut ranks = vec![None; blocks.len()];
    finished.iter().rev().enumerate().for_each(|(rank, &index)| ranks[index] = Some(rank));
    let mut ranked: Vec<_> =
        blocks.into_iter().zip(&ranks).filter_map(|(block, rank)| Some(((*rank)?, block))).collect();
    ranked.sort_by_key(|(rank, _)| *rank);
    for (_, block) in &mut ranked {
        block.successors.iter_mut().for_each(|(next, _)| *next = ranks[*next].expect("it is reached from here"));
    }
    ranked.into_iter().map(|(_, block)| block).collect()
}

/// Edges that lead back are left out. They change nothing if each leads to a dominator, which the caller tests.
fn find_dominators(blocks: &mut [Block], predecessors: &[Vec<usize>]) {
    let mut parents = vec![0; blocks.len()];
    for index in 1..blocks.len() {
        let common = |mut a: usize, mut b: usize| {
            while a != b {
                (a, b) = (parents[a.max(b)], a.min(b));
            }
            a
        };
        parents[index] = predecessors[index].iter().rev().copied().filter(|&it| it < index).reduce(common).unwrap_or(0);
    }
    let mut sizes = vec![1; blocks.len()];
    (1..blocks.len()).rev().for_each(|index| sizes[parents[index]] += sizes[index]);
    // Each range grows to its full size as its children take their places.
    blocks[0].dominated = 0..1;
    for index in 1..blocks.len() {
        let start = blocks[parents[index]].dominated.end;
        blocks[parents[index]].dominated.end += sizes[index];
        blocks[index].dominated = start..start + 1;
    }
}
