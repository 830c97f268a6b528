//! A driver that plays a machine, so that `src/cuda` runs with no GPU.
//!
//! `forward.c` is built as `libcuda.so.1` and passes every call to this process. Kernels run here on the emulator, with
//! its own checks off, behind a stream that is as asynchronous as a GPU's.

mod calls;
mod device;
mod operations;
mod process;
mod stream;

use crate::support::Folder;
use cudarc::driver::sys::CUdevice_attribute;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

/// What sets a machine apart.
#[derive(Clone)]
pub struct Machine {
    pub name: &'static str,
    /// As in `sm_90`.
    pub architecture: u32,
    /// As in 12040 for CUDA 12.4.
    pub driver_version: u32,
    pub memory: u64,
    /// Those that differ from an ordinary card's.
    pub attributes: Vec<(CUdevice_attribute, u32)>,
    pub largest_export: u64,
    pub largest_reservation: u64,
    pub watchdog: Option<Duration>,
    /// Without this it only keeps their PTX.
    pub runs_kernels: bool,
}

impl Default for Machine {
    fn default() -> Self {
        Self {
            name: "Simulated GPU",
            architecture: 75,
            driver_version: 13090,
            memory: 1 << 30,
            attributes: vec![],
            largest_export: u64::MAX,
            largest_reservation: u64::MAX,
            watchdog: None,
            runs_kernels: true,
        }
    }
}

/// What outlasts any one process.
pub struct Card {
    machine: Machine,
    /// The processes that have a context.
    holders: Mutex<Vec<u32>>,
    /// Those that died with work outstanding.
    pub cut_off: Mutex<Vec<u32>>,
    /// The PTX of every module that was loaded.
    pub images: Mutex<Vec<String>>,
    sessions: Mutex<HashMap<u32, Arc<Mutex<calls::Session>>>>,
}

pub struct Driver {
    pub card: Arc<Card>,
    home: Folder,
}

impl Machine {
    pub fn with(mut self, attribute: CUdevice_attribute, value: u32) -> Self {
        self.attributes.push((attribute, value));
        self
    }

    pub fn start(self) -> Driver {
        let (holders, cut_off, images, sessions) = Default::default();
        let card = Arc::new(Card { machine: self, holders, cut_off, images, sessions });
        let driver = Driver { card: card.clone(), home: Folder::new() };
        driver.install("lib", &["libcuda.so.1", "libcuda.so", "libnvidia-ml.so.1"], None);
        let listener = UnixListener::bind(driver.path("socket")).unwrap();
        std::thread::spawn(move || {
            for (socket, card) in listener.incoming().flatten().zip(std::iter::repeat(card)) {
                std::thread::spawn(move || process::serve(socket, &card));
            }
        });
        driver
    }
}

impl Driver {
    pub fn path(&self, name: &str) -> String {
        self.home.path().join(name).to_str().unwrap().into()
    }

    /// Puts the library into a folder under each of these names. With a `status`, it answers every call with that.
    pub fn install(&self, folder: &str, names: &[&str], status: Option<u32>) -> String {
        static FORWARDER: LazyLock<Vec<u8>> = LazyLock::new(|| build(None));
        let library = status.map_or_else(|| FORWARDER.clone(), |status| build(Some(status)));
        self.home.write(&format!("{folder}/{}", names[0]), library);
        for name in &names[1..] {
            std::os::unix::fs::symlink(names[0], self.path(&format!("{folder}/{name}"))).unwrap();
        }
        self.path(folder)
    }

    /// A folder on this machine, which finds and installs the parts of CUDA as any other does.
    pub fn bare_folder(&self) -> Folder {
        let folder = Folder::new().env("RHAI_CUDA_DEVICE", "auto").env("LD_LIBRARY_PATH", &self.path("lib"));
        folder.env("TEST_DRIVER_SOCKET", &self.path("socket"))
    }

    /// One with no part of CUDA, and no way to get any.
    pub fn offline_folder(&self) -> Folder {
        let folder = self.bare_folder().env("RHAI_CUDA_OFFLINE", "1").env("RHAI_CUDA_NVRTC", "");
        folder.env("XDG_DATA_HOME", &self.path("data")).env("RHAI_CUDA_SEARCH", "")
    }

    /// One with NVRTC alone, since the real cuBLAS cannot run on this driver.
    pub fn folder(&self) -> Folder {
        let finder = if self.card.machine.architecture < 75 { self.bare_folder() } else { Folder::new().on_emulator() };
        self.offline_folder().env("RHAI_CUDA_NVRTC", located(&finder, "nvrtc").to_str().unwrap())
    }
}

/// Where `rhai-cuda setup` finds or installs a part.
pub fn located(folder: &Folder, part: &str) -> PathBuf {
    let run = if part == "nvrtc" { folder.call(&["setup"]) } else { folder.call(&["setup", part]) };
    let path = run.succeeds().stdout.lines().find_map(|line| line.strip_prefix(part)?.strip_prefix(": "));
    Path::new(path.unwrap()).into()
}

fn build(status: Option<u32>) -> Vec<u8> {
    let folder = Folder::new().file("forward.c", include_str!("../../../fixtures/machines/forward.c"));
    let names = [device::FUNCTIONS, calls::FUNCTIONS].into_iter().flat_map(str::split_whitespace);
    let functions: String = names.map(|name| format!("F({name})")).collect();
    let mut compiler = Command::new(std::env::var_os("CC").unwrap_or("cc".into()));
    compiler.args(["-shared", "-fPIC", "-pthread", "forward.c", "-o", "library", &format!("-DFUNCTIONS={functions}")]);
    compiler.args(status.map(|status| format!("-DSTATUS={status}"))).current_dir(folder.path());
    assert!(compiler.status().unwrap().success());
    std::fs::read(folder.path().join("library")).unwrap()
}
