// Counts the primes below SIZE.
#include <cstdio>

// A block strikes out the multiples of one number.
__global__ void strike(int* is_composite) {
    long long factor = blockIdx.x + 2;
    for (long long i = factor * (factor + threadIdx.x); i < SIZE; i += factor * blockDim.x) atomicOr(&is_composite[i], 1);
}

__global__ void count(int* primes, const int* is_composite) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    int found = __syncthreads_count(i >= 2 && i < SIZE && !is_composite[i]);
    if (threadIdx.x == 0) atomicAdd(primes, found);
}

int main() {
    int *is_composite, *primes, found, root = 1;
    while (root * root < SIZE) root++;
    cudaMalloc(&is_composite, SIZE * sizeof(int));
    cudaMemset(is_composite, 0, SIZE * sizeof(int));
    cudaMalloc(&primes, sizeof(int));
    cudaMemset(primes, 0, sizeof(int));
    strike<<<root, 256>>>(is_composite);
    count<<<(SIZE + 255) / 256, 256>>>(primes, is_composite);
    cudaMemcpy(&found, primes, sizeof found, cudaMemcpyDeviceToHost);
    printf("%d\n", found);
    cudaFree(is_composite);
    cudaFree(primes);
}
