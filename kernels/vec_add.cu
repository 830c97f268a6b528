// One thread for each element. The last block usually has some to spare.
__global__ void vec_add(const float* left, const float* right, float* total, int count) {
    int at = blockIdx.x * blockDim.x + threadIdx.x;
    if (at < count) total[at] = left[at] + right[at];
}
