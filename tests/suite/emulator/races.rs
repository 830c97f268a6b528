//! Races by the memory model: each of `orders.cu` has its severity and its cause, and its correct twin has nothing.

use super::{fixture, kernels_in, read_fixture};
use crate::support::Folder;

/// A kernel's name, its grid and block, the severity of its first fault, and words of that.
const RACES: &[(&str, &str, &str, &str)] = &[
    ("block_atomic_across_blocks", "4, 32", "error", "block scope"),
    ("block_atomic_against_a_device_atomic", "2, 1", "error", "block scope"),
    ("locks_that_both_are_contended", "4, 1", "error", "on x[0]"),
    ("flag_of_another_writer", "3, 1", "error", "not one that the second has read"),
    ("order_passed_along_a_chain_of_flags", "4, 1", "error", "on x[0]"),
    ("chain_of_more_flags_than_a_thread_remembers", "100, 1", "error", "on x[0]"),
    ("flag_set_before_the_other_warps_are_done", "2, 64", "error", "on x[32]"),
    ("reader_without_a_fence", "2, 1", "warning", "the reader too"),
    ("lock_without_a_fence_after_it", "2, 1", "warning", "takes the lock"),
    ("sum_read_by_the_last_block", "5, 1", "error", "__threadfence() missing"),
    ("counter_read_by_the_last_to_add", "1, 64", "error", "on y[0]"),
    ("word_that_carries_its_own_value", "4, 1", "warning", "on y[0]"),
    ("polled_word_that_its_reader_clears", "2, 1", "error", "on y[0]"),
    ("volatile_between_warps", "1, 128", "error", "between warps"),
    ("volatile_within_a_warp", "1, 32", "warning", "__syncwarp()"),
    ("flag_between_warps", "1, 64", "error", "on data"),
    ("barrier_that_leaves_out_the_writer", "1, 96", "error", "on s[64]"),
    ("test_before_an_atomic", "1, 128", "warning", "needless atomic"),
    ("test_that_spares_every_atomic", "1, 128", "warning", "whenever one of the atomics"),
    ("test_before_an_exchange", "1, 128", "error", "on y[0]"),
    ("maximum_used_before_it_is_complete", "1, 128", "error", "on y[0]"),
    ("test_of_a_counter_beside_a_maximum", "1, 128", "error", "on y[0]"),
    ("result_of_a_swap_loop_read_too_soon", "1, 64", "error", "x[t] = y[0];"),
    ("same_value_from_all_threads", "3, 64", "warning", "the same value"),
    ("same_value_and_then_another", "1, 64", "error", "thread (40,0,0)"),
    ("store_that_changes_nothing", "1, 64", "warning", "puts back"),
    ("copy_with_no_wait", "1, 64", "error", "may not have happened yet"),
    ("copy_with_no_commit", "1, 64", "error", "may not have happened yet"),
    ("barrier_before_the_wait", "1, 64", "error", "may not have happened yet"),
    ("wait_for_one_stage_too_few", "1, 64", "error", "may not have happened yet"),
    ("copy_with_a_barrier_that_is_not_awaited", "1, 64", "error", "may not have happened yet"),
    ("library_reduction_used_twice", "1, 128", "error", "int second"),
];

/// The text of each kernel's faults.
fn faults(options: &str) -> Vec<String> {
    let mut script = format!("let all = kernels({:?}, {options});", fixture("orders.cu"));
    for (name, shape, ..) in RACES {
        script += &format!(
            r#"for fault in sanitize(|| all.{name}<<<{shape}>>>(arange(256), zeros(256, "i32")), #{{warnings: true}}) {{
                print(fault.severity, fault.kind, fault.message);
            }}
            print("===");"#
        );
    }
    Folder::new().run(&script).succeeds().stdout.split_terminator("===\n").map(str::to_owned).collect()
}

#[test]
fn each_race_has_its_severity_and_its_cause() {
    assert!(kernels_in(&read_fixture("orders.cu")).iter().map(|kernel| kernel.0).eq(RACES.iter().map(|race| race.0)));
    let reports = faults("#{define: #{FAULTY: 1}}");
    assert_eq!(reports.len(), RACES.len());
    let wrong = RACES.iter().zip(reports).filter_map(|((name, _, severity, words), report)| {
        let is_right = report.starts_with(&format!("{severity} race")) && report.contains(words);
        (!is_right).then(|| format!("{name} should be a race, as {severity} with {words:?}, not:\n{report}"))
    });
    assert_eq!(wrong.collect::<Vec<_>>().join("\n"), "");
}

#[test]
fn no_correct_twin_has_even_a_warning() {
    for debug in [false, true] {
        let reports = faults(&format!("#{{define: #{{FAULTY: 0}}, debug: {debug}}}"));
        assert_eq!(reports.len(), RACES.len());
        assert!(reports.concat().is_empty(), "with debug: {debug}\n{}", reports.concat());
    }
}

#[test]
fn a_warning_is_printed_once_for_its_line_and_raises_nothing() {
    let script = r#"let k = kernel("__global__ void k(int* y) { y[blockIdx.x] = 4; }");
        let y = zeros(3000, "i32");
        for round in 0..3 { k<<<3000, 64>>>(y); print(sum(y)); }"#;
    for cores in ["1", "4"] {
        let run = Folder::new().on_emulator().env("RHAI_CUDA_CORES", cores).run(script);
        run.succeeds().stdout_is(&["12000"; 3]).stderr_has(&["warning: k has a race on y[0]", "of block (0,0,0)"]);
        assert_eq!(run.stderr.matches("warning").count(), 1, "{}", run.stderr);
    }
}

#[test]
fn an_overrun_elsewhere_hides_no_warning() {
    let script = r#"let k = kernel(`__global__ void k(int* x, int* top) {
            int v = x[threadIdx.x];
            if (v > *top) atomicMax(top, v);
        }`);
        print(sanitize(|| k<<<1, 9>>>(arange(8), gpu([0])), #{warnings: true}).map(|fault| fault.kind));"#;
    Folder::new().run(script).prints(&[r#"["out_of_bounds", "race"]"#]);
}

#[test]
fn a_comment_marks_a_race_as_intended() {
    let kernel = |comment: &str| {
        format!("__global__ void k(int* y) {{\n  y[0] = threadIdx.x; {comment}\n  y[1] += threadIdx.x;\n}}")
    };
    let lines = |comment: &str| {
        format!(r#"print(sanitize(|| kernel(`{}`)<<<1, 2>>>(zeros(2, "i32"))).map(|f| f.line));"#, kernel(comment))
    };
    let script =
        ["", "// Intended race: any thread may win", "/* intended race */", "// unintended race", ""].map(lines);
    Folder::new().run(&script.concat()).prints(&["[2, 3]", "[3]", "[3]", "[2, 3]", "[2, 3]"]);
}

#[test]
fn a_race_is_found_in_history_that_was_packed() {
    let script = r#"let k = kernel(`__global__ void k(unsigned char* y) {
            y[blockIdx.x * 1024 + threadIdx.x] += 1;
            if (blockIdx.x == gridDim.x - 1 && threadIdx.x == 0) y[70001] = 9;
        }`);
        print(sanitize(|| k<<<4096, 1024>>>(zeros(4096 * 1024, "u8"))).map(|fault| fault.message));"#;
    Folder::new().run(script).succeeds().stdout_has(&["race on y[70001]", "thread (369,0,0) of block (68,0,0) wrote"]);
}

#[test]
fn a_race_is_found_among_scattered_bytes_whose_threads_were_forgotten() {
    // Using an atomic's result has the blocks run in order. Many blocks come back to each of 8192 pages.
    let script = r#"let k = kernel(`__global__ void k(unsigned char* y, int* tickets, int again, int read) {
            unsigned i = blockIdx.x * 1024 + threadIdx.x;
            if (i == 0) tickets[1] = atomicAdd(tickets, 1);
            if (i < 1 << 21) y[i / 32 % 8192 * 256 + i % 32 * 8 + i / 32 / 8192] = 1;
            if (i == 1 << 21 && again) y[70000] = 8;
            if (i == 1 << 21 && read) tickets[2] = y[70000];
        }`);
        let y = zeros(1 << 21, "u8");
        for flags in [[0, 0], [1, 0], [0, 1]] {
            try { k<<<2049, 1024>>>(y, zeros(3, "i32"), flags[0], flags[1]); print(min(y)); }
            catch (e) { print(e.line, e.message.contains("race on y[70000]"), e.message.contains("an earlier block wrote")); }
        }"#;
    Folder::new().on_emulator().run(script).prints(&["1", "5 true true", "6 true true"]);
}
