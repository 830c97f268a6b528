// A wave on a torus, by leapfrog steps.
let advance = kernel(`__global__ void advance(float* old, const float* now, int n) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= n || y >= n) return;
    float around = now[y * n + (x + 1) % n] + now[y * n + (x + n - 1) % n]
        + now[(y + 1) % n * n + x] + now[(y + n - 1) % n * n + x];
    old[y * n + x] = now[y * n + x] - old[y * n + x] + 0.25f * around;
}`);

let job = |height| {
    let n = height.len;
    let even = height.copy();
    let odd = height.copy();
    for pair in 0..100 {
        advance<<<[cdiv(n, 32), cdiv(n, 8)], [32, 8]>>>(odd, even, n);
        advance<<<[cdiv(n, 32), cdiv(n, 8)], [32, 8]>>>(even, odd, n);
    }
    even
};
