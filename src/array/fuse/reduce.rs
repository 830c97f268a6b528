//! Chooses and launches the kernel that reduces a formula's last axes.

use super::blueprint::{Algorithm, Method};
use super::formula::Formula;
use super::space::Space;
use crate::array::invocation::{Geometry, Invocation};
use crate::array::layout::Shape;
use crate::array::reduction::Reduction;
use crate::base::{DType, Result};
use crate::runtime::{Buffer, Effect, Mailbox};
use std::cmp::Reverse;

const THREADS: usize = 256;

/// With these, an H100's memory is kept busy: more of either gains nothing.
const BLOCKS_PER_SM: usize = 4;
const BYTES_UNDER_WAY: usize = 64;

/// The size of the largest reducer in `reducers.cuh`.
const PARTIAL_BYTES: usize = 32;

/// A thread with no more rounds of loads than this is done before a second launch would have started.
const FEW_ROUNDS: usize = 8;

const LONGEST_SHORT_ROW: usize = 16;

#[derive(Clone, Copy)]
pub enum Destination<'a> {
    Buffer(&'a Buffer),
    /// For a single result.
    Host(&'a Mailbox),
}

impl Formula<'_> {
    pub fn reduce(&self, reduction: Reduction, axes: usize, result: DType, destination: Destination) -> Result<()> {
        let kept = self.shape.len() - axes;
        let mut reduced: Shape = (kept..self.shape.len()).collect();
        let largest = self.loads().max_by_key(|input| input.layout.extent().len()).map(|input| &input.layout);
        if let Some(layout) = largest.filter(|_| !reduction.is_positional()) {
            reduced.sort_by_key(|axis| Reverse(layout.strides[*axis].unsigned_abs()));
        }
        let densest = largest.and_then(|layout| {
            let moving = (0..layout.rank()).filter(|axis| layout.shape[*axis] > 1 && layout.strides[*axis] != 0);
            moving.min_by_key(|axis| layout.strides[*axis].unsigned_abs())
        });
        if densest.is_some_and(|axis| axis < kept) {
            let space = Space::new(self, None, reduced.into_iter().chain(0..kept), axes);
            self.reduce_columns(&space, Algorithm::ReduceColumns { reduction, result }, destination)
        } else {
            let space = Space::new(self, None, (0..kept).chain(reduced), kept);
            match destination {
                Destination::Buffer(buffer) if !self.is_small() && space.columns <= LONGEST_SHORT_ROW => {
                    self.reduce_short(&space, reduction, result, buffer)
                }
                _ => self.reduce_rows(&space, Algorithm::ReduceRows { reduction, result }, destination),
            }
        }
    }

    /// The width of a pack, and as many packs as keep enough loads under way without crowding the registers.
    pub(super) fn walk(&self, algorithm: Algorithm, widest: usize) -> Method {
        let width = if self.is_small() { 1 } else { widest };
        let bytes: usize = self.loads().map(|input| (input.dtype.size() * width).max(4)).sum();
        let unroll = (BYTES_UNDER_WAY / bytes.max(1)).clamp(1, if self.is_small() { 4 } else { (32 / width).min(8) });
        Method::new(algorithm, width, unroll)
    }

    /// How many blocks should share each of `tiles` pieces of work, where one block would take `rounds` rounds.
    fn splits(&self, tiles: usize, rounds: usize) -> usize {
        let blocks = self.backend.runtime().info().sm_count as usize * BLOCKS_PER_SM;
        if rounds <= FEW_ROUNDS { 1 } else { (blocks / tiles).clamp(1, rounds) }
    }

    fn reduce_short(&self, space: &Space, reduction: Reduction, result: DType, buffer: &Buffer) -> Result<()> {
        let (width, rows_each) = (space.widest_whole_pack(self, None), (LONGEST_SHORT_ROW / space.columns).min(4));
        let algorithm = Algorithm::ReduceShort { reduction, result, rows_each };
        let mut call = self.invocation(space, Method::new(algorithm, width, space.columns / width))?;
        call.buffer(Some(buffer), Effect::Fresh);
        call.run(self.backend, Geometry::flat(space.rows.div_ceil(THREADS * rows_each), THREADS))
    }

    fn reduce_rows(&self, space: &Space, algorithm: Algorithm, destination: Destination) -> Result<()> {
        let mut method = self.walk(algorithm, space.widest_pack(self, None));
        if !self.is_small() {
            method.unroll = method.unroll.min((space.columns / method.width).next_power_of_two());
        }
        let loads = (space.columns / method.width).div_ceil(method.unroll).max(1);
        let mut team = loads.next_power_of_two().min(THREADS);
        // With rows to spare, smaller teams spend less of their time on merging.
        while team > 8 && loads < 4 * team && space.rows * team > 4 * self.backend.resident_threads() {
            team /= 2;
        }
        let tiles = space.rows.div_ceil(THREADS / team);
        let grid = [tiles, self.splits(tiles, loads.div_ceil(team))];
        self.launch_reduction(
            space,
            method,
            Geometry { grid, block: [team, THREADS / team], shared: 0 },
            space.rows,
            destination,
        )
    }

    fn reduce_columns(&self, space: &Space, algorithm: Algorithm, destination: Destination) -> Result<()> {
        let mut method = self.walk(algorithm, space.widest_whole_pack(self, None).min(4));
        method.unroll = method.unroll.min(space.rows.next_power_of_two().max(4));
        let (packs, loads) = (space.columns / method.width, space.rows.div_ceil(method.unroll));
        let across = packs.min(THREADS / (loads / 4).clamp(1, 8).next_power_of_two());
        let down = (THREADS / across).min(loads).max(1);
        let tiles = packs.div_ceil(across);
        let grid = [tiles, self.splits(tiles, loads.div_ceil(down))];
        self.launch_reduction(
            space,
            method,
            Geometry { grid, block: [across, down], shared: 0 },
            space.columns,
            destination,
        )
    }

    /// One launch, or two where several blocks share a result.
    fn launch_reduction(
        &self,
        space: &Space,
        method: Method,
        geometry: Geometry,
        results: usize,
        destination: Destination,
    ) -> Result<()> {
        let [tiles, splits] = geometry.grid;
        let partials = (splits > 1).then(|| self.backend.allocate(results * splits * PARTIAL_BYTES)).transpose()?;
        let invocation = |is_last: bool, to_merge: usize| -> Result<Invocation> {
            let mut call = self.invocation(space, method)?;
            if to_merge > 0 {
                // Merging reads only the partial results.
                call.uses.clear();
            }
            match destination {
                _ if !is_last => call.u64(0),
                Destination::Buffer(buffer) => call.buffer(Some(buffer), Effect::Fresh),
                Destination::Host(mailbox) => call.mailbox(mailbox),
            }
            call.buffer(partials.as_ref(), if is_last { Effect::Read } else { Effect::Fresh });
            call.u32(to_merge);
            if matches!(method.algorithm, Algorithm::ReduceRows { .. }) {
                call.u32(if let Destination::Host(mailbox) = destination { mailbox.ticket as usize } else { 0 });
            }
            Ok(call)
        };
        invocation(splits == 1, 0)?.run(self.backend, geometry)?;
        if splits > 1 {
            invocation(true, splits)?.run(self.backend, Geometry { grid: [tiles, 1], ..geometry })?;
        }
        Ok(())
    }
}
