// Checks a layer-norm kernel in f32 and bf16 against array operations, and times both.
let layer_norm = kernel("../kernels/layer_norm.cu");
let rows = if device_info().kind == "gpu" { 65536 } else { 30 };
let width = 768;
const EPSILON = 1e-5;

fn from_arrays(x, scale, shift) {
    let along_rows = #{axis: 1, keepdims: true};
    let wide = x.astype("f32");
    let centred = wide - mean(wide, along_rows);
    let gain = 1 / sqrt(mean(centred * centred, along_rows) + global::EPSILON);
    (centred * gain * scale + shift).astype(x.dtype)
}

let times = [];
for dtype in ["f32", "bf16"] {
    let x = (3 * randn([rows, width]) + 1).astype(dtype);
    let scale = rand(width, dtype);
    let shift = randn(width, dtype);
    let out = empty_like(x);
    let bytes = 2 * x.size * x.itemsize;

    // The template's type follows the arrays.
    let run = || layer_norm<<<cdiv(rows, 8), [32, 8]>>>(out, x, scale, shift, rows, width, EPSILON);
    times.push(bench(run, #{name: `kernel, ${dtype}`, bytes: bytes}));
    assert_close(out, from_arrays(x, scale, shift), #{label: dtype});
    times.push(bench(|| from_arrays(x, scale, shift), #{name: `arrays, ${dtype}`, bytes: bytes}));
}
print(times);
