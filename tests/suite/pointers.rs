//! What a kernel may reach and write through its pointers, whatever their types say.

use crate::support::run;

#[test]
fn a_write_through_const_is_a_write() {
    run(r#"
        let source = `
            __device__ __noinline__ void clear(const float* p) { *const_cast<float*>(p) = 0; }
            struct Pair { const float* at[2]; };
            __global__ void direct(const float* x) { ((float*)x)[threadIdx.x] = 0; }
            __global__ void called(const float* x) { clear(x + threadIdx.x); }
            __global__ void chosen(Pair p, int which) { ((float*)p.at[which])[threadIdx.x] = 0; }
            __global__ void row(const float* const* m) { ((float*)m[0])[threadIdx.x] = 0; }`;
        for debug in [false, true] {
            let all = kernels(source, #{debug: debug});
            for clear in [
                |x| launch(all.direct, 1, 4, [x]),
                |x| launch(all.called, 1, 4, [x]),
                |x| launch(all.chosen, 1, 4, [#{at: [(), x]}, 1]),
                |x| launch(all.row, 1, 4, [[x]]),
            ] {
                for x in [arange(4, "f32").compute(), (arange(8, "f32") / 2).every(2)] {
                    let squares = x.compute() * x;
                    let before = x.copy();
                    clear.call(x);
                    assert_eq([squares, before, x], [[0, 1, 4, 9], [0, 1, 2, 3], [0, 0, 0, 0]]);
                }
            }
        }
        let count = kernel("__global__ void count(const int* n) { atomicAdd((int*)n, 1); }");
        let n = zeros(1, "i32");
        bench(|| count<<<1, 1>>>(n));
        print(n[0]);
    "#)
    .prints(&["1"]);
}

#[test]
fn a_write_that_cannot_be_kept_is_an_error() {
    run(r#"
        let all = kernels(`
            __global__ void swap(int** m, int i) { int* first = m[0]; m[0] = m[i]; m[i] = first; m[0][0] += 10; }
            __global__ void bump(const int* x, int by) { *(int*)x += by; }
            __global__ void look(int* x, int* o) { *o = x[1]; }`);
        let m = arange(4).reshape([2, 2]);
        let same = gpu(7).broadcast_to([2]);
        for by in [0, 1] {
            for work in [[all.swap, m], [all.swap, [m[0], m[1]]], [all.bump, [1, 2]], [all.bump, same]] {
                try { launch(work[0], 1, 1, [work[1], by]); synchronize(); }
                catch (e) { print(by, e.kind, e.message.split("\n")[0]); }
            }
        }
        launch(all.look, 1, 1, [same, m]);
        print(m[0][0]);
    "#)
    .prints(&[
        "1 argument swap changed the row pointers of m, which an array cannot keep",
        "1 argument swap changed the row pointers of m, which an array cannot keep",
        "1 argument bump wrote to x, which is a list or a string",
        "1 argument bump wrote to x, whose elements share memory",
        "7",
    ]);
}

#[test]
fn a_pointer_reaches_its_whole_array_and_no_further() {
    run(r#"
        let put = kernel("template <class T> __global__ void put(T* x, int at) { x[at] = 9; }");
        let m = zeros([2, 3], "i32").compute();
        let before = m + 1;
        put<<<1, 1>>>(pointer(m[1], 1), -4);
        put<<<1, 1>>>(pointer(m.T[2]), m.T[2].strides[0]);
        print(m.to_array(), sum(before), pointer(pointer(m, 6), -1));
        try { pointer(m[1], 4); } catch (e) { print(e.kind); }
        for given in [pointer(m, 2), m[0], m.T] {
            try { put<<<1, 1>>>(given, 6); synchronize(); } catch (e) { eprint(e.message); }
        }
    "#)
    .prints(&["[[9, 0, 0], [0, 0, 9]] 6 a pointer to element 5 of i32[6]", "index"])
    .stderr_has(&[
        "wrote x[8], but x has 6 elements",
        "x points to its element 2",
        "part of an array: with pointer(view)",
        "strided view: pointer(view) passes it where it lies, with view.strides",
    ]);
}

#[test]
fn a_packed_view_with_its_old_stride_is_warned_of_once() {
    let result = run(r#"
        let pick = kernel("__global__ void pick(int* o, const int* x, int pitch) { *o = x[pitch]; }");
        let left = arange(24).reshape([4, 6])[[.., ..2]];
        for pitch in [2, 6, 6] { pick<<<1, 1>>>(zeros(1, "i32"), left, pitch); }
    "#);
    result.succeeds().stderr_has(&["pitch is 6, a stride of the view given for x", "pointer(view)"]);
    assert_eq!(result.stderr.matches("warning").count(), 1);
}

#[test]
fn numbers_for_8_bit_floats_are_values() {
    run(r#"
        let k = kernel(`#include <cuda_fp8.h>
            __global__ void k(int* o, const __nv_fp8_e4m3* x, __nv_fp8_e5m2 y) { o[0] = x[0].__x; o[1] = x[1].__x; o[2] = y.__x; }`);
        let bits = zeros(3, "i32");
        k<<<1, 1>>>(bits, [1.0, -448], 0.5);
        assert_eq(bits, [0x38, 0xFE, 0x38]);
        for x in [[1000.0, 1.0], ones(2)] {
            try { k<<<1, 1>>>(bits, x, 0); } catch (e) { print(e.kind, ".astype(" in e.message); }
        }
    "#)
    .prints(&["argument false", "argument true"]);
}

#[test]
fn a_variable_that_only_host_code_sets_is_named() {
    let result = run(r#"
        let all = kernels(`__constant__ float w[2]; __constant__ float unset; __constant__ float zero = 0; __device__ float bias;
            __global__ void weigh(float* o) { *o = w[1] + zero; }
            __global__ void shift(float* o) { *o += unset + bias; }
            int main() { float h[2] = {5, 6}; cudaMemcpyToSymbol(w, h, 8); cudaMemcpyToSymbol(bias, h, 4); }`);
        let o = zeros(1);
        try { launch(all.weigh, 1, 1, [o]); } catch (e) { print("set_symbol(\"w\"" in e.message); }
        all.weigh.set_symbol("w", [5, 6]);
        for k in [all.weigh, all.shift, all.shift] { launch(k, 1, 1, [o]); }
        print(o[0]);
    "#);
    result
        .prints(&["true", "6.0"])
        .stderr_has(&["reads unset, which nothing has set", "reads bias, which only host code"]);
    assert_eq!(result.stderr.matches("warning").count(), 2);
}
