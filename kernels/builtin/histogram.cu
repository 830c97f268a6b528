// Counts how often the formula gives each bin number. Negative ones are left out.
// With IN_SHARED, a block counts in shared memory first, where contention costs far less.
extern "C" __global__ void __launch_bounds__(512) array_histogram(Args args, u64* counts, u32 bins) {
    extern __shared__ u32 own_counts[];
    if (IN_SHARED) {
        for (u32 bin = threadIdx.x; bin < bins; bin += blockDim.x) own_counts[bin] = 0;
        __syncthreads();
    }
    walk_row(args, 0, blockIdx.x * blockDim.x + threadIdx.x, gridDim.x * blockDim.x, [&](i32 bin, Index) {
        if (bin < 0) return;
        if (IN_SHARED) atomicAdd(own_counts + bin, 1);
        else atomicAdd(counts + bin, 1);
    });
    if (IN_SHARED) {
        __syncthreads();
        for (u32 bin = threadIdx.x; bin < bins; bin += blockDim.x)
            if (own_counts[bin]) atomicAdd(counts + bin, own_counts[bin]);
    }
}
