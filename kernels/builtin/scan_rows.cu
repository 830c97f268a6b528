// Running sums along each row, in one pass over memory: a block sums its tile, publishes that, and looks back
// at the tiles before it (Merrill and Garland, "Single-pass parallel prefix scan with decoupled look-back").
// Total is the type that sums are kept in. A row that one warp can hold shares its block with other rows.

enum Progress : u32 { NOTHING_YET, OWN_SUM, RUNNING_SUM };

// Each word has half of the sum under a Progress, so a reader needs no fence: the two agree, or it reads again.
struct alignas(16) Notice {
    u64 low, high;
};

DEVICE void publish(Notice* notice, Progress progress, Total sum) {
    u64 bits = 0;
    memcpy(&bits, &sum, sizeof sum);
    asm volatile("st.volatile.v2.u64 [%0], {%1, %2};" ::"l"(notice), "l"(u64(progress) << 32 | u32(bits)),
                 "l"(u64(progress) << 32 | bits >> 32));
}

DEVICE Progress await(const Notice* notice, Total& sum) {
    u64 low, high;
    do asm volatile("ld.volatile.v2.u64 {%0, %1}, [%2];" : "=l"(low), "=l"(high) : "l"(notice));
    while (low >> 32 == NOTHING_YET || low >> 32 != high >> 32);
    u64 bits = high << 32 | u32(low);
    memcpy(&sum, &bits, sizeof sum);
    return Progress(low >> 32);
}

DEVICE Total warp_running_sum(Total value) {
#pragma unroll
    for (int distance = 1; distance < 32; distance *= 2) {
        Total before = __shfl_up_sync(WHOLE_WARP, value, distance);
        if (threadIdx.x % 32 >= distance) value += before;
    }
    return value;
}

// The running sum of the lane before. Subtracting the lane's own value would go wrong at an infinity.
DEVICE Total shifted(Total running) {
    Total before = __shfl_up_sync(WHOLE_WARP, running, 1);
    return threadIdx.x % 32 ? before : 0;
}

DEVICE Total of_last_lane(Total value) { return __shfl_sync(WHOLE_WARP, value, 31); }

// The sum of all tiles before `tile`. One warp calls this, and looks at 32 tiles at a time.
DEVICE Total look_back(Notice* notices, int tile, Total own_sum) {
    const int lane = threadIdx.x;
    if (lane == 0) publish(notices + tile, OWN_SUM, own_sum);
    Total before = 0;
    u32 complete = 0;
    for (int nearest = tile - 1; complete == 0; nearest -= 32) {
        Total sum = 0;
        Progress progress = nearest >= lane ? await(notices + nearest - lane, sum) : RUNNING_SUM;
        complete = __ballot_sync(WHOLE_WARP, progress == RUNNING_SUM);
        before += __shfl_sync(WHOLE_WARP, warp_running_sum(sum), complete ? __ffs(complete) - 1 : 31);
    }
    if (lane == 0) publish(notices + tile, RUNNING_SUM, before + own_sum);
    return before;
}

// `notices` starts out zeroed, and is needed only if a row has several tiles.
extern "C" __global__ void __launch_bounds__(512)
array_scan_rows(Args args, Result* out, Notice* notices, u32 tiles) {
    const u32 row_groups = gridDim.x / tiles, tile = blockIdx.x / row_groups;
    const u32 warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    const Index row = Index(blockIdx.x % row_groups) * blockDim.y + threadIdx.y;
    if (row >= args.rows) return;
    const Index first = ((Index(tile) * blockDim.x + warp * 32) * UNROLL + lane) * WIDTH;
    const auto column_of = [&](int p) { return first + p * 32 * WIDTH; };

    Inputs<WIDTH> in[UNROLL];
#pragma unroll
    for (int p = 0; p < UNROLL; p++)
        in[p] = load<WIDTH>(args, row, min(column_of(p), (args.columns / WIDTH - 1) * WIDTH));

    Value values[UNROLL][WIDTH];
    Total before_pack[UNROLL], warp_sum = 0;
#pragma unroll
    for (int p = 0; p < UNROLL; p++) {
#pragma unroll
        for (int k = 0; k < WIDTH; k++) values[p][k] = formula(args, in[p], k);
        if (column_of(p) + WIDTH > args.columns) {
#pragma unroll
            for (int k = 0; k < WIDTH; k++) {
                bool inside = k + 1 < WIDTH && column_of(p) + k < args.columns;
                values[p][k] = inside ? formula(args, load<1>(args, row, column_of(p) + k), 0) : Value(0);
            }
        }
        Total sum = wide(values[p][0]);
#pragma unroll
        for (int k = 1; k < WIDTH; k++) sum += wide(values[p][k]);
        sum = warp_running_sum(sum);
        before_pack[p] = warp_sum + shifted(sum);
        warp_sum += of_last_lane(sum);
    }

    Total before_warp = 0;
    if (blockDim.x > 32) {
        __shared__ Total of_warp[32];
        if (lane == 0) of_warp[warp] = warp_sum;
        __syncthreads();
        if (warp == 0) {
            const bool is_warp = lane < blockDim.x / 32;
            Total running = warp_running_sum(is_warp ? of_warp[lane] : 0), before = shifted(running);
            if (tiles > 1) before += look_back(notices + row * tiles, tile, of_last_lane(running));
            if (is_warp) of_warp[lane] = before;
        }
        __syncthreads();
        before_warp = of_warp[warp];
    }

#pragma unroll
    for (int p = 0; p < UNROLL; p++) {
        Total running = before_warp + before_pack[p];
        Pack<Result, WIDTH> result;
#pragma unroll
        for (int k = 0; k < WIDTH; k++) result.at[k] = Result(running += wide(values[p][k]));
        if (column_of(p) + WIDTH <= args.columns) {
            store(out, args, row, column_of(p), result);
            continue;
        }
#pragma unroll
        for (int k = 0; k + 1 < WIDTH; k++)
            if (column_of(p) + k < args.columns) store<1, Result>(out, args, row, column_of(p) + k, {result.at[k]});
    }
}
