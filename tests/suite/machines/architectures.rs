//! NVIDIA's assembler takes all that we hand to the driver, for each generation of GPU.

use super::driver::{Machine, located};
use crate::support::{Folder, project_path};
use rhai_cuda::ptx::guard::instrument;
use std::path::PathBuf;
use std::process::Command;

const SCRIPT: &str = include_str!("../../fixtures/machines/every_kernel.rhai");

/// A word that occurs in the PTX of each built-in kernel, and of each part of the guards.
const EXPECTED: &str = "array_evaluate array_histogram array_map( array_map_rows array_map_tiled array_matmul
    array_reduce_columns array_reduce_rows array_reduce_short array_scan_columns array_scan_rows array_sort_count
    array_sort_scatter array_sort_short count_damage __guard_reachable $guard_copy vprintf";

fn assembles_for(architecture: u32, find_ptxas: impl Fn(&Folder) -> PathBuf) {
    let driver = Machine { architecture, runs_kernels: false, ..Machine::default() }.start();
    let (folder, ptxas) = (driver.folder(), find_ptxas(&driver.bare_folder()));
    // Each entry has the tests' whole patience for its compiles.
    let mut session = folder.spawn(&["repl"]);
    for entry in SCRIPT.split("\n\n") {
        session.send(&format!("{entry}\nprint(\"<end>\");\n"));
        session.stdout.expect("<end>");
    }
    assert_eq!(session.finish().succeeds().stderr, "");
    let images = driver.card.images.lock();
    let is_missing = |word: &&str| !images.iter().any(|ptx| ptx.contains(word));
    assert_eq!(EXPECTED.split_whitespace().filter(is_missing).collect::<Vec<_>>(), [""; 0]);
    for ptx in images.iter() {
        assert!(ptx.contains(&format!(".target sm_{architecture}")));
        folder.write("module.ptx", ptx);
        let mut command = Command::new(&ptxas);
        command.args([&format!("-arch=sm_{architecture}"), "-O0", "module.ptx"]).current_dir(folder.path());
        let output = command.output().unwrap();
        let entry = ptx.lines().find(|line| line.contains(".entry")).unwrap();
        assert!(output.status.success(), "{entry}\n{}", String::from_utf8_lossy(&output.stderr));
    }
}

fn beside_nvcc(_: &Folder) -> PathBuf {
    located(&Folder::new().on_emulator(), "nvcc").with_file_name("ptxas")
}

/// In a toolkit, or among the Python packages of CUDA 12.
fn beside_nvrtc(folder: &Folder) -> PathBuf {
    let nvrtc = located(folder, "nvrtc");
    let mut places = nvrtc.ancestors().flat_map(|root| ["bin/ptxas", "cuda_nvcc/bin/ptxas"].map(|it| root.join(it)));
    places.find(|path| path.is_file()).unwrap()
}

#[test]
#[ignore = "installs the NVRTC of CUDA 12"]
fn pascal_takes_every_kernel() {
    assembles_for(61, beside_nvrtc);
}

#[test]
fn turing_takes_every_kernel() {
    assembles_for(75, beside_nvcc);
}

#[test]
fn ampere_takes_every_kernel() {
    assembles_for(86, beside_nvcc);
}

#[test]
fn hopper_takes_every_kernel() {
    assembles_for(90, beside_nvcc);
}

#[test]
fn blackwell_takes_every_kernel() {
    assembles_for(120, beside_nvcc);
}

#[test]
fn guards_between_a_wgmma_and_its_wait_do_not_serialise_it() {
    let folder = Folder::new().on_emulator();
    let plain = folder.run(&format!("print(kernel({:?}).ptx)", project_path("benches/kernels/wgmma_matmul.cu")));
    folder.write("module.ptx", instrument(&plain.succeeds().stdout, None, 1).unwrap().0);
    let mut command = Command::new(beside_nvcc(&folder));
    let output = command.args(["-arch=sm_90a", "-v", "module.ptx"]).current_dir(folder.path()).output().unwrap();
    let log = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && log.contains("registers") && !log.contains("serialized"), "{log}");
}
