//! Sources that use PyTorch, CUTLASS or Thrust.

use crate::support::{Folder, Run, project_path, repl, run};

/// Runs a script in which `all` holds the kernels of a fixture.
fn with_kernels(name: &str, script: &str) -> Run {
    run(&format!("let all = kernels({:?});\n{script}", project_path(&format!("tests/fixtures/libraries/{name}"))))
}

#[test]
fn pytorchs_floats_compute_and_convert_as_its_own() {
    with_kernels(
        "pytorch.cu",
        r#"
        for dtype in ["f16", "bf16", "f8e4m3", "f8e5m2"] {
            let x = ones(6, dtype);
            launch(all.arithmetic, 1, 1, [x]);
            print(x.to_array().map(|v| if abs(v) > 1e6 && abs(v) < inf { log(abs(v), 2.0).round() } else { v }));
        }
        let both = empty([5, 2]);
        launch(all.formats, 1, 5, [both, [1.0, -0.0, -240.0, 250.0, 1e5]]);
        assert_eq(both, [[1, 1], [0, 0], [-240, -256], [nan, 256], [nan, nan]]);
    "#,
    )
    .prints(&[
        "[1.25, 65504.0, -65504.0, 6.103515625e-5, 0.0009765625, -inf]",
        "[1.25, 128.0, 128.0, 1.1754943508222875e-38, 0.0078125, -inf]",
        "[1.25, 448.0, -448.0, 0.015625, 0.125, -448.0]",
        "[1.25, 57344.0, -57344.0, 6.103515625e-5, 0.25, -inf]",
    ]);
}

#[test]
fn pytorchs_atomics_and_reductions_take_every_type() {
    let result = with_kernels(
        "pytorch.cu",
        r#"
        for dtype in ["f16", "bf16", "f64", "u8", "i16", "i64"] {
            let x = full(6, 2, dtype);
            launch(all.atomics, 1, 32, [x]);
            assert_eq(x, [34, 66, 31, 0, 18, 34], dtype);
        }
        for dtype in ["f16", "f32"] {
            let out = empty(3, dtype);
            launch(all.totals, 1, 64, [out, (arange(100) % 7).astype(dtype), 100]);
            assert_eq(out, [295, 11, 3], dtype);
        }
    "#,
    );
    assert!(!result.succeeds().stderr.contains("warning"), "{}", result.stderr);
}

#[test]
fn an_accessor_takes_a_view_where_it_lies() {
    with_kernels(
        "pytorch.cu",
        r#"
        let x = arange(60).astype("bf16").reshape([5, 4, 3]);
        for view in [x[1..4], x.T.every(-1, 1)[[.., .., 1..3]], x[[..1, .., ..]].broadcast_to([3, 4, 3])] {
            let whole = ones([8, 3], "bf16");
            launch(all.add_rows, 3, 4, [whole.every(2).T, view]);
            assert_eq(whole.every(2).T, sum(view, 2) + 1);
            assert_eq(whole[1..].every(2), 1);
        }
        let flat = empty(60);
        launch(all.gather, 1, 60, [flat, x.astype("f32").T]);
        assert_eq(flat, x.T.flatten());
        for arguments in [[x, x], [x[0].astype("f16"), x], [2, x]] {
            try { launch(all.add_rows, 1, 1, arguments); } catch (e) { print(e.message.split("\n")[0]); }
        }
        try { launch(all.add_rows, 6, 4, [zeros([5, 4], "bf16"), x]); synchronize(); } catch (e) { print(e.kind); }
    "#,
    )
    .prints(&[
        "out takes an array of 2 axes, but got the shape [5, 4, 3]",
        "add_rows needs one type for scalar_t, but got c10::Half and c10::BFloat16",
        "out takes an array of 2 axes, but got the number 2",
        "out_of_bounds",
    ]);
}

#[test]
fn pytorchs_folders_are_passed_over_and_an_extensions_own_names_stand() {
    let source = "#include <torch/extension.h>
        #include <pybind11/pybind11.h>
        #include \"torch/own.h\"
        #define CUDA_KERNEL_LOOP(i, n) for (int i = 1; i < (n); i++)
        template <class T> __device__ T gpuAtomicAdd(T* to, T value) { return atomicAdd(to, OWN * value); }
        __global__ void k(float* x, at::Half by) { CUDA_KERNEL_LOOP(i, 3) gpuAtomicAdd(x, float(by)); }";
    let folder = Folder::new().file("k.cu", source).file("mine/torch/own.h", "#define OWN 10");
    let broken = "#error the host's\n__global__ void theirs() {}";
    let folder = folder.file("site/torch/extension.h", broken).file("site/pybind11/pybind11.h", broken);
    let script = r#"let x = zeros(1);
        let flags = ["-isystem", "site", "-D__CUDA_NO_HALF_OPERATORS__", "-D__CUDA_NO_HALF_CONVERSIONS__", "--threads", "4"];
        launch(kernel("k.cu", #{include: ["mine"], flags: flags}), 1, 1, [x, 1.5]); print(x[0]);"#;
    folder.run(script).prints(&["30.0"]);
}

#[test]
fn a_template_that_refuses_pytorchs_floats_gets_cudas() {
    run(r#"
        let all = kernels(`#include <torch/extension.h>
            template <class T> struct Pair;
            template <> struct Pair<half> { using type = half2; };
            template <class T> __global__ void picky(T* x) { *x = float(sizeof(typename Pair<T>::type)); }
            template <class T> __global__ void either(T* x) { *x = float(std::is_same_v<T, at::Half>); }
            __global__ void sure(int n) { CUDA_KERNEL_ASSERT(n > 0); }`, #{define: #{NDEBUG: 1}});
        let x = zeros(1, "f16");
        for k in [all.picky, all.either, all.either.instance("half")] { launch(k, 1, 1, [x]); print(x[0]); }
        try { all.picky.instance("c10::Half"); } catch (e) { print(e.kind); }
        try { launch(all.sure, 1, 1, [0]); synchronize(); } catch (e) { print(e.kind, "n > 0" in e.message); }
    "#)
    .prints(&["4.0", "1.0", "0.0", "compile", "device_assert true"]);
}

#[test]
fn a_name_that_pytorchs_stand_ins_lack_is_explained() {
    run("kernel(`#include <ATen/ATen.h>\n__global__ void k(float* x) { *x = at::native::calc_erfinv(*x); }`)")
        .fails_with(&["calc_erfinv", "PyTorch's own headers are not read"]);
}

#[test]
fn thrusts_algorithms_run_in_a_thread() {
    let result = with_kernels(
        "thrust.cu",
        r#"
        launch(all.reading, 1, 1, []);
        launch(all.writing, 1, 1, []);
        for length in [1, 2, 3, 7, 16, 33, 150] {
            let keys = randint(0, length / 2 + 2, [32, length]).compute();
            let sorted = keys.copy();
            let places = empty([32, length], "i32");
            launch(all.order, 1, 32, [sorted, places, length]);
            assert_eq([sorted, places], [sort(keys), argsort(keys)]);
        }
    "#,
    );
    assert!(!result.succeeds().stderr.contains("warning"), "{}", result.stderr);
}

#[test]
fn entries_may_use_pytorchs_macros() {
    repl(
        "#include <torch/extension.h>
        C10_DEVICE inline float twice(float x) { return 2 * x; }
        template <class T> __global__ void k(T* x) { *x = twice(*x) + sizeof(at::acc_type<T, true>); }
        let x = ones(1, \"f16\"); k<<<1, 1>>>(x); print(`got ${x[0]}`);\n",
    )
    .succeeds()
    .stdout_has(&["got 6.0"]);
}

#[test]
fn a_matmul_in_cute_runs() {
    with_kernels(
        "cute.cu",
        r#"
        let a = randint(-3, 4, [64, 32], "i8").astype("f16");
        let b = randint(-3, 4, [32, 32], "i8").astype("f16");
        let c = empty([64, 32]);
        launch(all.product, [2, 1], 128, [c, a, b, 64, 32, 32]);
        assert_eq(c, matmul(a, b.T, "f32"));
        try { launch(all.product, 1, 128, [c, c, b, 64, 32, 32]); } catch (e) { print(e.message.split("\n")[0]); }
    "#,
    )
    .prints(&["a takes an array of f16, but got an array of f32"]);
}

#[test]
fn the_users_own_cutlass_is_taken_as_it_is_and_followed() {
    let header = |value: u32| {
        format!("#pragma once\nnamespace cutlass {{ constexpr int value = {value}; }}\n__global__ void theirs() {{}}")
    };
    let source = "#include <cutlass/cutlass.h>\n#include <cutlass/host.h>
        __global__ void k(int* o) { *o = cutlass::value; }
        __global__ void needy() { cutlass::on_host(); }";
    let folder = Folder::new()
        .env("RHAI_CUDA_OFFLINE", "1")
        .file("k.cu", source)
        .file("inc/cutlass/host.h", "#include <fstream>");
    let script =
        r#"let o = zeros(1, "i32"); launch(kernel("k.cu", "k", #{include: ["inc"]}), 1, 1, [o]); print(o[0]);"#;
    for value in [1, 22] {
        folder.write("inc/cutlass/cutlass.h", header(value));
        folder.run(script).prints(&[&value.to_string()]);
    }
    folder
        .run(r#"kernel("k.cu", "needy", #{include: ["inc"]})"#)
        .fails_with(&["on_host may come from cutlass/host.h", "fstream"]);
}

#[test]
fn gencode_and_the_cccl_folder_are_understood() {
    let script = r##"
        let source = "#include <cccl/cuda/std/limits>\n__global__ void k(int* o) { *o = cuda::std::numeric_limits<int>::digits; }";
        for flags in [["-gencode", "arch=compute_80,code=sm_80", "-gencode=arch=compute_90a,code=[sm_90a,compute_90a]"],
            ["--generate-code arch=compute_100a,code=sm_100a", "-Xptxas", "-v"]] {
            let k = kernel(source, #{flags: flags});
            let o = zeros(1, "i32");
            k<<<1, 1>>>(o);
            print(o[0], ".target sm_90a" in k.ptx);
        }"##;
    Folder::new().on_emulator().run(script).prints(&["31 true", "31 false"]);
}

#[test]
fn a_missing_type_is_not_blamed_on_the_specialization_for_it() {
    let result = run(r#"kernel(`using first_t = absent::First;
        using second_t = absent::Second;
        template <class T> struct Traits;
        template <> struct Traits<first_t> { enum { n = 1 }; };
        template <> struct Traits<second_t> { enum { n = 2 }; };
        __global__ void k(int* o) { *o = Traits<second_t>::n; }`)"#);
    let report = &result.fails_with(&["absent::"]).stderr;
    assert!(!report.contains("already been defined") && !report.contains("part of CUDA"), "{report}");
}
