// Reduces rows of exactly UNROLL packs. A thread takes ROWS_EACH whole rows, to have enough loads under way.
extern "C" __global__ void __launch_bounds__(256) array_reduce_short(Args args, Result* out) {
    const Index first = Index(blockIdx.x) * 256 * ROWS_EACH + threadIdx.x;
    Result results[ROWS_EACH];
#pragma unroll
    for (int r = 0; r < ROWS_EACH; r++) {
        Reducer own = Reducer::empty();
#pragma unroll
        for (int p = 0; p < UNROLL; p++) {
            const Inputs<WIDTH> in = load<WIDTH>(args, min(first + r * 256, args.rows - 1), p * WIDTH);
#pragma unroll
            for (int lane = 0; lane < WIDTH; lane++) own.add(wide(formula(args, in, lane)), p * WIDTH + lane);
        }
        results[r] = Result(own.result(UNROLL * WIDTH));
    }
#pragma unroll
    for (int r = 0; r < ROWS_EACH; r++)
        if (first + r * 256 < args.rows) out[first + r * 256] = results[r];
}
