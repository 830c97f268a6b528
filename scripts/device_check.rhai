// A quick check of every device, to adapt. `rhai-cuda doctor` is the thorough one.
for (device, number) in devices() {
    set_device(number);
    let count = if device.kind == "gpu" { 1 << 26 } else { 1 << 16 };
    let a = full(count, 1.5).compute();
    let b = full(count, 2.5).compute();
    assert(all(gpu_add(a, b) == 4), `${device.name} adds wrongly`);

    print(`${number}: ${device.name}, ${device.sm_count} multiprocessors, ${mem_info().free >> 20} MiB free: ok`);
    print(bench(|| a + b, #{name: "a + b"}));
}
