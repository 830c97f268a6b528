//! The edit loop, and the cache behind it.

use super::PRINT_RESULT;
use crate::support::Folder;
use std::path::PathBuf;
use std::time::{Duration, Instant};

const SOURCE: &str = "#include \"n.h\"\n__global__ void k(int* o) { *o = N; }";

/// With a cache of its own.
fn project() -> Folder {
    let folder = Folder::new().file("k.cu", SOURCE).file("n.h", "#define N 1");
    let cache = folder.path().join("cache");
    folder.env("XDG_CACHE_HOME", cache.to_str().unwrap())
}

fn cache_entries(folder: &Folder) -> Vec<PathBuf> {
    glob::glob(&format!("{}/cache/rhai-cuda/*/*/*", folder.path().display())).unwrap().flatten().collect()
}

#[test]
fn a_kernel_follows_its_headers_at_the_prompt() {
    let folder = project();
    let mut prompt = folder.spawn(&["repl"]);
    prompt.send("let k = kernel(\"k.cu\"); let o = zeros(1, \"i32\");\n");
    let launch = "k<<<1, 1>>>(o); print(`got ${o[0]}`);\n";
    prompt.send(launch);
    prompt.stdout.expect("got 1");
    folder.write("n.h", "#define N nope");
    prompt.send(launch);
    prompt.stderr.expect("\"nope\" is undefined");
    folder.write("n.h", "#define N 2");
    prompt.send(launch);
    prompt.stdout.expect("got 2");
}

#[test]
fn watch_reruns_when_a_header_changes() {
    let folder = project().file("test.rhai", PRINT_RESULT);
    let mut watching = folder.spawn(&["--watch", "test.rhai"]);
    watching.stdout.expect("1\n");
    watching.stderr.expect("watching");
    folder.write("n.h", "#define N 22");
    watching.stdout.expect("22\n");
}

#[test]
fn a_second_run_compiles_nothing_unless_a_header_changed() {
    let folder = project();
    let written =
        || cache_entries(&folder).iter().map(|it| it.metadata().unwrap().modified().unwrap()).collect::<Vec<_>>();
    folder.run(PRINT_RESULT).prints(&["1"]);
    let first = written();
    folder.run(PRINT_RESULT).prints(&["1"]);
    assert!(!first.is_empty() && written() == first);
    folder.write("n.h", "#define N 2");
    folder.run(PRINT_RESULT).prints(&["2"]);
}

#[test]
fn a_damaged_or_unwritable_cache_does_no_harm() {
    let folder = project();
    folder.run(PRINT_RESULT).prints(&["1"]);
    let damages: [fn(&mut Vec<u8>); 3] = [Vec::clear, |bytes| bytes.truncate(100), |bytes| bytes[300] ^= 1];
    for damage in damages {
        for entry in cache_entries(&folder) {
            let mut bytes = std::fs::read(&entry).unwrap();
            damage(&mut bytes);
            std::fs::write(entry, bytes).unwrap();
        }
        folder.run(PRINT_RESULT).prints(&["1"]);
    }
    std::fs::remove_dir_all(folder.path().join("cache")).unwrap();
    folder.file("cache", "a file, where a folder should be").run(PRINT_RESULT).prints(&["1"]);
}

#[test]
fn runs_at_the_same_time_share_one_cache() {
    let folder = project().file("test.rhai", PRINT_RESULT);
    let runs: Vec<_> = (0..4).map(|_| folder.spawn(&["test.rhai"])).collect();
    for run in runs {
        run.finish().prints(&["1"]);
    }
}

/// The processes that compile for `parent`.
fn compilers_of(parent: u32) -> Vec<PathBuf> {
    let read = |process: &PathBuf, file| std::fs::read_to_string(process.join(file)).unwrap_or_default();
    let is_ours = |it: &PathBuf| {
        read(it, "cmdline").contains("-compiler") && read(it, "status").contains(&format!("PPid:\t{parent}\n"))
    };
    glob::glob("/proc/[0-9]*").unwrap().flatten().filter(is_ours).collect()
}

fn wait_until(what: &str, holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(20), "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// It asks for 2^40 instances.
const ENDLESS: &str = "template <long N, int D> struct A { A<2 * N, D + 1> a; A<2 * N + 1, D + 1> b; };
    template <long N> struct A<N, 40> {};
    __global__ void k(long* o) { *o = sizeof(A<1, 0>); }";

#[test]
fn a_long_compile_can_be_stopped() {
    let script = format!(
        "try {{ with_timeout(0.2, || kernel(\"endless.cu\")); }} catch (e) {{ print(e.kind); }}\n{PRINT_RESULT}"
    );
    project().file("endless.cu", ENDLESS).run(&script).prints(&["timeout", "1"]);
}

#[test]
fn compilers_end_with_their_parent() {
    let folder = project().file("endless.cu", ENDLESS);
    let running = folder.spawn(&["-e", "kernel(\"endless.cu\")"]);
    wait_until("it compiles", || compilers_of(running.child.id()).len() >= 2);
    let compilers = compilers_of(running.child.id());
    drop(running);
    let has_ended = |process: &PathBuf| std::fs::read(process.join("cmdline")).unwrap_or_default().is_empty();
    wait_until("they end", || compilers.iter().all(has_ended));
}

#[test]
fn heavy_headers_are_precompiled_once() {
    let folder = project();
    let scratch = tempfile::tempdir().unwrap();
    let folder = folder.env("TMPDIR", scratch.path().to_str().unwrap());
    let mut prompt = folder.spawn(&["repl"]);
    let [first, .., last] = [1, 2, 3, 4].map(|n| {
        let kernel = format!("__global__ void k(cuda::std::complex<float>* z) {{ *z *= {n}; }}");
        prompt.send(&format!("kernel(\"#include <cuda/std/complex>\\n{kernel}\"); print(\"<compiled>\");\n"));
        prompt.stdout.expect("<compiled>");
        let headers = glob::glob(&format!("{}/*/*.pch", scratch.path().display())).unwrap().flatten();
        headers.map(|path| (path.metadata().unwrap().modified().unwrap(), path)).collect::<Vec<_>>()
    });
    assert!(!first.is_empty() && first.iter().all(|header| last.contains(header)), "{first:?} became {last:?}");
    // Either of two compilers may get the real compile or the debug one.
    assert!(last.len() <= 4, "{last:?}");
}
