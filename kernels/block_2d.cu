// A square block laid over a flat array, row by row.
__global__ void block_2d(int* total, const int* left, const int* right, int count) {
    int at = (blockIdx.x * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    if (at < count) total[at] = left[at] + right[at];
}
