// Reduces each column. A thread has one pack of columns, and blockDim.y threads share its rows.
// `partials` and `to_merge` are as in reduce_rows.cu.

enum : int { THREADS = 256 };

extern "C" __global__ void __launch_bounds__(THREADS)
array_reduce_columns(Args args, Result* out, Reducer* partials, u32 to_merge) {
    const Index column = (Index(blockIdx.x) * blockDim.x + threadIdx.x) * WIDTH;
    const bool inside = column < args.columns;
    Reducer own[WIDTH];
#pragma unroll
    for (Reducer& reducer : own) reducer = Reducer::empty();

    const Index step = gridDim.y * blockDim.y, rows = inside && to_merge == 0 ? args.rows : 0;
#pragma unroll 1
    for (Index first = blockIdx.y * blockDim.y + threadIdx.y; first < rows; first += step * UNROLL) {
        Inputs<WIDTH> in[UNROLL];
#pragma unroll
        for (int p = 0; p < UNROLL; p++)
            in[p] = load<WIDTH>(args, first + p * step < rows ? first + p * step : first, column);
#pragma unroll
        for (int p = 0; p < UNROLL; p++) {
            if (first + p * step >= rows) continue;
#pragma unroll
            for (int lane = 0; lane < WIDTH; lane++) own[lane].add(wide(formula(args, in[p], lane)), first + p * step);
        }
    }
#pragma unroll 1
    for (u32 part = threadIdx.y; inside && part < to_merge; part += blockDim.y) {
#pragma unroll
        for (int lane = 0; lane < WIDTH; lane++) own[lane].merge(partials[part * args.columns + column + lane]);
    }

    // The upper half of the threads hands over to the lower half, until one row of threads is left.
    __shared__ Reducer handed[WIDTH][THREADS / 2];
    const u32 thread = threadIdx.y * blockDim.x + threadIdx.x;
#pragma unroll 1
    for (u32 left = blockDim.y; left > 1; left = (left + 1) / 2) {
        const u32 keepers = (left + 1) / 2;
        if (threadIdx.y >= keepers && threadIdx.y < left) {
#pragma unroll
            for (int lane = 0; lane < WIDTH; lane++) handed[lane][thread - keepers * blockDim.x] = own[lane];
        }
        __syncthreads();
        if (threadIdx.y + keepers < left) {
#pragma unroll
            for (int lane = 0; lane < WIDTH; lane++) own[lane].merge(handed[lane][thread]);
        }
        __syncthreads();
    }
    if (!inside || threadIdx.y != 0) return;
#pragma unroll
    for (int lane = 0; lane < WIDTH; lane++) {
        if (gridDim.y > 1) partials[blockIdx.y * args.columns + column + lane] = own[lane];
        else out[column + lane] = Result(own[lane].result(args.rows));
    }
}
