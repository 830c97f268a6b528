//! Control dependence: which basic blocks run or not as each branch decides.

use crate::emulator::code::{Instruction, Op, Pc};

pub struct Control {
    /// The basic block of each instruction.
    blocks: Vec<usize>,
    /// For each basic block, those that its last instruction decides on.
    decided: Vec<Vec<usize>>,
}

/// Where a thread may go next. The end of the code stands for leaving the function.
fn successors(code: &[Instruction], at: usize) -> Option<Vec<usize>> {
    let mut targets = match &code[at].op {
        Op::Jump(target) => vec![*target as usize],
        Op::JumpTable(targets) => targets.iter().map(|target| *target as usize).collect(),
        Op::Return | Op::Exit => vec![code.len()],
        _ => return None,
    };
    targets.extend(code[at].guard.map(|_| at + 1));
    Some(targets)
}

impl Control {
    pub fn of(code: &[Instruction]) -> Self {
        let mut starts = vec![0, code.len()];
        for at in 0..code.len() {
            starts.extend(successors(code, at).into_iter().flat_map(|targets| targets.into_iter().chain([at + 1])));
        }
        starts.sort_unstable();
        starts.dedup();
        let block_at = |at: usize| starts.partition_point(|start| *start <= at) - 1;
        let leads_to =
            |&end: &usize| successors(code, end - 1).unwrap_or(vec![end]).into_iter().map(block_at).collect();
        let edges: Vec<Vec<usize>> = starts[1..].iter().map(leads_to).collect();
        let dominators = post_dominators(&edges);
        let decided_by = |(block, targets): (usize, &Vec<usize>)| {
            let path = |&target: &usize| std::iter::successors(Some(target), |&block| dominators[block]);
            let paths = targets.iter().filter(|_| targets.len() > 1).map(path);
            paths.flat_map(|path| path.take_while(|&next| Some(next) != dominators[block])).collect()
        };
        Self {
            blocks: (0..code.len()).map(block_at).collect(),
            decided: edges.iter().enumerate().map(decided_by).collect(),
        }
    }

    pub fn block_of(&self, pc: Pc) -> usize {
        self.blocks[pc as usize]
    }

    pub fn decided_by(&self, branch: Pc) -> &[usize] {
        &self.decided[self.block_of(branch)]
    }
}

/// The immediate post-dominator of each node, by the algorithm of Cooper, Harvey and Kennedy. The exit is the node
/// after the last. It has none, nor has a node from which it cannot be reached.
fn post_dominators(edges: &[Vec<usize>]) -> Vec<Option<usize>> {
    let exit = edges.len();
    let mut unvisited = vec![vec![]; exit + 1];
    for (node, targets) in edges.iter().enumerate() {
        targets.iter().for_each(|&target| unvisited[target].push(node));
    }
    let (mut order, mut ranks, mut path) = (vec![], vec![None; exit + 1], vec![exit]);
    ranks[exit] = Some(0);
    while let Some(&node) = path.last() {
        match unvisited[node].pop() {
            Some(earlier) if ranks[earlier].is_none() => {
                ranks[earlier] = Some(0);
                path.push(earlier);
            }
            Some(_) => {}
            None => {
                ranks[node] = Some(order.len());
                order.extend(path.pop());
            }
        }
    }
    let (mut dominators, mut has_changed) = (vec![None; exit + 1], true);
    while std::mem::take(&mut has_changed) {
        for &node in order.iter().rev().skip(1) {
            let meet = |mut a: usize, mut b: usize| {
                while a != b {
                    let lower = if ranks[a] < ranks[b] { &mut a } else { &mut b };
                    *lower = dominators[*lower].unwrap_or(exit);
                }
                a
            };
            let known = edges[node].iter().copied().filter(|&target| target == exit || dominators[target].is_some());
            let found = known.reduce(meet);
            has_changed |= std::mem::replace(&mut dominators[node], found) != found;
        }
    }
    dominators
}
