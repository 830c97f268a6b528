// Tiles of 64 halves a row in shared memory, and the tensor cores' instructions that read them.
#pragma once
#include <cuda_fp16.h>

constexpr int WIDTH = 64, ROW_BYTES = 2 * WIDTH;

// Where a row's 16-byte chunk lies. The swizzle spreads a column over all banks.
__device__ inline unsigned place(unsigned tile, int row, int chunk) {
    return tile + row * ROW_BYTES + (chunk ^ row % 8) * 16;
}

// Copies 16 bytes in the background, or writes zeros if they are not `wanted`.
__device__ inline void copy_async(unsigned to, const void* from, bool wanted = true) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(wanted ? 16 : 0));
}

__device__ inline void commit() { asm volatile("cp.async.commit_group;"); }

template <int PENDING> __device__ void await() { asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory"); }

// Starts to load ROWS rows from `top` on. Those from `height` on become zeros.
template <int ROWS, int THREADS> __device__ void fetch(unsigned tile, const half* from, int top, int height, int pitch) {
#pragma unroll
    for (int pass = 0; pass < ROWS * 8 / THREADS; pass++) {
        int at = pass * THREADS + threadIdx.x, row = at / 8, chunk = at % 8;
        copy_async(place(tile, row, chunk), from + (size_t)(top + row) * pitch + chunk * 8, top + row < height);
    }
}

__device__ inline void load_matrices(unsigned (&to)[4], unsigned from) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) : "r"(from));
}

__device__ inline void load_transposed(unsigned (&to)[4], unsigned from) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) : "r"(from));
}

__device__ inline void multiply(float (&c)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3]) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

__device__ inline unsigned bits(half2 pair) { return *(unsigned*)&pair; }
