//! Benchmarks, tuning, expected results, traffic and the device check.

mod bench;
#[cfg(feature = "cli")]
pub mod doctor;
mod expectation;
mod probes;
mod samples;
mod traffic;
mod tune;
mod turn;

pub use bench::{Bench, Measurement, Workload, comparison, seconds, time_unit};
pub use expectation::{Expectation, Output, Shortfall};
pub use samples::Effort;
pub use traffic::{listing as traffic_listing, rows_by_line};
pub use tune::{Candidates, Setback, Verdict, tune};
