// Squares 1000 numbers. It has a mistake for the guide to find: the grid rounds down.
#include <cstdio>
#include <vector>

__global__ void square(float* out, const float* in, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = in[i] * in[i];
}

int main() {
    const int n = 1000;
    std::vector<float> values(n, 3);
    float *d_in, *d_out;
    cudaMalloc(&d_in, n * sizeof(float));
    cudaMalloc(&d_out, n * sizeof(float));
    cudaMemcpy(d_in, values.data(), n * sizeof(float), cudaMemcpyHostToDevice);
    square<<<n / 256, 256>>>(d_out, d_in, n);
    cudaMemcpy(values.data(), d_out, n * sizeof(float), cudaMemcpyDeviceToHost);
    printf("first %g, last %g\n", values[0], values[n - 1]);
}
