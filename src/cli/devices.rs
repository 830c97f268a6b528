//! `rhai-cuda devices`.

use crate::base::text::byte_size;
use crate::base::{Dim3, Table};
use crate::device::DeviceInfo;
use crate::script::DeviceChoice;
use crate::session::terminal;
use crate::worker::{Proxy, list_gpus};
use anyhow::Result;

/// The device that scripts would start on.
pub fn selected(choice: DeviceChoice) -> Result<DeviceInfo> {
    Ok(Proxy::start(&super::options::environment(terminal::console()), choice)?.identify()?.0)
}

fn all(choice: DeviceChoice) -> Result<Vec<DeviceInfo>> {
    let environment = super::options::environment(terminal::console());
    if choice != DeviceChoice::Emulator {
        match list_gpus(&environment)? {
            Ok(gpus) => return Ok(gpus.into_iter().collect::<Result<_, _>>()?),
            Err(reason) if choice == DeviceChoice::Auto => environment.console.notice(format!("note: {reason}")),
            Err(_) => {}
        }
    }
    Ok(vec![selected(choice)?])
}

pub fn list(choice: DeviceChoice, json: bool) -> Result<()> {
    let devices = all(choice)?;
    let text = if json {
        serde_json::to_string_pretty(&devices)?
    } else {
        devices.iter().map(describe).collect::<Vec<_>>().join("\n\n")
    };
    terminal::write_out(&format!("{text}\n"));
    Ok(())
}

fn describe(device: &DeviceInfo) -> String {
    let version = |(major, minor)| format!("{major}.{minor}");
    let sides = |Dim3([x, y, z])| format!("{x} × {y} × {z}");
    let facts = [
        ("compute capability", Some(version(device.compute_capability))),
        ("driver", device.driver_version.map(|driver| format!("CUDA {}", version(driver)))),
        ("PCI bus", device.bus_id.clone()),
        ("multiprocessors", Some(device.sm_count.to_string())),
        ("memory", Some(byte_size(device.total_memory))),
        ("peak bandwidth", device.peak_bandwidth.map(|bytes| format!("{:.0} GB/s", bytes / 1e9))),
        ("L2 cache", (device.l2_cache > 0).then(|| byte_size(device.l2_cache))),
        ("warp size", Some(device.warp_size.to_string())),
        ("threads per block", Some(device.max_threads_per_block.to_string())),
        ("largest block", Some(sides(device.max_block))),
        ("largest grid", Some(sides(device.max_grid))),
        ("shared memory per block", Some(byte_size(device.max_smem.into()))),
    ];
    let rows = facts.into_iter().filter_map(|(name, value)| Some(vec![format!("  {name}"), value?]));
    format!("{}: {}\n{}", device.index, device.name, Table::new(&[], rows.collect()))
}
