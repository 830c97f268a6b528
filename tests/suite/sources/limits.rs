//! Sources that are too large or too deep, under a cap on memory and on processor time.

use crate::support::{Folder, binary};
use std::process::Command;

const KERNEL: &str = "\n__global__ void k(int* o) { *o = 1; }\n";

/// Loading the source ends by itself, and prints the expected text: an error, or the kernel's signature.
#[track_caller]
fn says(source: String, expected: &str) {
    let folder = Folder::new().file("k.cu", source);
    let capped = "ulimit -v 3000000 && ulimit -t 20 && exec \"$0\" --device emulator -e \"$1\"";
    let mut command = Command::new("sh");
    command.args(["-c", capped]).arg(binary()).arg("kernel(\"k.cu\")").current_dir(folder.path());
    // Each of glibc's arenas counts as 64 MiB, and there are more on a machine with more cores.
    let output = command.env("MALLOC_ARENA_MAX", "1").env("RAYON_NUM_THREADS", "2").output().unwrap();
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(matches!(output.status.code(), Some(0 | 1)), "{}: {printed}", output.status);
    assert!(printed.contains(expected), "{printed}");
}

#[test]
fn what_nests_too_deeply_is_refused() {
    says("#include \"k.cu\"".into(), "limit of 64 levels");
    says("namespace a {".repeat(100), "limit of 64");
    says(format!("{}{}", "struct A {".repeat(100), "};".repeat(100)), "limit of 64");
    says(format!("#define F(x) x\n{}1{}", "F(".repeat(300), ")".repeat(300)), "limit of 200");
    says("#if __CUDA_ARCH__ > 1\n".repeat(300), "limit of 200");
}

#[test]
fn what_is_too_large_is_refused() {
    let doubling: String = (0..40).map(|n| format!("#define M{} M{n} M{n}\n", n + 1)).collect();
    says(format!("{doubling}M40"), "limit of 5000000 tokens");
    says(format!("#define F(x) {}\n{}", "x ".repeat(100_000), "F()".repeat(100_000)), "limit of 5000000 tokens");
    says(format!("#include \"k.cu\"\n{}", ";".repeat(4 << 20)), "limit of 5000000 tokens");
    says(format!("#include \"k.cu\"\n/*{}*/", " ".repeat(15 << 20)), "limit of 64 MiB");
    says(" ".repeat(17 << 20), "limit of 16 MiB");
    says((0..5000).map(|n| format!("#include \"{n}.h\"\n")).collect(), "limit of 4096 files");
}

#[test]
fn long_runs_of_what_never_closes_are_read_once() {
    for junk in ["\\'", "\\\"", "/* ", "(", "a<"] {
        says(format!("{};{KERNEL}", junk.repeat(200_000)), "k(int* o)");
    }
    says(format!("#if {}\n#endif\n{}", "__has_include ".repeat(200_000), "namespace {".repeat(100)), "limit of 64");
}

#[test]
fn a_type_that_doubles_with_each_line_is_not_followed_to_its_end() {
    let structs: String = (0..28).map(|n| format!("struct S{} {{ S{n} a, b; }};\n", n + 1)).collect();
    let source = format!("struct S0 {{ char c; }};\n{structs}__global__ void k(S28* p) {{ p[1].a.a; }}");
    says(source, "k(S28* p)");
}
