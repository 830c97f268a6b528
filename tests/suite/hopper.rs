//! Tensor maps and clusters, from scripts and from programs. A GPU of another generation leaves them to the emulator.

use crate::support::{Folder, Run, project_path, run};
use proptest::prelude::*;
use rhai_cuda::device::{TensorAxis, TensorFormat, TensorMap};
use std::sync::LazyLock;

fn folder() -> Folder {
    static IS_HOPPER: LazyLock<bool> =
        LazyLock::new(|| run("print(device_info().compute_capability)").succeeds().stdout.trim() == "9.0");
    if *IS_HOPPER { Folder::new() } else { Folder::new().on_emulator() }
}

const KERNELS: &str = r#"#include "hopper.cuh"
    // Doubles a box of 2 × 4 floats.
    __device__ void pass(const CUtensorMap& to, const CUtensorMap& from, int row) {
        __shared__ __align__(128) float tile[8];
        __shared__ Barrier landed;
        landed.init(1);
        fence_proxy();
        landed.arrive_expecting(sizeof tile);
        load_box(tile, from, 0, row, landed);
        landed.wait(0);
        for (float& element : tile) element *= 2;
        fence_proxy();
        store_box(to, 0, row, tile);
        commit_stores();
        wait_until_stores_have_read();
    }
    struct Pair { int row; CUtensorMap to, from; };
    __global__ void by_value(int row, const __grid_constant__ CUtensorMap to, const __grid_constant__ CUtensorMap from) { pass(to, from, row); }
    __global__ void in_struct(const __grid_constant__ Pair pair) { pass(pair.to, pair.from, pair.row); }
    __global__ void by_pointer(CUtensorMap* to, const void* from) { pass(*to, *(const CUtensorMap*)from, 2 * blockIdx.x); }
    __global__ void in_list(const CUtensorMap* maps) { pass(maps[0], maps[1], 2 * blockIdx.x); }
    __global__ void in_structs(const Pair* pairs) { pass(pairs[blockIdx.x].to, pairs[blockIdx.x].from, pairs[blockIdx.x].row); }
    __constant__ CUtensorMap kept;
    __global__ void from_symbol() { pass(kept, kept, 0); }

    __device__ void put_rank(int* y) { y[blockIdx.y * gridDim.x + blockIdx.x] = __clusterRelativeBlockRank(); }
    __global__ void ranks(int* y) { put_rank(y); }
    __global__ void __cluster_dims__(1, 2) pairs(int* y) { put_rank(y); }
    __global__ void __launch_bounds__(32, 1, 2) bounded(int* y) { put_rank(y); }"#;

fn with_kernels(script: &str) -> Run {
    let start = format!(r#"let all = kernels("all.cu", #{{include: [{:?}]}});"#, project_path("kernels"));
    let arrays =
        r#"let x = arange(32, "f32").reshape([4, 8]); let y = zeros([4, 4]); let map = |a| tensor_map(a, [2, 4]);"#;
    folder().file("all.cu", KERNELS).run(&format!("{start} {arrays} {script}"))
}

#[test]
fn a_tensor_map_goes_by_value_in_a_struct_or_in_device_memory() {
    with_kernels(
        r#"let to = map.call(y);
        let from = map.call(x[[.., 4..]]);
        let pair = |row| #{row: row, to: to, from: from};
        for work in [
            || for row in [0, 2] { all.by_value<<<1, 1>>>(row, to, from) },
            || for row in [0, 2] { launch(all.in_struct, 1, 1, [pair.call(row)], #{check: false}) },
            || all.by_pointer<<<2, 1>>>(to, from),
            || all.in_list<<<2, 1>>>([to, from]),
            || all.in_structs<<<2, 1>>>([pair.call(2), pair.call(0)]),
        ] {
            y.fill(1);
            x += 1;
            // It is still pending when the kernel writes y.
            let before = y + 1;
            work.call();
            assert_eq(y, 2 * x[[.., 4..]]);
            assert_eq(before, 2);
            assert_eq(sanitize(work).len, 0);
            bench(work);
        }
        print(from);"#,
    )
    .prints(&["a tensor map of f32[4, 4], in boxes of [2, 4] that take 32 bytes"]);
}

#[test]
fn a_store_that_spills_past_its_view_is_warned_of() {
    with_kernels("all.by_value<<<1, 1>>>(2, map.call(y[[.., ..3]]), map.call(x)); print(y[3].to_array());")
        .prints(&["[48.0, 50.0, 52.0, 54.0]"])
        .stderr_has(&["a store through to also overwrites the 1 element after each row"]);
}

#[test]
fn a_tensor_map_that_the_driver_would_refuse_gets_the_reason() {
    let mistakes = [
        ("tensor_map(x, [2])", "a number for each axis"),
        ("tensor_map(x, [2, 3])", "3 × 4 = 12 bytes, which is no multiple of 16"),
        ("tensor_map(x, [257, 4])", "257 long in axis 0"),
        ("tensor_map(x, [0, 4])", "0 long in axis 0"),
        ("tensor_map(x.T, [2, 4])", "the strides [1, 8]"),
        ("tensor_map(x[[.., 1..]], [2, 4])", "starts 4 bytes past a multiple of 16"),
        ("tensor_map(zeros([3, 5]), [2, 4])", "the stride of axis 0 is 20 bytes"),
        ("tensor_map(zeros([0, 4]), [2, 4])", "0 long in axis 0"),
        ("tensor_map(zeros([1, 1, 1, 1, 1, 4]), [1, 1, 1, 1, 1, 4])", "1 to 5 axes, not 6"),
        ("tensor_map(x, [2, 16], #{swizzle: 32})", "more than its swizzle of 32"),
        ("tensor_map(x, [2, 4], #{swizzle: \"48B\"})", "no swizzle has 48 bytes"),
        ("tensor_map(x, [256, 256])", "the box has 262144 bytes"),
        ("tensor_map(x, [2, 4], #{steps: [9, 1]})", "from 1 to 8"),
        ("tensor_map(arange(4), 4, #{fill: \"nan\"})", "i32 cannot be filled with NaN"),
        ("all.by_value<<<1, 1>>>(0, y, x)", "to takes a tensor map, but got an array"),
        ("all.in_list<<<1, 1>>>([x])", "maps[0] takes a tensor map"),
        ("all.ranks<<<1, 1>>>(map.call(x))", "but got a tensor map"),
        ("all.from_symbol.set_symbol(\"kept\", map.call(x))", "only a kernel's arguments can hold"),
    ];
    assert_refused(&mistakes);
}

#[track_caller]
fn assert_refused(mistakes: &[(&str, &str)]) {
    let attempt =
        |(mistake, _): &(&str, &str)| format!("try {{ {mistake}; }} catch (e) {{ print(e.message); }} print(\"===\");");
    let run = with_kernels(&mistakes.iter().map(attempt).collect::<String>());
    let reports: Vec<&str> = run.succeeds().stdout.split_terminator("===\n").collect();
    assert_eq!(reports.len(), mistakes.len());
    for ((mistake, words), report) in mistakes.iter().zip(reports) {
        assert!(report.contains(words), "{mistake} should be refused with {words:?}, not:\n{report}");
    }
}

#[test]
fn clusters_come_from_the_launch_or_from_the_kernel() {
    with_kernels(
        r#"let y = empty(16, "i32");
        for work in [
            || launch(all.ranks, [4, 4], 1, [y], #{cluster: [2, 2]}),
            || launch(all.ranks, 16, 1, [y], #{cluster: 16, check: false}),
            || all.pairs<<<[8, 2], 1>>>(y),
        ] {
            for again in 0..40 { work.call(); }
            y.fill(-1);
            record(work).replay();
            print(y.to_array());
        }"#,
    )
    .prints(&[
        "[0, 1, 0, 1, 2, 3, 2, 3, 0, 1, 0, 1, 2, 3, 2, 3]",
        "[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15]",
        "[0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1]",
    ]);
}

#[test]
fn clusters_that_do_not_fit_are_refused_before_the_launch() {
    assert_refused(&[
        ("launch(all.ranks, 3, 1, [arange(64)], #{cluster: 2})", "3 long in x, which clusters of 2 do not divide"),
        ("all.pairs<<<4, 1>>>(arange(64))", "1 long in y, which clusters of 2 do not divide"),
        ("launch(all.pairs, [2, 2], 1, [arange(64)], #{cluster: 2})", "has clusters of 1 × 2 = 2 blocks, not 2"),
        ("launch(all.ranks, 32, 1, [arange(64)], #{cluster: 32})", "more than the 16"),
        ("launch(all.ranks, 2, 1, [arange(64)], #{cluster: 0})", "needs 1 or more"),
        ("launch(all.bounded, 4, 1, [arange(64)], #{cluster: 4})", "clusters of at most 2 blocks"),
    ]);
}

#[test]
fn a_program_makes_tensor_maps_and_launches_clusters() {
    let (folder, program) = (folder(), project_path("tests/fixtures/programs/hopper.cu"));
    folder.call(&[&program]).prints(&["1064 1000 1959", "cudaSuccess"]);
    folder
        .call(&[&program, "mistakes"])
        .stdout_is(&["CUDA_ERROR_INVALID_VALUE", "cudaErrorInvalidClusterSize", "cudaErrorInvalidClusterSize"])
        .stderr_has(&["dimension 1 is 68 bytes", "clusters of 2 do not divide"]);
}

#[test]
fn the_hopper_matmul_and_attention_check_their_results() {
    for name in ["hopper_matmul", "flash_attention"] {
        folder().call(&[&project_path(&format!("scripts/{name}.rhai"))]).succeeds().stdout_has(&[name, "GFLOP/s"]);
    }
}

#[test]
fn the_manuals_example_runs() {
    let page = std::fs::read_to_string("docs/hopper.md").unwrap();
    folder().run(page.split("```").nth(1).unwrap().trim_start_matches("rhai")).succeeds();
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_tensor_map_is_read_back_from_its_bytes(
        address in 0..1u64 << 52,
        format in 0..13u32,
        swizzle in prop::sample::select(&[0, 32, 64, 128][..]),
        outer in prop::collection::vec((1..=1u64 << 32, 0..1u64 << 36, 1..=8u32, 1..=8u32), 0..=4),
    ) {
        let format = TensorFormat::numbered(format).unwrap();
        let size = format.dtype().size() as u32;
        let first = TensorAxis { length: address % 1000 + 1, stride: size.into(), box_length: 32 / size, step: 1 };
        let axis = |(length, stride, box_length, step)| TensorAxis { length, stride: stride * 16, box_length, step };
        let axes = [first].into_iter().chain(outer.into_iter().map(axis)).collect();
        let fills_with_nan = format.dtype().is_float();
        let map = TensorMap { address: 16 * address, format, axes, interleave: 0, swizzle, l2_promotion: 2 * swizzle, fills_with_nan };
        prop_assert_eq!(TensorMap::decode(&map.encode()), Some(map));
    }
}
