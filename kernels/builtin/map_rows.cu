// As map.cu, for a formula that uses reductions of its own row, such as softmax or layer norm.
// blockDim.x threads hold a row in their registers, so memory is read once.
//
// STAGES(X) lists the reductions in order, as X(number, type of the result, reducer). stageN() gives the
// elements of reduction N, and may use the results before it, which are gathered in a Totals.
extern "C" __global__ void __launch_bounds__(MOST_THREADS) array_map_rows(Args args, Value* out) {
    const Index row = Index(blockIdx.x) * blockDim.y + threadIdx.y;
    const auto column_of = [](int p) { return (p * blockDim.x + threadIdx.x) * WIDTH; };

    // Threads past an edge work on the edge's elements, and their results are left out.
    Inputs<WIDTH> in[UNROLL];
#pragma unroll
    for (int p = 0; p < UNROLL; p++)
        in[p] = load<WIDTH>(args, min(row, args.rows - 1), min(Index(column_of(p)), args.columns - WIDTH));

    Totals totals;
#define X(number, T, ...) \
    { \
        auto own = __VA_ARGS__::empty(); \
        _Pragma("unroll") for (int p = 0; p < UNROLL; p++) { \
            auto with_pack = own; \
            _Pragma("unroll") for (int lane = 0; lane < WIDTH; lane++) \
                with_pack.add(wide(stage##number(args, in[p], lane, totals)), column_of(p) + lane); \
            if (column_of(p) < args.columns) own = with_pack; \
        } \
        totals.t##number = T(merge_team<number>(own).result(args.columns)); \
    }
    STAGES(X)
#undef X

#pragma unroll
    for (int p = 0; p < UNROLL; p++) {
        Pack<Value, WIDTH> result;
#pragma unroll
        for (int lane = 0; lane < WIDTH; lane++) result.at[lane] = formula(args, in[p], lane, totals);
        if (row < args.rows && column_of(p) < args.columns) store(out, args, row, column_of(p), result);
    }
}
