//! Keeping somebody else's program from writing files outside a folder of its own, and from signalling or tracing
//! other processes. Linux's Landlock does that without privileges.
#![allow(unsafe_code)]

use rustix::fs::{Mode, OFlags};
use rustix::io::FdFlags;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;

// From linux/landlock.h.
const ASK_VERSION: u32 = 1;
const RULE_PATH_BENEATH: u32 = 1;
const WRITE_FILE: u64 = 1 << 1;
/// From `REMOVE_DIR` to `MAKE_SYM`.
const REMOVE_AND_MAKE: u64 = 0x1FF << 4;
const REFER: u64 = 1 << 13;
const TRUNCATE: u64 = 1 << 14;
const SCOPE_SOCKETS_AND_SIGNALS: u64 = 3;

/// That of Linux 6.12, the first that covers signals.
const LEAST_VERSION: i64 = 6;

#[repr(C)]
struct RulesetAttributes {
    files: u64,
    network: u64,
    scoped: u64,
}

#[repr(C, packed)]
struct PathBeneath {
    allowed: u64,
    parent: RawFd,
}

pub struct Confinement {
    /// Its working directory, which goes when the run is over.
    folder: TempDir,
    /// `None` where the kernel cannot enforce it.
    ruleset: Option<OwnedFd>,
    /// A copy of the program's image, since a confined process cannot open its parent's descriptors.
    image: OwnedFd,
}

fn check(result: libc::c_long) -> io::Result<libc::c_long> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

impl Confinement {
    pub fn new(image: BorrowedFd) -> io::Result<Self> {
        let folder = tempfile::Builder::new().prefix("rhai-cuda-").tempdir()?;
        // SAFETY: with this flag the call takes no memory.
        let version = unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, ASK_VERSION) };
        let ruleset = (version >= LEAST_VERSION).then(|| ruleset(folder.path())).transpose()?;
        Ok(Self { folder, ruleset, image: image.try_clone_to_owned()? })
    }

    pub fn is_enforced(&self) -> bool {
        self.ruleset.is_some()
    }

    /// Where the program's process finds its image.
    pub fn image_path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.image.as_raw_fd()).into()
    }

    /// `command` must be spawned while this lives.
    pub fn apply_to(&self, command: &mut Command) {
        let (image, ruleset) = (self.image.as_raw_fd(), self.ruleset.as_ref().map(AsRawFd::as_raw_fd));
        let restrict = move || {
            // SAFETY: the descriptor is open, by the caller's promise.
            rustix::io::fcntl_setfd(unsafe { BorrowedFd::borrow_raw(image) }, FdFlags::empty())?;
            let Some(ruleset) = ruleset else { return Ok(()) };
            rustix::thread::set_no_new_privs(true)?;
            // SAFETY: the call takes no memory.
            check(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, ruleset, 0) }).map(drop)
        };
        command.current_dir(self.folder.path()).env("TMPDIR", self.folder.path());
        // SAFETY: between fork and exec it makes only system calls.
        unsafe { command.pre_exec(restrict) };
    }
}

fn ruleset(folder: &Path) -> io::Result<OwnedFd> {
    let files = WRITE_FILE | REMOVE_AND_MAKE | REFER | TRUNCATE;
    let attributes = RulesetAttributes { files, network: 0, scoped: SCOPE_SOCKETS_AND_SIGNALS };
    // SAFETY: the size is that of the struct, and the result is a new descriptor.
    let ruleset = unsafe {
        let size = size_of::<RulesetAttributes>();
        let made = libc::syscall(libc::SYS_landlock_create_ruleset, &raw const attributes, size, 0);
        OwnedFd::from_raw_fd(check(made)? as RawFd)
    };
    let allow = |path: &Path, allowed| {
        let parent = rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        let rule = PathBeneath { allowed, parent: parent.as_raw_fd() };
        // SAFETY: the pointer is to a live rule of the named type.
        check(unsafe {
            libc::syscall(libc::SYS_landlock_add_rule, ruleset.as_raw_fd(), RULE_PATH_BENEATH, &raw const rule, 0)
        })
    };
    allow(folder, files)?;
    // A program on NVIDIA's own runtime opens the GPU itself.
    let gpus = glob::glob("/dev/nvidia*").into_iter().flatten().flatten();
    gpus.chain(["/dev/null".into()]).try_for_each(|device| allow(&device, WRITE_FILE).map(drop))?;
    Ok(ruleset)
}
