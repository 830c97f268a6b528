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
fn variables_are_indexed_as_they_were_declared() {
    // Each row has what stands before the kernel, its declaration, the element that it reads at i = 9, and the message.
    let rows = [
        ("", "__shared__ float s[8][17]", "s[i][2]", "s[9][2], but s has 8 × 17 elements"),
        ("", "static __shared__ short s[2][3][4]", "s[i][1][3]", "s[9][1][3], but s has 2 × 3 × 4 elements"),
        ("", "__shared__ float s[4][4]", "s[0][8 - i]", "s[0][-1], but s has 4 × 4 elements"),
        ("", "__shared__ float4 s[8]", "s[i].y", "s[9], but s has 8 elements"),
        ("struct P { float x, y, z; };", "__shared__ P s[5]", "s[i].z", "s[9], but s has 5 elements"),
        ("", "__shared__ __align__(16) float s[36]", "((float4*)s)[i].x", "s[36], but s has 36 elements"),
        ("", "extern __shared__ float2 s[]", "s[i].y", "s[9], but s has 4 elements"),
        ("struct Q { int items[4], size; };", "__shared__ Q s", "s.items[i]", "byte 36 of s, but s has 20 bytes"),
        ("namespace n { __constant__ float4 s[8]; }", "using n::s", "s[i].z", "s[9], but s has 8 elements"),
        ("__shared__ int s[3][5];", "", "s[i][1]", "s[9][1], but s has 3 × 5 elements"),
        (
            "template <class T> __device__ __forceinline__ T get(int i) { __shared__ volatile T s[2][2]; return s[i][1]; }",
            "__shared__ float s[4]",
            "get<float>(i)",
            "s[9][1], but s has 2 × 2 elements",
        ),
    ];
    let script = rows.map(|(before, declaration, element, _)| {
        // The pointer escapes, so that the compiler cannot drop the read.
        let body = format!("{declaration}; asm volatile(\"\" :: \"l\"(&s) : \"memory\"); *out = {element};");
        format!(
            "try {{ kernel(`{before} __global__ void k(float* out, int i) {{ {body} }}`)<<<1, 1, 32>>>(zeros(1), 9); sync(); }}
             catch (e) {{ print(e.message.split('\\n')[0].sub_string(7)); }}\n"
        )
    });
    run(&script.concat()).prints(&rows.map(|(.., message)| message));
}

#[test]
fn a_race_in_a_tile_names_its_row_and_column() {
    run(r#"
        // With constant subscripts, the compiler makes a variable of each element.
        for element in ["tile[2][5]", "tile[row][5]"] {
            let k = kernel(`extern "C" __global__ void k(float* out, int row) {
                __shared__ float tile[4][33];
                ${element} = threadIdx.x;
                __syncthreads();
                out[threadIdx.x] = ${element};
            }`);
            print(sanitize(|| k<<<1, 64>>>(zeros(64), 2))[0].message.split('\n')[0]);
        }
    "#)
    .prints(&["k has a race on tile[2][5]: nothing orders two threads' accesses"; 2]);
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

#[test]
fn a_printf_of_more_than_32_arguments_is_named() {
    let script = |count: usize| {
        let (format, values) = ("%d%%".repeat(count), ", n".repeat(count));
        format!("kernel(#\"__global__ void k(int n) {{\n printf(\"{format}\\n\"{values}); }}\"#)<<<1, 1>>>(7);")
    };
    run(&script(32)).prints(&[&"7%".repeat(32)]);
    run(&script(33)).fails_with(&["k has a printf of 33 arguments, and CUDA takes 32", "2 |  printf("]);
}

#[test]
fn words_in_a_path_do_not_change_the_checks() {
    let source = "__global__ void k(long long* p) { **(int**)p = 1; }";
    let script = r#"kernel("no_malloc/vprintf.nc.cu")<<<1, 1>>>(gpu([1 << 40], "i64")); synchronize();"#;
    Folder::new()
        .file("no_malloc/vprintf.nc.cu", source)
        .run(script)
        .fails_with(&["outside all memory that it was given"]);
}
