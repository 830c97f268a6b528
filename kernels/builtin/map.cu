// out = formula(inputs), element by element. There is one row. With DISCARD, the formula stores for itself.
// The first blocks take a whole tile each, with no bounds to check. The others share the rest, an element a thread.

enum : u32 { THREADS = 256, TILE = THREADS * WIDTH * UNROLL };

extern "C" __global__ void __launch_bounds__(THREADS) array_map(Args args, Value* out) {
    Index tiles = 0;
#if WIDTH * UNROLL > 1
    tiles = args.columns / TILE;
    if (blockIdx.x < tiles) {
        const Index first = Index(blockIdx.x) * TILE + threadIdx.x * WIDTH;
        Inputs<WIDTH> in[UNROLL];
#pragma unroll
        for (int p = 0; p < UNROLL; p++) in[p] = load<WIDTH>(args, 0, first + p * THREADS * WIDTH);
#pragma unroll
        for (int p = 0; p < UNROLL; p++) {
            Pack<Value, WIDTH> result;
#pragma unroll
            for (int lane = 0; lane < WIDTH; lane++) result.at[lane] = formula(args, in[p], lane);
            if (!DISCARD) store(out, args, 0, first + p * THREADS * WIDTH, result);
        }
        return;
    }
#endif
    const Index column = tiles * TILE + (blockIdx.x - tiles) * THREADS + threadIdx.x;
    if (column >= args.columns) return;
    const Pack<Value, 1> result = {formula(args, load<1>(args, 0, column), 0)};
    if (!DISCARD) store(out, args, 0, column, result);
}
