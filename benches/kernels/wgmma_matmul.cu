// c = a bᵀ, for a of [m, k] and b of [n, k] halves, on Hopper. n is a multiple of 128 and k of 64.
// The grid is [n / 128, cdiv(m, 128)], and a block has 256 threads and 97 KiB of dynamic shared memory.
#include "tiles.cuh"

constexpr int SIDE = 128, THREADS = 256, STAGES = 3, TILE_BYTES = SIDE * ROW_BYTES;

// Rows of 128 bytes, swizzled, in groups of eight.
__device__ unsigned long long describe(unsigned tile) {
    return (tile & 0x3FFFF) >> 4 | 1ull << 16 | 64ull << 32 | 1ull << 62;
}

#define FOUR(at) "+f"(c[at]), "+f"(c[at + 1]), "+f"(c[at + 2]), "+f"(c[at + 3])
#define SIXTEEN(at) FOUR(at), FOUR(at + 4), FOUR(at + 8), FOUR(at + 12)

__device__ void multiply_async(float (&c)[64], unsigned a, unsigned b) {
    asm volatile("wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16 "
                 "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, "
                 "%21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33, %34, %35, %36, %37, %38, %39, "
                 "%40, %41, %42, %43, %44, %45, %46, %47, %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, "
                 "%59, %60, %61, %62, %63}, "
                 "%64, %65, 1, 1, 1, 0, 0;"
                 : SIXTEEN(0), SIXTEEN(16), SIXTEEN(32), SIXTEEN(48) : "l"(describe(a)), "l"(describe(b)));
}

__global__ void __launch_bounds__(THREADS) wgmma_matmul(half* c, const half* a, const half* b, int m, int n, int k) {
    extern __shared__ char memory[];
    unsigned tiles = ((unsigned)__cvta_generic_to_shared(memory) + 1023) & ~1023u;
    int top = blockIdx.y * SIDE, left = blockIdx.x * SIDE, steps = k / WIDTH;
    auto fetch_step = [&](int step, int stage) {
        if (step < steps) {
            fetch<SIDE, THREADS>(tiles + 2 * stage * TILE_BYTES, a + step * WIDTH, top, m, k);
            fetch<SIDE, THREADS>(tiles + (2 * stage + 1) * TILE_BYTES, b + step * WIDTH, left, n, k);
        }
        commit();
    };
    for (int step = 0; step < STAGES - 1; step++) fetch_step(step, step);

    float sums[64] = {};
    for (int step = 0, stage = 0, spare = STAGES - 1; step < steps; step++) {
        await<STAGES - 2>();
        asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
        __syncthreads();
        unsigned a_tile = tiles + 2 * stage * TILE_BYTES, b_tile = a_tile + TILE_BYTES;
        asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
        for (int d = 0; d < 4; d++) multiply_async(sums, a_tile + threadIdx.x / 128 * 64 * ROW_BYTES + d * 32, b_tile + d * 32);
        asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
        fetch_step(step + STAGES - 1, spare);
        asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
        spare = stage;
        if (++stage == STAGES) stage = 0;
    }
    int lane = threadIdx.x % 32;
#pragma unroll
    for (int i = 0; i < 32; i++) {
        int row = top + threadIdx.x / 32 * 16 + i % 2 * 8 + lane / 4, column = left + i / 2 * 8 + lane % 4 * 2;
        if (row < m) *(half2*)&c[(size_t)row * n + column] = __floats2half2_rn(sums[2 * i], sums[2 * i + 1]);
    }
}
