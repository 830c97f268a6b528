//! Launches on a GPU leave out the guards that they are proved to pass, and no others.

use super::driver::{Driver, Machine};

const ROW_SUMS: &str = r#"let k = kernel(`__global__ void k(int* sums, const int* x, const int* rows, int width) {
    int row = rows ? rows[threadIdx.x] : threadIdx.x, sum = 0;
    for (int i = 0; i < width; i++) sum += x[row * width + i];
    assert(sum >= 0);
    sums[threadIdx.x] = sum;
}`);
let sums = gpu([0, 0]);
let x = gpu([1, 2, 3, 4, 5, 6]);
fn attempt(work) { try { work.call(); synchronize(); print("ran"); } catch (e) { print(e.message.split("\n")[0]); } }
"#;

/// For each time that the driver compiled `k`, how many guards of arrays it had.
fn guards(driver: &Driver) -> Vec<usize> {
    let images = driver.card.images.lock();
    images.iter().filter(|ptx| ptx.contains("_Z1k")).map(|ptx| ptx.matches("@%guard_miss").count()).collect()
}

#[test]
fn a_proved_launch_compiles_no_guards_and_still_stops_at_an_assertion() {
    let script = format!(
        "{ROW_SUMS} for width in [3, 2, 3] {{ k<<<1, 2>>>(sums, x, (), width); print(sums.to_array()); }}
        attempt(|| k<<<1, 2>>>(sums, gpu([-1, 0]), (), 1));"
    );
    let driver = Machine::default().start();
    let run = driver.folder().run(&script);
    assert!(
        run.succeeds().stdout.starts_with("[6, 15]\n[3, 7]\n[6, 15]\n") && run.stdout.contains("sum >= 0"),
        "{}",
        run.stdout
    );
    assert_eq!(guards(&driver), [0]);
}

#[test]
fn a_proof_holds_only_for_its_own_sizes_and_arrays() {
    let script = format!(
        "{ROW_SUMS} attempt(|| k<<<1, 2>>>(sums, x, (), 3));
        attempt(|| k<<<1, 2>>>(sums, x, (), 4));
        attempt(|| k<<<1, 2>>>(sums, x[..5], (), 3));
        attempt(|| k<<<1, 3>>>(sums, x, (), 2));
        attempt(|| k<<<1, 2>>>(sums, x, gpu([0, 2]), 3));
        attempt(|| k<<<1, 2>>>(sums, x, gpu([1, 0]), 3));"
    );
    Machine::default().start().folder().run(&script).prints(&[
        "ran",
        "k read x[6], but x has 6 elements",
        "k read x[5], but x has 5 elements",
        "k wrote sums[2], but sums has 2 elements",
        "k read x[6], but x has 6 elements",
        "ran",
    ]);
}

#[test]
fn a_long_kernel_keeps_only_the_guards_that_depend_on_data() {
    let script = r#"let all = kernels(`__global__ void other(int* x) { x[threadIdx.x] = 9; }
        __global__ void k(int* x, const int* at, int stride) {
            _Pragma("unroll") for (int i = 0; i < 100; i++) x[i * stride] = i;
            x[*at] = -1;
        }`);
        let x = zeros(100, "i32");
        all.k<<<1, 1>>>(x, gpu([1]), 1);
        all.other<<<1, 1>>>(x);
        print(x[..3].to_array());
        all.k<<<1, 1>>>(x, gpu([100]), 1);"#;
    let driver = Machine::default().start();
    let run = driver.folder().run(script);
    assert_eq!(run.stdout, "[9, -1, 2]\n");
    assert!(run.stderr.contains("k wrote x[100], but x has 100 elements"), "{}", run.stderr);
    assert!(matches!(guards(&driver)[..], [1, all] if all > 100), "{:?}", guards(&driver));
}

#[test]
fn kernels_with_state_stay_in_one_module() {
    let script = r#"let k = kernel(`__global__ void k(int* x, const int* at, int n) {
            static int calls;
            calls++;
            for (int i = 0; i < n; i++) x[at ? at[i] : i] = calls;
        }`);
        let x = gpu([0, 0]);
        k<<<1, 1>>>(x, (), 2);
        k<<<1, 1>>>(x, gpu([1]), 1);
        print(x.to_array());"#;
    Machine::default().start().folder().run(script).prints(&["[1, 2]"]);
}

#[test]
fn a_loop_whose_sizes_keep_changing_goes_back_to_guards() {
    let script = format!(
        r#"{ROW_SUMS} let long = ones(200, "i32");
        for width in 0..100 {{ k<<<1, 2>>>(sums, long, (), width); }}
        print(sums.to_array());"#
    );
    let driver = Machine::default().start();
    driver.folder().run(&script).prints(&["[99, 99]"]);
    assert!(matches!(guards(&driver)[..], [0, all] if all > 0), "{:?}", guards(&driver));
}

#[test]
fn a_program_that_times_its_kernels_compiles_them_before_the_clock_starts() {
    let program = r#"#include <cstdio>
        __global__ void k(int* x, int n) { for (int i = 0; i < n; i++) x[i * n] = i; }
        int main() {
            int* x;
            cudaMalloc(&x, 40);
            cudaEvent_t start;
            cudaEventCreate(&start);
            cudaEventRecord(start);
            k<<<1, 1>>>(x + 3, 3);
            printf("%d\n", cudaDeviceSynchronize());
            k<<<1, 1>>>(x + 4, 3);
            cudaDeviceSynchronize();
        }"#;
    let driver = Machine::default().start();
    let run = driver.bare_folder().file("timed.cu", program).call(&["timed.cu"]);
    run.stdout_is(&["0"]).stderr_has(&["k wrote", "timed.cu:2"]);
    assert!(matches!(guards(&driver)[..], [all, 0] if all > 0), "{:?}", guards(&driver));
}
