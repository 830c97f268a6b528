//! The GPU's own code paths, on a card with nothing odd about it.

use super::KERNELS;
use super::driver::{Machine, located};
use crate::support::Folder;

#[test]
fn arrays_launches_and_variables_go_through_the_driver() {
    let script = r#"print(device_info().kind, device_name());
        let k = kernel(`__constant__ int step; __device__ int calls;
            __global__ void k(int* x) { x[threadIdx.x] += step; if (threadIdx.x == 0) printf("call %d\n", ++calls); }`);
        k.set_symbol("step", 10);
        let x = arange(4);
        k<<<1, 4>>>(x);
        launch(k, 1, 2, [x], #{check: false});
        print(x.to_array(), sum(x), k.symbol("calls"));
        let halves = full(3, 1.5, "f16").compute();
        let big = zeros(5_000_000, "i32").compute();
        big[-1] = 7;
        print(halves.to_array(), big.to("emulator").to(0)[-1]);"#;
    let expected = ["gpu Simulated GPU", "call 1", "call 2", "[20, 21, 12, 13] 66 2", "[1.5, 1.5, 1.5] 7"];
    Machine::default().start().folder().run(script).prints(&expected);
}

#[test]
fn launches_keep_their_order_and_arguments_in_batches_and_graphs() {
    let script = r#"let k = kernel("__global__ void k(unsigned* x, unsigned n) { *x = *x * 3 + n; }");
        let x = zeros(1, "u32");
        let want = 0;
        for n in 0..400 { k<<<1, 1>>>(x, n); want = (want * 3 + n) % (1 << 32); }
        print(x[0] == want);
        x.fill(0);
        let graph = record(|| { k<<<1, 1>>>(x, 1); k<<<1, 1>>>(x, 2); });
        graph.replay(2);
        print(x[0]);"#;
    Machine::default().start().folder().run(script).prints(&["true", "50"]);
}

#[test]
fn elements_that_are_read_one_by_one_follow_every_write() {
    let script = r#"let k = kernel("__global__ void k(int* x) { x[threadIdx.x] += 10; }");
        let x = arange(5000).compute();
        let y = gpu([-1, -2, -3]);
        let graph = record(|| k<<<1, 4>>>(x));
        print([x[0], x[1], x[4095], x[4096], x[4999], y[1], y[2], x[2]], x[4094..4098].to_array());
        for write in [|| x[2] = 7, || k<<<1, 4>>>(x), || graph.replay(), || x.fill(3)] {
            x[0] + x[1];
            write.call();
            print(x[2], x[3]);
        }"#;
    let expected = ["[0, 1, 4095, 4096, 4999, -2, -3, 2] [4094, 4095, 4096, 4097]", "7 3", "17 13", "27 23", "3 3"];
    Machine::default().start().folder().run(script).prints(&expected);
}

#[test]
fn guards_name_an_overrun_and_arrays_outlive_a_crash_and_a_hang() {
    let script = format!(
        r#"{KERNELS} try {{ all.twice<<<1, 4>>>(x); synchronize(); }} catch (e) {{ print(e.kind, e.message.contains("x[3]")); }}
        try {{ crash(all, x); }} catch (e) {{ print(e.kind, e.kernel); }}
        try {{ with_timeout(0.3, || all.spin<<<1, 1>>>(flag)); }} catch (e) {{ print(e.kind); }}
        all.twice<<<1, 3>>>(x);
        print(x.to_array());"#
    );
    let expected = ["out_of_bounds true", "device_fault wild", "timeout", "[4, 8, 12]"];
    Machine::default().start().folder().run(&script).prints(&expected);
}

#[test]
fn tuning_loads_through_the_linker_and_times_with_events() {
    let script = r#"let x = zeros(64, "i32");
        let source = "__global__ void k(int* x) { x[threadIdx.x] = N; }";
        let tuning = tune(#{N: [1, 2]}, |c| kernel(source, #{define: c})<<<1, 64>>>(x));
        print(tuning.rows.map(|row| row.status));"#;
    Machine::default().start().folder().run(script).prints(&[r#"["ok", "ok"]"#]);
}

#[test]
fn a_texture_is_described_to_the_driver() {
    let script = r#"let k = kernel(`__global__ void k(float* x, cudaTextureObject_t t) {
            x[threadIdx.x] = tex2D<float>(t, threadIdx.x, 1.5f); }`);
        let x = zeros(3);
        k<<<1, 3>>>(x, texture(gpu([[1.0, 2.0], [4.0, 8.0]]), #{filter: "linear", address: "border"}));
        print(x.to_array());"#;
    Machine::default().start().folder().run(script).prints(&["[2.0, 6.0, 4.0]"]);
}

#[test]
fn a_whole_program_sees_the_gpu_and_times_it() {
    let program = r#"#include <cstdio>
        __global__ void set(int* x) { x[threadIdx.x] = threadIdx.x; }
        int main() {
            cudaDeviceProp gpu; cudaEvent_t start, end; int* x; float time = -1;
            cudaGetDeviceProperties(&gpu, 0);
            cudaMallocManaged(&x, 16);
            cudaEventCreate(&start); cudaEventCreate(&end);
            cudaEventRecord(start); set<<<1, 4>>>(x); cudaEventRecord(end);
            cudaDeviceSynchronize();
            cudaEventElapsedTime(&time, start, end);
            printf("%s %d.%d %d %d\n", gpu.name, gpu.major, gpu.minor, x[3], time > 0);
        }"#;
    let (driver, nvcc) = (Machine::default().start(), located(&Folder::new().on_emulator(), "nvcc"));
    let folder = driver.folder().env("RHAI_CUDA_NVCC", nvcc.to_str().unwrap()).file("set.cu", program);
    folder.call(&["set.cu"]).prints(&["Simulated GPU 7.5 3 1"]);
}

#[test]
fn guards_allow_the_heap_before_there_is_any_array() {
    let script = r#"kernel("__global__ void k() { volatile int* p = (int*)malloc(4); *p = 7; assert(*p == 7); }")<<<1, 1>>>();
        synchronize();
        print(device_info().kind);"#;
    Machine::default().start().folder().run(script).prints(&["gpu"]);
}

#[test]
fn the_mailbox_is_fenced_where_the_host_can_reorder_writes() {
    let driver = Machine::default().start();
    driver.folder().run("print(sum(gpu([1, 2])));").prints(&["3"]);
    let images = driver.card.images.lock();
    let reduction = images.iter().find(|ptx| ptx.contains("array_reduce_rows")).unwrap();
    assert_eq!(reduction.contains(".sys;"), cfg!(target_arch = "aarch64"));
}
