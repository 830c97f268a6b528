// The median of SIZE numbers, by a bitonic sort.
#include <climits>
#include <cstdio>
#include <vector>

__global__ void exchange(int* x, int run, int distance) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, other = i ^ distance;
    if (other < i) return;
    int a = x[i], b = x[other];
    if ((a > b) == !(i & run)) x[i] = b, x[other] = a;
}

int main() {
    int padded = 256, *x;
    while (padded < SIZE) padded *= 2;
    std::vector<int> numbers(padded, INT_MAX);
    for (long long i = 0; i < SIZE; i++) numbers[i] = i * i % 1000003;
    cudaMalloc(&x, padded * sizeof(int));
    cudaMemcpy(x, numbers.data(), padded * sizeof(int), cudaMemcpyHostToDevice);
    for (int run = 2; run <= padded; run *= 2)
        for (int distance = run / 2; distance > 0; distance /= 2) exchange<<<padded / 256, 256>>>(x, run, distance);
    cudaMemcpy(numbers.data(), x, padded * sizeof(int), cudaMemcpyDeviceToHost);
    printf("%d\n", numbers[SIZE / 2]);
    cudaFree(x);
}
