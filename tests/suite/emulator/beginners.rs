//! The checks that rest on the unoptimised build: the kernels of `beginners.cu`, and what surrounds them.

use super::{fixture, read_fixture};
use crate::support::Folder;

/// For each kernel of the fixture: its name, what is expected of it, and the first fault that `sanitize` lists.
fn first_faults(faulty: u8) -> Vec<(String, String, String)> {
    let source = read_fixture("beginners.cu");
    let (mut script, mut kernels) = (String::new(), Vec::new());
    for text in source.split("\n//: ").skip(1) {
        let (heading, code) = text.split_once("\n__global__ void ").unwrap();
        let ((launch, expected), name) = (heading.split_once(" | ").unwrap(), code.split('(').next().unwrap());
        script += &format!("let k = all.{name}; show(sanitize(|| k<<<{launch}>>>(o, a), #{{warnings: true}}));\n");
        kernels.push((name.to_owned(), expected.to_owned()));
    }
    let run = Folder::new().run(&format!(
        r#"let all = kernels({:?}, #{{define: #{{FAULTY: {faulty}}}}});
        let o = zeros(256, "i32");
        let a = arange(256);
        fn show(faults) {{
            if !faults.is_empty() {{ print(`${{faults[0].severity}} ${{faults[0].kind}} ${{faults[0].message}}`); }}
            print("====");
        }}
        {script}"#,
        fixture("beginners.cu")
    ));
    let reports: Vec<_> = run.succeeds().stdout.split_terminator("====\n").map(String::from).collect();
    assert_eq!(reports.len(), kernels.len());
    assert!(faulty == 1 || !run.stderr.contains("warning"), "{}", run.stderr);
    kernels.into_iter().zip(reports).map(|((name, expected), report)| (name, expected, report)).collect()
}

#[test]
fn correct_twins_get_neither_errors_nor_warnings() {
    let alarms: Vec<_> = first_faults(0).into_iter().map(|(.., report)| report).filter(|it| !it.is_empty()).collect();
    assert!(alarms.is_empty(), "{}", alarms.join("\n"));
}

#[test]
fn each_mistake_is_named_first() {
    let is_wrong = |(_, expected, report): &(String, String, String)| {
        let (kind, words) = expected.split_once(" | ").unwrap();
        !report.starts_with(kind) || !report.contains(words)
    };
    let wrong = first_faults(1).into_iter().filter(is_wrong);
    let wrong: Vec<_> = wrong.map(|(name, expected, report)| format!("{name}: not {expected}, but {report}")).collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

/// What a script prints on the emulator, with `fault(work)` to print what that raises.
fn printed(script: &str) -> String {
    let helper = r#"fn fault(work) { try { work.call(); synchronize(); print("none"); } catch (e) { print(e.kind, e.message); } }"#;
    Folder::new().on_emulator().run(&format!("{helper}\n{script}")).succeeds().stdout.clone()
}

fn assert_says(text: &str, said: &[&str], unsaid: &[&str]) {
    assert!(said.iter().all(|words| text.contains(words)), "{said:?} in {text}");
    assert!(!unsaid.iter().any(|words| text.contains(words)), "{unsaid:?} in {text}");
}

#[test]
fn a_large_launch_is_rehearsed_at_its_edges_and_leaves_no_trace() {
    let text = printed(
        r#"let k = kernel(`__device__ int calls;
        __global__ void k(int* o, int unset_in) {
            int step;
            if (blockIdx.x != unset_in) step = 1;
            o[blockIdx.x * 256 + threadIdx.x] += step;
            if (threadIdx.x == 0 && atomicAdd(&calls, 1) == 0) printf("once\n");
        }`);
        let o = zeros(8192 * 256, "i32");
        fault(|| k<<<8192, 256>>>(o, -1));
        print(sum(o), k.symbol("calls"));
        fault(|| k<<<8192, 256>>>(o, 8191));
        print(sanitize(|| k<<<8192, 256>>>(o, 7000))[0].block_idx);"#,
    );
    assert_says(&text, &["once\nnone\n2097152 8192\nunwritten k used step", "(8191,0,0)", "[7000, 0, 0]"], &[]);
    assert_eq!(text.matches("once").count(), 1);
}

#[test]
fn rows_and_restricted_pointers_are_told_apart() {
    let text = printed(
        r#"let rows = kernel("__global__ void rows(int** m, int j) { m[0][j] = 9; }");
        fault(|| rows<<<1, 1>>>(zeros([2, 2], "i32"), 1));
        fault(|| rows<<<1, 1>>>(zeros([2, 2], "i32"), 2));
        let k = kernel("__global__ void k(int* __restrict__ o, const int* a, int at) { o[threadIdx.x] = a[at + threadIdx.x]; }");
        let o = zeros(64, "i32");
        for at in [32, 0] { print(sanitize(|| k<<<1, 32>>>(o, o, at), #{warnings: true}).map(|f| f.kind)); }"#,
    );
    assert_says(
        &text,
        &["none\nout_of_bounds rows wrote m[0][2], but m[0] has 2 elements", "[]\n[\"undefined\"]"],
        &[],
    );
}

#[test]
fn a_block_gets_no_more_registers_than_on_an_h100() {
    let text = printed(
        r#"let k = kernel(`__global__ void k(float* x, int rounds) { float r[96];
            _Pragma("unroll") for (int i = 0; i < 96; i++) r[i] = x[i * 1024 + threadIdx.x];
            while (rounds--) { _Pragma("unroll") for (int i = 0; i < 96; i++) r[i] = r[i] * 0.5f + r[(i + 37) % 96]; }
            _Pragma("unroll") for (int i = 0; i < 96; i++) x[i * 1024 + threadIdx.x] = r[i]; }`);
        for threads in [256, 1024] { fault(|| k<<<1, threads>>>(ones(96 * 1024), 2)); }"#,
    );
    assert_says(&text, &["none\nlaunch k takes blocks of at most", "1024 threads × "], &[]);
}

#[test]
fn a_time_out_says_what_was_found_and_where_threads_stand() {
    let text = printed(
        r#"let k = kernel(`__global__ void k(volatile int* o) {
            o[threadIdx.x] = 5 / o[2];
            while (threadIdx.x == 0 && o[2] == 0) {}
            __syncthreads();
        }`);
        let o = zeros(3, "i32");
        fault(|| with_timeout(2, || k<<<1, 2>>>(o)));"#,
    );
    assert_says(&text, &["timeout", "divided an integer by zero", "in a loop at line 3", "waiting at line 4"], &[]);
}

#[test]
fn hints_rest_on_evidence() {
    let hint = |code: &str, launch: &str| {
        printed(&format!(
            r#"let k = kernel("__global__ void k(float* y, const char* text) {{ int i = threadIdx.x; {code} }}");
            let y = empty([4, 8]);
            fault(|| {{ k<<<{launch}>>>(y, full(4, -61, "i8")); y.copy().to_array(); y.to_array() }});"#
        ))
    };
    assert_says(&hint("if (i <= 32) y[i] = 1;", "1, 64"), &["should a <= be a <", "y[32] is y[4, 0]"], &[]);
    assert_says(&hint("y[i + 1] = 1;", "1, 32"), &["wrote y[32]"], &["<="]);
    let tile = "__shared__ float s[8][8]; s[threadIdx.y][i] = 1; __syncthreads(); y[0] = s[0][0];";
    assert_says(&hint(tile, "1, [16, 16]"), &["s[0][8]", "the block is larger than s"], &["<="]);
    assert_says(&hint("y[text[0]] = 1;", "1, 1"), &["a char is signed"], &["edge"]);
    assert_says(&hint("y[i] = 1;", "4, 8"), &["never reads blockIdx.x"], &["round", "zeros"]);
    let planar = "if (i < 8 && threadIdx.y < 4) y[threadIdx.y * 8 + i] = 1;";
    assert_says(&hint(planar, "1, [4, 8]"), &["an element of y", "are the two swapped?"], &["round", "zeros"]);
    assert_says(&hint("y[blockIdx.x * 10 + i] = 1;", "3, 10"), &["does the grid round down?"], &[]);
}

#[test]
fn what_no_path_gets_right_is_a_warning_at_loading() {
    let run = Folder::new().run(
        r#"kernel(`__global__ void k(float* y, int n) {
            extern __shared__ float high[], low[];
            __shared__ float tile[4][4];
            float sum, last;
            for (int i = 0; i < n; i++) { sum += y[i]; if (i > 0) y[i] = last; last = y[i]; }
            high[threadIdx.x] = sum;
            low[threadIdx.x] = 2;
            tile[n][4] = high[n];
        }`);"#,
    );
    let said =
        ["sum is used before anything has set it", "high and low are the same memory", "tile[…][4] is out of bounds"];
    assert_says(&run.succeeds().stderr, &said, &["last is used"]);
}

#[test]
fn sanitize_knows_which_elements_are_unwritten() {
    let run = Folder::new().run(
        r#"let set = kernel("__global__ void set(float* o) { o[2 * threadIdx.x] = 1; }");
        let get = kernel("__global__ void get(float* o, const float* x, int i) { *o = x[i]; }");
        let x = empty(100);
        set<<<1, 50>>>(x);
        for i in [98, 99] { print(sanitize(|| get<<<1, 1>>>(zeros(1), x, i)).map(|f| f.kind)); }"#,
    );
    assert_eq!(run.succeeds().stdout, "[]\n[\"unwritten\"]\n");
}

#[test]
fn traffic_keeps_call_sites_apart_and_counts_ways_by_the_pass() {
    let text = printed(
        r#"let k = kernel(`__device__ float get(const float* x, int i) { return x[i]; }
        __global__ void k(const float* x, unsigned* y) {
            __shared__ __align__(16) unsigned s[32][32];
            for (int i = 0; i < 32; i++) s[i][threadIdx.x] = get(x, 32 * i + threadIdx.x);
            __syncwarp();
            unsigned a, b, c, d, row = __cvta_generic_to_shared(s[threadIdx.x]);
            asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];" : "=r"(a), "=r"(b), "=r"(c), "=r"(d) : "r"(row));
            y[threadIdx.x] = a + b + c + d + get(x, 32 * threadIdx.x);
        }`);
        let rows = traffic(|| k<<<1, 32>>>(ones(1024), zeros(32, "u32")));
        print(rows.filter(|row| row.line == 1).map(|row| row.called_from));
        print(rows);"#,
    );
    assert_says(&text, &["[[4], [8]]", "1 from 8", "bank conflicts: 8-way"], &[]);
}

#[test]
fn whole_programs_get_the_same_checks() {
    let program = r#"__global__ void add(int* o, int n) { int sum; for (int i = 0; i < n; i++) sum += i; *o = sum; }
        template <int N> __global__ void tile(int* o) {
            __shared__ int s[N][N];
            s[0][threadIdx.x] = 1;
        }
        int main() { int* o; cudaMalloc(&o, 4); add<<<1, 1>>>(o, 3); tile<4><<<1, 5>>>(o); cudaDeviceSynchronize(); }"#;
    let run =
        Folder::new().file("a.cu", program).run(r#"for fault in sanitize(|| run("a.cu")) { print(fault.message); }"#);
    assert_says(&run.succeeds().stdout, &["add used sum", "wrote s[0][4], but s[0] has 4 elements"], &[]);
}

#[test]
fn an_access_is_refused_exactly_if_one_of_its_subscripts_is_outside() {
    let text = printed(
        r#"let k = kernel(`struct Cell { char tag; short v[3]; };
        __global__ void k(int* o, int z, int y, int x) {
            __shared__ Cell s[2][3];
            s[z][y].v[x] = 7;
            *o = s[z][y].v[x];
        }`);
        let o = zeros(1, "i32");
        let wrong = [];
        for z in -1..=2 { for y in -1..=3 { for x in -1..=3 {
            let kind = "none";
            try { k<<<1, 1>>>(o, z, y, x); synchronize(); } catch (e) { kind = e.kind; }
            let fits = z in 0..2 && y in 0..3 && x in 0..3;
            if kind != (if fits { "none" } else { "out_of_bounds" }) { wrong.push([z, y, x, kind]); }
        } } }
        print(wrong);"#,
    );
    assert_eq!(text, "[]\n");
}
