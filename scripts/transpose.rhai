// Takes a matrix transpose from naive to tiled to padded, checking, timing and explaining each step.
let all = kernels("../kernels/transpose.cu");
let steps = [
    ["naive", all.naive, "A warp reads along a row but writes down a column, so each store takes 32 sectors for 4."],
    ["tiled", all.tiled.instance(0), "Global memory is walked along rows, but a tile's column lies in one bank."],
    ["padded", all.tiled.instance(1), "One more float in each row of the tile spreads a column over all 32 banks."],
];

fn transpose_with(k, out, matrix) {
    let n = matrix.len;
    k<<<[n / 32, n / 32], [32, 8]>>>(out, matrix, n);
}

let n = if device_info().kind == "gpu" { 8192 } else { 128 };
let matrix = rand([n, n]);
let small = rand([64, 64]);
let times = [];
for step in steps {
    let k = step[1];
    let out = empty([n, n]);
    times.push(bench(|| transpose_with(k, out, matrix), #{name: step[0], bytes: 8 * n * n}));
    assert_eq(out, matrix.T);

    // The pattern of accesses is the same at any size, and the emulator counts it.
    print(`${step[0]}: ${step[2]}`);
    print(traffic(|| transpose_with(k, empty([64, 64]), small)));
    print("");
}
print(times);
