//! The process that calls the driver: its calls, its memory and its files.

use super::Card;
use super::calls::Session;
use bytemuck::Pod;
use std::ffi::CStr;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;

pub type Arguments = [u64; 20];

/// A call's status, where that is not success.
pub type Refusal = u32;

/// What the caller is to do beside returning.
pub enum Reply {
    Nothing,
    Print(Vec<u8>),
    Open(String),
}

pub struct Process {
    pub id: u32,
    memory: File,
}

pub fn serve(mut socket: UnixStream, card: &Arc<Card>) -> io::Result<()> {
    loop {
        let (mut name, mut id, mut arguments) = ([0; 56], [0; 8], Arguments::default());
        for part in [&mut name[..], &mut id, bytemuck::bytes_of_mut(&mut arguments)] {
            socket.read_exact(part)?;
        }
        let (name, id) = (CStr::from_bytes_until_nul(&name).unwrap().to_str().unwrap(), u64::from_le_bytes(id) as u32);
        let process = Process { id, memory: open(format!("/proc/{id}/mem"))? };
        let session = card.sessions.lock().entry(id).or_insert_with(|| Arc::new(Session::default().into())).clone();
        let (status, is_path, text) = match session.lock().call(card, &process, name, arguments) {
            Ok(Reply::Nothing) => (0, 0, vec![]),
            Ok(Reply::Print(text)) => (0, 0, text),
            Ok(Reply::Open(path)) => (0, 1, path.into()),
            Err(status) => (status, 0, vec![]),
        };
        socket.write_all(&[bytemuck::cast_slice(&[status, is_path, text.len() as u32]), &text[..]].concat())?;
    }
}

fn open(path: impl AsRef<Path>) -> io::Result<File> {
    File::options().read(true).write(true).open(path)
}

/// It can be killed in the middle of a call, which then reads zeros and writes nothing.
impl Process {
    pub fn bytes(&self, address: u64, length: u64) -> Vec<u8> {
        let mut bytes = vec![0; length as usize];
        let _ = self.memory.read_exact_at(&mut bytes, address);
        bytes
    }

    pub fn read<T: Pod>(&self, address: u64) -> T {
        bytemuck::pod_read_unaligned(&self.bytes(address, size_of::<T>() as u64))
    }

    pub fn text(&self, address: u64) -> String {
        let pieces = (address..).step_by(4096).map(|address| self.bytes(address, 4096));
        String::from_utf8(pieces.flatten().take_while(|&byte| byte != 0).collect()).unwrap()
    }

    pub fn write<T: Pod>(&self, address: u64, value: T) {
        self.write_bytes(address, bytemuck::bytes_of(&value));
    }

    pub fn write_bytes(&self, address: u64, bytes: &[u8]) {
        let _ = self.memory.write_all_at(bytes, address);
    }

    pub fn has_variable(&self, setting: &str) -> bool {
        let environment = std::fs::read(format!("/proc/{}/environ", self.id)).unwrap_or_default();
        environment.split(|&byte| byte == 0).any(|each| each == setting.as_bytes())
    }

    pub fn descriptor(&self, number: u32) -> Option<OwnedFd> {
        open(format!("/proc/{}/fd/{number}", self.id)).ok().map(Into::into)
    }

    /// The file that it has mapped at `address`.
    pub fn mapped_file(&self, address: u64) -> Option<OwnedFd> {
        let maps = std::fs::read_to_string(format!("/proc/{}/maps", self.id)).ok()?;
        let line = maps.lines().find(|line| line.starts_with(&format!("{address:x}-")))?;
        let inode: u64 = line.split_whitespace().nth(4)?.parse().ok()?;
        let is_memory = |path: &Path| path.read_link().is_ok_and(|name| name.to_string_lossy().contains("memfd:"));
        let mut paths = std::fs::read_dir(format!("/proc/{}/fd", self.id)).ok()?.flatten().map(|entry| entry.path());
        let path = paths.find(|path| is_memory(path) && path.metadata().is_ok_and(|file| file.ino() == inode))?;
        open(path).ok().map(Into::into)
    }
}
