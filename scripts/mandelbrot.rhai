// The Mandelbrot set, once from array operations and once from a kernel, which must agree.
let escape_steps = kernel("../kernels/mandelbrot.cu", #{flags: ["--fmad=false"]});
let width = if device_info().kind == "gpu" { 2400 } else { 72 };
let height = width * 5 / 6;
let limit = 40;

// A row of real parts and a column of imaginary ones, which broadcast to the whole plane.
let real = linspace(-2.2, 0.8, width);
let imaginary = linspace(-1.25, 1.25, height).expand_dims(1);

let x = zeros([height, width]);
let y = zeros([height, width]);
let steps = zeros([height, width], "i32");
for step in 0..limit {
    // A point that has escaped grows to infinity and then NaN, so it never counts again.
    steps += x * x + y * y <= 4;
    let next_x = x * x - y * y + real;
    y = 2 * x * y + imaginary;
    x = next_x;
}

let from_kernel = empty_like(steps);
escape_steps<<<[cdiv(width, 16), cdiv(height, 16)], [16, 16]>>>(from_kernel, real, imaginary, width, height, limit);
assert_eq(from_kernel, steps);

let shades = " .:-=+*#%@";
for row in steps.every(height / 30, 0).every(width / 72, 1) {
    print((row * 9 / limit).to_array().reduce(|line, shade| line + shades[shade], ""));
}
print(`the points that stay for ${limit} steps cover an area of ${mean(steps == limit) * 3 * 2.5}`);
