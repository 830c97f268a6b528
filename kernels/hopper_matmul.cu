// c = a × b in bf16. One thread of each block keeps a ring of stages filled, and two warpgroups multiply from it.
// A cluster's two blocks take tiles above each other, so each loads half of b for both.
#include "hopper.cuh"

constexpr int TILE_M = 128, TILE_N = 256, STAGES = 3, BOXES = TILE_N / ROW;

// Clusters that run together take tiles from a band of this many pairs of rows, so that L2 holds what they share.
constexpr int BAND = 8;

struct Stage {
    bf16 a[TILE_M][ROW], b[BOXES][ROW][ROW];
};

struct Shared {
    Stage stages[STAGES];
    unsigned c[2][BOXES][64][ROW / 2];
    Barrier full[STAGES], empty[STAGES];
};

// The launch's dynamic shared memory.
static_assert(sizeof(Shared) <= 209 * 1024);

__device__ int2 corner(int tile, int down, int across) {
    int band = tile / (BAND * across), within = tile % (BAND * across), height = min(BAND, down - band * BAND);
    return {within / height * TILE_N, (2 * (band * BAND + within % height) + int(blockIdx.x % 2)) * TILE_M};
}

// The boxes are [128, 64] for a, and [64, 64] for b and c.
__global__ void __cluster_dims__(2) __launch_bounds__(384, 1) hopper_matmul(
    const __grid_constant__ CUtensorMap c, const __grid_constant__ CUtensorMap a, const __grid_constant__ CUtensorMap b,
    int m, int n, int k) {
    extern __shared__ __align__(1024) unsigned char bytes[];
    Shared& shared = reinterpret_cast<Shared&>(bytes);
    int group = threadIdx.x / 128, thread = threadIdx.x % 128, rank = blockIdx.x % 2;
    int down = (m + 2 * TILE_M - 1) / (2 * TILE_M), across = (n + TILE_N - 1) / TILE_N;
    if (threadIdx.x < STAGES) {
        shared.full[threadIdx.x].init(1);
        shared.empty[threadIdx.x].init(4);
    }
    sync_cluster();

    int step = 0;
    if (group == 2) {
        asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
        for (int tile = blockIdx.x / 2; thread == 0 && tile < down * across; tile += gridDim.x / 2) {
            int2 at = corner(tile, down, across);
            for (int depth = 0; depth < k; depth += ROW, step++) {
                Stage& stage = shared.stages[step % STAGES];
                Barrier& full = shared.full[step % STAGES];
                shared.empty[step % STAGES].wait(step / STAGES - 1);
                full.arrive_expecting(sizeof(Stage));
                load_box(stage.a, a, depth, at.y, full);
                for (int box = rank; box < BOXES; box += 2) multicast_box(stage.b[box], b, at.x + box * ROW, depth, full, 0b11);
            }
        }
    } else {
        asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
        auto release = [&](int done) {
            if (thread < 2) shared.empty[done % STAGES].arrive_at(thread);
        };
        float sums[TILE_N / 2] = {};
        for (int tile = blockIdx.x / 2; tile < down * across; tile += gridDim.x / 2) {
            for (int depth = 0; depth < k; depth += ROW, step++) {
                Stage& stage = shared.stages[step % STAGES];
                shared.full[step % STAGES].wait(step / STAGES);
                begin_products();
#pragma unroll
                for (int i = 0; i < ROW; i += 16)
                    multiply(sums, describe(&stage.a[64 * group][i]), describe(stage.b[0][i], sizeof(stage.b[0])), depth + i > 0);
                commit_products();
                wait_for_products<0>();
                release(step);
            }
            pin(sums);

            if (thread == 0) wait_until_stores_have_read();
            sync_warpgroup(group);
#pragma unroll
            for (int i = 0; i < TILE_N / 2; i += 2) {
                int row = thread / 32 * 16 + thread % 32 / 4 + i % 4 * 4, piece = i / 4 % 8 ^ row % 8;
                shared.c[group][i / 32][row][4 * piece + thread % 4] = pack(sums[i], sums[i + 1]);
            }
            fence_proxy();
            sync_warpgroup(group);
            if (thread == 0) {
                int2 at = corner(tile, down, across);
                for (int box = 0; box < BOXES; box++) store_box(c, at.x + box * ROW, at.y + 64 * group, shared.c[group][box]);
                commit_stores();
            }
        }
        if (thread == 0) wait_until_stores_have_read();
    }
    // A block must stay while its peer can still signal to it.
    sync_cluster();
}
