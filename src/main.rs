use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    rhai_cuda::serve_worker_if_requested();
    rhai_cuda::cli::main()
}
