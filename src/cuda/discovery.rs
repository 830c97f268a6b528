//! Which GPUs there are, and their limits. None of this needs a context.
#![allow(unsafe_code)]

use super::driver::{self, check, cu, output, status, unbound};
use crate::base::{Dim3, Error, ErrorKind, Result};
use crate::device::{DeviceInfo, DeviceKind};
use crate::fail;
use cudarc::driver::sys::{self, CUdevice_attribute::*, CUresult};
use std::ffi::CStr;

pub enum Discovery {
    Gpus(u32),
    /// Why there is none. A driver that is there but broken is an error instead.
    NoGpu(&'static str),
}

pub fn discover() -> Result<Discovery> {
    if let Err(reason) = driver::library() {
        return Ok(Discovery::NoGpu(reason));
    }
    // SAFETY: a plain value.
    match unsafe { status!(cuInit(0)) }? {
        CUresult::CUDA_ERROR_NO_DEVICE => return Ok(Discovery::NoGpu("the NVIDIA driver sees no GPU")),
        status => check(status).map_err(|error| {
            Error::new(ErrorKind::Device, format!("the NVIDIA driver does not start: {}", error.headline))
                .note("nvidia-smi may say more; after a driver update, reboot")
                .note("--device emulator runs without it")
        })?,
    }
    let (major, minor) = driver_version()?;
    if major < 12 {
        fail!(Device, "the NVIDIA driver runs CUDA {major}.{minor}; update it to one for CUDA 12 or 13");
    }
    // SAFETY: the pointer is to a live integer.
    Ok(match output(|count| unsafe { cu!(cuDeviceGetCount(count)) })? {
        0 => Discovery::NoGpu("the NVIDIA driver sees no GPU"),
        count => Discovery::Gpus(count as u32),
    })
}

/// What a GPU lacks of the things that arrays and the board are built on.
pub fn missing_support(ordinal: u32) -> Result<Option<&'static str>> {
    let needs = [
        (CU_DEVICE_ATTRIBUTE_VIRTUAL_ADDRESS_MANAGEMENT_SUPPORTED, "virtual memory management"),
        (CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED, "registering host memory"),
        (CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY, "mapping host memory"),
    ];
    let device = handle(ordinal)?;
    Ok(needs.into_iter().find(|&(which, _)| attribute(device, which) == Ok(0)).map(|(_, need)| need))
}

pub(super) fn driver_version() -> Result<(u32, u32)> {
    // SAFETY: the pointer is to a live integer.
    let version = output(|version| unsafe { cu!(cuDriverGetVersion(version)) })? as u32;
    Ok((version / 1000, version % 1000 / 10))
}

pub(super) fn handle(ordinal: u32) -> Result<sys::CUdevice> {
    // SAFETY: the pointer is to a live integer.
    output(|device| unsafe { cu!(cuDeviceGet(device, ordinal as i32)) })
}

pub(super) fn attribute(device: sys::CUdevice, which: sys::CUdevice_attribute) -> Result<u32> {
    // SAFETY: the pointer is to a live integer.
    output(|value| unsafe { cu!(cuDeviceGetAttribute(value, which, device)) }).map(|value| value as u32)
}

/// All of them by number, with 0 for one that the driver does not know.
pub(super) fn attributes(device: sys::CUdevice) -> Vec<i32> {
    const COUNT: i32 = 160;
    // cudarc's enum holds only the numbers of its own version.
    type Get = unsafe extern "C" fn(*mut i32, i32, sys::CUdevice) -> CUresult;
    // SAFETY: that is the function's type.
    let Ok(get) = (unsafe { unbound::<Get>("cuDeviceGetAttribute") }) else { return vec![] };
    // SAFETY: the pointer is to a live integer.
    (0..COUNT).map(|number| output(|value| check(unsafe { get(value, number, device) })).unwrap_or(0)).collect()
}

fn text(fill: impl FnOnce(*mut std::ffi::c_char, i32) -> Result<()>) -> Result<String> {
    let mut buffer = [0u8; 256];
    fill(buffer.as_mut_ptr().cast(), buffer.len() as i32 - 1)?;
    Ok(CStr::from_bytes_until_nul(&buffer).unwrap_or_default().to_string_lossy().into())
}

/// As `nvidia-smi` writes it. The driver names a MIG instance as in "NVIDIA A100-SXM4-40GB MIG 1g.5gb".
fn uuid(device: sys::CUdevice, name: &str) -> Result<String> {
    let mut uuid = sys::CUuuid { bytes: [0; 16] };
    // SAFETY: the pointer is to a live UUID.
    unsafe { cu!(cuDeviceGetUuid_v2(&mut uuid, device)) }?;
    let hex = format!("{:032x}", u128::from_be_bytes(bytemuck::cast(uuid.bytes)));
    let kind = if name.contains(" MIG ") { "MIG" } else { "GPU" };
    Ok(format!("{kind}-{}-{}-{}-{}-{}", &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]))
}

/// Describes one of the GPUs that [`discover`] counted.
pub fn describe(ordinal: u32) -> Result<DeviceInfo> {
    let device = handle(ordinal)?;
    let get = |which| attribute(device, which);
    let hertz = |which| get(which).ok().filter(|&kilohertz| kilohertz > 0).map(|kilohertz| f64::from(kilohertz) * 1e3);
    let bus_bytes = f64::from(get(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH)?) / 8.0;
    // SAFETY: the driver writes at most `length` bytes.
    let name = text(|buffer, length| unsafe { cu!(cuDeviceGetName(buffer, length, device)) })?;
    Ok(DeviceInfo {
        index: ordinal,
        uuid: uuid(device, &name).ok(),
        name,
        kind: DeviceKind::Gpu,
        // SAFETY: likewise.
        bus_id: text(|buffer, length| unsafe { cu!(cuDeviceGetPCIBusId(buffer, length, device)) }).ok(),
        driver_version: Some(driver_version()?),
        compute_capability: (
            get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
            get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
        ),
        sm_count: get(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
        // SAFETY: the pointer is to a live integer.
        total_memory: output(|bytes| unsafe { cu!(cuDeviceTotalMem_v2(bytes, device)) })? as u64,
        l2_cache: get(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)?.into(),
        // Memory moves data on both edges of its clock.
        peak_bandwidth: hertz(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE).map(|clock| 2.0 * clock * bus_bytes),
        clock_hz: hertz(CU_DEVICE_ATTRIBUTE_CLOCK_RATE),
        warp_size: get(CU_DEVICE_ATTRIBUTE_WARP_SIZE)?,
        max_threads_per_block: get(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
        max_block: Dim3([
            get(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X)?,
            get(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y)?,
            get(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z)?,
        ]),
        max_grid: Dim3([
            get(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X)?,
            get(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y)?,
            get(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z)?,
        ]),
        // Opting in to more came with Volta.
        max_smem: get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?
            .max(get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK)?),
        smem_per_sm: get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR)?,
        reserved_smem: get(CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK)?,
        registers_per_sm: get(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR)?,
        max_threads_per_sm: get(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)?,
        max_blocks_per_sm: get(CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR)?,
    })
}
