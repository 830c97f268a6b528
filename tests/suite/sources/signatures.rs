//! Templates, overloads, and parameters of every kind.

use crate::support::{Folder, Run};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

/// The script has the source's path as `SOURCE`, and an f64 array `o`.
fn run_with(source: &str, script: &str) -> Run {
    Folder::new().file("k.cu", source).run(&format!("const SOURCE = \"k.cu\"; let o = zeros(1, \"f64\");\n{script}"))
}

#[test]
fn template_arguments_are_deduced_named_or_both() {
    let source = "template <int N = 1, class T, class U = T>
        __global__ void k(double* o, const T* __restrict__ in, T by) { *o = 100 * N + sizeof(U) + (double)by; }";
    let script = r#"let k = kernel(SOURCE);
        for input in [ones(1, "u8"), ones(1, "f16"), ones(1, "f64")] { k<<<1, 1>>>(o, input, 10); print(o[0]); }
        launch(k.instance(2), 1, 1, [o, ones(1), 10]); print(o[0]);
        launch(k.instance(3, "f32", "char"), 1, 1, [o, ones(1), 10]); print(o[0]);
        launch(kernel(SOURCE, "k<4, short>"), 1, 1, [o, ones(1, "i16"), 10]); print(o[0]);"#;
    run_with(source, script).prints(&["111.0", "112.0", "118.0", "214.0", "311.0", "412.0"]);
}

#[test]
fn numbers_and_packs_are_deduced_as_in_cpp() {
    let source =
        "template <class... Ts> __global__ void k(double* o, Ts... xs) { *o = 0; ((*o = 10 * *o + sizeof(xs)), ...); }";
    run_with(source, "launch(kernel(SOURCE), 1, 1, [o, 1, 0.5, true, 1 << 40]); print(o[0]);").prints(&["4818.0"]);
}

#[test]
fn what_cannot_be_deduced_is_explained() {
    let source = "template <class T, int TILE> __global__ void k(T* a, T* b) {}";
    run_with(source, "launch(kernel(SOURCE), 1, 1, [o, o])").fails_with(&["TILE", ".instance(\"float\", 4)"]);
    run_with(source, "launch(kernel(SOURCE), 1, 1, [o, ones(1)])").fails_with(&["one type for T", "double and float"]);
    run_with(source, "kernel(SOURCE, \"k<flaot, 1>\")")
        .fails_with(&["flaot", "template <class T, int TILE> k(T* a, T* b)"]);
}

#[test]
fn template_arguments_may_name_what_no_kernel_does() {
    let source = "typedef short cell; enum Step { ONE = 1, TEN = 10 }; const int MANY = 300;
        struct Twice { __device__ int operator()(int x) { return 2 * x; } };
        __device__ int next(int x) { return x + 1; }
        template <class Op, int (*F)(int), int N, class T> __global__ void k(int* o) { *o = Op()(F(N)) + sizeof(T); }";
    let script = r#"let o = zeros(1, "i32");
        kernel("k.cu", "k<Twice, next, TEN, cell>")<<<1, 1>>>(o); print(o[0]);
        kernel("k.cu").instance("Twice", "next", "MANY", "std::array<char, 5>")<<<1, 1>>>(o); print(o[0]);"#;
    Folder::new().file("k.cu", source).run(script).prints(&["24", "607"]);
}

#[test]
fn a_specialization_is_used() {
    let source = "template <class T> __global__ void k(T* o) { *o = 1; }
        template <> __global__ void k<double>(double* o) { *o = 2; }
        template __global__ void k<float>(float*);";
    run_with(source, "launch(kernel(SOURCE), 1, 1, [o]); print(o[0]);").prints(&["2.0"]);
}

#[test]
fn overloads_are_chosen_by_the_arguments() {
    let plain = "__global__ void k(double* o) { *o = 1; } __global__ void k(double* o, int n) { *o = n; }";
    let templates = plain.replace("__global__", "template <class T> __global__").replace("double", "T");
    let script = r#"let k = kernel(SOURCE, "k"); k<<<1, 1>>>(o); print(o[0]); k<<<1, 1>>>(o, 5); print(o[0]);"#;
    for source in [plain, &templates] {
        run_with(source, script).prints(&["1.0", "5.0"]);
    }
}

#[test]
fn static_and_unnamed_scopes_have_signatures_and_symbols() {
    let source = "namespace n { static __constant__ int c[2]; }
        namespace { template <class T> __global__ void k(T* out) { *out = n::c[1]; } }";
    let script = r#"let k = kernel(SOURCE); k.set_symbol("c", [3, 4]); k<<<1, 1>>>(o); print(o[0]);"#;
    run_with(source, script).prints(&["4.0"]);
}

#[test]
fn enums_vectors_halves_and_inherited_fields_pass_by_value() {
    let source = "#include <cuda_bf16.h>
        enum class Sign : char { Minus = -1, Plus = 1 };
        struct Base { short a; };
        struct Derived : Base { int2 b; float c[2]; };
        __global__ void k(double* o, Sign s, Derived d, __nv_bfloat16 h, dim3 e) {
            *o = (int)s * (d.a + d.b.y + d.c[1] + (float)h + e.z);
        }";
    let script = "let k = kernel(SOURCE);
        k<<<1, 1>>>(o, -1, #{a: 1, b: [0, 20], c: [0, 300]}, 0.5, [1, 1, 4000]); print(o[0]);
        print(k.params.map(|p| `${p.type} ${p.name}`));";
    run_with(source, script)
        .prints(&["-4321.5", r#"["double* o", "Sign s", "Derived d", "__nv_bfloat16 h", "dim3 e"]"#]);
}

#[test]
fn structs_that_a_kernel_never_reads_still_have_their_types() {
    let source = "template <class T> struct Box { T value; };
        __global__ void plain(const float4* v, Box<short>** rows) {}
        template <class T> __global__ void boxed(Box<T>*) {}";
    let script = r#"let all = kernels(SOURCE);
        print(all.plain.params[0].dtype);
        launch(all.plain, 1, 1, [ones(4), ones([2, 2], "i16")]);
        print(all.boxed.instance("f64").params[0].dtype);"#;
    run_with(source, script).prints(&["f32", "f64"]);
}

#[test]
fn a_class_keeps_its_layout_around_the_members_of_its_host_side() {
    let source = "#include <string>\n#include <vector>\nusing namespace std;
        struct Table { string name; std::vector<float> copy; double* out; void add(float x) { copy.push_back(x); } };
        extern \"C\"__global__ void k(Table table) { *table.out = sizeof table; }";
    run_with(source, "launch(kernel(SOURCE), 1, 1, [#{out: o}]); print(o[0]);").prints(&["64.0"]);
}

#[test]
fn what_a_script_cannot_supply_is_named() {
    let source = "__global__ void read(cudaSurfaceObject_t image, float* o) { *o = surf2Dread<float>(image, 0, 0); }
        __global__ void call(float (*f)(float)) { f(1); }";
    run_with(source, "launch(kernel(SOURCE, \"read\"), 1, 1, [0, ones(1)])").fails_with(&["image", "a surface object"]);
    run_with(source, "launch(kernel(SOURCE, \"call\"), 1, 1, [0])").fails_with(&["a function pointer"]);
}

/// A C++ type, and the paths to the numbers in it.
#[derive(Clone, Debug)]
struct Shape {
    declaration: String,
    /// With a `?` for each number.
    value: String,
    paths: Vec<String>,
}

fn shape() -> impl Strategy<Value = Shape> {
    let types = ["char", "unsigned char", "short", "int", "unsigned", "long long", "float", "double"];
    let number = select(types.to_vec()).prop_map(|name| Shape {
        declaration: name.into(),
        value: "?".into(),
        paths: vec![String::new()],
    });
    number.prop_recursive(3, 10, 4, |inner| {
        (prop::collection::vec(inner, 1..4), select(&["", "", "alignas(16)"][..])).prop_map(|(fields, alignment)| {
            let numbered = || fields.iter().enumerate();
            let members: String = numbered().map(|(n, field)| format!("{} f{n}; ", field.declaration)).collect();
            let values: Vec<_> = numbered().map(|(n, field)| format!("f{n}: {}", field.value)).collect();
            let paths =
                numbered().flat_map(|(n, field)| field.paths.iter().map(move |path| format!(".f{n}{path}"))).collect();
            Shape {
                declaration: format!("struct {alignment} {{ {members}}}"),
                value: format!("#{{{}}}", values.join(", ")),
                paths,
            }
        })
    })
}

#[test]
fn every_field_of_random_structs_arrives() {
    let mut runner = TestRunner::deterministic();
    let (mut source, mut script) = (String::new(), String::from("let all = kernels(SOURCE);\n"));
    for n in 0..40 {
        let Shape { declaration, value, paths } = shape().new_tree(&mut runner).unwrap().current();
        let checks: Vec<_> = paths.iter().zip(1..).map(|(path, number)| format!("x{path} == {number}")).collect();
        let body = format!("*o += {} && after == 9;", checks.join(" && "));
        source.push_str(&format!(
            "typedef {declaration} T{n};\n__global__ void k{n}(double* o, char, T{n} x, short after) {{ {body} }}\n"
        ));
        let value = (1..=paths.len()).fold(value, |value, number| value.replacen('?', &number.to_string(), 1));
        script.push_str(&format!("launch(all.k{n}, 1, 1, [o, 0, {value}, 9]);\n"));
    }
    run_with(&source, &format!("{script}print(o[0]);")).prints(&["40.0"]);
}
