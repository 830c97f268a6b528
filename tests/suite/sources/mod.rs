//! Loading people's CUDA files as they are.

mod edits;
mod errors;
mod files;
mod libraries;
mod limits;
mod nvcc_takes;
mod programs;
mod setup;
mod signatures;

use crate::support::{Folder, Run, project_path};

fn fixture(name: &str) -> String {
    project_path(&format!("tests/fixtures/sources/{name}"))
}

/// Prints what the one kernel of `k.cu` writes to an int.
const PRINT_RESULT: &str = r#"let o = zeros(1, "i32"); launch(kernel("k.cu"), 1, 1, [o]); print(o[0]);"#;

fn result_of(source: impl AsRef<[u8]>) -> Run {
    Folder::new().file("k.cu", source).run(PRINT_RESULT)
}
