//! The smallest host: it runs a script file with the package's defaults, so the device is in this process.
//!
//! `cargo run --example run_script scripts/vec_add.rhai`

use rhai::Engine;
use rhai::packages::Package;
use rhai_cuda::CudaPackage;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args_os().nth(1).ok_or("name a script")?;
    let (cuda, mut engine) = (CudaPackage::new(), Engine::new());
    cuda.register_into_engine(&mut engine);
    cuda.configure(&mut engine);
    engine.run_file(path.into()).map_err(|error| rhai_cuda::explain(&error))?;
    Ok(cuda.finish()?)
}
