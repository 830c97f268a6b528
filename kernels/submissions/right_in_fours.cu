__global__ void square(float* out, const float* in, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, fours = n / 4;
    if (i < fours) {
        float4 x = reinterpret_cast<const float4*>(in)[i];
        reinterpret_cast<float4*>(out)[i] = make_float4(x.x * x.x, x.y * x.y, x.z * x.z, x.w * x.w);
    }
    int tail = 4 * fours + i;
    if (tail < n) out[tail] = in[tail] * in[tail];
}
