#include <cstdio>
#include <vector>

__global__ void square(float* out, const float* in, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = in[i] * in[i];
}

int main() {
    int n;
    if (scanf("%d", &n) != 1) n = 3;
    std::vector<float> numbers(n, 2);
    for (float& number : numbers) scanf("%f", &number);
    float *in, *out;
    cudaMalloc(&in, n * sizeof(float));
    cudaMalloc(&out, n * sizeof(float));
    cudaMemcpy(in, numbers.data(), n * sizeof(float), cudaMemcpyHostToDevice);
    square<<<(n + 255) / 256, 256>>>(out, in, n);
    cudaMemcpy(numbers.data(), out, n * sizeof(float), cudaMemcpyDeviceToHost);
    for (float number : numbers) printf("%g\n", number);
}
