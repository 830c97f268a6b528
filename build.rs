//! Hashes the code that turns a source into a finished program. The cache of those programs is keyed on the hash.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::{fs, io};

const FOLDERS: [&str; 5] = ["src/base", "src/ptx", "src/cpp", "src/compile", "src/nvcc"];

fn main() -> io::Result<()> {
    let mut hasher = DefaultHasher::new();
    for folder in FOLDERS {
        println!("cargo::rerun-if-changed={folder}");
        hash_contents(Path::new(folder), &mut hasher)?;
    }
    println!("cargo::rustc-env=RHAI_CUDA_SOURCE_HASH={:016x}", hasher.finish());
    Ok(())
}

fn hash_contents(path: &Path, hasher: &mut DefaultHasher) -> io::Result<()> {
    if !path.is_dir() {
        return fs::read(path).map(|bytes| bytes.hash(hasher));
    }
    let mut paths = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    paths.iter().try_for_each(|path| hash_contents(path, hasher))
}
