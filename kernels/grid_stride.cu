// Each thread steps on by the size of the grid, so any grid covers any length.
__global__ void grid_stride(int count, const int* left, const int* right, int* total) {
    int step = gridDim.x * blockDim.x;
    for (int at = blockIdx.x * blockDim.x + threadIdx.x; at < count; at += step) {
        total[at] = left[at] + right[at];
    }
}
