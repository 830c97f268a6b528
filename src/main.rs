use std::process::ExitCode;

fn main() -> ExitCode {
    rhai_cuda::serve_worker_if_requested();
    rhai_cuda::cli::main()
}
