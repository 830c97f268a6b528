//! Forms of launch, arguments and limits.

use crate::support::run;

const BUMP: &str = r#"let bump = kernel("__global__ void bump(int* x, int by) { x[threadIdx.x] += by; }");"#;

/// Prints the first line of each launch's error, or `launched`.
fn attempts(source: &str, launches: &[&str]) -> crate::support::Run {
    let attempt = |launch: &&str| {
        format!(
            r#"try {{ {launch}; synchronize(); print("launched"); }} catch (e) {{ print(e.kind + ": " + e.message.split("\n")[0]); }}"#
        )
    };
    run(&format!("let k = kernel(`{source}`);\n{}", launches.iter().map(attempt).collect::<Vec<_>>().join("\n")))
}

#[test]
fn every_form_of_launch_does_the_same() {
    run(&format!(
        "{BUMP} let x = zeros(2, \"i32\");
        launch(bump.bind(x, 1), 1, 2);
        launch(bump.bind(x).bind(10), [1], [2, 1, 1], #{{smem: 16}});
        launch(bump.bind(x), 1.0, 2, [100]);
        bump.launch(1, 2, [x, 1000], #{{check: false}});
        bump<<<1, 8 >> 2, 0>>>(x, 10000);
        print(x.to_array());"
    ))
    .prints(&["[11111, 11111]"]);
}

#[test]
fn numbers_become_what_the_signature_says() {
    run(r#"let k = kernel(`enum Mode { SLOW, FAST = 7 };
            extern "C" __global__ void k(double* o, float a, char b, size_t c, bool d, Mode e, dim3 f, const char* g) {
                o[0] = a; o[1] = b; o[2] = c; o[3] = d; o[4] = e; o[5] = f.x * f.y * f.z; o[6] = g[1];
            }`);
        let o = zeros(7, "f64");
        k<<<1, 1>>>(o, 3, -7.0, 1 << 40, true, "FAST", [2, 3], "AB");
        print(o.to_array());"#)
    .prints(&["[3.0, -7.0, 1099511627776.0, 1.0, 7.0, 6.0, 66.0]"]);
}

#[test]
fn a_wrong_argument_is_named() {
    attempts(
        "__global__ void fill(float* out, int count) { if (out) out[0] = count; }",
        &[
            "k<<<1, 1>>>(zeros(1))",
            "k<<<1, 1>>>(1, zeros(1))",
            "k<<<1, 1>>>(zeros(1, \"f64\"), 1)",
            "k<<<1, 1>>>([1.0], 1)",
            "k<<<1, 1>>>(zeros(1), 2.5)",
            "k<<<1, 1>>>(zeros(1), 1 << 31)",
            "k<<<1, 1>>>(zeros(1), \"1\")",
            "launch(k.bind((), 3.0), 1, 1)",
        ],
    )
    .prints(&[
        "argument: fill takes 2 arguments, but got 1",
        "argument: out takes an array of f32, but got the number 1",
        "argument: out takes an array of f32, but got an array of f64",
        "argument: out takes an array of f32, but got a list of 1 item",
        "argument: count is of type i32, and 2.5 does not fit that",
        "argument: count is of type i32, and 2147483648 does not fit that",
        "argument: count takes a number, but got a string",
        "launched",
    ]);
}

#[test]
fn a_refusal_shows_the_signature_and_the_cure() {
    run(&format!("{BUMP} bump<<<1, 1>>>(zeros(1), 1);")).fails_with(&["bump(int* x, int by)", ".astype(\"i32\")"]);
}

#[test]
fn vector_pointers_need_whole_aligned_items() {
    attempts(
        "__global__ void k(const float4* v) {}",
        &["k<<<1, 1>>>(ones(8))", "k<<<1, 1>>>(ones(6))", "k<<<1, 1>>>(ones(9)[1..])", "k<<<1, 1>>>([[1, 2, 3, 4]])"],
    )
    .prints(&[
        "launched",
        "argument: v points to items of 4 elements each, and 6 is not a multiple of that",
        "argument: v must start at a multiple of 16 bytes, but this view starts at byte 4",
        "launched",
    ]);
}

#[test]
fn a_list_of_padded_structs_keeps_each_in_its_place() {
    run(r#"let k = kernel(`struct __align__(16) P { float x, y, z; }; __constant__ P c[4];
            __global__ void k(float* o, const P* p) { o[threadIdx.x] = p[threadIdx.x].x + 100 * c[threadIdx.x].z; }`);
        let points = [[1, 2, 3], [4, 5, 6], [7, 8, 9], [10, 11, 12]];
        let o = zeros(3);
        k.set_symbol("c", points);
        k<<<1, 3>>>(o, points);
        print(o.to_array());"#)
    .prints(&["[301.0, 604.0, 907.0]"]);
}

#[test]
fn a_struct_needs_each_of_its_fields() {
    attempts(
        "struct P { int n; float w[2]; }; __global__ void k(P p) {}",
        &[
            "k<<<1, 1>>>(#{n: 1, w: [1, 2]})",
            "k<<<1, 1>>>([1])",
            "k<<<1, 1>>>(#{n: 1, v: 2})",
            "k<<<1, 1>>>([1, [1, ()]])",
        ],
    )
    .prints(&[
        "launched",
        "argument: p.w is missing",
        "argument: p has no field v",
        "argument: p.w[1] takes a number, but got ()",
    ]);
}

#[test]
fn a_launch_beyond_a_limit_shows_the_arithmetic() {
    let run = attempts(
        "__global__ void __launch_bounds__(128) k() { __shared__ volatile int s[4]; s[0] = 1; }",
        &[
            "k<<<100 / 256, 32>>>()",
            "k<<<1, [64, 32]>>>()",
            "k<<<[1, 70000], 1>>>()",
            "k<<<1, [1, 1, 65]>>>()",
            "k<<<1, 256>>>()",
            "k<<<1, 1, 1 << 20>>>()",
            "k<<<1 << 40, -1>>>()",
        ],
    );
    run.succeeds().stdout_has(&[
        "launch: the grid has 0 blocks",
        "launch: a block of 64 × 32 = 2048 threads is more than the 1024",
        "launch: the grid is 70000 long in y",
        "launch: the block is 65 long in z",
        "launch: k takes blocks of at most 128 threads, not 256",
        "launch: k asks for 16 static + 1048576 dynamic = 1048592 bytes",
        "launch: the block has -1 threads",
    ]);
}

#[test]
fn row_pointers_come_from_a_matrix_or_a_list() {
    run(r#"let k = kernel("__global__ void k(int** m) { m[threadIdx.y][threadIdx.x] = 10 * threadIdx.y + threadIdx.x; }");
        let m = zeros([3, 2], "i32");
        k<<<1, [3, 2]>>>(m.T);
        let rows = [zeros(2, "i32"), zeros(3, "i32")];
        k<<<1, [2, 2]>>>(rows);
        print([m.to_array(), rows[0].to_array(), rows[1].to_array()]);
        k<<<1, [3, 2]>>>(rows);"#)
    .stdout_is(&["[[[0, 10], [1, 11], [2, 12]], [0, 1], [10, 11, 0]]"])
    .fails_with(&["wrote m[0][2], but m[0] has 2 elements"]);
}

#[test]
fn a_strided_view_that_is_passed_twice_is_one_array() {
    run(r#"let k = kernel("__global__ void k(volatile int* a, volatile int* b) { a[1] = 5; b[0] = b[1]; }");
        let m = zeros([2, 2], "i32");
        k<<<1, 1>>>(m[[0.., 1]], m[[0.., 1]]);
        print(m.to_array());"#)
    .prints(&["[[0, 5], [0, 5]]"]);
}

#[test]
fn writing_a_view_back_spares_what_another_argument_wrote() {
    run(r#"let k = kernel("__global__ void k(int* out, int* in) { out[threadIdx.x] = in[threadIdx.x]; }");
        let m = arange(4).reshape([2, 2]);
        k<<<1, 4>>>(m, m.T);
        print(m.to_array());"#)
    .prints(&["[[0, 2], [1, 3]]"]);
}

#[test]
fn the_nearest_overload_is_launched() {
    run(r#"let k = kernel("__global__ void k(int* o, float) { *o = 1; } __global__ void k(int* o, int) { *o = 2; }");
        let o = zeros(2, "i32");
        k<<<1, 1>>>(o, 1.0);
        k<<<1, 1>>>(o[1..], 1);
        print(o.to_array());"#)
    .prints(&["[1, 2]"]);
}

#[test]
fn printf_comes_in_program_order_and_can_be_captured() {
    run(r##"let k = kernel(#"__global__ void say(int n) { printf("n=%d %s\n", n, "ok"); }"#);
        k<<<1, 1>>>(1);
        let kept = capture(|| { print("two"); k<<<1, 1>>>(3); });
        k<<<1, 1>>>(4);
        print(kept + "five");
        k<<<1, 1>>>(6);"##)
    .prints(&["n=1 ok", "n=4 ok", "two", "n=3 ok", "five", "n=6 ok"]);
}

#[test]
fn symbols_are_shared_by_variants_and_template_instances() {
    run(r#"let all = kernels(`__device__ int total; __constant__ float2 c[2];
            template <int N> __global__ void add() { total += N * c[1].y; }`);
        all.add.set_symbol("c", [[0, 0], [0, 1]]);
        all.add.set_symbol("c", [7, 7]);
        launch(all.add.instance(1), 1, 1);
        launch(all.add.instance(10), 1, 1, #{check: false});
        launch(all.add.instance(1), 1, 1);
        print([all.add.symbol("total"), all.add.symbol("c").to_array()]);"#)
    .prints(&["[12, [[7.0, 7.0], [0.0, 1.0]]]"]);
}

#[test]
fn each_load_of_a_source_has_its_own_symbols() {
    run(r#"let source = "__device__ int n; __global__ void k() {}";
        let first = kernel(source);
        first.set_symbol("n", 3);
        print([first.symbol("n"), kernel(source).symbol("n")]);"#)
    .prints(&["[3, 0]"]);
}

#[test]
fn a_kernel_says_what_it_takes() {
    run(r#"let k = kernel("__global__ void k(const double* x, unsigned n) { __shared__ volatile char s[40000]; s[n] = *x; }");
        print(k.params.map(|p| `${p.type} ${p.name}: ${p.dtype}`));
        print([k.name, k.info.static_smem, k.info.registers > 0, k.info.spill_stores, k.ptx.contains(".entry")]);
        print([k.occupancy(64).limited_by, k.occupancy(64).occupancy < 0.2]);"#)
    .prints(&[r#"["const double* x: f64", "unsigned int n: u32"]"#, r#"["k", 40000, true, 0, true]"#, r#"["smem", true]"#]);
}

#[test]
fn a_long_run_of_launches_keeps_its_order_and_each_its_own_values() {
    let launches = r#"let all = kernels(`
            __global__ void mix(unsigned* x, unsigned by) { x[threadIdx.x] = 3 * x[threadIdx.x] + by; }
            __global__ void mark(unsigned* seen, const unsigned* x) { extern __shared__ unsigned s[]; *s = *x; *seen = *s; }`);
        let x = zeros(4, "u32"); let seen = zeros(3000, "u32");
        let work = || for i in 0..3000 {
            all.mix<<<1, 1 + i % 4>>>(x, i);
            all.mark<<<1, 1, 4 + 30 * i>>>(seen[i..], x);
            if i % 1000 < 500 { x ^= 5; }
        };"#;
    let model = (0..3000u32).scan(0u32, |x, i| {
        let seen = x.wrapping_mul(3).wrapping_add(i);
        *x = if i % 1000 < 500 { seen ^ 5 } else { seen };
        Some(u64::from(seen))
    });
    let total = model.sum::<u64>().to_string();
    for start in ["work.call()", "record(work).replay()"] {
        run(&format!("{launches} {start}; print(sum(seen));")).prints(&[&total]);
    }
}

#[test]
fn a_fault_within_a_long_run_is_traced_to_its_launch() {
    run(&format!("{BUMP} let x = zeros(4000, \"i32\"); for i in 0..3000 {{ bump<<<1, if i == 2345 {{ 9 }} else {{ 1 }}>>>(x[i..i + 1 + i % 7], 1); }}"))
        .fails_with(&["x[1], but x has 1 element", "9 threads"]);
}

#[test]
fn a_grid_that_fills_the_device_syncs_with_guards_on() {
    run(r#"let k = kernel(`#include <cooperative_groups.h>
            __global__ void k(int* n, int* seen) {
                if (threadIdx.x == 0) atomicAdd(n, 1);
                cooperative_groups::this_grid().sync();
                if (threadIdx.x == 0) seen[blockIdx.x] = *n;
            }`);
        let blocks = device_info().sm_count * k.occupancy(1024).blocks_per_sm;
        let seen = empty(blocks + 1, "i32");
        k<<<blocks, 1024>>>(zeros(1, "i32"), seen);
        assert_eq(seen[..blocks], blocks);
        k<<<blocks + 1, 1024>>>(zeros(1, "i32"), seen);"#)
    .fails_with(&["syncs its grid", "must run at once"]);
}
