// As map.cu, where some inputs are transposed: their neighbours in memory are in the next row, not the next column.
// A block reads a tile of each of those along the rows, and turns it round in shared memory.
// CROSSED(X) and STRAIGHT(X) list the two kinds of input as INPUTS does.

const int THREADS = 256;
const int TILE = THREADS * UNROLL;
const int MOST_ROWS = 64;

// A tile has 2^row_bits rows, so that it can be flat where the array is.
extern "C" __global__ void __launch_bounds__(THREADS) array_map_tiled(Args args, Value* out, u32 row_bits, u32 tiles_across) {
    const u32 height = 1 << row_bits, column_bits = 31 - __clz(TILE) - row_bits, width = 1 << column_bits;
    const u32 pitch = width + 1;  // Odd, against bank conflicts.
    const Index top = Index(blockIdx.x / tiles_across) << row_bits, left = Index(blockIdx.x % tiles_across) << column_bits;
    Inputs<1> in[UNROLL];

#define X(name, Source, T, group) __shared__ T name[TILE + MOST_ROWS];
    CROSSED(X)
#undef X

    // Each thread keeps to one row of the tile while it reads the transposed inputs, and then to one column.
    const u32 own_row = threadIdx.x & (height - 1), first_column = threadIdx.x >> row_bits;
    const u32 own_column = threadIdx.x & (width - 1), first_row = threadIdx.x >> column_bits;
    const auto column_of = [&](int k) { return own_column + (k * THREADS & (width - 1)); };
    const auto row_of = [&](int k) { return first_row + (k * THREADS >> column_bits); };

#pragma unroll
    for (int k = 0; k < UNROLL; k++) {
        u32 across = first_column + k * (THREADS >> row_bits);
        Index row = top + row_of(k), column = left + column_of(k);
#define X(name, Source, T, group) \
    if (top + own_row < args.rows && left + across < args.columns) \
        in[k].name = read<1>(args.name, offset_of(args, group, top + own_row, left + across), 0);
        CROSSED(X)
#undef X
#define X(name, Source, T, group) \
    if (row < args.rows && column < args.columns) in[k].name = read<1>(args.name, offset_of(args, group, row, column), 0);
        STRAIGHT(X)
#undef X
    }
#pragma unroll
    for (int k = 0; k < UNROLL; k++) {
        u32 across = first_column + k * (THREADS >> row_bits);
#define X(name, Source, T, group) \
    if (top + own_row < args.rows && left + across < args.columns) name[own_row * pitch + across] = in[k].name.at[0];
        CROSSED(X)
#undef X
    }
    __syncthreads();
#pragma unroll
    for (int k = 0; k < UNROLL; k++) {
        Index row = top + row_of(k), column = left + column_of(k);
        if (row >= args.rows || column >= args.columns) continue;
#define X(name, Source, T, group) in[k].name.at[0] = name[row_of(k) * pitch + column_of(k)];
        CROSSED(X)
#undef X
        store<1, Value>(out, args, row, column, {formula(args, in[k], 0)});
    }
}
