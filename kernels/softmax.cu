// Softmax along each row, with one warp to a row. Launch it with blocks of (32, any) threads.
// The maximum and the sum are found in one pass: the sum so far is rescaled whenever the maximum rises.

struct Running {
    float most, sum;  // sum is that of exp(x - most).

    __device__ void take(Running other) {
        float new_most = fmaxf(most, other.most);
        sum = sum * expf(most - new_most) + other.sum * expf(other.most - new_most);
        most = new_most;
    }
};

__global__ void softmax(float* out, const float* in, int rows, int width) {
    size_t row = blockIdx.x * blockDim.y + threadIdx.y;
    if (row >= rows) return;
    in += row * width;
    out += row * width;

    Running own = {-3.4e38f, 0};
    for (int i = threadIdx.x; i < width; i += 32) own.take({in[i], 1});
    for (int distance = 16; distance > 0; distance /= 2)
        own.take({__shfl_xor_sync(~0u, own.most, distance), __shfl_xor_sync(~0u, own.sum, distance)});

    for (int i = threadIdx.x; i < width; i += 32) out[i] = expf(in[i] - own.most) / own.sum;
}
