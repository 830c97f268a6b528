// Five ways to add up n floats. Each block, of 256 threads, leaves its share in totals[blockIdx.x].
constexpr int BLOCK = 256;

__device__ float own_element(const float* x, int n) {
    int at = blockIdx.x * BLOCK + threadIdx.x;
    return at < n ? x[at] : 0;
}

// A tree in shared memory, whose busy threads are scattered over all warps.
__global__ void interleaved(float* totals, const float* x, int n) {
    __shared__ float part[BLOCK];
    part[threadIdx.x] = own_element(x, n);
    for (int gap = 1; gap < BLOCK; gap *= 2) {
        __syncthreads();
        if (threadIdx.x % (2 * gap) == 0) part[threadIdx.x] += part[threadIdx.x + gap];
    }
    if (threadIdx.x == 0) totals[blockIdx.x] = part[0];
}

// The busy threads stay together, so whole warps drop out.
__global__ void sequential(float* totals, const float* x, int n) {
    __shared__ float part[BLOCK];
    part[threadIdx.x] = own_element(x, n);
    for (int gap = BLOCK / 2; gap > 0; gap /= 2) {
        __syncthreads();
        if (threadIdx.x < gap) part[threadIdx.x] += part[threadIdx.x + gap];
    }
    if (threadIdx.x == 0) totals[blockIdx.x] = part[0];
}

__device__ float warp_sum(float value) {
    for (int gap = 16; gap > 0; gap /= 2) value += __shfl_down_sync(~0u, value, gap);
    return value;
}

__device__ void store_block_sum(float* totals, float value) {
    __shared__ float part[BLOCK / 32];
    value = warp_sum(value);
    if (threadIdx.x % 32 == 0) part[threadIdx.x / 32] = value;
    __syncthreads();
    if (threadIdx.x >= 32) return;
    value = warp_sum(threadIdx.x < BLOCK / 32 ? part[threadIdx.x] : 0);
    if (threadIdx.x == 0) totals[blockIdx.x] = value;
}

// Warps add in registers, which leaves one barrier.
__global__ void shuffled(float* totals, const float* x, int n) {
    store_block_sum(totals, own_element(x, n));
}

// Few blocks, whose threads each add many elements before the tree.
__global__ void strided(float* totals, const float* x, int n) {
    float sum = 0;
    for (int at = blockIdx.x * BLOCK + threadIdx.x; at < n; at += gridDim.x * BLOCK) sum += x[at];
    store_block_sum(totals, sum);
}

// The same, 16 bytes at a time. n is a multiple of 4.
__global__ void vectorised(float* totals, const float4* x, int n) {
    float sum = 0;
    for (int at = blockIdx.x * BLOCK + threadIdx.x; at < n / 4; at += gridDim.x * BLOCK) {
        float4 four = x[at];
        sum += (four.x + four.y) + (four.z + four.w);
    }
    store_block_sum(totals, sum);
}
