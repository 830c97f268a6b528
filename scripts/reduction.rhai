// Optimises a sum through five versions, and compares them with the built-in one.
let all = kernels("../kernels/reduction.cu");
let device = device_info();
let n = if device.kind == "gpu" { 1 << 26 } else { 1 << 14 };
let x = rand(n).compute();
let want = sum(x.astype("f64"));

let one_each = cdiv(n, 256);
let resident = device.sm_count * all.strided.occupancy(256).blocks_per_sm;
let times = [];
for version in [
    [all.interleaved, one_each],
    [all.sequential, one_each],
    [all.shuffled, one_each],
    [all.strided, resident],
    [all.vectorised, resident],
] {
    let totals = empty(version[1]);
    times.push(bench(|| launch(version[0], totals.size, 256, [totals, x, n]), #{bytes: 4 * n}));
    assert_close(sum(totals), want, #{rtol: 1e-5, label: version[0].name});
}
times.push(bench(|| sum(x, 0), #{name: "sum(x, 0)"}));
print(times);
