// Causal flash attention over [heads, n, 64] halves. The grid is [cdiv(n, 64), heads], and a block has 128 threads.
#include "tiles.cuh"

constexpr int ROWS = 64, THREADS = 128, TILE_BYTES = ROWS * ROW_BYTES;

__global__ void __launch_bounds__(THREADS) attention(half* out, const half* q, const half* k, const half* v, int n) {
    // The queries, then two stages of keys and values.
    __shared__ __align__(128) char tiles[5 * TILE_BYTES];
    unsigned queries = __cvta_generic_to_shared(tiles);
    int warp = threadIdx.x / 32, lane = threadIdx.x % 32, top = blockIdx.x * ROWS;
    size_t head = (size_t)blockIdx.y * n * WIDTH;
    auto keys = [&](int step) { return queries + (1 + step % 2 * 2) * TILE_BYTES; };
    auto fetch_step = [&](int step) {
        fetch<ROWS, THREADS>(keys(step), k + head, step * ROWS, n, WIDTH);
        fetch<ROWS, THREADS>(keys(step) + TILE_BYTES, v + head, step * ROWS, n, WIDTH);
        commit();
    };
    fetch<ROWS, THREADS>(queries, q + head, top, n, WIDTH);
    fetch_step(0);

    float sums[8][4] = {}, most[2] = {-1e30f, -1e30f}, total[2] = {};
    int row = top + warp * 16 + lane / 4;
    for (int step = 0; step <= blockIdx.x; step++) {
        await<0>();
        __syncthreads();
        if (step < blockIdx.x) fetch_step(step + 1);
        float scores[8][4] = {};
        unsigned a[4], b[4];
#pragma unroll
        for (int d = 0; d < 4; d++) {
            load_matrices(a, place(queries, warp * 16 + lane % 16, 2 * d + lane / 16));
#pragma unroll
            for (int j = 0; j < 4; j++) {
                load_matrices(b, place(keys(step), j * 16 + lane / 16 * 8 + lane % 8, 2 * d + lane / 8 % 2));
                multiply(scores[2 * j], a, b[0], b[1]);
                multiply(scores[2 * j + 1], a, b[2], b[3]);
            }
        }
#pragma unroll
        for (int h = 0; h < 2; h++) {
            float peak = most[h];
#pragma unroll
            for (int j = 0; j < 16; j++) {
                float& score = scores[j / 2][2 * h + j % 2];
                score = step * ROWS + j / 2 * 8 + lane % 4 * 2 + j % 2 <= row + 8 * h ? score / 8 : -1e30f;
                peak = fmaxf(peak, score);
            }
            for (int other = 1; other < 4; other *= 2) peak = fmaxf(peak, __shfl_xor_sync(~0u, peak, other));
            float fade = __expf(most[h] - peak);
            most[h] = peak, total[h] *= fade;
#pragma unroll
            for (int j = 0; j < 16; j++) {
                float& score = scores[j / 2][2 * h + j % 2];
                total[h] += score = __expf(score - peak);
                sums[j / 2][2 * h + j % 2] *= fade;
            }
        }
#pragma unroll
        for (int j = 0; j < 4; j++) {
#pragma unroll
            for (int i = 0; i < 4; i++) {
                a[i] = bits(__floats2half2_rn(scores[2 * j + i / 2][i % 2 * 2], scores[2 * j + i / 2][i % 2 * 2 + 1]));
            }
#pragma unroll
            for (int d = 0; d < 4; d++) {
                load_transposed(b, place(keys(step) + TILE_BYTES, j * 16 + lane % 16, 2 * d + lane / 16));
                multiply(sums[2 * d], a, b[0], b[1]);
                multiply(sums[2 * d + 1], a, b[2], b[3]);
            }
        }
    }
#pragma unroll
    for (int h = 0; h < 2; h++) {
        for (int other = 1; other < 4; other *= 2) total[h] += __shfl_xor_sync(~0u, total[h], other);
        if (row + 8 * h >= n) continue;
        half2* to = (half2*)(out + head + (row + 8 * h) * WIDTH) + lane % 4;
#pragma unroll
        for (int d = 0; d < 8; d++) to[4 * d] = __floats2half2_rn(sums[d][2 * h] / total[h], sums[d][2 * h + 1] / total[h]);
    }
}
