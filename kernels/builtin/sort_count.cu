// See sort_digits.cuh.
extern "C" __global__ void __launch_bounds__(THREADS)
array_sort_count(const Key* keys, u32* counts, u64 length, u32 tiles, u32 shift) {
    __shared__ u32 seen[DIGITS];
    const Tile tile(length, tiles);
    Key own[ITEMS];
#pragma unroll
    for (int k = 0; k < ITEMS; k++) own[k] = keys[tile.start + min(k * THREADS + threadIdx.x, tile.size - 1)];
    if (threadIdx.x < DIGITS) seen[threadIdx.x] = 0;
    __syncthreads();
#pragma unroll
    for (int k = 0; k < ITEMS; k++)
        if (k * THREADS + threadIdx.x < tile.size) atomicAdd(seen + digit_of(own[k], shift), 1);
    __syncthreads();
    if (threadIdx.x < DIGITS) counts[tile.counter(threadIdx.x)] = seen[threadIdx.x];
}
