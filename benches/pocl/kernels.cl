// The twins of kernels.cu. OpenCL C has no shuffles, half arithmetic or tensor cores here, so those three get the same
// results in its usual ways.
#define TILE 16
#define THREADS 256
#define INDEX int i = get_global_id(0)
#define POINT int x = get_global_id(0), y = get_global_id(1)
#define SYNC barrier(CLK_LOCAL_MEM_FENCE)
#define KERNEL(name, In, Out) kernel void name(global const In* a, global const In* b, global Out* c, int n)

KERNEL(add, float, float) {
    INDEX;
    if (i < n) c[i] = a[i] + b[i];
}

KERNEL(stencil, float, float) {
    POINT;
    if (x > 0 && y > 0 && x < n - 1 && y < n - 1)
        c[y * n + x] = 0.25f * (a[y * n + x - 1] + a[y * n + x + 1] + a[(y - 1) * n + x] + a[(y + 1) * n + x]);
}

KERNEL(naive_matmul, float, float) {
    POINT;
    float sum = 0;
    for (int k = 0; k < n; k++) sum += a[y * n + k] * b[k * n + x];
    c[y * n + x] = sum;
}

KERNEL(tiled_matmul, float, float) {
    local float left[TILE][TILE], right[TILE][TILE];
    POINT;
    int across = get_local_id(0), down = get_local_id(1);
    float sum = 0;
    for (int start = 0; start < n; start += TILE) {
        left[down][across] = a[y * n + start + across];
        right[down][across] = b[(start + down) * n + x];
        SYNC;
        for (int k = 0; k < TILE; k++) sum += left[down][k] * right[k][across];
        SYNC;
    }
    c[y * n + x] = sum;
}

KERNEL(tree_sum, float, float) {
    local float sums[THREADS];
    INDEX, t = get_local_id(0);
    sums[t] = i < n ? a[i] : 0;
    SYNC;
    for (int step = get_local_size(0) / 2; step > 0; step /= 2) {
        if (t < step) sums[t] += sums[t + step];
        SYNC;
    }
    if (t == 0) c[get_group_id(0)] = sums[0];
}

KERNEL(mandelbrot, float, int) {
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

KERNEL(collatz, float, int) {
    INDEX, steps = 0;
    for (ulong value = i + 1; value != 1; steps++) value = value % 2 ? 3 * value + 1 : value / 2;
    c[i] = steps;
}

KERNEL(binary_search, float, int) {
    INDEX, low = 0, high = n;
    while (low < high) {
        int middle = (low + high) / 2;
        if (a[middle] < b[i]) low = middle + 1; else high = middle;
    }
    c[i] = low;
}

KERNEL(histogram, float, int) {
    INDEX;
    atomic_add(&c[(int)(a[i] * 256)], 1);
}

KERNEL(shared_histogram, float, int) {
    local int bins[THREADS];
    bins[get_local_id(0)] = 0;
    SYNC;
    for (INDEX; i < n; i += get_global_size(0)) atomic_add(&bins[(int)(a[i] * 256)], 1);
    SYNC;
    atomic_add(&c[get_local_id(0)], bins[get_local_id(0)]);
}

KERNEL(warp_sum, float, float) {
    local float sums[THREADS];
    INDEX, t = get_local_id(0);
    sums[t] = a[i];
    for (int step = 16; step > 0; step /= 2) {
        SYNC;
        if (t % 32 < step) sums[t] += sums[t + step];
    }
    if (i % 32 == 0) c[i / 32] = sums[t];
}

KERNEL(scan, float, float) {
    local float sums[THREADS];
    INDEX, t = get_local_id(0);
    sums[t] = a[i];
    for (int step = 1; step < THREADS; step *= 2) {
        SYNC;
        float earlier = t >= step ? sums[t - step] : 0;
        SYNC;
        sums[t] += earlier;
    }
    c[i] = sums[t];
}

KERNEL(transpose, float, float) {
    local float tile[TILE][TILE + 1];
    POINT;
    int across = get_local_id(0), down = get_local_id(1);
    tile[down][across] = a[y * n + x];
    SYNC;
    c[(get_group_id(0) * TILE + down) * n + get_group_id(1) * TILE + across] = tile[across][down];
}

KERNEL(gravity, double, double) {
    INDEX;
    double force = 0;
    for (int other = 0; other < n; other++) {
        double distance = a[other] - a[i], square = distance * distance + 0.01;
        force += b[other] * distance / (square * sqrt(square));
    }
    c[i] = force;
}

KERNEL(sigmoid, float, float) {
    INDEX;
    c[i] = b[i] / (1 + exp(-a[i]));
}

KERNEL(half_axpy, half, half) {
    INDEX;
    vstore_half(fma(vload_half(i, a), 0.5f, vload_half(i, b)), i, c);
}

KERNEL(tensor_matmul, half, float) {
    POINT;
    float sum = 0;
    for (int k = 0; k < n; k++) sum += vload_half(y * n + k, a) * vload_half(k * n + x, b);
    c[y * n + x] = sum;
}

__attribute__((noinline)) float newton_step(float guess, float square) { return 0.5f * (guess + square / guess); }

KERNEL(calls, float, float) {
    INDEX;
    float root = 1;
    for (int step = 0; step < 8; step++) root = newton_step(root, a[i] + 1);
    c[i] = root;
}

KERNEL(in_place, float, float) {
    INDEX;
    if (i < n) c[i] += 2 * a[i];
}
