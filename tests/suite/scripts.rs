//! The programs in `scripts/` that launch kernels. Each checks its own results.

use crate::support::{Folder, Run, project_path};

fn script(name: &str, arguments: &[&str]) -> Run {
    Folder::new().call(&[&[project_path(&format!("scripts/{name}.rhai")).as_str()], arguments].concat())
}

#[test]
fn the_first_programs_check_their_results() {
    script("add_lists", &[]).succeeds().stdout_has(&["= [11, 22, 33, 44, 55]"]);
    script("grid_stride", &[]).succeeds().stdout_has(&["the last is 9998"]);
    script("vec_add", &[]).succeeds().stdout_has(&["1000 sums are right, from a grid of 4"]);
    script("block_2d", &[]).succeeds().stdout_has(&["has 17 elements"]);
    script("row_pointers", &[]).succeeds().stdout_has(&["28"]);
    script("device_check", &[]).succeeds().stdout_has(&[": ok"]);
}

#[test]
fn the_transpose_is_explained_step_by_step() {
    let run = script("transpose", &[]);
    let (before_padding, after) = run.succeeds().stdout.split_once("padded:").unwrap();
    assert!(before_padding.contains("uncoalesced") && before_padding.contains("bank conflicts: 32-way"));
    assert!(!after.contains("uncoalesced") && !after.contains("bank conflicts") && after.contains("speed-up"));
}

#[test]
fn the_worked_optimisations_run() {
    script("reduction", &[]).succeeds().stdout_has(&["interleaved", "vectorised"]);
    script("matmul", &[]).succeeds().stdout_has(&["each=8", "register_tiled<", "matmul"]);
    script("layer_norm", &[]).succeeds().stdout_has(&["kernel, bf16", "arrays, f32"]);
}
