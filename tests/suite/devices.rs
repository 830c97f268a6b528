//! Device information, several devices, and the doctor.

use crate::support::{Folder, run};
use serde_json::Value;

#[test]
fn a_device_describes_itself() {
    run(r#"let d = device_info();
        print([d.warp_size, d.max_threads_per_block, d.max_block, d.kind in ["gpu", "emulator"]]);
        print([d.name == device_name(), device_info(0) == devices()[0], devices().len() == device_count()]);
        try { set_device(99); } catch (e) { print(e.kind); }"#)
    .prints(&["[32, 1024, [1024, 1024, 64], true]", "[true, true, true]", "argument"]);
}

#[test]
fn memory_is_counted_while_an_array_has_a_handle() {
    run("let a = ones(1000); let view = a[..1]; a = (); print(mem_info().used); view = (); print(mem_info().used);")
        .prints(&["4000", "0"]);
}

#[test]
fn arrays_and_kernels_follow_a_change_of_device() {
    run(r#"let k = kernel("__constant__ int c; __global__ void k(int* x) { *x += c; }");
        k.set_symbol("c", 5);
        let there = arange(2).to("emulator");
        k<<<1, 1>>>(there);
        set_device("emulator");
        print([device_info().kind, (there + ones(2, "i32")).to(0).to_array()]);"#)
    .prints(&[r#"["emulator", [6, 2]]"#]);
}

#[test]
#[ignore = "needs a GPU"]
fn arrays_of_two_devices_do_not_mix() {
    Folder::new().env("RHAI_CUDA_DEVICE", "gpu").run(r#"ones(2) + ones(2).to("emulator")"#).fails_with(&[".to("]);
}

fn without_gpu() -> Folder {
    Folder::new().env("CUDA_VISIBLE_DEVICES", "").env("RHAI_CUDA_DEVICE", "auto")
}

#[test]
fn with_no_gpu_the_emulator_is_taken_and_said_so_once() {
    let run = without_gpu().run("print(device_info().kind); print(sum(ones(2)));");
    run.prints(&["emulator", "2.0"]).stderr_has(&["emulator"]);
    assert_eq!(run.stderr.lines().count(), 1);
    without_gpu().call(&["--device", "gpu", "-e", "ones(1)"]).fails_with(&["there is no GPU 0"]);
}

#[test]
fn the_doctor_checks_the_emulator_unless_a_gpu_is_expected() {
    let run = without_gpu().call(&["doctor", "--json"]);
    let report: Value = serde_json::from_str(&run.succeeds().stdout).unwrap();
    let checks = report["devices"][0]["checks"].as_array().unwrap();
    assert_eq!(checks.iter().map(|check| &check["status"]).collect::<Vec<_>>(), ["pass", "pass"]);
    assert!(report["checks"][0]["detail"].as_str().unwrap().contains("NVIDIA driver"));
    without_gpu().call(&["doctor", "--quiet"]).prints(&[]);
    without_gpu().call(&["doctor", "--quiet", "--expect", "1"]).exits_with(1).stdout_has(&["fail", "1 expected"]);
    without_gpu().call(&["--device", "gpu", "doctor"]).exits_with(1);
}

#[test]
#[ignore = "needs a GPU"]
fn the_doctor_leaves_a_busy_gpu_in_peace() {
    let folder = Folder::new().env("RHAI_CUDA_DEVICE", "gpu");
    let mut user = folder.spawn(&["repl"]);
    user.send("let held = zeros(1 << 30);\nprint(\"ready\");\n");
    user.stdout.expect("ready");
    folder.call(&["doctor"]).succeeds().stdout_has(&["GPU-", "skipped", "left in peace", "°C"]);
    folder.call(&["doctor", "--expect", "99"]).exits_with(1).stdout_has(&["99 were expected"]);
}

#[test]
fn the_doctor_names_the_dead_gpu_that_keeps_cuda_from_starting() {
    let libraries = Folder::new().file("dead_gpu.c", include_str!("../fixtures/doctor/dead_gpu.c"));
    for name in ["libcuda.so", "libcuda.so.1", "libnvidia-ml.so.1"] {
        let mut build = std::process::Command::new("cc");
        build.args(["-shared", "-fPIC", "dead_gpu.c", "-o", name]).current_dir(libraries.path());
        assert!(build.status().unwrap().success());
    }
    // The driver says either that something went wrong or that there is no GPU.
    for status in ["999", "100"] {
        let folder =
            without_gpu().env("LD_LIBRARY_PATH", libraries.path().to_str().unwrap()).env("INIT_STATUS", status);
        let run = folder.call(&["doctor", "--json"]);
        let report: Value = serde_json::from_str(&run.exits_with(1).stdout).unwrap();
        let [sound, dead] = [&report["devices"][0], &report["devices"][1]];
        assert_eq!([&sound["uuid"], &sound["checks"][0]["detail"]], ["GPU-1234", "40 °C"]);
        assert_eq!([&dead["name"], &dead["status"]], ["GPU 1", "fail"]);
    }
}
