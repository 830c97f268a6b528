//! What a faulty kernel's report says, on either device.

use crate::support::{Folder, repl, run};

#[test]
fn an_overrun_is_reported_in_full() {
    repl(
        "__global__ void twice(float* x) { x[threadIdx.x] *= 2; }\nlet a = arange(17, \"f32\");\ntwice<<<1, 18>>>(a)\n",
    )
    .fails_with(&[
        "twice read x[17], but x has 17 elements",
        "1 | __global__ void twice(float* x) { x[threadIdx.x] *= 2; }",
        "thread (17,0,0) of block (0,0,0)",
        "launched at entry 3, line 1; x may hold partial results",
        "18 threads cover 17 elements: is a bounds check missing?",
    ]);
}

#[test]
fn a_fault_names_its_own_launch_and_the_outputs_behind_it() {
    run(r#"let all = kernels("__global__ void bad(float* values) { values[-1] = 0; } __global__ void good(float* later) { *later = 1; }");
        let a = zeros(4);
        all.bad<<<1, 1>>>(a);
        for i in 0..200 { all.good<<<1, 1>>>(a); }"#)
    .fails_with(&["bad wrote values[-1]", "launched at test.rhai:3", "later of good (test.rhai:4)", "negative"]);
}

#[test]
fn the_bounds_are_the_views_and_neighbours_are_unharmed() {
    run(r#"let k = kernel("__global__ void set(int* x, int* y) {\n x[threadIdx.x] = 9;\n}");
        let whole = zeros(6, "i32");
        try { k<<<[1, 1], 4>>>(whole[0..3], whole[3..]); synchronize(); }
        catch (e) { print([e.kind, e.kernel, e.line, e.thread_idx, e.block_idx]); }
        print(whole.to_array());"#)
    .prints(&[r#"["out_of_bounds", "set", 2, [3, 0, 0], [0, 0, 0]]"#, "[9, 9, 9, 0, 0, 0]"]);
}

#[test]
fn usual_causes_get_a_hint() {
    let report = |source: &str, launch: &str| run(&format!("let k = kernel(`{source}`); {launch};"));
    report("__global__ void k(int* x) { *x = 1; }", "k<<<1, 1>>>(())").fails_with(&["x is a null pointer"]);
    report("__global__ void k(int* x, int n) { for (int i = 0; i <= n; i++) x[i] = 1; }", "k<<<1, 1>>>(arange(1), 1)")
        .fails_with(&["one past the end"]);
    report("__global__ void k() { extern __shared__ volatile int s[]; s[threadIdx.x] = 1; }", "k<<<1, 1>>>()")
        .fails_with(&["wrote s[0], but s has 0 elements", "k<<<grid, block, bytes>>>"]);
    report("__global__ void k(int i) { __shared__ volatile float tile[8]; tile[i] = 1; }", "k<<<1, 1>>>(9)")
        .fails_with(&["wrote tile[9], but tile has 8 elements"]);
}

#[test]
fn an_unwritten_tail_names_the_launch_that_left_it() {
    let script = r#"let k = kernel("__global__ void one(float* c) { c[blockIdx.x * blockDim.x + threadIdx.x] = 1; }");
        let c = empty(1000);
        k<<<1000 / 256, 256>>>(c);"#;
    for read in ["c.to_array();", "assert_eq(c, ones(1000));", "c[768];"] {
        let run = Folder::new().on_emulator().run(&format!("{script} {read}"));
        run.fails_with(&["c[768] was read, but nothing has written it", "went to one at test.rhai:3", "cdiv"]);
    }
}

#[test]
fn no_check_runs_the_kernel_as_compiled() {
    let script = r#"let k = kernel("__global__ void k(int* x) { x[1] = 5; }");
        let a = zeros(2, "i32"); k<<<1, 1>>>(a[..1]); print(a.to_array());"#;
    let folder = Folder::new().file("k.rhai", script);
    folder.call(&["--no-check", "k.rhai"]).prints(&["[0, 5]"]);
    folder.call(&["k.rhai"]).fails_with(&["x[1]"]);
}

#[test]
fn a_flood_of_printf_keeps_its_start_and_counts_the_rest() {
    run(r##"let k = kernel(#"__global__ void k() { printf("%d\n", blockIdx.x); }"#);
        print(capture(|| k<<<300, 1000>>>()).split("\n").len() - 1);"##)
    .prints(&["262144"])
    .stderr_has(&["37856 printf calls went unprinted"]);
}

#[test]
fn with_timeout_keeps_its_faults_to_itself() {
    run(r#"let k = kernel("__global__ void k(int* x) { x[9] = 1; }");
        let x = zeros(1, "i32");
        try { with_timeout(60, || k<<<1, 1>>>(x)); } catch (e) { print(e.kind); }
        try { with_timeout(60, || { k<<<1, 1>>>(x); throw "mine"; }); } catch (e) { print(e); }
        try { with_timeout(0.05, || { loop { try { sleep(0.01); } catch {} } }); } catch (e) { print(e.kind); }
        print(with_timeout(60, || 7));"#)
    .prints(&["out_of_bounds", "mine", "timeout", "7"]);
}
