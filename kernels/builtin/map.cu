// out = formula(inputs), element by element. There is one row. With DISCARD, the formula stores for itself.

const int THREADS = 256;

template <int N, int PACKS> DEVICE void map_packs(const Args& args, Value* out, Index first) {
    Inputs<N> in[PACKS];
#pragma unroll
    for (int p = 0; p < PACKS; p++) in[p] = load<N>(args, 0, first + p * THREADS * N);
#pragma unroll
    for (int p = 0; p < PACKS; p++) {
        Pack<Value, N> result;
#pragma unroll
        for (int lane = 0; lane < N; lane++) result.at[lane] = formula(args, in[p], lane);
        if (!DISCARD) store(out, args, 0, first + p * THREADS * N, result);
    }
}

// The first blocks take a whole tile each, with no bounds to check. The others share the rest, an element a thread.
extern "C" __global__ void __launch_bounds__(THREADS) array_map(Args args, Value* out) {
    const Index TILE = THREADS * WIDTH * UNROLL;
    Index tiles = 0;
#if WIDTH * UNROLL > 1
    tiles = args.columns / TILE;
    if (blockIdx.x < tiles) return map_packs<WIDTH, UNROLL>(args, out, blockIdx.x * TILE + threadIdx.x * WIDTH);
#endif
    Index column = tiles * TILE + (blockIdx.x - tiles) * THREADS + threadIdx.x;
    if (column < args.columns) map_packs<1, 1>(args, out, column);
}
