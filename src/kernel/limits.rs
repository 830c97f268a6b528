//! Whether a launch fits, and the arithmetic where it does not.

use super::Occupancy;
use crate::base::text::count;
use crate::base::{Dim3, Error, ErrorKind, Result};
use crate::device::{DeviceInfo, FunctionInfo};
use crate::ptx::ClusterBounds;

/// How a script gives a launch its clusters.
pub const CLUSTER_OPTION: &str = "launch(k, grid, block, arguments, #{cluster: 2}) does";

/// A launch's sizes as the user gave them, which may be out of any range.
#[derive(Clone, Copy, Debug)]
pub struct Geometry {
    pub grid: [i64; 3],
    pub block: [i64; 3],
    /// `None` leaves it to the kernel's attributes.
    pub cluster: Option<[i64; 3]>,
    pub dynamic_smem: u64,
}

/// Sizes that the device allows.
#[derive(Clone, Copy)]
pub struct Fitted {
    pub grid: Dim3,
    pub block: Dim3,
    pub threads: u32,
    pub dynamic_smem: u64,
}

fn refusal(headline: String, advice: impl Into<String>) -> Error {
    Error::new(ErrorKind::Launch, headline).note(advice)
}

/// `64 × 32 = 2048`, or just `2048`.
fn product(sides: [i64; 3]) -> String {
    let used = &sides[..sides.iter().rposition(|&side| side != 1).map_or(1, |last| last + 1)];
    let factors = used.iter().map(i64::to_string).collect::<Vec<_>>().join(" × ");
    let total = used.iter().fold(1i128, |total, &side| total.saturating_mul(side.into()));
    if used.len() == 1 { factors } else { format!("{factors} = {total}") }
}

fn within(what: &str, sides: [i64; 3], most: Dim3, device: &DeviceInfo, advice: &str) -> Result<Dim3> {
    match (0..3).find(|&axis| sides[axis] > most.0[axis].into()) {
        None => Ok(Dim3(sides.map(|side| side as u32))),
        Some(axis) => Err(refusal(
            format!(
                "the {what} is {} long in {}, but {} allows at most {}",
                sides[axis],
                ["x", "y", "z"][axis],
                device.name,
                most.0[axis]
            ),
            advice,
        )),
    }
}

impl Geometry {
    pub fn fit(&self, device: &DeviceInfo) -> Result<Fitted> {
        let Self { grid, block, dynamic_smem, .. } = *self;
        if grid.iter().any(|&side| side < 1) {
            let advice = "dividing integers rounds down: cdiv(n, block) gives enough blocks for n elements";
            return Err(refusal(
                format!("the grid has {} blocks, and needs 1 or more each way", product(grid)),
                advice,
            ));
        }
        if block.iter().any(|&side| side < 1) {
            let headline = format!("the block has {} threads, and needs 1 or more each way", product(block));
            return Err(refusal(headline, "256 threads is a usual choice"));
        }
        let threads = block.iter().fold(1i64, |threads, &side| threads.saturating_mul(side));
        let most = device.max_threads_per_block;
        if threads > most.into() {
            let headline =
                format!("a block of {} threads is more than the {most} that {} allows", product(block), device.name);
            return Err(refusal(headline, "use smaller blocks, and more of them: k<<<cdiv(n, 256), 256>>>"));
        }
        Ok(Fitted {
            grid: within("grid", grid, device.max_grid, device, "put the longest side in x, or loop in the kernel")?,
            block: within("block", block, device.max_block, device, "put the longest side in x")?,
            threads: threads as u32,
            dynamic_smem,
        })
    }

    /// The size of the launch's clusters, for a grid that fits.
    #[inline]
    pub fn fit_cluster(&self, kernel: &str, bounds: ClusterBounds, device: &DeviceInfo) -> Result<Dim3> {
        let fixed = bounds.size.map(|size| size.0.map(i64::from));
        let Some(sides) = self.cluster.or(fixed) else {
            let headline = || format!("{kernel} has __cluster_dims__ with no size, so its launch must give one");
            return if bounds.is_explicit { Err(refusal(headline(), CLUSTER_OPTION)) } else { Ok(Dim3::ONE) };
        };
        let blocks = product(sides);
        if let Some(fixed) = fixed.filter(|fixed| *fixed != sides) {
            let headline = format!("{kernel} has clusters of {} blocks, not {blocks}", product(fixed));
            return Err(refusal(headline, "its __cluster_dims__ says so"));
        }
        if sides.iter().any(|&side| side < 1) {
            return Err(refusal(
                format!("a cluster has {blocks} blocks, and needs 1 or more each way"),
                "2 is a usual choice",
            ));
        }
        let volume = sides.iter().fold(1i64, |volume, &side| volume.saturating_mul(side));
        if let Some(most) = bounds.most_blocks.filter(|most| volume > (*most).into()) {
            let headline = format!("{kernel} takes clusters of at most {most} blocks, not {blocks}");
            return Err(refusal(headline, "its __launch_bounds__ says so"));
        }
        let most = device.max_cluster();
        if volume > most.into() {
            let advice = if most == 1 {
                "clusters need compute capability 9.0, which --device emulator has"
            } else {
                "use smaller clusters"
            };
            return Err(refusal(
                format!("a cluster of {blocks} blocks is more than the {most} that {} allows", device.name),
                advice,
            ));
        }
        match (0..3).find(|&axis| self.grid[axis] % sides[axis] != 0) {
            None => Ok(Dim3(sides.map(|side| side as u32))),
            Some(axis) => {
                let (length, side, name) = (self.grid[axis], sides[axis], ["x", "y", "z"][axis]);
                Err(refusal(
                    format!("the grid is {length} long in {name}, which clusters of {side} do not divide"),
                    format!("the grid counts blocks: round it up to {}", (length / side + 1) * side),
                ))
            }
        }
    }
}

impl Fitted {
    pub fn check(&self, kernel: &str, function: &FunctionInfo, device: &DeviceInfo) -> Result<()> {
        let Self { threads, dynamic_smem, .. } = *self;
        if threads > function.max_threads {
            return Err(too_many_threads(kernel, threads, function, device));
        }
        let smem = dynamic_smem.saturating_add(function.static_smem.into());
        if smem > device.max_smem.into() {
            let sum = format!("{} static + {dynamic_smem} dynamic = {smem} bytes", function.static_smem);
            return Err(refusal(
                format!(
                    "{kernel} asks for {sum} of shared memory, but a block on {} gets {}",
                    device.name, device.max_smem
                ),
                format!("at most {} can be dynamic", device.max_smem.saturating_sub(function.static_smem)),
            ));
        }
        if function.cooperative {
            let per_sm = Occupancy::of(device, function, threads, dynamic_smem as u32).blocks_per_sm;
            let (blocks, resident) = (self.grid.volume(), u64::from(per_sm * device.sm_count));
            if blocks > resident {
                return Err(refusal(
                    format!("{kernel} syncs its grid, so all {blocks} blocks must run at once"),
                    format!("{per_sm} fit on each of {}: {resident} in all", count(device.sm_count, "multiprocessor")),
                ));
            }
        }
        Ok(())
    }
}

fn too_many_threads(kernel: &str, threads: u32, function: &FunctionInfo, device: &DeviceInfo) -> Error {
    let headline = format!("{kernel} takes blocks of at most {} threads, not {threads}", function.max_threads);
    match function.registers.filter(|_| Occupancy::of(device, function, threads, 0).blocks_per_sm == 0) {
        Some(registers) => refusal(
            headline,
            format!(
                "{threads} threads × {registers} registers = {}, before rounding up, and a block gets {}",
                threads * registers,
                device.registers_per_sm
            ),
        )
        .note(format!("use a smaller block, or make the compiler spill with __launch_bounds__({threads})")),
        None => refusal(headline, "its __launch_bounds__ says so"),
    }
}
