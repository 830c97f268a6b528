// The twins of kernels.cl. Each takes two inputs, an output and a size.
#include <cuda_fp16.h>
#include <mma.h>

#define TILE 16
#define THREADS 256
#define INDEX int i = blockIdx.x * blockDim.x + threadIdx.x
#define POINT int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y

__global__ void add(const float* a, const float* b, float* c, int n) {
    INDEX;
    if (i < n) c[i] = a[i] + b[i];
}

__global__ void stencil(const float* a, const float* b, float* c, int n) {
    POINT;
    if (x > 0 && y > 0 && x < n - 1 && y < n - 1)
        c[y * n + x] = 0.25f * (a[y * n + x - 1] + a[y * n + x + 1] + a[(y - 1) * n + x] + a[(y + 1) * n + x]);
}

__global__ void naive_matmul(const float* a, const float* b, float* c, int n) {
    POINT;
    float sum = 0;
    for (int k = 0; k < n; k++) sum += a[y * n + k] * b[k * n + x];
    c[y * n + x] = sum;
}

__global__ void tiled_matmul(const float* a, const float* b, float* c, int n) {
    __shared__ float left[TILE][TILE], right[TILE][TILE];
    POINT;
    int across = threadIdx.x, down = threadIdx.y;
    float sum = 0;
    for (int start = 0; start < n; start += TILE) {
        left[down][across] = a[y * n + start + across];
        right[down][across] = b[(start + down) * n + x];
        __syncthreads();
        for (int k = 0; k < TILE; k++) sum += left[down][k] * right[k][across];
        __syncthreads();
    }
    c[y * n + x] = sum;
}

__global__ void tree_sum(const float* a, const float* b, float* c, int n) {
    __shared__ float sums[THREADS];
    INDEX, t = threadIdx.x;
    sums[t] = i < n ? a[i] : 0;
    __syncthreads();
    for (int step = blockDim.x / 2; step > 0; step /= 2) {
        if (t < step) sums[t] += sums[t + step];
        __syncthreads();
    }
    if (t == 0) c[blockIdx.x] = sums[0];
}

__global__ void mandelbrot(const float* a, const float* b, int* c, int n) {
    POINT;
    float real = 3.0f * x / n - 2, imaginary = 3.0f * y / n - 1.5f, u = 0, v = 0;
    int steps = 0;
    for (; steps < 256 && u * u + v * v <= 4; steps++) {
        float next = u * u - v * v + real;
        v = 2 * u * v + imaginary;
        u = next;
    }
    c[y * n + x] = steps;
}

__global__ void collatz(const float* a, const float* b, int* c, int n) {
    INDEX, steps = 0;
    for (unsigned long long value = i + 1; value != 1; steps++) value = value % 2 ? 3 * value + 1 : value / 2;
    c[i] = steps;
}

__global__ void binary_search(const float* a, const float* b, int* c, int n) {
    INDEX, low = 0, high = n;
    while (low < high) {
        int middle = (low + high) / 2;
        if (a[middle] < b[i]) low = middle + 1; else high = middle;
    }
    c[i] = low;
}

__global__ void histogram(const float* a, const float* b, int* c, int n) {
    INDEX;
    atomicAdd(&c[(int)(a[i] * 256)], 1);
}

__global__ void shared_histogram(const float* a, const float* b, int* c, int n) {
    __shared__ int bins[THREADS];
    bins[threadIdx.x] = 0;
    __syncthreads();
    for (INDEX; i < n; i += gridDim.x * blockDim.x) atomicAdd(&bins[(int)(a[i] * 256)], 1);
    __syncthreads();
    atomicAdd(&c[threadIdx.x], bins[threadIdx.x]);
}

__global__ void warp_sum(const float* a, const float* b, float* c, int n) {
    INDEX;
    float sum = a[i];
    for (int step = 16; step > 0; step /= 2) sum += __shfl_down_sync(~0u, sum, step);
    if (i % 32 == 0) c[i / 32] = sum;
}

__global__ void scan(const float* a, const float* b, float* c, int n) {
    __shared__ float sums[THREADS];
    INDEX, t = threadIdx.x;
    sums[t] = a[i];
    for (int step = 1; step < THREADS; step *= 2) {
        __syncthreads();
        float earlier = t >= step ? sums[t - step] : 0;
        __syncthreads();
        sums[t] += earlier;
    }
    c[i] = sums[t];
}

__global__ void transpose(const float* a, const float* b, float* c, int n) {
    __shared__ float tile[TILE][TILE + 1];
    POINT;
    tile[threadIdx.y][threadIdx.x] = a[y * n + x];
    __syncthreads();
    c[(blockIdx.x * TILE + threadIdx.y) * n + blockIdx.y * TILE + threadIdx.x] = tile[threadIdx.x][threadIdx.y];
}

__global__ void gravity(const double* a, const double* b, double* c, int n) {
    INDEX;
    double force = 0;
    for (int other = 0; other < n; other++) {
        double distance = a[other] - a[i], square = distance * distance + 0.01;
        force += b[other] * distance / (square * sqrt(square));
    }
    c[i] = force;
}

__global__ void sigmoid(const float* a, const float* b, float* c, int n) {
    INDEX;
    c[i] = b[i] / (1 + expf(-a[i]));
}

__global__ void half_axpy(const half* a, const half* b, half* c, int n) {
    INDEX;
    c[i] = __hfma(a[i], __float2half(0.5f), b[i]);
}

__global__ void tensor_matmul(const half* a, const half* b, float* c, int n) {
    using namespace nvcuda::wmma;
    int x = (blockIdx.x * blockDim.x + threadIdx.x) / 32 * TILE, y = (blockIdx.y * blockDim.y + threadIdx.y) * TILE;
    fragment<matrix_a, TILE, TILE, TILE, half, row_major> left;
    fragment<matrix_b, TILE, TILE, TILE, half, row_major> right;
    fragment<accumulator, TILE, TILE, TILE, float> sums;
    fill_fragment(sums, 0);
    for (int k = 0; k < n; k += TILE) {
        load_matrix_sync(left, a + y * n + k, n);
        load_matrix_sync(right, b + k * n + x, n);
        mma_sync(sums, left, right, sums);
    }
    store_matrix_sync(c + y * n + x, sums, n, mem_row_major);
}

__device__ __noinline__ float newton_step(float guess, float square) { return 0.5f * (guess + square / guess); }

__global__ void calls(const float* a, const float* b, float* c, int n) {
    INDEX;
    float root = 1;
    for (int step = 0; step < 8; step++) root = newton_step(root, a[i] + 1);
    c[i] = root;
}

__global__ void in_place(const float* a, const float* b, float* c, int n) {
    INDEX;
    if (i < n) c[i] += 2 * a[i];
}
