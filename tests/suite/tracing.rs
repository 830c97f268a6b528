//! `trace` and its questions.

use crate::support::{Folder, project_path, run};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// Lists rows of `reads` as `x[1]`.
const NAMES: &str = "fn names(rows) { rows.map(|row| `${row.array}${row.index}`) }\n";

/// Each example of a page must print the text that follows it, if any does.
#[cfg(feature = "plot")]
fn check_page(page: &str) {
    let page = std::fs::read_to_string(page).unwrap();
    let blocks: Vec<&str> = page.split("```").skip(1).step_by(2).collect();
    let of_kind = |kind| blocks.iter().filter_map(|block| block.strip_prefix(kind)).collect::<String>();
    assert!(of_kind("text\n").contains("written at line"));
    Folder::new().run(&of_kind("rhai\n")).prints(&of_kind("text\n").lines().collect::<Vec<_>>());
}

#[test]
#[cfg(feature = "plot")]
fn the_pages_print_what_they_show() {
    check_page("docs/wrong.md");
    check_page("docs/tracing.md");
}

#[test]
fn a_value_is_followed_through_shared_and_local_memory_calls_and_shuffles() {
    let script = r#"let k = kernel(`__constant__ int w[2] = {10, 20};
        __device__ __noinline__ void scale(int* v, int by) { *v *= by; }
        __global__ void k(long long* y, const int* x, const unsigned char* order) {
            __shared__ int s[32];
            int t = threadIdx.x, own[2];
            s[t] = x[blockIdx.x * 32 + t];
            __syncthreads();
            own[t % 2] = s[order[t]];
            scale(&own[t % 2], w[t % 2]);
            y[blockIdx.x * 32 + t] = __shfl_xor_sync(~0, own[t % 2], 1);
        }`);
        let y = zeros([2, 32], "i64");
        let t = trace(|| k<<<2, 32>>>(y, arange(64), (31 - arange(32)).astype("u8")));
        let why = t.why(y, [1, 2]);
        print(why);
        print(why.kernel, why.line, why.thread_idx, why.block_idx, why.value, why.reads.map(|read| read.value), sum(y));
        print(t.why(y.T, [2, -1]).value, t.why("y", 34).value);"#;
    run(script).prints(&[
        "y[1, 2] = 1200, written at line 10 by thread (2,0,0) of block (1,0,0)",
        "  from x[60] (line 6), order[3] (line 8) and w[1] (line 9), through the shared s and other lanes (line 10)",
        "k 10 [2, 0, 0] [1, 0, 0] 1200 [60, 28, 20] 0",
        "1200 1200",
    ]);
}

#[test]
fn an_atomic_names_its_threads_and_what_chose_them() {
    let script = r#"let all = kernels(`__global__ void total(float* sum, const float* x, int n) {
            int i = blockIdx.x * blockDim.x + threadIdx.x;
            float v = i < n ? x[i] : 0;
            for (int d = 16; d > 0; d /= 2) v += __shfl_down_sync(~0, v, d);
            if (threadIdx.x % 32 == 0) atomicAdd(sum, v);
        }
        __global__ void count(int* bins, const int* x) { atomicAdd(&bins[x[threadIdx.x]], 1); }
        __global__ void compact(int* out, int* n, const int* x) {
            int v = x[blockIdx.x];
            if (v % 2) out[atomicAdd(n, 1)] = v;
        }`);
        print(trace(|| all.total<<<4, 128>>>(zeros(1), ones(500), 500)).why("sum", 0));
        let why = trace(|| all.count<<<1, 6>>>(zeros(3, "i32"), [2, 0, 2, 1, 2, 0])).why("bins", 2);
        print(why.value, why.contributors.map(|it| it.thread_idx[0]), names(why.conditions));
        let why = trace(|| all.compact<<<8, 1>>>(zeros(4, "i32"), zeros(1, "i32"), arange(8))).why("out", 2);
        print(why.value, why.block_idx, names(why.reads));"#;
    run(&format!("{NAMES}{script}")).prints(&[
        "sum[0] = 500.0, last updated at line 5 by thread (96,0,0) of block (3,0,0)",
        "  by 16 atomics (line 5) of threads 0..128 by 32 of blocks 0..4",
        "  from sum[0] (line 5) and x[0..500] (line 3), through other lanes (line 4)",
        r#"3 [0, 2, 4] ["x[0]", "x[2]", "x[4]"]"#,
        r#"5 [5, 0, 0] ["x[5]"]"#,
    ]);
}

#[test]
fn a_value_is_followed_through_what_other_blocks_wrote() {
    let script = r#"let k = kernel(`__global__ void k(int* y, volatile int* partial, unsigned* done, const int* x) {
            partial[blockIdx.x] = x[2 * blockIdx.x];
            __threadfence();
            if (atomicAdd(done, 1) < gridDim.x - 1) return;
            __threadfence();
            for (int b = 0; b < gridDim.x; b++) *y += partial[b];
        }`);
        let t = trace(|| k<<<4, 1>>>(zeros(1, "i32"), zeros(4, "i32"), zeros(1, "u32"), arange(8)));
        print(t.why("y", 0));
        print(t.steps(3, 0).filter(|step| "y[0]" in step.values).map(|step| step.values["y[0]"]));"#;
    run(script).prints(&[
        "y[0] = 12, written at line 6 by thread (0,0,0) of block (3,0,0)",
        "  from y[0] (line 6) and x[0..8 by 2] (line 2), through the global partial",
        "  its branches and its address depend on done[0] (line 4)",
        "[0, 2, 6, 12]",
    ]);
}

#[test]
fn launches_copies_and_gaps_are_told_apart() {
    let script = r#"let k = kernel(`__global__ void k(int* out, const int* in, int n) {
            int i = blockIdx.x * blockDim.x + threadIdx.x;
            if (i > 0 && i < n - 1) out[i] = in[i - 1] + in[i + 1];
        }`);
        let p = arange(8);
        let q = zeros(8, "i32");
        let t = trace(|| { k<<<2, 4>>>(q, p, 8); k<<<2, 4>>>(p, q, 8); k<<<1, 4>>>(q, p, 8); });
        print(t.why(q, 3).launch, t.why(q, 4).launch, t.why(q, 3, #{before: 2}).value, t.why("in", 3, #{before: 1}).value);
        print(t.why(p, 4));
        print(t.why(q, 7));
        print(t.why(q, 7).line == (), t.why(p, 7).value, t.why(q, 7).reads);
        let m = zeros([2, 4], "i32");
        let t = trace(|| k<<<2, 4>>>(m.T, p, 8));
        print(t.why(m, [1, 2]).thread_idx, names(t.why(m, [1, 2]).reads));
        let r = ();
        let t = trace(|| { k<<<2, 4>>>(q, p, 8); r = q + 1; });
        print(t.why(r, 1));"#;
    run(&format!("{NAMES}{script}")).prints(&[
        "2 0 6 6",
        "out[4] = 16, written at line 3 by thread (0,0,0) of block (1,0,0) in launch 1 (k)",
        "  from in[3], in[5] (line 3)",
        r#"  an earlier launch had in too: .why("in", [3], #{before: 1}) goes on"#,
        "nothing wrote out[7]",
        "  nearest: out[6] = 12, written at line 3 by thread (2,0,0) of block (1,0,0) in launch 0 (k)",
        "  nearest: out[3] = 24, written at line 3 by thread (3,0,0) of block (0,0,0) in launch 2 (k)",
        "true 7 []",
        r#"[1, 0, 0] ["in[4]", "in[6]"]"#,
        "no kernel wrote element [1] = 3, which is from an array operation",
    ]);
}

#[test]
fn a_whole_program_is_traced_by_its_own_names() {
    let program = "__constant__ int bias;
        __global__ void twice(int* y, const int* x) {
            int t = threadIdx.x;
            y[t] = 2 * x[3 - t] + bias;
        }
        int main() {
            int h[4] = {1, 2, 3, 4}, *d_x, *d_y, seven = 7;
            cudaMalloc(&d_x, 16);
            cudaMalloc(&d_y, 20);
            cudaMemcpy(d_x, h, 16, cudaMemcpyHostToDevice);
            cudaMemcpyToSymbol(bias, &seven, 4);
            twice<<<1, 4>>>(d_y, d_x);
            cudaDeviceSynchronize();
            cudaFree(d_y);
        }";
    let script = r#"let t = trace(|| run("p.cu"));
        print(t.why("d_y", 1));
        print(t.why(t.run.arrays.d_y, 0).value, t.why("y", 4).value == (), t.at(4).t.to_array(), t.steps(0, 3)[-1].values);
        print(t.why("x", 0));
        print(t.steps(0, 0)[0].values);"#;
    Folder::new().file("p.cu", program).run(script).prints(&[
        "d_y[1] = 13, written at p.cu:4 by thread (1,0,0) of block (0,0,0)",
        "  from x[2] (line 4) and bias (line 4)",
        r#"15 true [0, 1, 2, 3] #{"y[3]": 9}"#,
        "no kernel wrote x[0] = 1, which is from a copy from the host",
        r#"#{"x": "&x[0]", "y": "&y[0]"}"#,
    ]);
}

#[test]
fn tensor_cores_and_row_pointers_are_followed() {
    let script = r#"let all = kernels(`#include <mma.h>
        using namespace nvcuda::wmma;
        __global__ void product(float* c, const half* a, const half* b) {
            fragment<matrix_a, 16, 16, 16, half, row_major> left;
            fragment<matrix_b, 16, 16, 16, half, col_major> right;
            fragment<accumulator, 16, 16, 16, float> sum;
            fill_fragment(sum, 0);
            load_matrix_sync(left, a, 16);
            load_matrix_sync(right, b, 16);
            mma_sync(sum, left, right, sum);
            store_matrix_sync(c, sum, 16, mem_row_major);
        }
        __global__ void flip(int** y, int** x) { y[threadIdx.y][threadIdx.x] = x[threadIdx.x][threadIdx.y]; }`);
        let a = ones([16, 16], "f16");
        print(`${trace(|| all.product<<<1, 32>>>(zeros([16, 16]), a, a.copy())).why("c", [9, 5])}`.split("\n")[1]);
        print(names(trace(|| all.flip<<<1, [2, 2]>>>(zeros([2, 2], "i32"), arange(4).reshape([2, 2]))).why("y", [0, 1]).reads));"#;
    run(&format!("{NAMES}{script}"))
        .prints(&["  from a[9, 0..16] (line 8) and b[5, 0..16] (line 9)", r#"["x[1, 0]"]"#]);
}

#[test]
fn a_register_tiled_product_reads_a_row_and_a_column() {
    let script = r#"let k = kernels(MATMUL).register_tiled.instance(8, 8);
        let t = trace(|| k<<<1, [16, 16]>>>(zeros([128, 128]), ones([128, 128]), ones([128, 128]), 128));
        let reads = t.why("c", [90, 50]).reads;
        print(t.faults, reads.len(), reads.all(|it| if it.array == "a" { it.index[0] == 90 } else { it.index[1] == 50 }));"#;
    run(&script.replace("MATMUL", &format!("{:?}", project_path("kernels/matmul.cu")))).prints(&["[] 256 true"]);
}

#[test]
fn a_value_is_followed_through_a_cluster_and_inlined_calls() {
    let script = r#"let k = kernel(`#include <cooperative_groups.h>
        __device__ __forceinline__ int half_of(int v) {
            return v / 2;
        }
        __global__ void __cluster_dims__(2) k(int* y, const int* x) {
            __shared__ int s[2];
            auto cluster = cooperative_groups::this_cluster();
            s[threadIdx.x] = half_of(half_of(x[2 * blockIdx.x + threadIdx.x]));
            cluster.sync();
            y[2 * blockIdx.x + threadIdx.x] = cluster.map_shared_rank(s, cluster.block_rank() ^ 1)[threadIdx.x];
            cluster.sync();
        }`);
        let t = trace(|| k<<<4, 2>>>(zeros(8, "i32"), 8 * arange(8)));
        print(t.why("y", 5).value, names(t.why("y", 5).reads), t.at(3, #{block: 1, visit: 1}).v.to_array());
        print(t.steps(3, 0).filter(|step| step.line == 3).map(|step| step.depth), t.at(10).keys());"#;
    run(&format!("{NAMES}{script}")).prints(&[r#"14 ["x[7]"] [8, 12]"#, r#"[1, 1] ["s", "x", "y"]"#]);
}

const STEPPED: &str = r#"let k = kernel(`struct Pair { float a; int b; };
    __device__ int twice(int v) {
        int w = 2 * v;
        return w;
    }
    __global__ void k(int* y, int n) {
        extern __shared__ int s[];
        int t = threadIdx.y * 2 + threadIdx.x;
        int total = 0;
        Pair p = {1.5f, t};
        int* own = y + t;
        for (int i = 0; i < t; i++)
            total += 5;
        if (t < n) {
            long long wide = twice(total) + (1ll << 40);
            s[t] = total;
            *own = wide + p.b;
        }
    }`);
    let t = trace(|| k<<<2, [2, 2], 16>>>(zeros(4, "i32"), 3));
    "#;

#[test]
fn steps_list_a_thread_s_lines_and_assignments() {
    let script = STEPPED.replace("<<<2", "<<<1") + "for step in t.steps(0, [0, 1]) { print(step.line, step.values); }";
    run(&script).prints(&[
        r#"6 #{"n": 3, "y": "&y[0]"}"#,
        r#"8 #{"t": 2}"#,
        r#"9 #{"total": 0}"#,
        r#"10 #{"p.a": 1.5, "p.b": 2}"#,
        r#"11 #{"own": "&y[2]"}"#,
        r#"12 #{"i": 0}"#,
        r#"13 #{"total": 5}"#,
        r#"12 #{"i": 1}"#,
        r#"13 #{"total": 10}"#,
        r#"12 #{"i": 2}"#,
        "14 #{}",
        "15 #{}",
        r#"2 #{"v": 10}"#,
        r#"3 #{"w": 20}"#,
        "4 #{}",
        r#"15 #{"wide": 1099511627796}"#,
        r#"16 #{"s[2]": 10}"#,
        r#"17 #{"y[2]": 22}"#,
    ]);
}

#[test]
fn steps_leave_out_the_paths_that_a_thread_did_not_take() {
    let script = r#"let k = kernel(`__device__ int factorial(int n) {
            if (n <= 1) return 1;
            return n * factorial(n - 1);
        }
        __global__ void k(int* y) {
            int t = threadIdx.x, seen[2];
            switch (t) {
                case 0: seen[0] = 4; break;
                default: seen[1] = 6;
            }
            auto own = [&] { return seen[t]; };
            y[t] = own() + factorial(t + 1);
        }`);
        let t = trace(|| k<<<1, 2>>>(zeros(2, "i32")));
        let lines = |thread| t.steps(0, thread).map(|step| step.line).filter(|line| line in [2, 3, 8, 9]);
        print(lines.call(0), lines.call(1), t.at(3).n, t.at(9).t);"#;
    run(script).prints(&[
        "[8, 2] [9, 2, 3, 2, 3] [?, 2]  i32[2], with unwritten elements [?, 1]  i32[2], with unwritten elements",
    ]);
}

#[test]
fn a_replayed_graph_keeps_its_arrays_types_and_shapes() {
    let script = r#"let k = kernel("__global__ void k(float* y, const float4* v) { y[threadIdx.x] = v[threadIdx.x].z; }");
        let y = zeros(2);
        let v = arange(8, "f32").reshape([2, 4]);
        let graph = record(|| k<<<1, 2>>>(y, v));
        let why = trace(|| graph.replay(2)).why("y", 1);
        print(why.value, why.launch, names(why.reads));"#;
    run(&format!("{NAMES}{script}")).prints(&[r#"6.0 1 ["v[1, 2]"]"#]);
}

#[test]
fn at_shows_a_block_s_variables_and_their_holes() {
    let script = r#"let there = t.at(17, #{block: 1});
        print(there.keys(), there.y, there.own);
        print(there.s, unwritten(there.wide).to_array(), there.p.b[0].to_array());
        print(t.at(13, #{visit: 1}).i[1].to_array(), t.at(13, #{visit: 2}).total[[1, 1]], t.at(4).keys());
        try { t.at(13, #{visit: 3}) } catch (e) { print(e.message) }"#;
    run(&format!("{STEPPED}{script}")).prints(&[
        r#"["n", "own", "p", "s", "t", "total", "wide", "y"] ["&y[0]", "&y[0]", "&y[0]", ()] ["&y[0]", "&y[1]", "&y[2]", ()]"#,
        "[0, 5, 10, ?]  i32[4], with unwritten elements [[false, false], [false, true]] [0, 1]",
        r#"[1, 1] 10 ["s", "v", "w"]"#,
        "there is no visit 3: block (0,0,0) of k runs line 13 3 times, counted from 0",
    ]);
}

#[test]
fn accesses_and_branches_are_counted_as_the_source_has_them() {
    let script = r#"let k = kernel(`__global__ void k(float* y, const float* x) {
            __shared__ float s[64][2];
            int t = threadIdx.x;
            s[t][0] = x[2 * t];
            if (t < 48 && t % 2 == 0)
                atomicAdd(&y[t], s[t][0]);
            for (int i = 0; i < 2; i++)
                if (t < 32) y[t] += 0;
        }`);
        let t = trace(|| k<<<1, 64>>>(zeros(64), ones(128)));
        let rows = t.accesses(#{line: 4, warp: 1});
        print(rows.len(), rows[1].index, rows[33].array, rows[33].index, rows[33].op, rows[33].thread_idx);
        print(t.accesses(#{line: 6}).filter(|row| row.op == "atomic").len());
        print(t.branches.map(|row| [row.line, row.executions, row.divergent]));
        print(t.branches(#{warp: 1, line: 5})[0].executions, t.lanes(#{line: 6})[0].active);
        save("rows.csv", t.branches);
        print(read_text("rows.csv").split("\n").len());"#;
    run(script).prints(&[
        "64 [66] s [33, 0] store [33, 0, 0]",
        "24",
        "[[5, 2, 2], [7, 6, 0], [8, 4, 0]]",
        "1 0.375",
        "5",
    ]);
}

#[test]
#[cfg(feature = "plot")]
fn a_picture_of_banks_shows_their_conflicts_and_keeps_source_as_text() {
    let script = r#"let k = kernel(`__global__ void k(float* y) {
            __shared__ float s[4][32];
            s[threadIdx.x][0] = 1; // <b> & $x$
            y[threadIdx.x] = s[threadIdx.x][0];
        }`);
        let picture = plot(trace(|| k<<<1, 4>>>(zeros(4))).accesses(#{line: 3}));
        print(picture);
        picture.save("banks.png");
        picture.save("banks.svg");
        print(load("banks.png").shape.len(), read_text("banks.svg").contains("&lt;b&gt; &amp; $x$"));"#;
    run(script).prints(&[
        "line 3: s[threadIdx.x][0] = 1; // <b> & $x$",
        "store by warp 0 of block (0,0,0): bank conflicts cost 3 more passes",
        "  lane 0       8       16      24",
        "bank 0 ████····························  s[0][0] to s[3][0]: 4 words",
        "3 true",
    ]);
}

#[test]
fn a_failed_assertion_shows_a_call_that_runs() {
    let start = r#"let all = kernels("__global__ void k(int* y) { y[threadIdx.x] = threadIdx.x / 2; }");
        let arrays = #{y: zeros(4, "i32")};
        "#;
    for (launch, assertion) in [
        ("all.k<<<1,\n 4>>>(arrays.y); // k<<<", "assert_close(arrays.y, [0, 0, 1, 2])"),
        ("for i in 0..2 { launch(all[\"k\"], 1, 4, [arrays.y]) }", "arrays.y.assert_eq([0, 0, 1, 2])"),
    ] {
        let failed = run(&format!("{start}{launch}\n{assertion}"));
        let (_, call) = failed.exits_with(1).stderr.split_once("to see where it came from: ").expect(&failed.stderr);
        run(&format!("{start}{}", call.lines().next().unwrap()))
            .stdout_has(&["y[3] = 1, written at line 1 by thread (3,0,0)"]);
    }
    assert!(!run("assert_eq(arange(3), 1)").exits_with(1).stderr.contains("trace"));
}

#[test]
fn wrong_questions_are_refused_in_the_user_s_terms() {
    let script = r#"let k = kernel("__global__ void k(int* y) {\n\n y[threadIdx.x] = 1; }");
        let y = zeros([2, 2], "i32");
        let t = trace(|| k<<<1, 4>>>(y));
        for question in [
            || trace(|| 1), || trace(|| trace(|| k<<<1, 4>>>(y))), || t.why(y, [2, 0]), || t.why(zeros(4), 0),
            || t.why("z", 0), || t.steps(1, 0), || t.steps(0, [0, 1]), || t.at(2), || t.accesses(#{warp: 1}),
            || t.accesses(#{launch: 1}), || t.lanes(#{launch: "j"}), || t.accesses()[0].values,
        ] {
            try { question.call(); } catch (e) { print(e.message.split("\n")[0]); }
        }
        print(t.why(y, 3).value);"#;
    run(script).prints(&[
        "the work launched no kernel, so there is nothing to trace",
        "sanitize, traffic and trace cannot be used inside each other, record or bench",
        "[2, 0] is no element of i32[2, 2]",
        "the traced work did not use this f32[4]",
        "no kernel of the work has an array named z",
        "there is no block 1: k has 1 block",
        "there is no thread (0,1,0): k has 4 × 1 × 1 of them",
        "k has no code at line 2",
        "there is no warp 1: a block of k has 1 warp",
        "there is no launch 1: they are numbered 0 to 0",
        "the work launched no kernel named j, only k",
        "this row has no values",
        "1",
    ]);
}

#[test]
fn the_compiler_s_literals_and_tables_are_not_the_user_s_arrays() {
    run(r#"let k = kernel(`__global__ void k(int* y, const int* x) { *y = "abcd"[*x] + sinf(*x * 1e9f); }`);
        let t = trace(|| k<<<1, 1>>>(zeros(1, "i32"), ones(1, "i32")));
        print(t.why("y", 0).reads.len());
        t.why("z", 0);"#)
    .stdout_is(&["1"])
    .fails_with(&["they have x and y"]);
}

#[test]
fn a_faulty_run_can_be_traced() {
    let script = r#"let k = kernel(`__global__ void k(int* y, const int* x) {
            __shared__ int s[8];
            if (threadIdx.x < 3) s[threadIdx.x] = 1;
            __syncthreads();
            y[threadIdx.x] = x[threadIdx.x] + s[threadIdx.x];
        }`);
        let t = trace(|| k<<<1, 5>>>(zeros(5, "i32"), arange(4)));
        print(t.faults[0].kind, t.why("y", 4).line == (), `${t.why("y", 3)}`.split("\n")[1]);"#;
    run(script)
        .prints(&["out_of_bounds true   from x[3] (line 5) and the unwritten s[3] (line 5)"])
        .stderr_has(&["the trace is of a faulty run"]);
}

#[test]
fn limits_are_named_and_a_question_can_be_stopped() {
    let script = r#"let k = kernel(`__global__ void k(int* y, const int* x, int n) {
            int sum = 0;
            for (int i = 0; i < n; i++)
                sum += x[i % 7 * 2];
            y[threadIdx.x] = sum;
        }`);
        let t = trace(|| k<<<1, 32>>>(zeros(32, "i32"), ones(16, "i32"), 250000));
        for question in [|| t.accesses(), || t.steps(0, 0), || with_timeout(0.001, || t.why("y", 0))] {
            try { question.call(); } catch (e) { print(e.message.split("\n")[0]); }
        }
        print(t.why("y", 0));
        try { trace(|| k<<<1, 1>>>(empty(1 + (1 << 28), "i32"), [1], 1)); } catch (e) { print(e.message.split("\n")[0]); }"#;
    // The log of `why` is longer than what is kept of it at a time.
    run(script).prints(&[
        "there are more than 1048576 such accesses, the limit",
        "the thread runs more than 262144 lines, the limit for steps",
        "stopped at the time limit of 0.001 s",
        "y[0] = 250000, written at line 5 by thread (0,0,0) of block (0,0,0)",
        "  from x[0..14 by 2] (line 4)",
        "trace takes work of up to 1 GiB of arrays or uploads, and this has more",
    ]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 6, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    /// Each input is a bit of its own and the kernel only ORs, so an element's value says what it was computed from.
    #[test]
    fn reads_are_exactly_the_inputs_that_reach_an_element(
        moves in prop::collection::vec((0..4u8, 1..60u32, 2..5u32), 1..6),
    ) {
        let step = |&(kind, by, every): &(u8, u32, u32)| match kind {
            0 => format!("s[t] = v; __syncthreads(); if (t % {every}) v = s[(t * {by}) % 60]; __syncthreads();"),
            1 => format!("if (t < 32) v |= __shfl_xor_sync(~0, v, {by} % 32);"),
            2 => format!("for (int i = 0; i < t % {every}; i++) v |= x[(t + i * {by}) % 60];"),
            _ => format!("s[t] = 0; __syncthreads(); atomicOr(&s[t / {every}], v); __syncthreads(); v = s[{by} % 10]; __syncthreads();"),
        };
        let body: Vec<String> = moves.iter().map(step).collect();
        let script = format!(
            r#"let k = kernel(`typedef unsigned long long u64;
            __global__ void k(u64* y, const u64* x) {{
                __shared__ u64 s[60];
                int t = threadIdx.x;
                u64 v = x[t];
                {}
                y[t] = v;
            }}`);
            let x = gpu(arange(60).to_array().map(|bit| 1 << bit), "u64");
            let t = trace(|| k<<<1, 60>>>(zeros(60, "u64"), x));
            for i in [0, 1, 17, 31, 32, 59] {{
                let why = t.why("y", i);
                assert_eq(why.reads.reduce(|bits, read| bits | (1 << read.index[0]), 0), why.value);
            }}"#,
            body.join("\n")
        );
        run(&script).succeeds();
    }
}
