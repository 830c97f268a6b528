use rustix::fs::{AtFlags, CWD, Mode, OFlags};
use std::fs::{File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use tempfile::{Builder, NamedTempFile};

const MODE: u32 = 0o666;

/// A new file that takes its place only once it is whole.
pub enum Replacement {
    /// With `O_TMPFILE` it has no name until then, so no signal can leave it behind.
    Unnamed { file: File, folder: PathBuf },
    /// For file systems without that, such as NFS.
    Named(NamedTempFile),
}

impl Replacement {
    pub fn new(folder: &Path) -> io::Result<Self> {
        let folder = Path::new(".").join(folder);
        match rustix::fs::open(&folder, OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC, Mode::from_raw_mode(MODE)) {
            Ok(file) => Ok(Self::Unnamed { file: file.into(), folder }),
            Err(_) => Builder::new().permissions(Permissions::from_mode(MODE)).tempfile_in(folder).map(Self::Named),
        }
    }

    pub fn file(&self) -> &File {
        match self {
            Self::Unnamed { file, .. } => file,
            Self::Named(named) => named.as_file(),
        }
    }

    /// Renames it to `target`, which must be in the same folder.
    pub fn finish(self, target: &Path) -> io::Result<()> {
        let name = match self {
            Self::Named(named) => named.into_temp_path(),
            Self::Unnamed { file, folder } => {
                let source = format!("/proc/self/fd/{}", file.as_raw_fd());
                let link = |name: &Path| Ok(rustix::fs::linkat(CWD, &source, CWD, name, AtFlags::SYMLINK_FOLLOW)?);
                Builder::new().make_in(folder, link)?.into_temp_path()
            }
        };
        Ok(name.persist(target)?)
    }
}
