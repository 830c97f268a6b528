//! GPUs that other processes use too: exclusive mode, MPS and MIG.

use super::KERNELS;
use super::driver::{Machine, located};
use crate::support::Folder;
use crate::support::processes::{self, eventually};
use cudarc::driver::sys::CUdevice_attribute::*;
use std::os::unix::fs::PermissionsExt;

fn exclusive() -> Machine {
    Machine::default().with(CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, 3)
}

#[test]
fn in_exclusive_mode_a_worker_waits_for_the_last_one() {
    let driver = exclusive().start();
    let (folder, script) =
        (driver.folder(), format!("{KERNELS} try {{ crash(all, x); }} catch (e) {{ print(x[2]); }}"));
    folder.run(&script).prints(&["3"]);
    folder.run(&script).prints(&["3"]);
}

#[test]
fn a_gpu_that_another_process_holds_is_called_so_and_taken_when_it_is_free() {
    let driver = exclusive().start();
    let folder = driver.offline_folder();
    let mut holder = folder.spawn(&["repl"]);
    holder.send("print(gpu([41])[0]);\n");
    holder.stdout.expect("41");
    let mut late = folder.spawn(&["repl"]);
    late.send("gpu([1])[0]\nprint(\"tried\");\n");
    late.stdout.expect("tried");
    holder.finish().succeeds();
    late.send("print(gpu([42])[0]);\n");
    let run = late.finish();
    run.stdout_has(&["42"]).stderr_has(&["GPU 0 is held by another process"]);
    assert!(!run.stderr.contains("restarted"), "{}", run.stderr);
}

/// NVIDIA's runtime cannot run on the test driver, so this asks for a context by itself.
const TAKES_THE_GPU: &str = r#"#include <dlfcn.h>
#include <unistd.h>
int main() {
    auto create = (int (*)(void**, int, int))dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuCtxCreate_v2");
    void* context;
    for (int tries = 0; tries < 100; tries++, usleep(50000)) if (create(&context, 0, 0) == 0) return 0;
    return 46;
}"#;

#[test]
fn in_exclusive_mode_the_worker_makes_way_for_a_program_on_the_real_runtime() {
    let (driver, nvcc) = (exclusive().start(), located(&Folder::new().on_emulator(), "nvcc"));
    let folder = driver.folder().env("RHAI_CUDA_NVCC", nvcc.to_str().unwrap()).file("takes.cu", TAKES_THE_GPU);
    let script = r#"let x = gpu([7]); print(run("takes.cu", #{check: false}).status, x[0]);"#;
    folder.run(script).prints(&["0 7"]);
}

/// Notes only the commands that come while their client is alive.
const MPS_CONTROL: &str = "#!/bin/sh
read command server client
case $command in
get_server_list) echo 77 ;;
terminate_client) [ $server = 77 ] && [ -e /proc/$client/exe ] && echo $client >> terminated; echo 0 ;;
esac";

#[test]
fn under_mps_the_server_stops_a_workers_kernel_before_the_worker_ends() {
    let driver = Machine::default().with(CU_DEVICE_ATTRIBUTE_MPS_ENABLED, 1).start();
    let folder = driver.folder().file("bin/nvidia-cuda-mps-control", MPS_CONTROL);
    let bin = folder.path().join("bin");
    std::fs::set_permissions(bin.join("nvidia-cuda-mps-control"), PermissionsExt::from_mode(0o755)).unwrap();
    let folder = folder.env("PATH", bin.to_str().unwrap());
    let mut session = folder.spawn(&["repl"]);
    // One endless kernel meets a time limit, and another the death of the session.
    session.send(&format!("{KERNELS} all.spin<<<1, 1>>>(x);\nwith_timeout(0.5, || all.spin<<<1, 1>>>(flag));\n"));
    session.send("print(x[2]);\nall.spin<<<1, 1>>>(flag);\n");
    session.stdout.expect("3");
    eventually("the kernel is loaded again", || driver.card.images.lock().len() == 2);
    std::thread::sleep(std::time::Duration::from_millis(500));
    let worker = processes::device_worker(session.child.id());
    drop(session);
    eventually("the worker is torn down", || driver.card.cut_off.lock().contains(&worker));
    let terminated = std::fs::read_to_string(folder.path().join("terminated")).unwrap_or_default();
    let terminated: Vec<u32> = terminated.lines().map(|id| id.parse().unwrap()).collect();
    assert_eq!(terminated, *driver.card.cut_off.lock());
}

#[test]
fn a_mig_instance_has_its_own_uuid_and_users_and_its_cards_temperature() {
    let driver = Machine { name: "NVIDIA A100-SXM4-40GB MIG 1g.5gb", ..Machine::default() }.start();
    let uuid = "MIG-abababab-abab-abab-abab-abababababab";
    driver.folder().run("print(device_info().uuid)").prints(&[uuid]);
    driver.folder().call(&["doctor"]).succeeds().stdout_has(&[uuid, "in use (1 program)", "whole card, 40 °C"]);
}
