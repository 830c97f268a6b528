// c[i] = a[i] x b[i], for integers and for devices without cuBLAS. The types are T, Total for sums, and Product.
// A block makes a SIDE x SIDE tile of c from slabs of a and b in shared memory, and a thread PATCH x PATCH of that.

enum : int { THREADS = 256, PATCH = 4, SIDE = 16 * PATCH, DEPTH = 16 };

// The outer axis is a's rows or b's columns. The inner one is summed over.
struct Factor {
    const T* data;
    i64 batch_stride, outer_stride, inner_stride;
};

typedef Total Slab[DEPTH][SIDE + PATCH];

// Neighbouring threads follow the axis that is dense in memory. Past the edges the slab is zero.
DEVICE void fetch(Slab& slab, Factor factor, u64 batch, u64 outer, u64 outers, u64 inner, u64 inners) {
#pragma unroll
    for (int k = 0; k < SIDE * DEPTH / THREADS; k++) {
        const u32 at = k * THREADS + threadIdx.x;
        const u32 o = factor.inner_stride == 1 ? at / DEPTH : at % SIDE;
        const u32 i = factor.inner_stride == 1 ? at % DEPTH : at / SIDE;
        const i64 offset =
            batch * factor.batch_stride + (outer + o) * factor.outer_stride + (inner + i) * factor.inner_stride;
        slab[i][o] = outer + o < outers && inner + i < inners ? Total(wide(factor.data[offset])) : Total(0);
    }
}

DEVICE f32 multiply_add(f32 a, f32 b, f32 c) { return fmaf(a, b, c); }
DEVICE f64 multiply_add(f64 a, f64 b, f64 c) { return fma(a, b, c); }
template <class Integer> DEVICE Integer multiply_add(Integer a, Integer b, Integer c) { return a * b + c; }

extern "C" __global__ void __launch_bounds__(THREADS)
array_matmul(Factor a, Factor b, Product* c, u64 m, u64 n, u64 k) {
    __shared__ __align__(16) Slab of_a, of_b;
    const u32 across = (n + SIDE - 1) / SIDE, down = (m + SIDE - 1) / SIDE;
    const u64 batch = blockIdx.x / across / down;
    const u64 top = u64(blockIdx.x / across % down) * SIDE, left = u64(blockIdx.x % across) * SIDE;
    const u32 row = threadIdx.x / 16 * PATCH, column = threadIdx.x % 16 * PATCH;

    Total sums[PATCH][PATCH] = {};
#pragma unroll 1
    for (u64 inner = 0; inner < k; inner += DEPTH) {
        fetch(of_a, a, batch, top, m, inner, k);
        fetch(of_b, b, batch, left, n, inner, k);
        __syncthreads();
#pragma unroll 4
        for (int i = 0; i < DEPTH; i++) {
#pragma unroll
            for (int y = 0; y < PATCH; y++) {
#pragma unroll
                for (int x = 0; x < PATCH; x++)
                    sums[y][x] = multiply_add(of_a[i][row + y], of_b[i][column + x], sums[y][x]);
            }
        }
        __syncthreads();
    }
#pragma unroll
    for (int y = 0; y < PATCH; y++) {
#pragma unroll
        for (int x = 0; x < PATCH; x++)
            if (top + row + y < m && left + column + x < n)
                c[(batch * m + top + row + y) * n + left + column + x] = Product(sums[y][x]);
    }
}
