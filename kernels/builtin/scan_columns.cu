// Running sums down each column, a thread to a column.
//
// Where the columns are too few to fill the device, the rows are cut into gridDim.y bands. A first launch,
// with no `out`, leaves each band's sums in `band_sums`, and the second starts each band from those above it.
extern "C" __global__ void __launch_bounds__(256)
array_scan_columns(Args args, Result* out, Total* band_sums, u64 band_rows) {
    const Index column = Index(blockIdx.x) * blockDim.x + threadIdx.x;
    if (column >= args.columns) return;
    Total running = 0;
    for (u32 band = 0; out && band < blockIdx.y; band++) running += band_sums[band * args.columns + column];

    const Index top = blockIdx.y * band_rows, end = min(Index(top + band_rows), args.rows);
#pragma unroll 1
    for (Index first = top; first < end; first += UNROLL) {
        Inputs<1> in[UNROLL];
#pragma unroll
        for (int k = 0; k < UNROLL; k++) in[k] = load<1>(args, min(first + k, end - 1), column);
#pragma unroll
        for (int k = 0; k < UNROLL; k++) {
            if (first + k >= end) continue;
            running += wide(formula(args, in[k], 0));
            if (out) store<1, Result>(out, args, first + k, column, {Result(running)});
        }
    }
    if (!out) band_sums[blockIdx.y * args.columns + column] = running;
}
