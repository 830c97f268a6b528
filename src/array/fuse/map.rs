//! Chooses and launches the kernel that stores a formula's elements.

use super::blueprint::{Algorithm, Method};
use super::formula::Formula;
use super::space::{Output, Space};
use crate::array::invocation::Geometry;
use crate::array::layout::Shape;
use crate::base::Result;
use crate::runtime::{Buffer, Effect};
use std::cmp::Reverse;

const THREADS: usize = 256;
const LONGEST_UNSHARED_ROW: usize = 8;
/// A thread loads all its inputs before it computes, and each element takes a register.
const MOST_HELD_ELEMENTS: usize = 32;

/// A kernel, and how to launch it.
struct Choice {
    space: Space,
    method: Method,
    geometry: Geometry,
    /// The kernel's parameters after its output.
    extra: Option<[usize; 2]>,
}

impl Formula<'_> {
    /// Stores the elements in a view of `buffer`, which shares no memory with an input unless it is that very input.
    pub fn store(&self, buffer: &Buffer, output: Output, effect: Effect) -> Result<()> {
        let is_guarded = effect == Effect::Update && self.doubts != 0;
        if !is_guarded && let Some(result) = self.store_without_kernel(buffer, output) {
            return result;
        }
        let mut order: Shape = (0..self.shape.len()).collect();
        order.sort_by_key(|axis| Reverse(output.layout.strides[*axis].unsigned_abs()));
        let (backend, limits) = (self.backend, self.backend.evaluators.limits);
        let evaluate_up_to = |most| match !is_guarded && self.size() <= most {
            true => self.evaluate(buffer, output, effect, &order),
            false => None,
        };
        if let Some(result) = evaluate_up_to(limits.always) {
            return result;
        }
        let choice = match self.has_reductions() {
            true => self.by_rows(output),
            false => self.by_tiles(output, &order).unwrap_or_else(|| self.by_packs(output, &order)),
        };
        let blueprint = self.blueprint(&choice.space, Method { is_guarded, ..choice.method });
        let compiled = backend.fused.find(&blueprint);
        if compiled.is_none()
            && !backend.fused.is_put_off(&blueprint)
            && let Some(result) = evaluate_up_to(limits.once)
        {
            backend.fused.put_off(blueprint);
            return result;
        }
        let function = compiled.map_or_else(|| backend.fused.get(&blueprint, backend.runtime()), Ok)?;
        let mut call = self.invocation_of(function, &blueprint, &choice.space)?;
        call.view(buffer, output.dtype, output.layout, effect);
        choice.extra.into_iter().flatten().for_each(|value| call.u32(value));
        call.run(backend, choice.geometry)
    }

    /// Dense copies and fills need nothing compiled.
    fn store_without_kernel(&self, buffer: &Buffer, output: Output) -> Option<Result<()>> {
        let (runtime, size) = (self.backend.runtime(), output.dtype.size());
        let (to, bytes) = ((output.layout.offset * size) as u64, (self.size() * size) as u64);
        if let Some(bits) = self.as_constant().filter(|bits| size < 8 || bits >> 32 == bits & 0xFFFF_FFFF) {
            return output
                .layout
                .is_dense()
                .then(|| runtime.fill(buffer, to, bytes, bits as u32, size.min(4) as u8, false));
        }
        let input = self.as_copy().filter(|input| input.layout.is_dense() && output.layout.is_dense())?;
        let (source, from) = (input.buffer.as_ref()?, (input.layout.offset * size) as u64);
        let is_in_place = source.address() + from == buffer.address() + to;
        Some(if is_in_place { Ok(()) } else { runtime.copy(buffer, to, source, from, bytes) })
    }

    /// Runs a formula that stores for itself.
    pub fn scatter(&self) -> Result<()> {
        let space = Space::new(self, None, 0..self.shape.len(), 0);
        let method = Method::new(Algorithm::Scatter, 1, if self.is_small() { 1 } else { 4 });
        let mut call = self.invocation(&space, method)?;
        call.u64(0);
        call.run(self.backend, flat_geometry(space.columns, method))
    }

    fn by_packs(&self, output: Output, order: &[usize]) -> Choice {
        let space = Space::new(self, Some(output), order.iter().copied(), 0);
        let (mut width, mut unroll) = (1, 1);
        if !self.is_small() {
            width = space.widest_pack(self, Some(output));
            let elements =
                if width == 1 && self.loads().map(|input| input.dtype.size()).sum::<usize>() <= 4 { 8 } else { 4 };
            let room = MOST_HELD_ELEMENTS / (width * self.loads().count().max(1));
            unroll = usize::div_ceil(elements, width).min(room.max(1));
        }
        let method = Method::new(Algorithm::Map, width, unroll);
        Choice { geometry: flat_geometry(space.columns, method), space, method, extra: None }
    }

    /// For inputs that are dense along another axis than the output is.
    fn by_tiles(&self, output: Output, order: &[usize]) -> Option<Choice> {
        const MOST_SHARED_BYTES: usize = 40 << 10;
        const MOST_CACHED_BYTES: usize = 4 << 20;
        if self.is_small() {
            return None;
        }
        let long_axes: Shape = order.iter().copied().filter(|axis| self.shape[*axis] > 1).collect();
        let (&along, outer) = long_axes.split_last().filter(|(along, _)| self.shape[**along] >= 32)?;
        let crosses = |strides: &[isize], down: usize| strides[along].abs() > 1 && strides[down].abs() == 1;
        let down = *outer.iter().find(|down| self.loads().any(|input| crosses(&input.layout.strides, **down)))?;
        let (mut crossed, mut bytes) = (0, 0);
        for (number, input) in self.inputs.iter().enumerate() {
            if input.buffer.is_some() && crosses(&input.layout.strides, down) {
                (crossed, bytes) = (crossed | 1 << number, bytes + input.dtype.size());
            }
        }
        // With a few channels, reading each line once for each is quicker, as long as the cache holds the picture.
        let line = self.shape[down] * bytes;
        let picture = long_axes.iter().skip_while(|axis| **axis != down).map(|axis| self.shape[*axis]);
        if line <= 4 || line <= 16 && picture.product::<usize>() * bytes <= MOST_CACHED_BYTES {
            return None;
        }
        let unroll = [8, 4].into_iter().find(|unroll| unroll * THREADS * bytes <= MOST_SHARED_BYTES)?;
        let order = outer.iter().copied().filter(|axis| *axis != down).chain([down, along]);
        let space = Space::new(self, Some(output), order, outer.len());
        let height = space.rows.next_power_of_two().min(8 * unroll);
        let across = space.columns.div_ceil(THREADS * unroll / height);
        Some(Choice {
            geometry: Geometry::flat(across * space.rows.div_ceil(height), THREADS),
            method: Method::new(Algorithm::MapTiled { crossed }, 1, unroll),
            extra: Some([height.ilog2() as usize, across]),
            space,
        })
    }

    fn by_rows(&self, output: Output) -> Choice {
        let rank = self.shape.len();
        let space = Space::new(self, Some(output), 0..rank, rank - 1);
        let width = if self.is_small() { 1 } else { space.widest_whole_pack(self, Some(output)).min(8) };
        let packs = space.columns / width;
        let (team, unroll, fixed_team) = if self.is_small() {
            let team = whole_team(packs);
            (team, packs.div_ceil(team).next_power_of_two(), None)
        } else {
            let team = if space.columns <= LONGEST_UNSHARED_ROW { 1 } else { fastest_team(packs, width) };
            (team, packs.div_ceil(team), Some(team))
        };
        let (rows_per_block, most_threads) = ((THREADS / team).max(1), team.next_power_of_two().max(THREADS));
        Choice {
            method: Method::new(Algorithm::MapRows { most_threads, fixed_team }, width, unroll),
            geometry: Geometry {
                grid: [space.rows.div_ceil(rows_per_block), 1],
                block: [team, rows_per_block],
                shared: 0,
            },
            space,
            extra: None,
        }
    }
}

/// The threads that hold a row of a large array, as measured on an H100 with softmax and layer norm.
fn fastest_team(packs: usize, width: usize) -> usize {
    // More packs to a thread mean less merging, and more blocks to a multiprocessor where rows are long.
    let packs_each = if width == 8 || packs > 2048 { 8 } else { 4 };
    // So many threads to a row keep the loads of a warp together, and few of them idle.
    let fewest = if packs < 8 { packs.min(4) } else { packs.div_ceil(8).clamp(8, 32) };
    whole_team(packs.div_ceil(packs_each.max(16 / width)).max(fewest))
}

/// A number of threads that `merge_team` takes. A block of over 512 has a multiprocessor to itself, so it fills it.
fn whole_team(threads: usize) -> usize {
    match threads {
        ..=32 => threads.next_power_of_two(),
        33..=512 => threads.next_multiple_of(32),
        _ => 1024,
    }
}

fn flat_geometry(size: usize, method: Method) -> Geometry {
    let tile = THREADS * method.width * method.unroll;
    Geometry::flat(size / tile + (size % tile).div_ceil(THREADS), THREADS)
}
