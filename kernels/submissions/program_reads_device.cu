#include <cstdio>

__global__ void square(float* out, const float* in, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = in[i] * in[i];
}

int main() {
    float* values;
    cudaMalloc(&values, 4 * sizeof(float));
    cudaMemset(values, 0, 4 * sizeof(float));
    square<<<1, 256>>>(values, values, 4);
    printf("%g\n", values[0]);
}
