//! CUTLASS and CuTe. Their headers go to the compiler as they are, so this is all that we know of them.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

/// How its names begin.
pub const NAMES: &[&str] = &["cute::", "cutlass::", "CUTE_", "CUTLASS_"];

/// The macros that decide what kind of declaration they begin.
pub const SPECIFIERS: &str = "#define CUTE_HOST_DEVICE __forceinline__ __host__ __device__
    #define CUTE_HOST_RTC __forceinline__ __host__ __device__
    #define CUTE_DEVICE __forceinline__ __device__
    #define CUTE_HOST __forceinline__ __host__
    #define CUTE_INLINE_CONSTANT static const __device__
    #define CUTE_GRID_CONSTANT __grid_constant__
    #define CUTE_STATIC_ASSERT static_assert
    #define CUTE_STATIC_ASSERT_V(x, ...) static_assert(decltype(x)::value, ##__VA_ARGS__)
    #define CUTE_ALIGNAS(n) __align__(n)
    #define CUTLASS_HOST_DEVICE __forceinline__ __device__
    #define CUTLASS_DEVICE __forceinline__ __device__
    #define CUTLASS_HOST __host__
    #define CUTLASS_GLOBAL __global__ static
    #define CUTLASS_GRID_CONSTANT __grid_constant__";

/// The compiler's log has this before each header's messages, followed by the header's name.
pub const READING: &str = "now reading:";

pub fn is_cutlass(header: &str) -> bool {
    header.starts_with("cute/") || header.starts_with("cutlass/")
}

/// The tools for testing and timing, which come from another folder and are all for the host.
pub fn is_utility(header: &str) -> bool {
    header.starts_with("cutlass/util/")
}

/// Only the compiler can tell which headers are for the host, and its log does not say what included a file.
pub fn include(header: &str) -> String {
    format!("#pragma message(\"{READING}{header}\")\n#include <{header}>\n#pragma message(\"{READING}\")")
}

/// The user's own copy of the headers.
#[derive(Clone, Debug, PartialEq)]
pub struct Checkout {
    pub folder: PathBuf,
    /// Of the files' names, sizes and times, which stand for the 800 texts.
    pub stamp: u64,
}

impl Checkout {
    /// The include folder of the copy that a file belongs to, and the file's name within it.
    pub fn locate(file: &Path) -> Option<(PathBuf, String)> {
        let file = file.canonicalize().ok()?;
        file.ancestors().find_map(|folder| {
            let name = file.strip_prefix(folder).ok()?.to_str().filter(|name| is_cutlass(name))?;
            folder.join("cutlass/cutlass.h").is_file().then(|| (folder.to_owned(), name.to_owned()))
        })
    }

    pub fn of(folder: PathBuf) -> Self {
        let mut hasher = DefaultHasher::new();
        let root = glob::Pattern::escape(&folder.to_string_lossy());
        let files = ["cute", "cutlass"].map(|part| glob::glob(&format!("{root}/{part}/**/*")));
        for file in files.into_iter().flatten().flatten().flatten() {
            (&file, file.metadata().ok().map(|it| (it.len(), it.modified().ok()))).hash(&mut hasher);
        }
        Self { folder, stamp: hasher.finish() }
    }

    pub fn is_stale(&self) -> bool {
        *self != Self::of(self.folder.clone())
    }
}
