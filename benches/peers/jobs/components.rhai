// Labels each node with the lowest that it is connected to. Edge i joins nodes 2i and `to[i]`.
let hook = kernel(`__global__ void hook(int* next, const int* label, const int* to, int edges) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= edges) return;
    int a = label[2 * i], b = label[to[i]];
    if (a != b) atomicMin(&next[max(a, b)], min(a, b));
}`);

let job = |to| {
    let label = arange(2 * to.len);
    loop {
        let next = label.copy();
        hook<<<cdiv(to.len, 256), 256>>>(next, label, to, to.len);
        next = next[next];
        if all(next == label) { return label; }
        label = next;
    }
};
