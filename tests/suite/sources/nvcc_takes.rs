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
