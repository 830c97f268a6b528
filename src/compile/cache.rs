//! Compiled code on disk. It is only ever an optimisation: whatever goes wrong with it reads as a miss.

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

const MAX_FOLDER_ENTRIES: usize = 128;

/// An entry's time stands for its last use, to within this.
const USE_RESOLUTION: Duration = Duration::from_secs(3600);

/// Raise this when the same job comes to give another output. Keys from [`Key::for_this_build`] need no such care.
const FORMAT: u32 = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Key([u8; blake3::OUT_LEN]);

impl Key {
    pub fn of(inputs: &impl Serialize) -> Self {
        let mut hasher = blake3::Hasher::new();
        postcard::to_io(&(env!("CARGO_PKG_VERSION"), FORMAT, inputs), &mut hasher).expect("keys are plain data");
        Self(hasher.finalize().into())
    }

    /// For what our own code has worked out, such as signatures: a build with other code never gets this one's results.
    pub fn for_this_build(inputs: &impl Serialize) -> Self {
        Self::of(&(env!("RHAI_CUDA_SOURCE_HASH"), inputs))
    }

    pub fn short(self) -> u64 {
        bytemuck::pod_read_unaligned(&self.0[..8])
    }

    /// Covers the key too, so that an entry under the wrong name is damaged as well.
    fn checksum(self, payload: &[u8]) -> blake3::Hash {
        blake3::keyed_hash(&self.0, payload)
    }
}

/// Entries are spread over folders that are each kept small, so that no write has to list the whole cache.
pub struct Cache {
    root: Option<PathBuf>,
    folders: u8,
    folder_bytes: u64,
}

impl Cache {
    pub fn in_user_folder() -> Self {
        Self::named("kernels", 64, 8 << 20)
    }

    /// No entry can be larger than `folder_bytes`.
    pub fn named(name: &str, folders: u8, folder_bytes: u64) -> Self {
        Self { root: dirs::cache_dir().map(|folder| folder.join("rhai-cuda").join(name)), folders, folder_bytes }
    }

    pub fn get<T: DeserializeOwned>(&self, key: Key) -> Option<T> {
        postcard::from_bytes(&self.get_bytes(key)?).ok()
    }

    pub fn get_bytes(&self, key: Key) -> Option<Vec<u8>> {
        let mut file = File::open(self.path(key)?).ok()?;
        let metadata = file.metadata().ok().filter(|metadata| metadata.len() <= self.folder_bytes)?;
        let (mut checksum, mut payload) = ([0; blake3::OUT_LEN], Vec::new());
        file.read_exact(&mut checksum).and_then(|()| file.read_to_end(&mut payload)).ok()?;
        if metadata.modified().ok()?.elapsed().is_ok_and(|age| age > USE_RESOLUTION) {
            let _ = file.set_modified(SystemTime::now());
        }
        (key.checksum(&payload) == checksum).then_some(payload)
    }

    pub fn put(&self, key: Key, value: &impl Serialize) {
        if let Ok(payload) = postcard::to_stdvec(value) {
            self.put_bytes(key, &payload);
        }
    }

    pub fn put_bytes(&self, key: Key, payload: &[u8]) {
        if let Some(path) = self.path(key) {
            let _ = write(&path, &[key.checksum(payload).as_bytes(), payload].concat(), self.folder_bytes);
        }
    }

    fn path(&self, key: Key) -> Option<PathBuf> {
        let folder = format!("{:02}", key.0[0] % self.folders);
        Some(self.root.as_ref()?.join(folder).join(&blake3::Hash::from(key.0).to_hex()[..32]))
    }
}

/// Renaming into place lets other processes see an entry whole or not at all.
fn write(path: &Path, bytes: &[u8], folder_bytes: u64) -> io::Result<()> {
    let folder = path.parent().ok_or(io::ErrorKind::NotFound)?;
    let room = folder_bytes.checked_sub(bytes.len() as u64).ok_or(io::ErrorKind::FileTooLarge)?;
    fs::create_dir_all(folder)?;
    shrink(folder, room)?;
    let entry = crate::base::Replacement::new(folder)?;
    entry.file().write_all(bytes)?;
    entry.finish(path)
}

/// Removes the entries used longest ago, until the rest take at most `room` bytes and one more has a place.
fn shrink(folder: &Path, room: u64) -> io::Result<()> {
    let describe = |entry: fs::DirEntry| {
        let metadata = entry.metadata().ok()?;
        Some((metadata.modified().ok()?, metadata.len(), entry.path()))
    };
    let mut entries: Vec<_> = fs::read_dir(folder)?.flatten().filter_map(describe).collect();
    entries.sort_unstable();
    let mut total = 0;
    for (newer, (_, bytes, path)) in entries.into_iter().rev().enumerate() {
        total += bytes;
        if total > room || newer + 1 >= MAX_FOLDER_ENTRIES {
            let _ = fs::remove_file(path);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_folder_keeps_its_newest_entries() {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache { root: Some(root.path().into()), ..Cache::in_user_folder() };
        let in_one_folder = (0u32..).map(|number| Key::of(&number)).filter(|key| key.0[0] % cache.folders == 0);
        let keys: Vec<_> = in_one_folder.take(12).collect();
        let megabyte = "x".repeat(1 << 20);
        for (minute, &key) in keys.iter().enumerate() {
            cache.put(key, &megabyte);
            let written = SystemTime::UNIX_EPOCH + Duration::from_secs(60 * minute as u64);
            File::open(cache.path(key).unwrap()).unwrap().set_modified(written).unwrap();
        }
        let kept: Vec<_> = keys.iter().map(|&key| cache.get::<String>(key).is_some()).collect();
        assert_eq!(kept, [[false; 5].as_slice(), &[true; 7]].concat());
    }
}
