// See sort_digits.cuh.
extern "C" __global__ void __launch_bounds__(THREADS)
array_sort_count(const Key* keys, u32* counts, u64 length, u32 tiles, u32 shift) {
    __shared__ u32 seen[DIGITS];
    const Tile tile(length, tiles);
    const Key* first = keys + tile.start + threadIdx.x;
    const int left = tile.size - threadIdx.x;
    Key own[ITEMS];
#pragma unroll
    for (int k = 0; k < ITEMS; k++) own[k] = k * THREADS < left ? first[k * THREADS] : PADDING;
    if (threadIdx.x < DIGITS) seen[threadIdx.x] = 0;
    __syncthreads();
#pragma unroll
    for (int k = 0; k < ITEMS; k++)
        if (k * THREADS < left) atomicAdd(seen + digit_of(own[k], shift), 1);
    __syncthreads();
    if (threadIdx.x < DIGITS) counts[tile.counter(threadIdx.x)] = seen[threadIdx.x];
}
