//! C++ that nvcc takes, and NVRTC alone would not.

use crate::support::run;

#[test]
fn mathematics_takes_integers_and_mixed_types() {
    run(r#"
        let k = kernel(`#include <cmath>
            __global__ void k(double* x, int n, float f) {
                static_assert(sizeof(sqrt(f)) == 4 && sizeof(fmax(f, f)) == 4 && sizeof(fmax(f, 0)) == 8, "");
                double all[] = {pow(2, n), std::pow(f, 2.0), pow(f, 2u), sqrt(n * 3), floor(n), fmax(f, 0.0), fmod(7, f),
                                fma(f, 2, 1.0), ldexp(n, 2), double(lround(n)), double(isnan(n)), hypot(n, 4L), log2(8)};
                for (double value : all) *x++ = value;
            }`);
        let x = zeros(13, "f64");
        k<<<1, 1>>>(x, 3, 2);
        assert_close(x, [8, 4, 4, 3, 3, 2, 1, 5, 12, 3, 0, 5, 3]);
        kernel("__device__ int log2(int n) { return 77; } __global__ void k(double* x) { *x = log2(4); }")<<<1, 1>>>(x);
        print(x[0]);"#)
    .prints(&["77.0"]);
}

#[test]
fn lambdas_may_be_marked_for_the_device() {
    run(r#"
        let x = ones(1);
        kernel(`#define BOTH __host__ __device__
            #define LAMBDA [=] __device__
            __global__ void k(float* x) {
                auto twice = [&] __device__ (float v) { return v * 2; };
                auto next = [] BOTH (float v) { return v + 1; };
                *x = twice(next(LAMBDA { return *x; }()));
            }`)<<<1, 1>>>(x);
        print(x[0]);"#)
    .prints(&["4.0"]);
}

#[test]
fn default_arguments_may_be_left_out() {
    run(r#"
        let all = kernels(`#define TEN 10
            namespace n {
                constexpr int BASE = 3;
                enum Mode { A, B };
                __global__ void plain(float* x, int by = TEN, float f = BASE / 2.0f, Mode m = B, float* p = nullptr) {
                    *x = by + f + m + (p ? *p : 0);
                }
            }
            template <class T> __global__ void generic(T* x, T v = T(sizeof(T)), int = 0) { *x = v; }
            __global__ void announced(float* x, dim3 d = dim3(2, 4));
            __global__ void announced(float* x, dim3 d) { *x = d.y * d.z; }`);
        let x = zeros(1);
        for arguments in [[], [20], [20, 0, 0, gpu([5.0])]] { launch(all.plain, 1, 1, [x] + arguments); print(x[0]); }
        all.announced<<<1, 1>>>(x); print(x[0]);
        let y = zeros(1, "f64");
        all.generic<<<1, 1>>>(y); print(y[0]);
        all.plain<<<1, 1>>>();"#)
    .fails_with(&["takes 1 to 5 arguments, but got 0", "add x\n"])
    .stdout_is(&["12.5", "22.5", "25.0", "4.0", "8.0"]);
}

#[test]
fn a_template_after_a_broken_kernel_works() {
    run(r#"
        for broken in ["__global__ void other(no::Such* x) {}", "template <class T> __global__ void other(Such<T> x) {}"] {
            let x = zeros(1);
            kernel(broken + "\ntemplate <class T> __global__ void mine(T* x) { *x = 1; }", "mine")<<<1, 1>>>(x);
            print(x[0]);
        }"#)
    .prints(&["1.0", "1.0"]);
}

#[test]
fn gccs_extensions_and_idle_marks_are_taken() {
    run(r#"
        let k = kernel(`template <class T> __host__ __device__ static constexpr T seven = 7;
            template <class T> __device__ struct __attribute__((aligned(8))) Box { T x; };
            struct Pair { int a, b; };
            __device__ struct Pair pair{4, 5};
            __global__ void k(__int64_t* o, unsigned x) {
                static_assert(__builtin_clz(40) == 26 && __builtin_ctzll(40) == 3 && __builtin_popcount(40) == 2);
                constexpr float lowest = -__builtin_huge_valf();
            #if __CUDA_ARCH__ >= 900
                cudaGridDependencySynchronize();
                cudaTriggerProgrammaticLaunchCompletion();
            #endif
                __asm__ __volatile__("add.u32 %0, %0, 1;" : "+r"(x));
                int all[] = {__builtin_clzll(x), __builtin_ctz(x), __builtin_popcountll(x), isinf(lowest), Box<int>{seven<int>}.x};
                for (int value : all) *o++ = value;
            }`);
        let o = zeros(5, "i64");
        k<<<1, 1>>>(o, 39);
        print(o.to_array(), k.symbol("pair").b);"#)
    .prints(&["[58, 3, 2, 1, 7] 5"]);
}

#[test]
fn each_branch_may_end_the_same_namespace_or_function() {
    let source = "namespace n {
        #if __CUDA_ARCH__ < OLDEST
        template <class T> __global__ void k(T* x) { *x = 1; }
        }
        void host() {}
        #else
        __device__ int two() {
        #if __CUDA_ARCH__ < 100
            return 0; }
        #else
            return 2; }
        #endif
        template <class T> __global__ void k(T* x) { *x = two(); }
        }
        #endif";
    run(&format!(
        "let x = zeros(1);
        for oldest in [9999, 100] {{ kernel(`{source}`, #{{define: #{{OLDEST: oldest}}}})<<<1, 1>>>(x); print(x[0]); }}"
    ))
    .prints(&["1.0", "2.0"]);
}

#[test]
fn enable_if_chooses_among_templates_but_an_error_in_one_is_shown() {
    run(r#"
        let k = kernel(`template <class T, int N> __global__ std::enable_if_t<(N > 0)> k(T* x) { *x = N % T(5); }
            template <class T, int N> __global__ std::enable_if_t<N == 0> k(T* x) { *x = -1; }`);
        let x = zeros(1, "i32");
        for n in [8, 0] { k.instance("int", n)<<<1, 1>>>(x); print(x[0], ".entry" in k.instance("int", n).ptx); }
        try { k.instance("float", 8)<<<1, 1>>>(zeros(1)); } catch (e) { print("N % T(5)" in e.message); }
        try { k.instance("int", -1)<<<1, 1>>>(x); } catch (e) { print(e.kind); }"#)
    .prints(&["3 true", "-1 true", "true", "compile"]);
}

#[test]
fn a_constexpr_member_may_be_meant_for_the_host() {
    let result = run(r#"
        let all = kernels(`struct Format {
                int bits;
                double measured() const { return std::stod("1"); }
                constexpr std::variant<int, double> raw() const { if (bits) return bits; return measured(); }
                constexpr auto largest() const { return raw(); }
                constexpr int bytes() const { return bits / 8; }
            };
            __global__ void k(int* o) { *o = Format{32}.bytes(); }
            __global__ void needy(int* o) { *o = Format{*o}.largest().index(); }`);
        let o = zeros(1, "i32");
        launch(all.k, 1, 1, [o]);
        print(o[0], all.keys());"#);
    result.prints(&["4 [\"k\", \"needy\"]"]).stderr_has(&["needy does not compile", "measured"]);
}
