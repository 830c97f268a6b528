//! Runs PTX on an emulator in the test's own process.

use rhai_cuda::base::{Dim3, Result};
use rhai_cuda::device::{
    Action, Attachments, Checks, Device, HostMemory, Image, Launch, Observations, PAGE, Region, Span, Step,
};
use rhai_cuda::emulator::Emulator;
use std::io::Seek;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

pub struct Ran {
    pub observations: Observations,
    pub printed: Vec<u8>,
    /// What the kernel's array holds afterwards, and where it lay.
    pub words: Vec<u32>,
    pub address: u64,
}

/// Runs the kernel `k`, whose first parameter points to a copy of `words`.
pub fn run(ptx: &str, blocks: u32, block: Dim3, words: &[u32]) -> Result<Ran> {
    run_changed(ptx, words, |launch| (launch.grid, launch.block) = (Dim3::linear(blocks), block))
}

/// The same with one thread, unless `change` says otherwise. A page of memory follows the words.
pub fn run_changed(ptx: &str, words: &[u32], change: impl FnOnce(&mut Launch)) -> Result<Ran> {
    let [board, array] = [(); 2].map(|()| Arc::new(HostMemory::create(PAGE).unwrap()));
    let mut output = tempfile::tempfile().unwrap();
    let mut device =
        Emulator::new(Attachments { board, output: output.try_clone().unwrap(), abandoned: Arc::default() });
    array.words().iter().zip(words).for_each(|(word, value)| word.store(*value, Relaxed));
    let address = device.attach(array.clone())?;
    device.load(0, Image::new(ptx.into(), false))?;
    device.bind(0, "k", 0)?;
    let region = Region { span: Span { address, bytes: 4 * words.len() as u64 }, param_offset: Some(0), row_bytes: 0 };
    let mut launch = Launch {
        function: 0,
        grid: Dim3::linear(1),
        block: Dim3::linear(1),
        cluster: Dim3::ONE,
        dynamic_smem: 0,
        params: [if words.is_empty() { 0 } else { address }, 0].map(u64::to_le_bytes).concat().into(),
        regions: (!words.is_empty()).then_some(region).into_iter().collect(),
        textures: vec![],
        checks: Checks::On,
        footprint: true,
    };
    change(&mut launch);
    device.submit(&Step { id: 1, action: Action::Launch(launch) })?;
    let mut printed = vec![];
    output.rewind().and_then(|()| std::io::copy(&mut output, &mut printed)).unwrap();
    let words = array.words()[..words.len()].iter().map(|word| word.load(Relaxed)).collect();
    Ok(Ran { observations: device.wait()?, printed, words, address })
}
