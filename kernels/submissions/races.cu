__global__ void square(float* out, const float* in, int n) {
    __shared__ float tile[256];
    int start = blockIdx.x * 256, mirrored = 255 - threadIdx.x;
    tile[threadIdx.x] = start + threadIdx.x < n ? in[start + threadIdx.x] : 0;
    if (start + mirrored < n) out[start + mirrored] = tile[mirrored] * tile[mirrored];
}
