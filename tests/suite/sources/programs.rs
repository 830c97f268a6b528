//! Whole programs: host code, libraries, and text around the code.

use super::{fixture, result_of};
use crate::support::{Folder, run};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use std::process::Command;

#[test]
fn a_whole_program_computes_what_it_would_with_its_host_code() {
    let source = std::fs::read_to_string(fixture("whole_program.cu")).unwrap();
    let script = format!(
        "let all = kernels({:?});
         for name in all.keys() {{ let o = zeros(2); launch(all[name], 1, 1, [o]); print(`${{name}} ${{o.to_array()}}`); }}",
        fixture("whole_program.cu")
    );
    let run = run(&script);
    run.prints(&[
        "by_architecture [80.0, 0.0]",
        "classes [5.0, 1605.0]",
        &format!("declared_first [{}.0, 0.0]", source.lines().count()),
        "from_macro [7.0, 0.0]",
        "overloads [123.0, 123.0]",
        "standard_names [334.0, 5.0]",
        "unnamed_calls [15.0, 0.0]",
    ]);
    assert!(!run.stderr.contains("warning"), "{}", run.stderr);
}

/// Each kernel's name and instructions.
fn kernels_in(ptx: &str) -> Vec<Vec<&str>> {
    let is_code = |line: &&str| !line.is_empty() && !line.starts_with(".loc") && !line.starts_with("//");
    let code = |entry| str::lines(entry).take_while(|line| *line != "}").map(str::trim).filter(is_code).collect();
    let mut kernels: Vec<Vec<_>> = ptx.split(".entry ").skip(1).map(code).collect();
    kernels.sort();
    kernels
}

#[test]
#[ignore = "needs the nvcc and the NVRTC that are found to be of one version"]
fn blanking_gives_the_same_ptx_as_nvcc() {
    let program = fixture("whole_program.cu");
    let ours = run(&format!("print(kernel({program:?}, \"classes\").ptx)"));
    let ours = &ours.succeeds().stdout;
    let target = ours.lines().find_map(|line| line.strip_prefix(".target sm_")).unwrap();
    let folder = Folder::new();
    let setup = folder.call(&["setup", "nvcc"]);
    let nvcc = setup.succeeds().stdout.lines().find_map(|line| line.strip_prefix("nvcc: ")).unwrap();
    let arguments = ["-ptx", &format!("-arch=compute_{target}"), "-o", "nvcc.ptx", &program];
    assert!(Command::new(nvcc).args(arguments).current_dir(folder.path()).status().unwrap().success());
    let theirs = std::fs::read_to_string(folder.path().join("nvcc.ptx")).unwrap();
    assert_eq!(kernels_in(ours).len(), 7);
    assert_eq!(kernels_in(ours), kernels_in(&theirs));
}

#[test]
fn cooperative_groups_cub_and_libcudacxx_work() {
    let script = format!(
        r#"let all = kernels({:?});
        let o = zeros(2, "i32");
        launch(all.tile_sum, 1, 32, [arange(32), o]); print(o.to_array());
        launch(all.block_max_and_warp_scan, 1, 32, [arange(32), o]); print(o.to_array());
        o.fill(0); launch(all.standard_library, 1, 8, [o]); print(o.to_array());
        let v = zeros(3, "i32"); launch(all.across_blocks, 2, 1, [v]); print(v.to_array());"#,
        fixture("libraries.cu")
    );
    run(&script).prints(&["[120, 376]", "[31, 496]", "[16, 32767]", "[1, 2, 3]"]);
}

#[test]
fn tensor_core_and_hopper_instructions_compile() {
    let source = r#"
        #include <mma.h>
        using namespace nvcuda::wmma;
        __global__ void product(const half* in, float* out) {
            fragment<matrix_a, 16, 16, 16, half, row_major> a;
            fragment<matrix_b, 16, 16, 16, half, row_major> b;
            fragment<accumulator, 16, 16, 16, float> c;
            load_matrix_sync(a, in, 16); load_matrix_sync(b, in, 16); fill_fragment(c, 0);
            mma_sync(c, a, b, c);
            store_matrix_sync(out, c, 16, mem_row_major);
        }"#;
    let hopper = r#"__global__ void k() { asm volatile("wgmma.fence.sync.aligned;"); }"#;
    let folder = Folder::new().on_emulator().file("mma.cu", source).file("hopper.cu", hopper);
    folder.run(r#"print(kernel("mma.cu").ptx + kernel("hopper.cu").ptx)"#).stdout_has(&["wmma.mma", ".target sm_90a"]);
}

#[test]
fn curand_draws_the_numbers_of_its_generator() {
    // The first word of Philox4x32-10 for a counter and a key of zero, from the generator's published test values.
    let source = "#include <curand_kernel.h>
        __global__ void k(int* o) { curandStatePhilox4_32_10_t s; curand_init(0, 0, 0, &s); *o = curand(&s); }";
    result_of(source).prints(&[&0x6627e8d5.to_string()]);
}

#[test]
fn a_page_of_prose_with_code_in_it_loads() {
    let page = "# Adding\nHere's the code (it isn't long:\n```cuda\nconst int N = 3;\n\
        __global__ void k(int* o) { *o = N; }\n```\nA __global__ void function (like k) runs on the GPU.\n\
        int main() { if (broken) { ]\n";
    result_of(page).prints(&["3"]);
}

#[test]
fn what_older_tutorials_use_still_works() {
    result_of("__global__ void k(int* o) { register int v = 5; *o = __shfl(v, 0) + __any(1); }").prints(&["6"]);
}

#[test]
fn a_fallback_for_a_standard_macro_applies_where_it_would_with_nvcc() {
    let source = "#ifndef FLT_DIG\n#define FLT_DIG 1\n#endif\n__global__ void k(int* o) { *o = FLT_DIG; }";
    result_of(source).prints(&["1"]);
    result_of(format!("#include <cfloat>\n{source}")).prints(&["6"]);
}

#[test]
fn designated_initializers_work() {
    result_of("struct P { int x, y; };\n__global__ void k(int* o) { P p = {.x = 1, .y = 2}; *o = p.y; }")
        .prints(&["2"]);
}

#[test]
fn concepts_and_deduction_guides_are_understood() {
    let source = "template <class T> concept Small = sizeof(T) < 8;
        template <class T> struct Box { T value; __device__ Box(T value) : value(value) {} };
        Box(char) -> Box<int>;
        template <class T> requires Small<T>
        __device__ int size(Box<T>) { return sizeof(T); }
        __global__ void k(int* o) { *o = size(Box('a')); }";
    result_of(source).prints(&["4"]);
}

#[test]
fn a_helper_without_device_is_compiled_with_a_warning() {
    result_of("int half_of(int x) { return x / 2; }\n__global__ void k(int* o) { *o = half_of(8); }")
        .prints(&["4"])
        .stderr_has(&["half_of is not marked __device__", "k.cu:1"]);
}

#[test]
fn branches_that_share_their_braces_are_one_function() {
    let source =
        "#if __CUDA_ARCH__ >= 600\n__global__ void k(int* o) {\n#else\n__global__ void k(int* o, int) {\n#endif
        *o = 2; }\nint main() { std::cout << 1; }";
    result_of(source).prints(&["2"]);
}

/// A wrong answer would leave the host code of the other branch in, or take the function out.
#[test]
fn conditions_are_decided_as_the_compiler_decides_them() {
    let leaf = select(&["0", "1", "2", "0x10", "010", "3u", "SEVEN", "TWICE(2)", "(-1)", "__CUDA_ARCH__"][..]);
    let expression = leaf.prop_map(String::from).prop_recursive(3, 12, 3, |inner| {
        let operator = select(&["+", "-", "&&", "||", "==", "!=", "<", ">=", "&", "|", "^"][..]);
        prop_oneof![
            (inner.clone(), operator, inner.clone()).prop_map(|(a, operator, b)| format!("{a} {operator} {b}")),
            inner.clone().prop_map(|a| format!("!({a})")),
            (inner.clone(), inner.clone(), inner).prop_map(|(a, b, c)| format!("({a} ? {b} : {c})")),
        ]
    });
    let mut runner = TestRunner::deterministic();
    let mut source = String::from("#define SEVEN 7\n#define TWICE(x) (2 * (x))\n");
    for n in 0..300 {
        let condition = expression.new_tree(&mut runner).unwrap().current();
        let branch = format!("__device__ int f{n}() {{ return 1; }} void host{n}() {{ std::cout; }}");
        source.push_str(&format!("#if {condition}\n{branch}\n#else\n{branch}\n#endif\n"));
    }
    let calls: Vec<_> = (0..300).map(|n| format!("f{n}()")).collect();
    result_of(format!("{source}__global__ void k(int* o) {{ *o = {}; }}", calls.join(" + "))).prints(&["300"]);
}

#[test]
fn the_fast_integer_types_are_as_wide_as_with_nvcc() {
    let source = "__global__ void k(int* o) { *o = 10 * sizeof(int_fast16_t) + sizeof(std::uint_fast32_t); }";
    result_of(source).prints(&["88"]);
    result_of(source.replace("*o =", "*o = std::numeric_limits<unsigned>::min() +")).prints(&["88"]);
}

#[test]
fn the_small_functions_of_std_work_with_and_without_its_name() {
    let source = "using namespace std;
        __global__ void k(int* o) {
            int a[] = {12, 18, 70};
            swap(a[0], a[2]);
            int least = std::max(a[0], a[1], [](int x, int y) { return x > y; });
            printf(\"%d %d %d %\" PRIu8 \"\\n\", *std::begin(a), std::end(a)[-1], least, UINT8_C(7));
            *o = 100 * gcd(a[1], -a[2]) + 10 * std::size(a) + clamp(a[0], 0, 9);
        }";
    result_of(source).prints(&["70 12 18 7", "639"]);
}

#[test]
fn cpp20_is_chosen_without_its_keywords_too() {
    let with = |helper: &str| result_of(format!("{helper}\n__global__ void k(int* o) {{ *o = f(2); }}"));
    with("__device__ int f(auto x) { return x; }").prints(&["2"]);
    with("__device__ int f(int x) { return []<class T>(T y) { return y; }(x); }").prints(&["2"]);
    with("template <std::integral T> __device__ T f(T x) { return x; }").prints(&["2"]);
}
