//! Right programs give their results, and no fault.

use super::fixture;
use crate::support::{Folder, Run, run};
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

#[track_caller]
fn is_quiet(run: &Run) {
    assert!(!run.stderr.contains("error") && !run.stderr.contains("warning"), "{}", run.stderr);
}

#[test]
fn the_runtime_api_behaves_as_cudas_does() {
    let parts = "device,launches,copies,symbols,managed,streams,textures,threads,host 1,host 2,device 3,printing";
    is_quiet(Folder::new().call(&[&fixture("right")]).prints(&parts.split(',').collect::<Vec<_>>()));
}

#[test]
fn a_reduction_may_copy_back_more_than_its_blocks_results() {
    let source = r#"#include <cstdio>
        __global__ void sums(int* out) { int count = __syncthreads_count(1); if (!threadIdx.x) out[blockIdx.x] = count; }
        int main() {
            int host[128], *out;
            cudaMalloc(&out, sizeof host);
            sums<<<4, 32>>>(out);
            cudaMemcpy(host, out, sizeof host, cudaMemcpyDeviceToHost);
            printf("%d\n", host[3]);
        }"#;
    is_quiet(Folder::new().file("sums.cu", source).call(&["sums.cu"]).prints(&["32"]));
}

#[test]
fn a_kernel_may_use_its_heap_before_any_allocation() {
    let source = r#"#include <cstdio>
        __global__ void k() { volatile int* p = (int*)malloc(4); *p = 7; printf("%d\n", *p); free((void*)p); }
        int main() { k<<<1, 1>>>(); cudaDeviceSynchronize(); }"#;
    is_quiet(Folder::new().file("heap.cu", source).call(&["heap.cu"]).prints(&["7"]));
}

#[test]
fn cublas_runs_on_our_arrays_within_bounds() {
    let folder = Folder::new();
    is_quiet(folder.call(&[&fixture("blas")]).prints(&[
        "gemm right",
        "gemv right",
        "axpy and scal right",
        "dot right",
    ]));
    folder.call(&[&fixture("blas"), "too wide"]).exits_with(13).stderr_has(&["needs 51 elements at C", "blas.cu:35"]);
}

#[test]
fn thrust_and_cub_run() {
    let source = r#"#include <cstdio>
        #include <cub/cub.cuh>
        #include <thrust/device_vector.h>
        #include <thrust/sequence.h>
        #include <thrust/sort.h>
        #include <thrust/unique.h>
        struct Near { __device__ bool operator()(int a, int b) const { return a / 2 == b / 2; } };
        int main() {
            thrust::device_vector<int> v(5000), total(1);
            thrust::sequence(v.begin(), v.end(), 5000, -1);
            thrust::sort(v.begin(), v.end());
            size_t bytes = 0;
            cub::DeviceReduce::Sum(nullptr, bytes, v.begin(), total.begin(), 5000);
            thrust::device_vector<char> room(bytes);
            cub::DeviceReduce::Sum(room.data().get(), bytes, v.begin(), total.begin(), 5000);
            int distinct = thrust::unique(v.begin() + 1, v.end(), Near()) - v.begin();
            printf("%d %d %d\n", (int)v[0], (int)total[0], distinct);
        }"#;
    is_quiet(Folder::new().file("sort.cu", source).call(&["sort.cu"]).prints(&["1 12502500 2501"]));
}

const ECHO: &str = r#"#include <cstdio>
    #include <iostream>
    __global__ void scale(float* x, float by) { x[threadIdx.x] *= by; }
    int main(int argc, char** argv) {
        float h[3] = {1, 2, 3}, *d_x, *unused;
        std::cin >> h[0];
        cudaMalloc(&d_x, sizeof h), cudaMalloc(&unused, 2);
        cudaMemcpy(d_x, h, sizeof h, cudaMemcpyHostToDevice);
        for (int i = 0; i < 2; i++) scale<<<1, dim3(3, 1), 4>>>(d_x, BY);
        cudaFree(d_x);
        printf("%s\n", argv[argc - 1]), fprintf(stderr, "aside\n");
        return argc;
    }"#;

#[test]
fn a_run_has_its_output_launches_and_arrays() {
    let script = r#"let r = run("echo.cu", #{args: [1, "two words"], stdin: "10", define: #{BY: 2}});
        print([r.status, r.stdout, r.stderr, r.faults, r.arrays.keys(), r.arrays.d_x.to_array()]);
        let l = r.launches[1];
        print([r.launches.len(), l.kernel, l.grid, l.block, l.smem, l.host_line, l.seconds > 0]);
        eprint(r.launches);"#;
    Folder::new()
        .file("echo.cu", ECHO)
        .run(script)
        .prints(&[
            r#"[3, "two words\n", "aside\n", [], ["d_x", "unused"], [40.0, 8.0, 12.0]]"#,
            r#"[2, "scale", [1, 1, 1], [3, 1, 1], 4, 9, true]"#,
        ])
        .stderr_has(&["scale", "copy host to device, 12 B"]);
}

#[test]
fn the_command_line_passes_arguments_input_and_status() {
    let folder = Folder::new()
        .file("echo.cu", ECHO)
        .file("pasted.txt", format!("My program:\n#define BY 2\n{}", ECHO.replace("\n    int", "\nint")));
    let mut running = folder.spawn(&["run", "echo.cu", "-D", "BY=3", "--flag", "-O2", "--", "-x", "--last"]);
    running.send("5\n");
    running.finish().exits_with(3).stdout_is(&["--last"]).stderr_has(&["aside"]);
    folder.call(&["pasted.txt", "a"]).exits_with(2).stdout_is(&["a"]);
    folder.call(&["missing.cu"]).exits_with(2).stderr_has(&["missing.cu"]);
}

#[test]
fn watch_runs_a_program_again_after_an_edit_to_its_header() {
    let source = "#include <cstdio>\n#include \"n.h\"\nint main() { printf(\"n is %d\\n\", N); }";
    let folder = Folder::new().file("p.cu", source).file("n.h", "#define N 1");
    let mut running = folder.spawn(&["--watch", "p.cu"]);
    running.stdout.expect("n is 1");
    running.stderr.expect("watching 2 files");
    folder.write("n.h", "#define N 22");
    running.stdout.expect("n is 22");
}

#[test]
fn what_is_not_supplied_is_named_before_the_start() {
    let source = r#"#include <cstdio>
        int main() { puts("started"); char bus[16]; return cudaDeviceGetPCIBusId(bus, 16, 0); }"#;
    let outcome = Folder::new().file("p.cu", source).call(&["p.cu"]);
    match run("print(device_info().kind)").succeeds().stdout.as_str() {
        "gpu\n" => outcome.prints(&["started"]).stderr_has(&["cudaDeviceGetPCIBusId", "real CUDA runtime"]),
        _ => outcome.fails_with(&["cudaDeviceGetPCIBusId, which rhai-cuda does not supply"]).stdout_is(&[]),
    };
}

/// Random copies, fills and launches on all kinds of memory, against the same steps on plain host arrays.
#[test]
fn random_work_on_every_kind_of_memory_agrees_with_the_host() {
    let source = r#"#include <cstdio>
        #include <cstring>
        const int N = 3000;
        __global__ void mix(int* to, const int* from, int n) { for (int i = threadIdx.x; i < n; i += 64) to[i] += 3 * from[i] + 1; }
        int model[6][N], plain[N], back[N];
        int main() {
            int* real[6] = {plain};
            for (int k = 1; k < 6; k++) {
                k < 3 ? cudaMalloc(&real[k], 4 * N) : k < 4 ? cudaMallocHost(&real[k], 4 * N) : cudaMallocManaged(&real[k], 4 * N);
                cudaMemset(real[k], 0, 4 * N);
            }
            for (int step, a, b, i, j, n; scanf("%d %d %d %d %d %d", &step, &a, &b, &i, &j, &n) == 6;) {
                int *to = model[a] + i, *from = model[b] + j;
                if (step == 0) cudaMemcpy(real[a] + i, real[b] + j, 4 * n, cudaMemcpyDefault), memcpy(to, from, 4 * n);
                if (step == 1 && a && b) cudaMemcpyAsync(real[a] + i, real[b] + j, 4 * n, cudaMemcpyDefault), memcpy(to, from, 4 * n);
                if (step == 2 && a) cudaMemsetAsync(real[a] + i, j, 4 * n), memset(to, j, 4 * n);
                if (step == 3 && a && b) {
                    mix<<<1, 64>>>(real[a] + i, real[b] + j, n);
                    for (int k = 0; k < n; k++) to[k] += 3u * from[k] + 1;
                }
                if (step == 4 && (a == 0 || a > 2)) cudaDeviceSynchronize(), real[a][i] += j, *to += j;
            }
            for (int k = 0; k < 6; k++) cudaMemcpy(back, real[k], 4 * N, cudaMemcpyDefault), printf("%d", !memcmp(back, model[k], 4 * N));
        }"#;
    let mut random = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    let mut below = |bound: u32| random.next_u32() % bound;
    let mut step = |_| {
        let (target, length) = (below(6), 1 + below(3000));
        let [to, from] = [(); 2].map(|()| below(3001 - length));
        let (kind, source) = (below(5), (target + 1 + below(5)) % 6);
        format!("{kind} {target} {source} {to} {from} {length}\n")
    };
    let folder = Folder::new().file("p.cu", source).file("steps", (0..600).map(&mut step).collect::<String>());
    folder
        .run(r#"let r = run("p.cu", #{stdin: read_text("steps")}); print(r.stdout, r.faults);"#)
        .prints(&["111111 []"]);
}

#[test]
fn the_guides_program_is_reported_and_mended_as_it_says() {
    let source = std::fs::read_to_string("kernels/first_program.cu").unwrap();
    let folder = Folder::new().on_emulator().file("kernels/first_program.cu", &source);
    let report = folder.call(&["kernels/first_program.cu"]).prints(&["first 9, last 0"]).stderr.clone();
    assert!(
        report.contains("d_out[768]") && std::fs::read_to_string("README.md").unwrap().contains(&report),
        "{report}"
    );
    folder.write("mended.cu", source.replace("<<<n / 256", "<<<(n + 255) / 256"));
    let check = r#"let r = run("mended.cu"); assert_close(r.arrays.d_out, r.arrays.d_in ** 2); print(r.faults);"#;
    folder.run(check).prints(&["[]"]);
}

#[test]
fn a_kernel_that_waits_for_the_host_is_pointed_out() {
    let source = "__global__ void hold(volatile int* go) { while (!*go) {} }
        int main() { int* go; cudaMallocHost(&go, 4); *go = 0; hold<<<1, 1>>>(go); *go = 1; cudaDeviceSynchronize(); }";
    Folder::new().file("p.cu", source).call(&["--timeout", "1", "p.cu"]).fails_with(&["hold polls go", "time limit"]);
}

#[test]
fn a_program_can_raise_the_limit_on_its_kernels_heap() {
    let source = r#"#include <cstdio>
        __global__ void ask() { printf("%d\n", malloc(32 << 20) != nullptr); }
        int main(int count, char**) {
            if (count > 1) cudaDeviceSetLimit(cudaLimitMallocHeapSize, 64 << 20);
            ask<<<1, 1>>>();
            cudaDeviceSynchronize();
        }"#;
    let folder = Folder::new().on_emulator().file("heap.cu", source);
    folder.call(&["heap.cu"]).prints(&["0"]);
    folder.call(&["heap.cu", "raised"]).prints(&["1"]);
}
