// As map.cu, where some inputs are transposed: their neighbours in memory are in the next row, not the next column.
// A block reads a tile of each of those down its columns, and turns it round in shared memory.
// CROSSED(X) lists them as X(name, type). The compiler drops the loads whose values go unused.

enum : u32 { THREADS = 256, TILE = THREADS * UNROLL, MOST_ROWS = 64 };

// A tile has 2^row_bits rows, so that it can be flat where the array is.
extern "C" __global__ void __launch_bounds__(THREADS)
array_map_tiled(Args args, Value* out, u32 row_bits, u32 tiles_across) {
    const u32 column_bits = 31 - __clz(TILE) - row_bits, height = 1 << row_bits, width = 1 << column_bits;
    const u32 pitch = width + 1;  // Odd, against bank conflicts.
    const Index top = Index(blockIdx.x / tiles_across) << row_bits;
    const Index left = Index(blockIdx.x % tiles_across) << column_bits;

    // A thread's k-th place in the tile, where threads run along the rows and where they run down the columns.
    const auto along = [&](int k) {
        return uint2{(threadIdx.x + k * THREADS) & (width - 1), (threadIdx.x + k * THREADS) >> column_bits};
    };
    const auto down = [&](int k) {
        return uint2{(threadIdx.x >> row_bits) + k * (THREADS >> row_bits), threadIdx.x & (height - 1)};
    };
    const auto inside = [&](uint2 at) { return top + at.y < args.rows && left + at.x < args.columns; };

    Inputs<1> in[UNROLL] = {}, turned[UNROLL] = {};
#pragma unroll
    for (int k = 0; k < UNROLL; k++) {
        if (inside(down(k))) turned[k] = load<1>(args, top + down(k).y, left + down(k).x);
        if (inside(along(k))) in[k] = load<1>(args, top + along(k).y, left + along(k).x);
    }
#define X(name, T) \
    __shared__ Pack<T, 1> name[TILE + MOST_ROWS]; \
    _Pragma("unroll") for (int k = 0; k < UNROLL; k++) name[down(k).y * pitch + down(k).x] = turned[k].name;
    CROSSED(X)
#undef X
    __syncthreads();
#pragma unroll
    for (int k = 0; k < UNROLL; k++) {
#define X(name, T) in[k].name = name[along(k).y * pitch + along(k).x];
        CROSSED(X)
#undef X
        if (inside(along(k)))
            store<1, Value>(out, args, top + along(k).y, left + along(k).x, {formula(args, in[k], 0)});
    }
}
