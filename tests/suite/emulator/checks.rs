//! Each faulty kernel of `twins.cu` is reported, and its correct twin is not.

use super::{fixture, kernels_in, read_fixture};
use crate::support::{Folder, Run};

/// A kernel's name, its grid and block, the kind of its fault, and words of the report.
const TWINS: &[(&str, &str, &str, &str)] = &[
    ("overrun_into_a_neighbour", "1, 32", "out_of_bounds", "read x[64], but x has 64 elements"),
    ("overrun_of_a_constant", "1, 32", "out_of_bounds", "weights[4]"),
    ("overrun_of_one_shared_array_into_the_next", "1, 32", "out_of_bounds", "first[32]"),
    ("overrun_of_a_local_array", "1, 32", "out_of_bounds", "thread (8,0,0)"),
    ("use_after_free", "1, 2", "out_of_bounds", "thread (0,0,0)"),
    ("overrun_while_holding_a_lock", "2, 32", "out_of_bounds", "x[64]"),
    ("misaligned_pair", "1, 32", "misaligned", "x[1]"),
    ("read_before_a_barrier", "1, 64", "race", "s[63]"),
    ("tile_reused_too_early", "1, 64", "race", "tile["),
    ("race_within_a_warp", "1, 32", "race", "s[1]"),
    ("warp_barrier_between_warps", "1, 64", "race", "x[32]"),
    ("shift_in_place", "1, 32", "race", "thread (31,0,0) of block (0,0,0) read"),
    ("stores_of_different_values", "3, 64", "race", "block (1,0,0) wrote"),
    ("shared_value_that_all_threads_set", "1, 64", "race", "s[0]"),
    ("flag_tested_after_it_is_set", "1, 64", "race", "y[0]"),
    ("flag_tested_before_it_is_set", "1, 64", "race", "y[0]"),
    ("one_thread_chosen_without_an_atomic", "1, 64", "race", "y[0]"),
    ("minimum_that_changes_nothing", "1, 64", "race", "s["),
    ("neighbouring_bytes", "1, 64", "race", "y[0]"),
    ("counter_cleared_without_a_barrier", "1, 64", "race", "y[0]"),
    ("counter_read_without_a_barrier", "1, 64", "race", "y[0]"),
    ("flag_without_a_fence", "2, 1", "race", "x[0]"),
    ("fence_for_the_block_alone", "2, 32", "race", "block (1,0,0)"),
    ("a_lock_for_each_block", "2, 1", "race", "x[0]"),
    ("sum_into_an_empty_array", "1, 32", "unwritten", "fresh[0]"),
    ("atomic_on_an_empty_array", "1, 32", "unwritten", "fresh[0]"),
    ("unwritten_value_through_shared_memory_and_a_shuffle", "1, 32", "unwritten", "fresh[20]"),
    ("branch_on_unwritten_shared_memory", "1, 32", "unwritten", "s[31]"),
    ("unwritten_value_printed", "1, 32", "unwritten", "fresh[3]"),
    ("unwritten_value_that_is_not_chosen", "1, 32", "unwritten", "fresh[31]"),
    ("half_of_a_vector_is_written", "1, 32", "unwritten", "fresh[1]"),
    ("struct_with_padding", "1, 16", "unwritten", "s["),
    ("barriers_in_both_branches", "1, 64", "barrier", "different __syncthreads()"),
    ("barrier_that_some_threads_skip", "1, 64", "barrier", "go past it"),
    ("barrier_in_a_loop_of_uneven_length", "1, 32", "barrier", "go past it"),
    ("early_exit_that_stores_too", "1, 64", "unwritten", "s[40]"),
    ("lane_missing_from_its_mask", "1, 32", "barrier", "lane 16"),
    ("mask_names_lanes_at_a_barrier", "1, 32", "barrier", "never reach it"),
    ("mask_names_lanes_that_go_past", "1, 32", "barrier", "go past it"),
    ("shuffle_from_a_lane_that_exited", "1, 32", "barrier", "lane 16"),
    ("instruction_that_is_not_emulated", "1, 32", "unsupported", "barrier.cluster.arrive"),
    ("endless_recursion", "1, 1", "device_fault", "stack overflowed"),
];

/// Launches each kernel, and prints a heading and then what it raised.
fn launch_all(options: &str) -> Run {
    let mut script = format!("let all = kernels({:?}, {options});", fixture("twins.cu"));
    for (name, shape, ..) in TWINS {
        script += &format!(
            r#"print("== {name}");
            try {{ all.{name}<<<{shape}>>>(arange(64), zeros(64, "i32"), empty(64, "i32")); synchronize(); }}
            catch (e) {{ print(e.kind); print(e.message); }}"#
        );
    }
    Folder::new().on_emulator().run(&script)
}

#[test]
fn each_fault_is_reported_with_its_array_lines_and_threads() {
    let (source, run) = (read_fixture("twins.cu"), launch_all("#{define: #{FAULTY: 1}}"));
    let kernels = kernels_in(&source);
    run.succeeds();
    assert!(kernels.iter().map(|kernel| kernel.0).eq(TWINS.iter().map(|twin| twin.0)));
    let mut wrong = vec![];
    for ((name, _, kind, words), (_, text)) in TWINS.iter().zip(kernels) {
        let report = run.stdout.split_once(&format!("== {name}\n")).unwrap().1.split("\n== ").next().unwrap();
        let body = text.split("\n}").next().unwrap();
        let shows_its_lines = body.lines().filter(|line| line.ends_with("// here")).all(|line| report.contains(line));
        // The kernel may have printed something before the kind.
        let has_kind = report.lines().next().is_some_and(|line| line.ends_with(kind));
        if !(has_kind && report.contains(words) && shows_its_lines) {
            wrong.push(format!("{name} should report {kind} with {words:?} and its marked lines, not:\n{report}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
}

#[test]
fn no_correct_twin_is_reported() {
    let headings: Vec<String> = TWINS.iter().map(|twin| format!("== {}", twin.0)).collect();
    for debug in [false, true] {
        let run = launch_all(&format!("#{{define: #{{FAULTY: 0}}, debug: {debug}}}"));
        run.prints(&headings.iter().map(String::as_str).collect::<Vec<_>>());
    }
}
