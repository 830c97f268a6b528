//! What users are told about sources that do not compile.

use super::{PRINT_RESULT, result_of};
use crate::support::Folder;

#[test]
fn an_error_points_at_its_line_and_column() {
    result_of(
        "#include <vector>\n#line 90\nint main() { \"é\"; }\t__global__ void k(int* o) { printf(\"é\"); *o = nope; }",
    )
    .fails_with(&["\"nope\" is undefined", "k.cu:3", &format!("| {}\t{}^", " ".repeat(19), " ".repeat(46))]);
}

#[test]
fn an_error_in_a_header_names_the_header() {
    Folder::new()
        .file("k.cu", "#include \"f.h\"\n__global__ void k(int* o) { *o = f(1); }")
        .file("f.h", "\ntemplate <class T> __device__ T f(T x) { return x.y; }")
        .run(PRINT_RESULT)
        .fails_with(&["f.h:2", "return x.y", "[with T=int]\" at line 2"]);
}

#[test]
fn an_error_in_a_type_is_shown_and_not_its_consequences() {
    result_of("struct P { flaot x; };\ntypedef P Q;\n__global__ void k(Q* q) { q->x = 1; }")
        .fails_with(&["flaot", "k.cu:1"]);
}

#[test]
fn a_kernel_with_a_brace_too_many_or_too_few_is_refused() {
    result_of("__global__ void k(int* o) {\n  if (*o) *o = 1; }\n  *o = 2;\n}").fails_with(&["k.cu:3"]);
    result_of("__global__ void k(int* o) {\n  if (*o) { *o = 1;\n}\nint main() {}")
        .fails_with(&["expected a \"}\"", "k.cu:1"]);
}

#[test]
fn host_things_in_a_kernel_are_explained() {
    let with = |declaration: &str| result_of(format!("{declaration}\n__global__ void k(int* o) {{ *o = n(); }}"));
    with("int n() { std::cout << 1; }").fails_with(&["n, from line 1, is a host function"]);
    with("int (*n)();").fails_with(&["n, from line 1, is a host variable"]);
    with("const int* n;").fails_with(&["n, from line 1, is a host variable"]);
    with("__device__ int n();").fails_with(&["declared but not defined", "k.cu:1"]);
    result_of("#include <thrust/sort.h>\n__global__ void k(int* o) { thrust::sort(o, o + 2); }")
        .fails_with(&["with thrust::seq or thrust::device"]);
    result_of("__global__ void k(int* o) { k<<<1, 1>>>(o); }").fails_with(&["kernels cannot launch kernels"]);
}

#[test]
fn a_broken_kernel_does_not_take_the_others_along() {
    let source = "__device__ int f() { return nope; }
        __global__ void good(int* o) { *o = 1; }
        __global__ void bad(int* o) { *o = f(); }";
    let script = format!("{}\nkernel(\"k.cu\", \"bad\");", PRINT_RESULT.replace("\"k.cu\"", "\"k.cu\", \"good\""));
    Folder::new().file("k.cu", source).run(&script).fails_with(&["return nope", "test.rhai:2"]).stdout_is(&["1"]);
}

#[test]
fn static_assertions_hold_for_device_code_alone() {
    let kernel = "__global__ void k(int* o) { *o = 1; }";
    result_of(format!("#define N 3\nstatic_assert(N % 2 == 0, \"N must be even\");\n{kernel}"))
        .fails_with(&["must be even"]);
    result_of(format!("struct H {{ std::string s; }};\nstatic_assert(sizeof(H) == 32);\n{kernel}")).prints(&["1"]);
}

#[test]
fn warnings_are_those_of_the_users_own_code() {
    let run = result_of("static const int o = 1;\nstatic __global__ void k(int* o) { int unused; *o = 1; }");
    run.prints(&["1"]).stderr_has(&["\"unused\" was declared but never referenced", "k.cu:2"]);
    assert_eq!(run.stderr.matches("warning").count(), 1, "{}", run.stderr);
}

#[test]
fn a_broken_class_is_blamed_and_not_the_use_of_its_scope() {
    result_of("struct Kind { absent_t bits; enum { n = 1 }; };\n__global__ void k(int* o) { *o = Kind::n; }")
        .fails_with(&["identifier \"absent_t\" is undefined", "k.cu:1"]);
}
