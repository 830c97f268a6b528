//! 8-bit floats, and products of another type than their factors.

use crate::support::run;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

#[test]
fn conversions_agree_with_cudas_and_the_hosts() {
    run(r#"
        let k = kernel(`#include <cuda_fp8.h>
            template <class T> __global__ void k(T* narrowed, const float* x, bool is_e4m3) {
                const int i = blockIdx.x * blockDim.x + threadIdx.x;
                narrowed[i].__x = is_e4m3 ? T(x[i]).__x : __nv_cvt_float_to_fp8(x[i], __NV_NOSAT, __NV_E5M2);
            }`);
        // Every tie is a bf16, so these are all the ties, and their neighbours.
        let ties = arange(1 << 16).astype("u32") << 16;
        let x = concat([ties, ties + 1, ties - 1]).view("f32");
        for dtype in ["f8e4m3", "f8e5m2"] {
            let want = empty(x.size, dtype);
            k<<<x.size / 256, 256>>>(want, x, dtype == "f8e4m3");
            assert_eq(where(isnan(x), 0, x.astype(dtype).view("u8")), where(isnan(x), 0, want.view("u8")), dtype);
            assert_eq(isnan(x.astype(dtype)), isnan(x));
            let every = arange(256).astype("u8").view(dtype);
            assert_eq(every.astype("f64"), gpu(every.to_array(), "f64"));
            assert_eq(gpu(every.to_array(), dtype), every);
            assert_eq([sort(every).astype("f32"), argsort(every)], [sort(every.astype("f32")), argsort(every.astype("f32"))]);
        }
        assert_eq(gpu([1.0625, 1.0625000001], "f64").astype("f8e4m3"), [1, 1.125]);
    "#)
    .succeeds();
}

#[test]
fn they_are_stored_and_moved_but_computed_in_f32() {
    run(r#"
        let x = gpu([448, -0.3, 2], "float8_e4m3fn");
        print(x, x * 1000, sum(x.reshape([3, 1]) [[[0, 0]]], 0), empty(1, "f8e5m2"));
        print([x.copy(), concat([x, x]), where(x > 0, x, 0), pad(x, 1), x[[[2, 0]]], max(x, 0), topk(x, 1).values].map(|a| a.dtype).distinct());
        print([x + x, exp(x), softmax(x), cumsum(x), mean(x, 0), matmul(x, eye(3, 3, "f8e4m3")), elementwise("a + a", #{a: x})].map(|a| a.dtype).distinct());
        x *= 2;
        x[1] = 0.1;
        assert_eq(x, [448, 0.1015625, 4]);
        assert(max(rand(999, "f8e4m3")) < 1 && max(rand(999, "f8e5m2")) < 1 && max(randn(999, "f8e5m2")) > 1);
        for work in [|| gpu([500], "f8e4m3"), || gpu([inf], "f8e4m3"), || gpu([1e5], "f8e5m2"), || save("x.npy", x), || texture(x)] {
            try { work.call(); } catch (e) { print(e.kind); }
        }
        fn distinct() { this.dedup(); this }
    "#)
    .stdout_has(&["[448.0, -0.3125, 2.0]  f8e4m3[3]", "[448000.0, -312.5, 2000.0]", "[896.0]", "[?]"])
    .stdout_has(&["[\"f8e4m3\"]\n[\"f32\"]\ndtype\ndtype\ndtype\ndtype\ndtype\n"]);
}

#[test]
fn a_pointer_that_carries_bits_asks_for_a_view() {
    run(r#"
        fn advice(pointee, given) {
            let k = kernel(`#include <cuda_fp8.h>${"\n"}__global__ void k(${pointee}* x) {}`);
            let found = "fits";
            try { k<<<1, 1>>>(zeros(16, given)); } catch (e) { found = [".view(", ".astype("].filter(|it| it in e.message); }
            `${found}`
        }
        for pair in [["uint8_t", "f8e4m3"], ["uint4", "f16"], ["float4", "bf16"], ["uint32_t", "bf16"], ["half", "u16"], ["int4", "i8"]] {
            assert_eq(advice(pair[0], pair[1]), `[".view("]`, pair[0]);
        }
        for pair in [["int", "f32"], ["float", "f16"], ["half", "f32"], ["__nv_fp8_e4m3", "f8e5m2"], ["float4", "i32"]] {
            assert_eq(advice(pair[0], pair[1]), `[".astype("]`, pair[0]);
        }
        for pair in [["__nv_fp8_e4m3", "u8"], ["__nv_fp8x4_e5m2", "f8e5m2"], ["__nv_fp8x4_e5m2", "u32"]] {
            assert_eq(advice(pair[0], pair[1]), "fits", pair[0]);
        }
    "#)
    .succeeds();
}

const TYPES: [(&str, &str); 8] = [
    ("f16", "f32"),
    ("bf16", "f32"),
    ("f16", "bf16"),
    ("f8e4m3", "f32"),
    ("f8e5m2", "bf16"),
    ("f32", "f64"),
    ("i8", "i32"),
    ("i8", "f16"),
];

proptest! {
    #![proptest_config(ProptestConfig { cases: 4, rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_product_is_rounded_once_to_its_type(m in 1..4usize, k in 20..70usize, n in 1..70usize) {
        run(&format!(
            "for pair in {:?} {{
                let a = randint(-9, 100, [2, {m}, {k}]).astype(pair[0]);
                let b = randint(-9, 10, [{n}, {k}]).astype(pair[0]).T;
                let product = matmul(a, b, pair[1]);
                assert_eq(product.dtype, pair[1]);
                assert_eq(product, matmul(a.astype(\"i64\"), b.astype(\"i64\")).astype(pair[1]), `${{pair}}`);
            }}",
            TYPES.map(<[&str; 2]>::from)
        ))
        .succeeds();
    }
}
