__global__ void square(float* out, const float* in, int n) {
    if (blockIdx.x == 0 && threadIdx.x == 0) printf("squaring %d numbers\n", n);
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) out[i] = in[i] * in[i];
}
