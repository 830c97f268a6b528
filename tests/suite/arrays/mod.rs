//! Arrays: their results, their errors, and that fusing never shows.

mod assertions;
mod errors;
mod fusion;
mod numpy;
mod printing;
mod programs;
mod references;
mod semantics;
mod shapes;
mod small_floats;
mod values;
