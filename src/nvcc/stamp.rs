//! The state of the files that a result was made from, to tell whether it still holds.

use crate::cpp::source::MAX_SOURCE_BYTES;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Stamps(BTreeMap<String, State>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum State {
    Absent,
    Content([u8; blake3::OUT_LEN]),
    /// The size and the time of the last change.
    Metadata(u64, i64, i64),
}

impl State {
    fn of(path: &str, by_content: bool) -> Self {
        match fs::metadata(path).ok().filter(|metadata| metadata.is_file()) {
            Some(metadata) if by_content && metadata.len() <= MAX_SOURCE_BYTES as u64 => {
                fs::read(path).map_or(Self::Absent, |it| Self::Content(blake3::hash(&it).into()))
            }
            Some(metadata) => Self::Metadata(metadata.len(), metadata.ctime(), metadata.ctime_nsec()),
            None => Self::Absent,
        }
    }
}

impl Stamps {
    /// For the user's own files, and places where a file would be found if it were there. Returns whether it is.
    pub fn add_content(&mut self, path: &str) -> bool {
        *self.0.entry(path.into()).or_insert_with(|| State::of(path, true)) != State::Absent
    }

    /// For the system's files, which are too many and too large to read each time.
    pub fn add_metadata(&mut self, path: &str) {
        self.0.entry(path.into()).or_insert_with(|| State::of(path, false));
    }

    pub fn extend(&mut self, other: &Self) {
        self.0.extend(other.0.clone());
    }

    pub fn hold(&self) -> bool {
        self.0.iter().all(|(path, state)| State::of(path, matches!(state, State::Content(_))) == *state)
    }
}
