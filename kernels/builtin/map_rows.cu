// As map.cu, for a formula that uses reductions of its own row, such as softmax or layer norm.
// A team of blockDim.x threads holds a row in its registers, so memory is read once. TEAM is that number, or 0.
//
// stageN() gives the elements of reduction N, and may use the results of earlier rounds, which are in a Totals.
// ROUNDS lists the rounds as ROUND(STAGES), where STAGES(X) lists X(N, type of the result, reducer).
// LATE(X) lists the inputs that no reduction uses, such as weights. They take no registers until the end.

#define START(N, T, ...) auto own##N = __VA_ARGS__::empty();
#define ADD_PACK(N, T, ...) \
    { \
        auto with_pack = own##N; \
        _Pragma("unroll") for (int lane = 0; lane < WIDTH; lane++) \
            with_pack.add(wide(stage##N(args, in[p], lane, totals)), column_of(p) + lane); \
        if (column_of(p) < args.columns) own##N = with_pack; \
    }
#define FINISH(N, T, ...) totals.t##N = T(merge_team<N, TEAM>(own##N).result(args.columns));
#define ROUND(STAGES) \
    STAGES(START) \
    _Pragma("unroll") for (int p = 0; p < UNROLL; p++) { STAGES(ADD_PACK) } \
    STAGES(FINISH)

extern "C" __global__ void __launch_bounds__(MOST_THREADS) array_map_rows(Args args, Value* out) {
    if (TEAM == 1) args.columns = UNROLL * WIDTH;
    const Index row = Index(blockIdx.x) * blockDim.y + threadIdx.y;
    const u32 team = TEAM ? TEAM : blockDim.x, member = TEAM == 1 ? 0 : threadIdx.x;
    const auto column_of = [=](int p) { return (p * team + member) * WIDTH; };
    // Threads past an edge work on the edge's elements, and their results are left out.
    const auto load_pack = [&](int p) {
        return load<WIDTH>(args, min(row, args.rows - 1), min(Index(column_of(p)), args.columns - WIDTH));
    };

    Inputs<WIDTH> in[UNROLL];
#pragma unroll
    for (int p = 0; p < UNROLL; p++) in[p] = load_pack(p);

    Totals totals;
    ROUNDS

#pragma unroll
    for (int p = 0; p < UNROLL; p++) {
#define X(name) in[p].name = load_pack(p).name;
        LATE(X)
#undef X
        Pack<Value, WIDTH> result;
#pragma unroll
        for (int lane = 0; lane < WIDTH; lane++) result.at[lane] = formula(args, in[p], lane, totals);
        if (row < args.rows && column_of(p) < args.columns) store(out, args, row, column_of(p), result);
    }
}
