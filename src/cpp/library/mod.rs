//! What a program gets in place of the headers that it includes from outside.

pub mod bundled;
pub mod cutlass;
pub(super) mod headers;
pub(super) mod names;

pub use headers::{include_in_place, is_for_devices, is_standard};
pub use names::{could_be_users, is_concept, is_namespace, is_only_in_std, is_predefined, is_setting, standard_date};

use std::collections::BTreeSet;

type Words = BTreeSet<String>;
