// Checks a softmax kernel against array operations, and times both.
let softmax = kernel("../kernels/softmax.cu");

// The reductions and the arithmetic fuse into one kernel, which reads each row once.
fn from_arrays(x) {
    let along_rows = #{axis: 1, keepdims: true};
    let raised = exp(x - max(x, along_rows));
    raised / sum(raised, along_rows)
}

fn from_kernel(softmax, x) {
    let out = empty_like(x);
    softmax<<<cdiv(x.len, 8), [32, 8]>>>(out, x, x.len, x.shape[1]);
    out
}

// Awkward widths, and values whose exponentials would overflow if the maximum were not taken off.
for width in [1, 31, 1000] {
    let x = 100 + 10 * randn([13, width]);
    let got = from_kernel(softmax, x);
    assert_close(got, from_arrays(x), #{label: `width ${width}`});
    assert_close(sum(got, 1), 1);
}

let x = randn(if device_info().kind == "gpu" { [16384, 4096] } else { [16, 256] });
let bytes = 2 * x.nbytes;
print([
    bench(|| from_kernel(softmax, x), #{name: "kernel", bytes: bytes}),
    bench(|| from_arrays(x), #{name: "arrays", bytes: bytes}),
]);
