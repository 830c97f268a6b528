//! Verdicts on candidates, results as data, and jobs of several tasks.

mod cheats;
mod data;
mod grading;
mod jobs;
mod problems;
