//! The likely cause of a fault, where the launch or the source is evidence for it. Otherwise there is no hint.

use super::blame::Blame;
use super::buffer::Writer;
use super::caller::Caller;
use crate::base::text::count;
use crate::base::{ErrorKind, Fault, ONE_DYNAMIC_ARRAY, Owner, Severity, Space, Witness};
use crate::cpp::lexer::{Token, text_at, tokenize};

const AXES: [&str; 3] = ["x", "y", "z"];

pub fn of(fault: &Fault, caller: &Caller, blame: Option<&Blame>) -> Option<String> {
    let same_block = fault.witness.as_ref().map(|one| one.block) == fault.other.as_ref().map(|other| other.block);
    Some(match (fault.kind, blame) {
        (ErrorKind::OutOfBounds, Some(blame)) => return overrun(blame, caller, fault.witness.as_ref()?),
        // Their headline has all that is known.
        (ErrorKind::Race | ErrorKind::Misaligned, None) => return None,
        (ErrorKind::Misaligned, _) => "a float4 or another wide type must start at a multiple of its size".into(),
        (ErrorKind::Race, _) if !fault.detail.is_empty() => fault.detail.clone(),
        (ErrorKind::Race, Some(blame)) if same_block && blame.access.space == Space::Shared => {
            "is a __syncthreads() missing between the two, or a __syncwarp() within one warp?".into()
        }
        (ErrorKind::Race, Some(blame)) if blame.access.space == Space::Shared => {
            "__syncthreads() orders only one block: is a cluster.sync() missing between the two?".into()
        }
        (ErrorKind::Race, _) if same_block => {
            "use an atomic such as atomicAdd, or put a __syncthreads() between".into()
        }
        (ErrorKind::Race, Some(blame))
            if blame.length() > 1
                && let Some(hint) = ignored_axis(caller) =>
        {
            hint
        }
        (ErrorKind::Race, _) => "blocks run in any order: use an atomic such as atomicAdd, or a second launch".into(),
        (ErrorKind::Unwritten, Some(blame)) => match blame.access.space {
            Space::Shared => {
                "shared memory starts out undefined: is a store missing, or a __syncthreads() after it?".into()
            }
            Space::Local => unset(blame, caller, fault.witness.as_ref()?),
            _ => caller.kernel.code.advice_on_unwritten().into(),
        },
        (ErrorKind::Undefined, Some(_)) => ONE_DYNAMIC_ARRAY.into(),
        (ErrorKind::Barrier, _) if fault.severity == Severity::Warning => {
            "keep all threads until the last barrier, and put the test around their accesses instead".into()
        }
        (ErrorKind::Unsupported, _) => "a GPU runs it: --device gpu".into(),
        (ErrorKind::DeviceFault, _) if fault.detail == crate::base::WATCHDOG => {
            "unless it is endless, split its work into shorter launches, or use a GPU with no display".into()
        }
        (ErrorKind::DeviceFault, _) if fault.witness.is_none() => {
            "a checked launch, or sanitize(|| …), can name the thread and the line".into()
        }
        _ => return None,
    })
}

/// The tokens of a witness's function up to the end of its line, and how many stand before that line.
fn source_up_to(caller: &Caller, witness: &Witness) -> Option<(Vec<Token>, usize)> {
    let line = witness.line.as_ref()?;
    let file = caller.kernel.code.files().iter().find(|file| file.ptx_name == line.file)?;
    let bytes = |lines: u32| file.text.split_inclusive('\n').take(lines as usize).map(str::len).sum::<usize>();
    let (mut tokens, start) = (tokenize(&file.text[..bytes(line.line)]), bytes(line.line.saturating_sub(1)));
    let earlier = tokens.partition_point(|token| token.site.start < start);
    let function = tokens.iter().take(earlier + 1).rposition(|token| token.is("__global__") || token.is("__device__"));
    tokens.drain(..function.unwrap_or(0));
    Some((tokens, earlier - function.unwrap_or(0)))
}

/// What stands in the subscripts of `name` among the tokens.
fn subscripts_of<'a>(tokens: &'a [Token], name: &str) -> Vec<&'a Token> {
    let (mut found, mut depth, mut follows_name) = (Vec::new(), 0, false);
    for token in tokens {
        match &**token {
            "[" if follows_name || depth > 0 => depth += 1,
            "]" if depth > 0 => depth -= 1,
            _ if depth > 0 => found.push(token),
            word => follows_name = word == name,
        }
    }
    found
}

/// Whether a variable in the subscript is let through while it equals its limit.
fn has_inclusive_test(tokens: &[Token], subscript: &[&Token]) -> bool {
    let is_index =
        |at: usize| tokens.get(at).is_some_and(|token| token.is_name() && subscript.iter().any(|it| it.is(token)));
    let leaves = |at: usize| {
        let mut rest = tokens[at..].iter().take_while(|token| !token.is(";"));
        rest.any(|token| matches!(&**token, "return" | "continue" | "break"))
    };
    (1..tokens.len()).any(|at| match &*tokens[at] {
        "<=" => is_index(at - 1),
        ">=" => is_index(at + 1) && !is_index(at - 1),
        ">" => is_index(at - 1) && leaves(at),
        _ => false,
    })
}

fn overrun(blame: &Blame, caller: &Caller, witness: &Witness) -> Option<String> {
    let (index, length, name) = (blame.first_index_outside(), blame.length(), blame.last_name()?);
    let (tokens, earlier) = source_up_to(caller, witness).unwrap_or_default();
    let subscript = subscripts_of(&tokens[earlier..], name);
    let (outer, rows) = blame.outer_subscript(index);
    let is_too_wide =
        |axis: &usize| i64::from(witness.thread.0[*axis]) == outer && u64::from(caller.block.0[*axis]) > rows;
    let is_tile = matches!(blame.access.owner, Owner::Part { .. }) && blame.access.space != Space::Global
        || matches!(blame.access.owner, Owner::Variable { .. }) && blame.access.space == Space::Shared;
    let is_by_thread = tokens.iter().any(|token| token.is("threadIdx"));
    Some(match blame.access.owner {
        _ if !blame.is_near_named_memory() => return None,
        _ if (-128..0).contains(&index) && caller.habits.extends_chars => {
            "a char is signed, so a byte from 128 up is negative: use unsigned char".into()
        }
        _ if index < 0 => {
            tokens.iter().find(|token| token.is("-") || token.is("--"))?;
            "the index is negative: does a thread at the edge look before the start?".into()
        }
        _ if outer as u64 == rows && has_inclusive_test(&tokens, &subscript) => {
            "that is one past the end: should a <= be a <, or a > be a >=?".into()
        }
        Owner::DynamicShared { bytes, .. } | Owner::Pointer { bytes, .. } => {
            format!("the launch gave it {}: set that in k<<<grid, block, bytes>>>", count(bytes, "byte"))
        }
        _ if is_tile
            && is_by_thread
            && !subscript.iter().any(|it| it.is("+"))
            && let Some(axis) = (0..3).find(is_too_wide) =>
        {
            let threads = count(caller.block.0[axis], "thread");
            format!("the block is larger than {name}: it has {threads} in {}, and there is room for {rows}", AXES[axis])
        }
        Owner::Region(_) if caller.threads > length && (index as u64) < caller.threads => {
            format!(
                "{} cover {}: is a bounds check missing?",
                count(caller.threads, "thread"),
                count(length, "element")
            )
        }
        _ => return None,
    })
}

fn unset(blame: &Blame, caller: &Caller, witness: &Witness) -> String {
    let (tokens, name) = (source_up_to(caller, witness).unwrap_or_default().0, blame.last_name().unwrap_or("it"));
    let is_stored = |at: usize| tokens[at].is(name) && text_at(&tokens, at + 1) == "[";
    let first_use = (0..tokens.len()).filter(|&at| is_stored(at)).nth(1).unwrap_or(tokens.len());
    if tokens[first_use..].iter().any(|token| token.is("__syncthreads")) {
        format!("each thread has a {name} of its own: for one that the block shares, declare it __shared__")
    } else {
        format!("a local variable starts out undefined: give {name} a value where it is declared")
    }
}

/// For a grid that is longer than 1 along an axis on which the kernel never asks for its block's place.
fn ignored_axis(caller: &Caller) -> Option<String> {
    let axis = (0..3).find(|&axis| caller.grid.0[axis] > 1 && !caller.habits.reads_block_index[axis])?;
    let (blocks, axis) = (caller.grid.0[axis], AXES[axis]);
    Some(format!(
        "{} never reads blockIdx.{axis}, so its {blocks} blocks in {axis} all do the same",
        caller.kernel.name
    ))
}

/// Where an array came from in which a launch left the item at `index` unwritten, and why it may have.
pub fn gap(Writer { caller, argument, span, .. }: &Writer, index: Option<u64>) -> Vec<String> {
    let origin = format!(
        "{} came from {}, and went to {} at {}",
        argument.name,
        caller.kernel.code.allocator(),
        caller.kernel.name,
        caller.line
    );
    let length = span.bytes / u64::from(argument.item_bytes.max(1));
    let covered = |axis: usize| u64::from(caller.grid.0[axis]) * u64::from(caller.block.0[axis]);
    let falls_short =
        |axis: usize, wanted: u64| (1..caller.block.0[axis].into()).contains(&wanted.saturating_sub(covered(axis)));
    let rounds_down = |threads: u64, elements: String| {
        format!("{} ran for {elements}: does the grid round down? cdiv(n, block) rounds up", count(threads, "thread"))
    };
    let cause = ignored_axis(caller).or_else(|| match *argument.shape_of_items() {
        _ if covered(0) == caller.threads => {
            let is_in_tail = index.is_none_or(|index| index >= caller.threads);
            (is_in_tail && falls_short(0, length)).then(|| rounds_down(caller.threads, count(length, "element")))
        }
        [rows, columns]
            if covered(0) >= rows && covered(1) >= columns && (covered(0) < columns || covered(1) < rows) =>
        {
            Some(format!(
                "the grid has {} threads in x and {} in y, for {} and {}: are the two swapped?",
                covered(0),
                covered(1),
                count(columns, "column"),
                count(rows, "row")
            ))
        }
        [_, columns] if falls_short(0, columns) => Some(rounds_down(covered(0), count(columns, "column"))),
        [rows, _] if falls_short(1, rows) => Some(rounds_down(covered(1), count(rows, "row"))),
        _ => None,
    });
    [origin].into_iter().chain(cause).collect()
}
