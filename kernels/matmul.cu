// c = a b, for square row-major matrices whose side n is a multiple of 128. Blocks have 16 x 16 threads.
constexpr int SIDE = 16;

// One result for each thread, with every factor read from global memory.
__global__ void naive(float* c, const float* a, const float* b, int n) {
    int row = blockIdx.y * SIDE + threadIdx.y, column = blockIdx.x * SIDE + threadIdx.x;
    float sum = 0;
    for (int k = 0; k < n; k++) sum += a[row * n + k] * b[k * n + column];
    c[row * n + column] = sum;
}

// The block loads each factor once, into shared memory.
__global__ void tiled(float* c, const float* a, const float* b, int n) {
    __shared__ float a_tile[SIDE][SIDE], b_tile[SIDE][SIDE];
    int row = blockIdx.y * SIDE + threadIdx.y, column = blockIdx.x * SIDE + threadIdx.x;
    float sum = 0;
    for (int start = 0; start < n; start += SIDE) {
        a_tile[threadIdx.y][threadIdx.x] = a[row * n + start + threadIdx.x];
        b_tile[threadIdx.y][threadIdx.x] = b[(start + threadIdx.y) * n + column];
        __syncthreads();
        for (int k = 0; k < SIDE; k++) sum += a_tile[threadIdx.y][k] * b_tile[k][threadIdx.x];
        __syncthreads();
    }
    c[row * n + column] = sum;
}

// Each thread keeps EACH x EACH results in registers, so a value from shared memory is used EACH times.
template <int EACH, int DEPTH> __global__ void register_tiled(float* c, const float* a, const float* b, int n) {
    constexpr int TILE = SIDE * EACH, THREADS = SIDE * SIDE;
    __shared__ float a_tile[DEPTH][TILE + 4], b_tile[DEPTH][TILE];
    int thread = threadIdx.y * SIDE + threadIdx.x, top = blockIdx.y * TILE, left = blockIdx.x * TILE;
    float sums[EACH][EACH] = {};
    for (int start = 0; start < n; start += DEPTH) {
#pragma unroll
        for (int pass = 0; pass < DEPTH * TILE / THREADS; pass++) {
            int at = pass * THREADS + thread;
            a_tile[at % DEPTH][at / DEPTH] = a[(top + at / DEPTH) * n + start + at % DEPTH];
            b_tile[at / TILE][at % TILE] = b[(start + at / TILE) * n + left + at % TILE];
        }
        __syncthreads();
#pragma unroll
        for (int k = 0; k < DEPTH; k++) {
            for (int i = 0; i < EACH; i++) {
                for (int j = 0; j < EACH; j++) {
                    sums[i][j] += a_tile[k][threadIdx.y * EACH + i] * b_tile[k][j * SIDE + threadIdx.x];
                }
            }
        }
        __syncthreads();
    }
    for (int i = 0; i < EACH; i++) {
        for (int j = 0; j < EACH; j++) c[(top + threadIdx.y * EACH + i) * n + left + j * SIDE + threadIdx.x] = sums[i][j];
    }
}
