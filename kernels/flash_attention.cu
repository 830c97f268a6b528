// softmax(q × kᵀ / √128) × v for each head, in bf16, without ever storing the scores.
// A block takes 128 queries through the keys, and rescales its sums whenever a row's highest score rises.
#include "hopper.cuh"

constexpr int WIDTH = 128, TILE = 128, STAGES = 2;

// Two boxes side by side.
using Tile = bf16[WIDTH / ROW][TILE][ROW];

struct Shared {
    Tile q, k[STAGES], v[STAGES];
    Barrier has_q, has_k[STAGES], has_v[STAGES], empty[STAGES];
};

// The launch's dynamic shared memory.
static_assert(sizeof(Shared) <= 161 * 1024);

__device__ void load_tile(Tile& tile, const CUtensorMap& map, int row, Barrier& landed) {
    landed.arrive_expecting(sizeof(Tile));
    for (int box = 0; box < WIDTH / ROW; box++) load_box(tile[box], map, box * ROW, row, blockIdx.y, landed);
}

// Four neighbouring lanes share each row of a product.
template <class Combine> __device__ float across_row(float value, Combine combine) {
    value = combine(value, __shfl_xor_sync(~0u, value, 1));
    return combine(value, __shfl_xor_sync(~0u, value, 2));
}

// The arrays are [heads, n, 128], in boxes of [1, 128, 64]. The grid is [cdiv(n, 128), heads].
__global__ void __launch_bounds__(384, 1) flash_attention(
    bf16* out, const __grid_constant__ CUtensorMap q, const __grid_constant__ CUtensorMap k,
    const __grid_constant__ CUtensorMap v, int n, bool causal) {
    extern __shared__ __align__(1024) unsigned char bytes[];
    Shared& shared = reinterpret_cast<Shared&>(bytes);
    // The last queries see the most keys, so their blocks start first.
    int group = threadIdx.x / 128, thread = threadIdx.x % 128, own = gridDim.x - 1 - blockIdx.x;
    int steps = causal ? own + 1 : gridDim.x;
    if (threadIdx.x == 0) {
        shared.has_q.init(1);
        for (int stage = 0; stage < STAGES; stage++) {
            shared.has_k[stage].init(1);
            shared.has_v[stage].init(1);
            shared.empty[stage].init(2);
        }
        fence_proxy();
    }
    __syncthreads();

    if (group == 2) {
        asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
        if (thread == 0) {
            load_tile(shared.q, q, own * TILE, shared.has_q);
            for (int step = 0; step < steps; step++) {
                int stage = step % STAGES;
                shared.empty[stage].wait(step / STAGES - 1);
                load_tile(shared.k[stage], k, step * TILE, shared.has_k[stage]);
                load_tile(shared.v[stage], v, step * TILE, shared.has_v[stage]);
            }
        }
    } else {
        asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
        // Element i of a product lies in row `query + 8 * (i / 2 % 2)` and column `column + 8 * (i / 4) + i % 2`.
        int query = own * TILE + 64 * group + thread / 32 * 16 + thread % 32 / 4, column = thread % 4 * 2;
        const float scale = 1.4426950f / 11.3137085f;  // log2(e) / √128
        float sums[WIDTH / 2] = {}, scores[TILE / 2] = {}, highest[2] = {-INFINITY, -INFINITY}, total[2] = {};
        shared.has_q.wait(0);
        for (int step = 0; step < steps; step++) {
            int stage = step % STAGES;
            shared.has_k[stage].wait(step / STAGES);
            begin_products();
#pragma unroll
            for (int i = 0; i < WIDTH; i += 16)
                multiply_transposed(scores, describe(&shared.q[i / ROW][64 * group][i % ROW]),
                                    describe(&shared.k[stage][i / ROW][0][i % ROW]), i > 0);
            commit_products();
            wait_for_products<0>();
            pin(scores);

            if (step == steps - 1) {
#pragma unroll
                for (int i = 0; i < TILE / 2; i++) {
                    int key = step * TILE + column + 8 * (i / 4) + i % 2;
                    if (key >= n || causal && key > query + 8 * (i / 2 % 2)) scores[i] = -INFINITY;
                }
            }
            float raised[2] = {highest[0], highest[1]}, shrink[2];
#pragma unroll
            for (int i = 0; i < TILE / 2; i++) raised[i / 2 % 2] = fmaxf(raised[i / 2 % 2], scores[i]);
#pragma unroll
            for (int row = 0; row < 2; row++) {
                raised[row] = across_row(raised[row], [](float a, float b) { return fmaxf(a, b); });
                shrink[row] = exp2f((highest[row] - raised[row]) * scale);
                highest[row] = raised[row];
                total[row] *= shrink[row];
            }
            unsigned weights[TILE / 16][4];
#pragma unroll
            for (int i = 0; i < TILE / 2; i += 2) {
                int row = i / 2 % 2;
                float low = exp2f(scores[i] * scale - highest[row] * scale);
                float high = exp2f(scores[i + 1] * scale - highest[row] * scale);
                total[row] += low + high;
                weights[i / 8][i / 2 % 4] = pack(low, high);
            }
#pragma unroll
            for (int i = 0; i < WIDTH / 2; i++) sums[i] *= shrink[i / 2 % 2];

            shared.has_v[stage].wait(step / STAGES);
            pin(sums);
            begin_products();
#pragma unroll
            for (int i = 0; i < TILE; i += 16)
                multiply(sums, weights[i / 16], describe(shared.v[stage][0][i], sizeof(shared.v[0][0])));
            commit_products();
            wait_for_products<0>();
            pin(sums);
            if (thread == 0) shared.empty[stage].arrive();
        }

#pragma unroll
        for (int row = 0; row < 2; row++) total[row] = 1 / across_row(total[row], [](float a, float b) { return a + b; });
#pragma unroll
        for (int i = 0; i < WIDTH / 2; i += 2) {
            int row = i / 2 % 2;
            bf16* to = out + (size_t(blockIdx.y) * n + query + 8 * row) * WIDTH + column + 8 * (i / 4);
            if (query + 8 * row < n) *reinterpret_cast<unsigned*>(to) = pack(sums[i] * total[row], sums[i + 1] * total[row]);
        }
    }
}
