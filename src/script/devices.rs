//! Choosing and asking about devices.

use super::argument::expected;
use super::value::triple;
use super::{Call, DeviceChoice, FromScript};
use crate::array::Array;
use crate::base::{Dim3, Result};
use crate::device::{DeviceInfo, DeviceKind};
use rhai::{Dynamic, Map};

functions!(
    /// How many devices there are: the GPUs, or else the emulator alone.
    fn device_count(call: &Call) -> Result<i64> {
        Ok(call.workspace.devices.list()?.len() as i64)
    }

    /// The `device_info` of every device.
    fn devices(call: &Call) -> Result<rhai::Array> {
        Ok(call.workspace.devices.list()?.iter().map(|info| to_map(info).into()).collect())
    }

    /// The name of the current device, or of the one with this number.
    fn device_name(call: &Call, number: Option<usize>) -> Result<String> {
        Ok(info_of(call, number)?.name)
    }

    /// A map that describes the current device, or the one with this number.
    ///
    /// It has `name`, `kind` (`"gpu"` or `"emulator"`), `index`, `compute_capability`, `sm_count`, `total_memory`,
    /// `l2_cache`, `warp_size`, `max_threads_per_block`, `max_block`, `max_grid`, `max_smem`, `smem_per_sm`,
    /// `registers_per_sm` and `max_threads_per_sm`. A GPU adds `uuid`, `bus_id`, `driver_version`, `clock_hz` and
    /// `peak_bandwidth`. Sizes are in bytes.
    ///
    /// ```rhai
    /// assert_eq(device_info().warp_size, 32);
    /// ```
    fn device_info(call: &Call, number: Option<usize>) -> Result<Map> {
        Ok(to_map(&info_of(call, number)?))
    }

    /// The current device's memory in bytes: `used` by this session's arrays, `free` and `total`.
    ///
    /// ```rhai
    /// let before = mem_info().used;
    /// let a = zeros(1000);
    /// assert_eq(mem_info().used - before, 4000);
    /// ```
    fn mem_info(call: &Call) -> Result<Map> {
        let backend = call.workspace.backend()?;
        backend.compute_pending()?;
        let memory = backend.runtime().memory_info()?;
        let sizes = [("used", memory.used - backend.scratch_bytes()), ("free", memory.free), ("total", memory.total)];
        Ok(sizes.into_iter().map(|(name, bytes)| (name.into(), (bytes as i64).into())).collect())
    }

    /// Makes new arrays on this device from now on: a number from `devices()`, `"gpu"` or `"emulator"`.
    ///
    /// Arrays stay where they are, and a launch runs where its arrays are.
    fn set_device(call: &Call, device: Dynamic) -> Result<()> {
        call.workspace.devices.select(choice(call, device)?)
    }

    /// The array on another device: a number from `devices()`, `"gpu"` or `"emulator"`.
    ///
    /// ```rhai
    /// assert_eq(arange(3).to("emulator").to_array(), [0, 1, 2]);
    /// ```
    fn to(call: &Call, array: Array, device: Dynamic) -> Result<Array> {
        array.to(&call.workspace.devices.open(choice(call, device)?)?)
    }

    /// Gives the current device a fresh context. Arrays, kernels and the symbols that the script has set all stay.
    fn device_reset(call: &Call) -> Result<()> {
        let backend = call.workspace.backend()?;
        backend.wait()?;
        backend.runtime().reset()
    }
);

fn choice(call: &Call, device: Dynamic) -> Result<DeviceChoice> {
    if let Ok(name) = device.as_immutable_string_ref() {
        return name.parse();
    }
    let number = usize::from_script(device.clone());
    let number = number.map_err(|_| expected("a device's number, \"gpu\" or \"emulator\"", &device))?;
    Ok(call.workspace.devices.numbered(number)?.id().into())
}

fn info_of(call: &Call, number: Option<usize>) -> Result<DeviceInfo> {
    match number {
        Some(number) => call.workspace.devices.numbered(number),
        None => Ok(call.workspace.backend()?.runtime().info().clone()),
    }
}

fn to_map(info: &DeviceInfo) -> Map {
    let whole = |number: u64| Some(Dynamic::from(number as i64));
    let sides = |sides: Dim3| Some(triple(sides));
    let version = |(major, minor)| Dynamic::from(format!("{major}.{minor}"));
    let facts = [
        ("name", Some(info.name.clone().into())),
        ("kind", Some(if info.kind == DeviceKind::Gpu { "gpu" } else { "emulator" }.into())),
        ("index", whole(info.index.into())),
        ("uuid", info.uuid.clone().map(Into::into)),
        ("bus_id", info.bus_id.clone().map(Into::into)),
        ("driver_version", info.driver_version.map(version)),
        ("compute_capability", Some(version(info.compute_capability))),
        ("sm_count", whole(info.sm_count.into())),
        ("total_memory", whole(info.total_memory)),
        ("l2_cache", whole(info.l2_cache)),
        ("peak_bandwidth", info.peak_bandwidth.map(Into::into)),
        ("clock_hz", info.clock_hz.map(Into::into)),
        ("warp_size", whole(info.warp_size.into())),
        ("max_threads_per_block", whole(info.max_threads_per_block.into())),
        ("max_block", sides(info.max_block)),
        ("max_grid", sides(info.max_grid)),
        ("max_smem", whole(info.max_smem.into())),
        ("smem_per_sm", whole(info.smem_per_sm.into())),
        ("registers_per_sm", whole(info.registers_per_sm.into())),
        ("max_threads_per_sm", whole(info.max_threads_per_sm.into())),
    ];
    facts.into_iter().filter_map(|(name, fact)| Some((name.into(), fact?))).collect()
}
