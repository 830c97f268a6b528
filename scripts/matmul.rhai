// Takes a matrix product from naive to register-tiled, tunes the last, and compares them with the built-in one.
let all = kernels("../kernels/matmul.cu");
let n = if device_info().kind == "gpu" { 4096 } else { 128 };
let flops = 2 * n * n * n;
let a = randn([n, n]);
let b = randn([n, n]);
let c = empty([n, n]);
let want = matmul(a, b);

let times = [];
for k in [all.naive, all.tiled] {
    c.fill(0);
    times.push(bench(|| k<<<[n / 16, n / 16], [16, 16]>>>(c, a, b, n), #{flops: flops}));
    assert_close(c, want, #{label: k.name});
}

let register_tiled = |shape| {
    let blocks = n / (16 * shape.each);
    launch(all.register_tiled.instance(shape.each, shape.depth), [blocks, blocks], [16, 16], [c, a, b, n]);
};
c.fill(0);
let search = tune(#{each: [2, 4, 8], depth: [8, 16]}, register_tiled, #{flops: flops, verify: |shape| assert_close(c, want)});
print(search);
print("");

let best = search.best;
times.push(bench(|| register_tiled.call(best), #{flops: flops}));
times.push(bench(|| matmul(a, b), #{flops: flops}));
print(times);
