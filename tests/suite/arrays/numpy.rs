//! NumPy's results, as `tests/fixtures/numpy/record.py` recorded them.

use crate::support::{Folder, project_path};

fn agrees(topic: &str) {
    Folder::new().call(&[&project_path(&format!("tests/fixtures/numpy/{topic}.rhai"))]).succeeds();
}

#[test]
fn elementwise_operations_agree() {
    agrees("elementwise");
}

#[test]
fn reductions_sorts_and_products_agree() {
    agrees("reductions");
}

#[test]
fn views_and_assignments_agree() {
    agrees("indexing");
}

#[test]
fn large_arrays_agree() {
    agrees("large");
}
