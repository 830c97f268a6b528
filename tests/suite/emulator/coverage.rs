//! How many of other people's kernels the emulator can run, and whether a GPU's driver takes their guards.

use rhai_cuda::cuda;
use rhai_cuda::device::{Attachments, Device, HostMemory, Image, PAGE};
use rhai_cuda::emulator::unsupported_instructions;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

#[test]
fn what_a_kernel_lacks_is_listed_through_its_calls_and_by_modifier() {
    let ptx = ".version 8.0 .target sm_90 .address_size 64
        .func helper() { .reg .f32 x; add.rn.novel.f32 x, x, x; ret; }
        .entry plain() { .reg .f32 x; add.rn.f32 x, x, x; ret; }
        .entry calling() { call helper, (); ret; }";
    let expected = [("plain".into(), vec![]), ("calling".into(), vec!["add.rn.novel.f32".to_owned()])];
    assert_eq!(unsupported_instructions(ptx).unwrap(), expected);
}

/// Each module's name, its PTX, and those of its kernels that are counted.
fn public_modules() -> Vec<(String, String, Vec<String>)> {
    let folder = PathBuf::from(std::env::var_os("RHAI_CUDA_PUBLIC_KERNELS").unwrap());
    let read = |name: &str| std::fs::read_to_string(folder.join(name)).unwrap();
    let modules: BTreeMap<String, Vec<String>> = serde_json::from_str(&read("kernels.json")).unwrap();
    assert!(!modules.is_empty());
    modules.into_iter().map(|(name, entries)| (name.clone(), read(&name), entries)).collect()
}

#[test]
#[ignore = "needs RHAI_CUDA_PUBLIC_KERNELS, the folder that benches/public_kernels.py fills"]
fn nine_in_ten_public_kernels_are_covered() {
    let (mut kernels, mut covered, mut lacking) = (0, 0, BTreeMap::<String, u32>::new());
    for (_, ptx, entries) in public_modules() {
        let all = BTreeMap::from_iter(unsupported_instructions(&ptx).unwrap());
        for missing in entries.iter().map(|entry| &all[entry]) {
            kernels += 1;
            covered += u32::from(missing.is_empty());
            missing.iter().for_each(|name| *lacking.entry(name.clone()).or_default() += 1);
        }
    }
    println!("{covered} of {kernels} kernels are covered. The others need {lacking:#?}");
    assert!(covered * 10 >= kernels * 9);
}

#[test]
#[ignore = "needs a GPU, and RHAI_CUDA_PUBLIC_KERNELS"]
fn the_driver_accepts_the_guards_of_every_public_kernel() {
    cuda::discover().unwrap();
    let (board, output) = (Arc::new(HostMemory::create(PAGE).unwrap()), tempfile::tempfile().unwrap());
    let mut gpu = cuda::Gpu::open(0, Attachments { board, output, abandoned: Arc::default() }).unwrap();
    let (mut accepted, mut refusals) = (0, Vec::new());
    for (name, ptx, entries) in public_modules() {
        let loaded = gpu.load(0, Image { ptx: ptx.into(), guarded: true, max_registers: None });
        match loaded.and_then(|()| entries.iter().try_for_each(|entry| gpu.bind(0, entry, 0).map(drop))) {
            Ok(()) => accepted += entries.len(),
            Err(error) => refusals.push(format!("{name}: {error}")),
        }
        gpu.unload(0).unwrap();
    }
    println!("The driver accepts {accepted} kernels.");
    assert!(refusals.is_empty(), "{}", refusals.join("\n"));
}
