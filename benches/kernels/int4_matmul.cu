// c = a wᵀ, for a of [m, k] halves and w of [n, k] weights, each (nibble - 8) × its row's scale, the low nibble first.
// n is a multiple of 128 and k of 64. The grid is [n / 128, cdiv(m, 64)], and a block has 128 threads.
#include "tiles.cuh"

constexpr int ROWS = 64, COLUMNS = 128, THREADS = 128, STAGES = 3;

__device__ unsigned unpack(unsigned word, int byte) {
    unsigned nibbles = word >> 8 * byte;
    // 0x6400 is 1024, from where halves count in ones.
    unsigned pair = (nibbles & 0xF) | (nibbles & 0xF0) << 12 | 0x64006400;
    return bits(__hsub2(*(half2*)&pair, __float2half2_rn(1032)));
}

__global__ void __launch_bounds__(THREADS)
int4_matmul(half* c, const half* a, const unsigned char* w, const float* scales, int m, int n, int k) {
    __shared__ __align__(128) char a_tiles[STAGES][ROWS * ROW_BYTES];
    __shared__ __align__(16) uint2 w_tiles[STAGES][COLUMNS][4];
    int warp = threadIdx.x / 32, lane = threadIdx.x % 32, steps = k / WIDTH;
    int top = blockIdx.y * ROWS, left = blockIdx.x * COLUMNS;
    auto fetch_step = [&](int step) {
        if (step < steps) {
            fetch<ROWS, THREADS>(__cvta_generic_to_shared(a_tiles[step % STAGES]), a + step * WIDTH, top, m, k);
            for (int at = threadIdx.x; at < 2 * COLUMNS; at += THREADS) {
                unsigned to = __cvta_generic_to_shared(&w_tiles[step % STAGES][at / 2][at % 2 * 2]);
                copy_async(to, w + (size_t)(left + at / 2) * (k / 2) + step * 32 + at % 2 * 16);
            }
        }
        commit();
    };
    for (int step = 0; step < STAGES - 1; step++) fetch_step(step);

    float sums[4][4][4] = {};
    for (int step = 0; step < steps; step++) {
        await<STAGES - 2>();
        __syncthreads();
        fetch_step(step + STAGES - 1);
        unsigned tile = __cvta_generic_to_shared(a_tiles[step % STAGES]), fragments[4][4];
#pragma unroll
        for (int d = 0; d < 4; d++) {
#pragma unroll
            for (int i = 0; i < 4; i++) load_matrices(fragments[i], place(tile, i * 16 + lane % 16, 2 * d + lane / 16));
#pragma unroll
            for (int j = 0; j < 4; j++) {
                uint2 words = w_tiles[step % STAGES][warp * 32 + j * 8 + lane / 4][d];
                unsigned b0 = unpack(words.x, lane % 4), b1 = unpack(words.y, lane % 4);
#pragma unroll
                for (int i = 0; i < 4; i++) multiply(sums[i][j], fragments[i], b0, b1);
            }
        }
    }
#pragma unroll
    for (int j = 0; j < 4; j++) {
        int column = left + warp * 32 + j * 8 + lane % 4 * 2;
#pragma unroll
        for (int i = 0; i < 8; i++) {
            int row = top + i * 8 + lane / 4;
            const float* pair = sums[i / 2][j] + i % 2 * 2;
            half2 scaled = __floats2half2_rn(pair[0] * scales[column], pair[1] * scales[column + 1]);
            if (row < m) *(half2*)&c[(size_t)row * n + column] = scaled;
        }
    }
}
