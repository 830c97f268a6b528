// Layer normalisation, with one warp for each row. T is float or __nv_bfloat16, and the arithmetic is in float.
#include <cuda_bf16.h>

__device__ float warp_total(float value) {
    for (int gap = 16; gap > 0; gap /= 2) value += __shfl_xor_sync(~0u, value, gap);
    return value;
}

template <class T>
__global__ void layer_norm(T* out, const T* x, const T* scale, const T* shift, int rows, int width, float epsilon) {
    int row = blockIdx.x * blockDim.y + threadIdx.y;
    if (row >= rows) return;
    x += (size_t)row * width;
    out += (size_t)row * width;

    float sum = 0;
    for (int i = threadIdx.x; i < width; i += 32) sum += float(x[i]);
    float mean = warp_total(sum) / width;

    float squares = 0;
    for (int i = threadIdx.x; i < width; i += 32) squares += (float(x[i]) - mean) * (float(x[i]) - mean);
    float gain = rsqrtf(warp_total(squares) / width + epsilon);

    for (int i = threadIdx.x; i < width; i += 32) {
        out[i] = T((float(x[i]) - mean) * gain * float(scale[i]) + float(shift[i]));
    }
}
