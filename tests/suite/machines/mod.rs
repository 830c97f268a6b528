//! Machines that we do not have, as a test driver plays them.

mod architectures;
mod driver;
mod ordinary;
mod pauses;
mod proofs;
mod quirks;
mod sharing;
mod toolkits;

const KERNELS: &str = r#"let all = kernels(`
    __global__ void twice(int* x) { x[threadIdx.x] *= 2; }
    __global__ void wild(int* x) { x[1LL << 40] = 1; }
    __global__ void spin(volatile int* flag) { while (!*flag) {} }`);
let x = gpu([1, 2, 3]);
let flag = gpu([0]);
fn crash(all, x) { launch(all.wild, 1, 1, [x], #{check: false}); synchronize(); }
"#;
