//! The `%` and `!` lines of notebooks that were written for IPython and nvcc4jupyter.

/// A first line `%%cuda`, which says that C++ follows.
pub struct CudaMagic {
    pub line: String,
    pub flags: Vec<String>,
}

/// The magic, and the text with spaces in its place.
pub fn take_cuda_magic(text: &str) -> Option<(CudaMagic, String)> {
    text.trim_start()
        .starts_with("%%cuda")
        .then(|| (CudaMagic { line: "%%cuda".into(), flags: Vec::new() }, text.replacen("%%cuda", "      ", 1)))
}
