// Reduces rows of exactly UNROLL packs, with a thread to each.
extern "C" __global__ void __launch_bounds__(256) array_reduce_short(Args args, Result* out) {
    const Index row = Index(blockIdx.x) * blockDim.x + threadIdx.x;
    if (row >= args.rows) return;
    Reducer own = Reducer::empty();
#pragma unroll
    for (int p = 0; p < UNROLL; p++) {
        const Inputs<WIDTH> in = load<WIDTH>(args, row, p * WIDTH);
#pragma unroll
        for (int lane = 0; lane < WIDTH; lane++) own.add(wide(formula(args, in, lane)), p * WIDTH + lane);
    }
    out[row] = Result(own.result(UNROLL * WIDTH));
}
