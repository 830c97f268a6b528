//! Blocks on several cores: values, faults and output are those of one, and blocks that cannot finish are named.

use super::fixture;
use crate::support::{Folder, Run};

fn on_cores(cores: &str, script: &str) -> Run {
    let script = format!("let all = kernels({:?}); {script}", fixture("cores.cu"));
    Folder::new().on_emulator().env("RHAI_CUDA_CORES", cores).run(&script)
}

/// Returns what was printed.
#[track_caller]
fn alike_on_any_cores(script: &str) -> String {
    let alone = on_cores("1", script).succeeds().stdout.clone();
    for cores in ["2", "7"] {
        assert_eq!(on_cores(cores, script).succeeds().stdout, alone, "on {cores} cores");
    }
    alone
}

#[test]
fn float_atomics_add_up_in_the_order_of_the_threads() {
    let printed = alike_on_any_cores(
        r#"let total = zeros(1);
        all.harmonic_sum<<<512, 128>>>(total);
        print(total[0] * 1048576);"#,
    );
    let sum = (1..=512 * 128).fold(0f32, |sum, n| sum + 1.0 / n as f32);
    assert_eq!(printed.trim().parse::<f32>().unwrap(), sum * 1048576.0);
}

#[test]
fn tickets_locks_and_grid_barriers_keep_their_order() {
    let printed = alike_on_any_cores(
        r#"let order = empty(512 * 128, "i32");
        all.tickets<<<512, 128>>>(zeros(1, "i32"), order);
        assert_eq(order, arange(512 * 128));
        let state = zeros(3, "u32");
        all.locked_digest<<<40, 64>>>(state);
        print(state.to_array());
        let x = arange(64 * 64);
        all.reverse_across_the_grid<<<64, 64>>>(x);
        print([x[0], x[4095]]);"#,
    );
    assert!(printed.starts_with("[0, 2560, ") && printed.ends_with("[4095, 0]\n"), "{printed}");
}

#[test]
fn work_that_is_undone_is_done_exactly_once() {
    let script = r#"for check in [true, false] {
            for late in 0..3 {
                let x = ones(512 * 128, "i32");
                let count = zeros(2, "i32");
                launch(all.doubles_until_something_needs_an_order, 512, 128, [x, count, late], #{check: check});
                print([sum(x), count[0]]);
            }
        }"#;
    let once = "the last block\n[131072, 65536]\n[131072, 65536]\n[131072, 65536]\n";
    assert_eq!(alike_on_any_cores(script), once.repeat(2));
}

#[test]
fn marks_are_undone_too() {
    let script = r#"try { all.reads_what_a_later_block_writes<<<512, 128>>>(empty(512 * 128, "i32")); synchronize(); }
        catch (e) { print(e.kind); }
        print(sanitize(|| all.reads_what_a_later_block_writes<<<512, 128>>>(empty(512 * 128, "i32"))).map(|e| e.kind));"#;
    assert_eq!(alike_on_any_cores(script), "race\n[\"race\", \"unwritten\"]\n");
}

#[test]
fn stores_through_pointers_of_unknown_origin_are_followed() {
    let script = r#"let rows = [];
        for row in 0..16 { rows.push(ones(32 * 128, "i32")); }
        all.doubles_rows<<<512, 128>>>(rows);
        print(rows.map(|row| sum(row)).all(|total| total == 8192));"#;
    assert_eq!(alike_on_any_cores(script), "true\n");
}

#[test]
fn faults_and_racy_values_are_the_same() {
    let printed = alike_on_any_cores(
        r#"for fault in sanitize(|| all.faulty_here_and_there<<<512, 128>>>(zeros(512 * 128, "i32"))) { print(fault.message); }
        let x = zeros(8, "i32");
        launch(all.racy_counter, 512, 128, [x], #{check: false});
        print(x.to_array());"#,
    );
    let wanted = ["x[65536]", "block (300,0,0)", "race on x[256]", "block (411,0,0)", "[512, 512, "];
    assert!(wanted.iter().all(|words| printed.contains(words)), "{printed}");
}

#[test]
fn a_spin_barrier_over_more_blocks_than_fit_is_a_deadlock() {
    let script = r#"for name in ["spin_barrier", "spin_barrier_around_a_block_barrier"] {
            for blocks in [264, 265] {
                try { all[name]<<<blocks, 1024>>>(zeros(1, "i32")); synchronize(); print("done"); }
                catch (e) { print(e.kind); print(e.message); }
            }
        }"#;
    let run = on_cores("2", script);
    run.succeeds().stdout_has(&["launch at most 264", "while (*(volatile int*)arrived < gridDim.x)"]);
    assert!(run.stdout.lines().filter(|line| matches!(*line, "done" | "barrier")).eq(["done", "barrier"].repeat(2)));
}

#[test]
fn a_wait_that_gives_up_is_no_deadlock() {
    let script = r#"let x = zeros(2, "i32"); all.wait_that_gives_up<<<265, 1024>>>(x); print(x[1]);"#;
    on_cores("2", script).prints(&["265"]);
}
