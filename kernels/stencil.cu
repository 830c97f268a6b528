// The mean of each inner cell's four neighbours, in a square of side n.
__global__ void stencil(float* out, const float* in, int n) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < 1 || y < 1 || x >= n - 1 || y >= n - 1) return;
    int at = y * n + x;
    out[at] = 0.25f * (in[at - 1] + in[at + 1] + in[at - n] + in[at + n]);
}
