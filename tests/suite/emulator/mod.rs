//! The emulator: its checks, its limits, and its agreement with a GPU.

pub mod bare;
mod beginners;
mod checks;
mod cores;
mod coverage;
mod device;
mod fuzz;
mod hardware;
mod instructions;
mod races;
mod shortcuts;
mod textbook;

use crate::support::project_path;

fn fixture(name: &str) -> String {
    project_path(&format!("tests/fixtures/emulator/{name}"))
}

fn read_fixture(name: &str) -> String {
    std::fs::read_to_string(fixture(name)).unwrap()
}

/// The kernels of a fixture, each with its name and its text.
fn kernels_in(source: &str) -> Vec<(&str, &str)> {
    source.split("\nKERNEL(").skip(1).map(|text| text.split_once(')').unwrap()).collect()
}
