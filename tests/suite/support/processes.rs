//! What Linux says of a running session and its workers.

use rustix::process::{Pid, Signal, kill_process};
use std::fs::{read_dir, read_to_string};
use std::time::{Duration, Instant};

pub fn children(parent: u32) -> Vec<u32> {
    let threads = read_dir(format!("/proc/{parent}/task")).unwrap().flatten();
    let lists = threads.filter_map(|thread| read_to_string(thread.path().join("children")).ok());
    lists.flat_map(|list| list.split_whitespace().map(|id| id.parse().unwrap()).collect::<Vec<_>>()).collect()
}

pub fn device_worker(parent: u32) -> u32 {
    let is_worker =
        |id: &u32| read_to_string(format!("/proc/{id}/cmdline")).is_ok_and(|it| it.contains("--rhai-cuda-worker"));
    let mut worker = None;
    eventually("a worker starts", || {
        worker = children(parent).into_iter().find(is_worker);
        worker.is_some()
    });
    worker.unwrap()
}

pub fn kill(id: u32) {
    signal(id, Signal::KILL);
}

pub fn signal(id: u32, signal: Signal) {
    kill_process(Pid::from_raw(id as i32).unwrap(), signal).unwrap();
}

/// The fields of `stat` from the state on, while the process exists.
fn status(id: u32) -> Option<Vec<String>> {
    let text = read_to_string(format!("/proc/{id}/stat")).ok()?;
    Some(text.rsplit_once(')')?.1.split_whitespace().map(String::from).collect())
}

pub fn is_running(id: u32) -> bool {
    status(id).is_some_and(|fields| fields[0] != "Z")
}

/// In hundredths of a second.
pub fn cpu_ticks(id: u32) -> u64 {
    status(id).unwrap()[11..13].iter().map(|ticks| ticks.parse::<u64>().unwrap()).sum()
}

pub fn resident_bytes(id: u32) -> u64 {
    status(id).unwrap()[21].parse::<u64>().unwrap() * rustix::param::page_size() as u64
}

/// Where each open descriptor leads.
pub fn descriptors(id: u32) -> Vec<std::path::PathBuf> {
    read_dir(format!("/proc/{id}/fd")).unwrap().flatten().filter_map(|entry| entry.path().read_link().ok()).collect()
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < super::PATIENCE, "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}
