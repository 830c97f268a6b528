//! What drivers and cards lack or limit.

use super::KERNELS;
use super::driver::Machine;
use crate::support::Folder;
use cudarc::driver::sys::CUdevice_attribute::*;
use std::time::Duration;

#[test]
fn bench_finishes_when_launches_are_told_to_block() {
    let script = format!("{KERNELS} print(with_timeout(30, || bench(|| all.twice<<<1, 3>>>(x))).median > 0);");
    let driver = Machine::default().start();
    for folder in [driver.folder(), Folder::new()] {
        folder.env("CUDA_LAUNCH_BLOCKING", "1").run(&script).prints(&["true"]);
    }
}

#[test]
fn a_large_upload_needs_no_64_bit_stream_writes() {
    let pascal = Machine { architecture: 61, ..Machine::default() };
    let driver = pascal.with(CU_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS, 0).start();
    let script = r#"let x = gpu(blob(2 << 20, 7)); save("x.npy", x); print(load("x.npy")[-1]);"#;
    driver.offline_folder().run(script).prints(&["7"]);
}

#[test]
fn wsl2_gets_an_array_of_over_4_gib_that_outlives_a_crash() {
    let driver = Machine { memory: 12 << 30, largest_export: (4 << 30) - (2 << 20), ..Machine::default() }.start();
    let script = format!(
        r#"{KERNELS} launch(all.twice, 1, 1, [x], #{{check: false}});
        let big = zeros(5 << 28, "i32").compute();
        big[0] = 1; big[-1] = 2;
        try {{ crash(all, x); }} catch (e) {{ print(e.kind); }}
        print(big[0], big[-1]);
        try {{ zeros(2 << 30, "i32").compute(); }} catch (e) {{ print(e.kind); }}
        big = ();
        print(zeros(11 << 28, "i32").compute()[-1]);"#
    );
    driver.folder().run(&script).prints(&["device_fault", "1 2", "out_of_memory", "0"]);
}

#[test]
fn a_jetson_makes_do_with_the_addresses_that_it_has() {
    let driver = Machine { largest_reservation: 512 << 20, ..Machine::default() }.start();
    let script = format!(
        r#"{KERNELS} try {{ crash(all, x); }} catch (e) {{ print(x.to_array()); }}
        zeros(600 << 20, "u8").compute();"#
    );
    driver.folder().run(&script).fails_with(&["no room", "addresses for only"]).stdout_is(&["[1, 2, 3]"]);
}

#[test]
fn a_gpu_that_lacks_what_arrays_need_is_named_and_passed_over() {
    let needs = [
        (CU_DEVICE_ATTRIBUTE_VIRTUAL_ADDRESS_MANAGEMENT_SUPPORTED, "does not support virtual memory management"),
        (CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED, "does not support registering host memory"),
    ];
    for (attribute, words) in needs {
        let (driver, script) =
            (Machine::default().with(attribute, 0).start(), "print(gpu([5])[0], device_info().kind)");
        driver.offline_folder().run(script).prints(&["5 emulator"]).stderr_has(&[words]);
        driver.offline_folder().env("RHAI_CUDA_DEVICE", "gpu").run(script).fails_with(&["GPU 0 cannot be used", words]);
    }
}

#[test]
fn without_exportable_memory_a_restart_says_why_finished_arrays_are_lost() {
    let driver = Machine::default().with(CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED, 0).start();
    let script = format!(
        "{KERNELS} try {{ crash(all, x); }} catch (e) {{ print(e.message); }}
        try {{ x[0]; }} catch (e) {{ print(e.kind, gpu([4])[0]); }}"
    );
    let run = driver.folder().run(&script);
    run.succeeds().stdout_has(&["cannot keep memory", "\nlost 4\n"]);
    assert!(!run.stdout.contains("still being computed"), "{}", run.stdout);
}

#[test]
fn the_watchdog_of_a_display_is_not_taken_for_a_bad_address() {
    let driver = Machine { watchdog: Some(Duration::from_secs(1)), ..Machine::default() }.start();
    let script =
        format!("{KERNELS} try {{ all.spin<<<1, 1>>>(flag); synchronize(); }} catch (e) {{ print(e.message, x[2]); }}");
    let run = driver.folder().run(&script);
    run.succeeds().stdout_has(&["spin was stopped", "watchdog", "shorter launches", "intact 3"]);
    assert!(!run.stdout.contains("sanitize"), "{}", run.stdout);
}
