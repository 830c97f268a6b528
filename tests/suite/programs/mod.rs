//! Whole programs.

mod building;
mod isolation;
mod limits;
mod mistakes;
mod running;

use crate::support::project_path;

fn fixture(name: &str) -> String {
    project_path(&format!("tests/fixtures/programs/{name}.cu"))
}
