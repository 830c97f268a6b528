//! Each faulty kernel of `twins.cu` and `asynchronous.cu` is reported, and its correct twin is not.

use super::{fixture, kernels_in, read_fixture};
use crate::support::{Folder, Run};

/// A kernel's name, its grid and block, the kind of its fault, and words of the report.
type Twin = (&'static str, &'static str, &'static str, &'static str);

const TWINS: &[Twin] = &[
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
    ("instruction_that_is_not_emulated", "1, 32", "unsupported", "%pm0"),
    ("endless_recursion", "1, 1", "device_fault", "stack overflowed"),
];

/// Those of `asynchronous.cu`. A grid of several blocks is one cluster.
const ASYNCHRONOUS_TWINS: &[Twin] = &[
    ("tile_read_without_a_wait", "1, 64", "race", "may not have happened yet"),
    ("wait_for_the_wrong_phase", "1, 64", "barrier", "is the parity right?"),
    ("too_many_bytes_expected", "1, 64", "barrier", "announced 16 bytes more than the copies bring"),
    ("elements_expected_for_bytes", "1, 64", "barrier", "brought 768 bytes more than expect_tx"),
    ("second_copy_not_expected", "1, 64", "race", "does expect_tx leave out"),
    ("arrival_that_never_comes", "1, 64", "barrier", "lacks 1 of 64 arrivals"),
    ("stage_refilled_too_soon", "1, 64", "race", "refilled too soon"),
    ("store_without_a_proxy_fence", "1, 256", "race", "fence.proxy.async"),
    ("tile_changed_while_it_is_stored", "1, 256", "race", "may not have happened yet"),
    ("box_larger_than_its_tile", "1, 64", "out_of_bounds", "small[252]"),
    ("misaligned_box", "1, 64", "misaligned", "16 bytes past a multiple of 128"),
    ("box_at_an_odd_column", "1, 64", "misaligned", "byte 4 and no multiple of 16"),
    ("map_copied_to_a_variable", "1, 64", "device_fault", "__grid_constant__"),
    ("product_without_a_proxy_fence", "1, 128", "race", "fence.proxy.async"),
    ("product_used_before_its_wait", "1, 128", "race", "wgmma.wait_group must come between"),
    ("stage_released_while_a_product_reads_it", "1, 160", "race", "may not have happened yet"),
    ("product_of_an_unwritten_tile", "1, 128", "unwritten", "tile"),
    ("product_in_half_a_warpgroup", "1, 192", "barrier", "the block has 192"),
    ("peer_read_without_a_cluster_barrier", "2, 32", "race", "cluster.sync()"),
    ("first_block_exits_while_it_is_read", "2, 32", "race", "rank 0, which may have exited"),
    ("second_block_exits_while_it_is_read", "2, 32", "race", "rank 1, which may have exited"),
    ("rank_outside_the_cluster", "2, 1", "device_fault", "rank 2, but its cluster has 2 blocks"),
    ("multicast_into_a_stage_that_a_peer_reads", "2, 64", "race", "may not have happened yet"),
    ("cluster_barrier_that_one_block_skips", "2, 32", "barrier", "wait for ever"),
];

/// A fixture's name and its twins, with a closure that launches one of them.
type Fixture = (&'static str, &'static [Twin], &'static str);

const FIXTURES: [Fixture; 2] = [
    ("twins.cu", TWINS, r#"|k, grid, block| k<<<grid, block>>>(arange(64), zeros(64, "i32"), empty(64, "i32"))"#),
    (
        "asynchronous.cu",
        ASYNCHRONOUS_TWINS,
        r#"|k, grid, block| launch(k, grid, block, [tensor_map(arange(2048).reshape([64, 32]), [8, 32]), zeros(256, "i32")], #{cluster: grid})"#,
    ),
];

/// Launches each kernel, and prints a heading and then what it raised.
fn launch_all((file, twins, launcher): Fixture, options: &str) -> Run {
    let mut script = format!("let all = kernels({:?}, {options}); let start = {launcher};", fixture(file));
    for (name, shape, ..) in twins {
        script += &format!(
            r#"print("== {name}");
            try {{ start.call(all.{name}, {shape}); synchronize(); }}
            catch (e) {{ print(e.kind); print(e.message); }}"#
        );
    }
    Folder::new().on_emulator().run(&script)
}

#[test]
fn each_fault_is_reported_with_its_array_lines_and_threads() {
    FIXTURES.into_iter().for_each(assert_all_reported);
}

fn assert_all_reported(fixture @ (file, twins, _): Fixture) {
    let (source, run) = (read_fixture(file), launch_all(fixture, "#{define: #{FAULTY: 1}}"));
    let kernels = kernels_in(&source);
    run.succeeds();
    assert!(kernels.iter().map(|kernel| kernel.0).eq(twins.iter().map(|twin| twin.0)));
    let mut wrong = vec![];
    for ((name, _, kind, words), (_, text)) in twins.iter().zip(kernels) {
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
    for (fixture, debug) in FIXTURES.into_iter().flat_map(|fixture| [(fixture, false), (fixture, true)]) {
        let headings: Vec<String> = fixture.1.iter().map(|twin| format!("== {}", twin.0)).collect();
        let run = launch_all(fixture, &format!("#{{define: #{{FAULTY: 0}}, debug: {debug}}}"));
        run.prints(&headings.iter().map(String::as_str).collect::<Vec<_>>());
    }
}

#[test]
fn an_arrival_at_a_block_that_has_exited_is_a_warning() {
    let script = r#"
        let k = kernel(`#include <cooperative_groups.h>
        __global__ void __cluster_dims__(2) k(bool stays) {
            __shared__ unsigned long long barrier;
            unsigned at = __cvta_generic_to_shared(&barrier);
            asm volatile("mbarrier.init.shared.b64 [%0], 1;" :: "r"(at) : "memory");
            cooperative_groups::this_cluster().sync();
            asm volatile("{ .reg .b32 a; mapa.shared::cluster.u32 a, %0, %1; mbarrier.arrive.shared::cluster.b64 _, [a]; }"
                :: "r"(at), "r"(blockIdx.x ^ 1) : "memory");
            if (stays) cooperative_groups::this_cluster().sync();
        }`);
        for stays in [true, false] {
            print(sanitize(|| k<<<2, 1>>>(stays), #{warnings: true}).map(|fault| [fault.severity, "may have exited" in fault.message]));
        }"#;
    Folder::new().on_emulator().run(script).prints(&["[]", r#"[["warning", true]]"#]);
}

#[test]
fn a_flood_of_unwritten_reads_on_one_line_hides_none_on_another() {
    let script = r#"
        let k = kernel(`__global__ void k(float* o, const float* everywhere, const float* at_the_end) {
            int i = blockIdx.x * blockDim.x + threadIdx.x;
            float sum = everywhere[i];
            if (blockIdx.x == gridDim.x - 1) sum += at_the_end[threadIdx.x];
            o[i] = sum;
        }`);
        let n = 1 << 21;
        for fault in sanitize(|| k<<<n / 256, 256>>>(empty(n), empty(n), empty(256))) { print(fault.message.split("\n")[0]); }"#;
    Folder::new().on_emulator().run(script).prints(&[
        "k used everywhere[0], which nothing has written",
        "k used at_the_end[0], which nothing has written",
    ]);
}

#[test]
fn a_flood_of_races_on_one_line_hides_none_on_another() {
    let script = r#"
        let k = kernel(`__global__ void k(int* everywhere, int* at_the_end) {
            everywhere[blockIdx.x] = threadIdx.x;
            if (blockIdx.x == gridDim.x - 1) *at_the_end = threadIdx.x;
        }`);
        for fault in sanitize(|| k<<<8192, 256>>>(zeros(8192, "i32"), zeros(1, "i32"))) { print(fault.message.split(":")[0]); }"#;
    Folder::new().on_emulator().run(script).prints(&["k has a race on everywhere[0]", "k has a race on at_the_end[0]"]);
}

#[test]
fn an_unset_sum_is_found_after_a_long_loop_in_the_first_block_or_the_last() {
    for (n, block) in [(1000, 63), (4000, 0), (4000, 63)] {
        let script = format!(
            r#"let k = kernel(`__global__ void k(float* o, const float* x, int n, int forgetful) {{
                float sum;
                if (blockIdx.x != forgetful) sum = 0;
                for (int i = 0; i < n; i++) sum += x[i];
                o[blockIdx.x * blockDim.x + threadIdx.x] = sum;
            }}`);
            k<<<64, 256>>>(empty(64 * 256), ones({n}), {n}, {block});"#
        );
        Folder::new().on_emulator().run(&script).fails_with(&["error: k used sum", &format!("block ({block},0,0)")]);
    }
}
