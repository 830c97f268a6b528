//! A host program that runs a user's script on its own data: `cargo run --example embed`.

use rhai::packages::Package;
use rhai::{Dynamic, Engine, Scope};
use rhai_cuda::CudaPackage;

const SCRIPT: &str = r##"
    let smooth = kernel(#"
        __global__ void smooth(const float* x, float* y, int n) {
            int i = blockIdx.x * blockDim.x + threadIdx.x;
            if (i < n) y[i] = (x[max(i - 1, 0)] + x[i] + x[min(i + 1, n - 1)]) / 3;
        }"#);
    let result = empty(samples.size);
    smooth<<<cdiv(samples.size, 256), 256>>>(samples, result, samples.size);
    print(`smoothed on ${device_name()}`);
    result
"##;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // This program is also its own worker, so a bad kernel cannot take it down.
    rhai_cuda::serve_worker_if_requested();
    let cuda = CudaPackage::builder()
        .worker(std::env::current_exe()?)
        .allow_files(false)
        .allow_download(true)
        .on_output(|_stream, text| print!("script: {text}"))
        .build();

    let mut engine = Engine::new();
    cuda.register_into_engine(&mut engine);
    cuda.configure(&mut engine);

    let mut scope = Scope::new();
    scope.push("samples", cuda.upload(&[0.0f32, 3.0, 0.0, 6.0], &[4])?);
    let result: Dynamic = engine.eval_with_scope(&mut scope, SCRIPT).map_err(|error| rhai_cuda::explain(&error))?;

    let smoothed: Vec<f32> = cuda.download(&result)?;
    println!("{smoothed:?}");
    assert_eq!(smoothed, [1.0, 1.0, 3.0, 4.0]);
    Ok(())
}
