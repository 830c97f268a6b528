// Flash attention with tensor maps and wgmma, checked against array operations and timed beside them and a matmul.
let gpu = device_info();
if gpu.compute_capability != "9.0" { throw "wgmma needs compute capability 9.0: try --device emulator"; }
let flash = kernel("../kernels/flash_attention.cu", #{fast_math: true});

let attend = |out, inputs, causal| {
    let n = out.shape[1];
    let maps = inputs.map(|input| tensor_map(input, [1, 128, 64], #{swizzle: 128}));
    launch(flash, [cdiv(n, 128), out.shape[0]], 384, [out] + maps + [n, causal], #{smem: 161 * 1024});
};

fn with_arrays(q, k, v, causal) {
    let scores = matmul(q, k.transpose(-1, -2)) / sqrt(128.0);
    if causal { scores = where(tril(ones([q.shape[1], q.shape[1]], "bool")), scores, -inf); }
    matmul(softmax(scores, -1), v)
}

let shape = if gpu.kind == "gpu" { [8, 1000, 128] } else { [1, 300, 128] };
let inputs = [1, 2, 3].map(|input| randn(shape, "bf16"));
let exact = inputs.map(|input| input.astype("f32"));
for causal in [false, true] {
    let out = empty(shape, "bf16");
    attend.call(out, inputs, causal);
    assert_close(out.astype("f32"), with_arrays(exact[0], exact[1], exact[2], causal), #{rtol: 0.01, atol: 0.01});
}

let heads = if gpu.kind == "gpu" { 32 } else { 1 };
let n = if gpu.kind == "gpu" { 4096 } else { 128 };
let inputs = [1, 2, 3].map(|input| randn([heads, n, 128], "bf16"));
let out = empty([heads, n, 128], "bf16");
let flops = 4 * heads * n * n * 128;
let square = randn([n, n], "bf16");
print([
    bench(|| attend.call(out, inputs, false), #{flops: flops}),
    bench(|| with_arrays(inputs[0], inputs[1], inputs[2], false), #{flops: flops}),
    bench(|| matmul(square, square), #{flops: 2 * n * n * n}),
]);
