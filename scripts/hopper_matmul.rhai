// A bf16 matrix product with tensor maps, clusters and wgmma, checked against the built-in one and timed beside it.
let gpu = device_info();
if gpu.compute_capability != "9.0" { throw "wgmma needs compute capability 9.0: try --device emulator"; }
let k = kernel("../kernels/hopper_matmul.cu");
let blocks = if gpu.kind == "gpu" { gpu.sm_count / 2 * 2 } else { 2 };

let product = |c, a, b| {
    let swizzled = #{swizzle: 128};
    let maps = [tensor_map(c, [64, 64], swizzled), tensor_map(a, [128, 64], swizzled), tensor_map(b, [64, 64], swizzled)];
    launch(k, blocks, 384, maps + [a.shape[0], b.shape[1], a.shape[1]], #{smem: 209 * 1024});
};

// The tensor maps see to the edges, so the first shape need not fit the tiles.
let n = if gpu.kind == "gpu" { 4096 } else { 128 };
let times = [];
for shape in [[300, 200, 136], [n, n, n]] {
    let a = randn([shape[0], shape[2]], "bf16");
    let b = randn([shape[2], shape[1]], "bf16");
    let c = empty([shape[0], shape[1]], "bf16");
    product.call(c, a, b);
    assert_close(c.astype("f32"), matmul(a.astype("f32"), b.astype("f32")), #{rtol: 0.005, atol: 0.01});
    let flops = #{flops: 2 * n * n * n};
    if shape[0] == n { times = [bench(|| product.call(c, a, b), flops), bench(|| matmul(a, b), flops)]; }
}
print(times);
