//! What users ask to have built.

use crate::cpp::source::Excerpt;
use crate::toolkit::Target;
use std::path::PathBuf;
use std::sync::Arc;

#[derive(Clone, Debug)]
pub struct Request {
    pub inputs: Vec<Input>,
    pub target: Target,
    pub define: Vec<(String, String)>,
    pub include: Vec<PathBuf>,
    /// As `-l` takes them.
    pub libraries: Vec<String>,
    /// For nvcc, one word each.
    pub flags: Vec<String>,
}

#[derive(Clone, Debug)]
pub enum Input {
    File(PathBuf),
    /// Messages call it `name`, and its includes are looked for in `folder`.
    Text {
        name: Option<String>,
        text: Arc<str>,
        folder: PathBuf,
    },
    /// An entry of a session, after what it takes from other entries.
    Entry {
        context: Vec<Excerpt>,
        own: Excerpt,
    },
}
