//! How many blocks of a kernel fit on one multiprocessor, and what stops more.

use crate::device::{DeviceInfo, FunctionInfo};

/// A multiprocessor hands out registers by the warp in units of this, from each of four register files.
const REGISTER_UNIT: u32 = 256;
const REGISTER_FILES: u32 = 4;

#[derive(Clone, Debug)]
pub struct Occupancy {
    pub blocks_per_sm: u32,
    pub warps_per_sm: u32,
    /// Of the most warps that a multiprocessor can hold.
    pub share: f64,
    /// `threads`, `registers`, `smem` or `blocks`.
    pub limited_by: &'static str,
}

/// How many threads of so many registers each a multiprocessor has room for.
pub(super) fn most_threads(device: &DeviceInfo, registers: u32) -> u32 {
    let per_warp = (registers.max(1) * device.warp_size).next_multiple_of(REGISTER_UNIT);
    device.registers_per_sm / REGISTER_FILES / per_warp * REGISTER_FILES * device.warp_size
}

impl Occupancy {
    pub fn of(device: &DeviceInfo, function: &FunctionInfo, threads: u32, dynamic_smem: u32) -> Self {
        let warps = threads.div_ceil(device.warp_size).max(1);
        let most_warps = device.max_threads_per_sm / device.warp_size;
        let by_registers =
            function.registers.map(|registers| most_threads(device, registers) / device.warp_size / warps);
        let smem_unit = if device.compute_capability.0 >= 8 { 128 } else { 256 };
        let smem = (function.static_smem + dynamic_smem + device.reserved_smem).next_multiple_of(smem_unit);
        let limits = [
            ("threads", most_warps / warps),
            ("blocks", device.max_blocks_per_sm),
            ("registers", by_registers.unwrap_or(u32::MAX)),
            ("smem", device.smem_per_sm.checked_div(smem).unwrap_or(u32::MAX)),
        ];
        let (limited_by, blocks_per_sm) = limits.into_iter().min_by_key(|(_, blocks)| *blocks).expect("there are four");
        let warps_per_sm = blocks_per_sm * warps;
        Self { blocks_per_sm, warps_per_sm, share: f64::from(warps_per_sm) / f64::from(most_warps), limited_by }
    }
}
