// Bodies of equal mass that attract each other, with the forces from tiles in shared memory.
let attract = kernel(`__global__ void attract(float3* pull, const float3* at, int n) {
    __shared__ float3 tile[128];
    int i = blockIdx.x * 128 + threadIdx.x;
    float3 own = at[min(i, n - 1)], total = {};
    for (int first = 0; first < n; first += 128) {
        tile[threadIdx.x] = at[min(first + threadIdx.x, n - 1)];
        __syncthreads();
        for (int j = 0; j < min(128, n - first); j++) {
            float x = tile[j].x - own.x, y = tile[j].y - own.y, z = tile[j].z - own.z;
            float r = rsqrtf(x * x + y * y + z * z + 0.01f), weight = r * r * r / n;
            total.x += x * weight, total.y += y * weight, total.z += z * weight;
        }
        __syncthreads();
    }
    if (i < n) pull[i] = total;
}`);

let job = |start| {
    let at = start.copy();
    let velocity = zeros_like(at);
    let pull = empty_like(at);
    for step in 0..20 {
        attract<<<cdiv(at.len, 128), 128>>>(pull, at, at.len);
        velocity += 0.05 * pull;
        at += 0.05 * velocity;
    }
    at
};
