// Transposes of a square matrix whose side is a multiple of 32. A block of 32 x 8 threads moves one 32 x 32 tile.
constexpr int TILE = 32, ROWS = 8;

__global__ void naive(float* out, const float* in, int n) {
    int x = blockIdx.x * TILE + threadIdx.x, y = blockIdx.y * TILE + threadIdx.y;
    for (int row = 0; row < TILE; row += ROWS) {
        float value = in[(y + row) * n + x];
        out[x * n + y + row] = value;
    }
}

// The tile turns round in shared memory, so that both sides of global memory are walked along rows.
template <int PADDING> __global__ void tiled(float* out, const float* in, int n) {
    __shared__ float tile[TILE][TILE + PADDING];
    int left = blockIdx.x * TILE, top = blockIdx.y * TILE;
    for (int row = 0; row < TILE; row += ROWS) {
        tile[threadIdx.y + row][threadIdx.x] = in[(top + threadIdx.y + row) * n + left + threadIdx.x];
    }
    __syncthreads();
    for (int row = 0; row < TILE; row += ROWS) {
        out[(left + threadIdx.y + row) * n + top + threadIdx.x] = tile[threadIdx.x][threadIdx.y + row];
    }
}
