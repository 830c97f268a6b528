// For each point c, how many steps of z = z * z + c start within the circle of radius 2, up to `limit`.
__global__ void escape_steps(int* steps, const float* real, const float* imaginary, int width, int height, int limit) {
    int column = blockIdx.x * blockDim.x + threadIdx.x;
    int row = blockIdx.y * blockDim.y + threadIdx.y;
    if (column >= width || row >= height) return;

    float x = 0, y = 0;
    int step = 0;
    for (; step < limit && x * x + y * y <= 4; step++) {
        float next_x = x * x - y * y + real[column];
        y = 2 * x * y + imaginary[row];
        x = next_x;
    }
    steps[row * width + column] = step;
}
