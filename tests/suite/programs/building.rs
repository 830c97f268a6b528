//! Building whole programs: what is accepted, what errors say, and what is built again.

use crate::support::processes::{children, eventually, is_running};
use crate::support::{Folder, Run};
use std::fs;
use std::os::unix::fs::PermissionsExt;

/// Prints what `value` comes to on the device.
fn program(before: &str, value: &str) -> String {
    format!(
        "{before}
#include <stdio.h>
__global__ void k(int* p) {{ *p = {value}; }}
int main() {{
    int h = 0, *d;
    cudaMalloc(&d, 4);
    k<<<1, 1>>>(d);
    cudaMemcpy(&h, d, 4, cudaMemcpyDeviceToHost);
    printf(\"%d\\n\", h);
}}
"
    )
}

fn run_source(source: impl AsRef<[u8]>) -> Run {
    Folder::new().file("a.cu", source).call(&["a.cu"])
}

fn utf16(text: &str) -> Vec<u8> {
    "\u{feff}".encode_utf16().chain(text.replace('\n', "\r\n").encode_utf16()).flat_map(u16::to_le_bytes).collect()
}

/// With an empty cache, and `gcc` and `g++` that run this line first.
fn with_watched_compilers(line: &str) -> Folder {
    let (folder, path) = (Folder::new(), std::env::var("PATH").unwrap());
    let inside = |name: &str| folder.path().join(name).display().to_string();
    for name in ["gcc", "g++"] {
        let real = std::env::split_paths(&path).map(|folder| folder.join(name)).find(|path| path.is_file()).unwrap();
        let script = format!("#!/bin/sh\nCALLS='{}'\n{line}\nexec '{}' \"$@\"", inside("calls"), real.display());
        folder.write(&format!("bin/{name}"), script);
        fs::set_permissions(inside(&format!("bin/{name}")), PermissionsExt::from_mode(0o755)).unwrap();
    }
    let (path, cache) = (format!("{}:{path}", inside("bin")), inside("cache"));
    folder.env("PATH", &path).env("XDG_CACHE_HOME", &cache)
}

/// How often g++ has preprocessed, compiled and linked since the last look.
fn calls(folder: &Folder) -> [usize; 3] {
    let log = fs::read_to_string(folder.path().join("calls")).unwrap_or_default();
    folder.write("calls", "");
    [".ii ", " -c ", " -shared "].map(|sign| log.lines().filter(|line| line.contains(sign)).count())
}

#[test]
fn an_error_shows_the_line_as_it_was_written() {
    let source = program("A title\n\n#define TWICE(x) (2 * (x))", "TWICE(1)   +   missing");
    let line = "5 | __global__ void k(int* p) { *p = TWICE(1)   +   missing; }";
    let caret = format!("\n  | {}^", " ".repeat(line.find("missing").unwrap() - 4));
    run_source(source).fails_with(&["identifier \"missing\" is undefined", "--> a.cu:5", &format!("{line}{caret}")]);
}

#[test]
fn each_tool_s_errors_name_the_user_s_file_and_line() {
    let folder = Folder::new().file("inc/b.h", "\nint f() { return missing; }").file("b.cpp", "#include \"inc/b.h\"");
    folder.call(&["run", "b.cpp"]).fails_with(&["'missing' was not declared", "--> inc/b.h:2"]);
    run_source("\n#include \"absent.h\"").fails_with(&["absent.h: No such file", "--> a.cu:2", "-I inc"]);
    run_source("__global__ void k() {\nasm(\"bogus;\"); }").fails_with(&["'bogus'", "--> a.cu:2"]);
    run_source("void f(int);\nint main() {\nf(1); }").fails_with(&["'f(int)' is used but not defined", "--> a.cu:3"]);
    run_source(program("__device__ int g();", "g()")).fails_with(&["uses 'g()', which is not defined", "--> a.cu:3"]);
    Folder::new().file("c.c", "int f;").call(&["run", "c.c"]).fails_with(&["no main function"]);
}

#[test]
fn prose_is_left_out_wherever_it_stands() {
    let source =
        "# Adding\nHere's the kernel (it's short):\n```cuda\n#include <stdio.h>\n#define VALUE(n) int value = n;
VALUE(7)\n__global__ void k(int n) { printf(\"%d\\n\", n); }\n```\nAnd this is how to call it:\n```
int main() { k<<<1, 1>>>(value); cudaDeviceSynchronize(); }\n```\nOutput:\nc = {7}\nusing it is easy; have fun :)";
    run_source(source).prints(&["7"]);
}

#[test]
fn a_project_from_visual_studio_runs() {
    let before =
        "#include \"stdafx.h\"\n#include <conio.h>\n#include \"device_launch_parameters.h\"\n#include \"Inc\\Util.h\"";
    let main = program(before, "seven()").replace("int main", "void main").replace("h);\n}", "h); _getch();\n}");
    let folder = Folder::new().file("my café/a.cu", utf16(&main)).file("my café/inc/n.h", b"// caf\xe9\r\n#define N 7");
    let header = "#pragma once\n#include \"n.h\"\n__device__\u{a0}int seven() { return N; }";
    folder.file("my café/inc/util.h", utf16(header)).call(&["my café/a.cu"]).prints(&["7"]);
}

#[test]
fn what_cuda_has_removed_still_works() {
    let source = r#"#include <cstdio>
        #include <cuda/std/functional>
        __global__ void k() {
            int next = __shfl_down((int)threadIdx.x, 1), any = __any(next == 3), all = __all(next == 3);
            if (threadIdx.x == 2) printf("%d %d %d\n", next, any, all);
        }
        int main() {
            cudaDeviceProp properties;
            cudaGetDeviceProperties(&properties, 0);
            int clockRate;
            cudaDeviceGetAttribute(&clockRate, cudaDevAttrClockRate, 0);
            printf("%d %d\n", clockRate > 0 && clockRate == properties.clockRate, properties.warpSize);
            k<<<1, 32>>>();
            return cudaThreadSynchronize() || cudaThreadExit();
        }"#;
    run_source(source).prints(&["1 32", "3 1 0"]);
}

#[test]
fn nvtx_ranges_build_under_either_name_of_their_header() {
    for header in ["nvtx3/nvToolsExt.h", "nvToolsExt.h"] {
        let source = format!(
            "#include <cstdio>\n#include <{header}>\nint main() {{ nvtxRangePush(\"work\"); puts(\"done\"); nvtxRangePop(); }}"
        );
        Folder::new().file("a.cu", source).call(&["run", "a.cu", "-l", "nvToolsExt"]).prints(&["done"]);
    }
}

#[test]
fn what_is_left_out_for_speed_comes_when_it_is_needed() {
    let source = r#"#include <cstdio>
        #define ON_DEVICE __device__
        template <class F> __global__ void call(F f) { f(); }
        int main() {
            int n = std::hermite(3, 2.0);
            call<<<1, 1>>>([=] ON_DEVICE () { printf("%d\n", n); });
            cudaDeviceSynchronize();
        }"#;
    run_source(source).prints(&["40"]);
}

#[test]
fn device_code_links_across_files() {
    let shared = "static __device__ __noinline__ int own() { return OWN; }
        template <class T> __device__ __noinline__ T twice(T x) { if (x < 0) printf(\"negative\"); return 2 * x; }";
    let library = "#include <stdio.h>\n#define OWN 100\n#include \"shared.h\"
        __device__ int base = 3000; __device__ int other(int x) { return twice(x) + own(); }";
    let before = "#include <stdio.h>\n#define OWN 1\n#include \"shared.h\"\n__device__ int other(int); extern __device__ int base;";
    let folder = Folder::new().file("shared.h", shared).file("b.cu", library);
    folder.write("a.cu", program(before, "base + other(twice(5)) + own()"));
    folder.call(&["run", "a.cu", "b.cu", "shared.h"]).prints(&["3121"]);
    // By itself, nvcc would make this a second variable, which holds 0.
    folder.write("a.cu", program("extern __device__ int base;", "base"));
    folder.call(&["run", "a.cu", "b.cu"]).prints(&["3000"]);
}

#[test]
fn c_and_cpp_files_link_with_their_flags() {
    let main = r#"#include <cstdio>
        #include <n.h>
        extern "C" int index(int); int architecture();
        int main() { printf("%d %s %s %d\n", index(N), TEXT, __FILE__, architecture()); }"#;
    let kernel = program("", "__CUDA_ARCH_LIST__")
        .replace("int main", "int architecture")
        .replace("printf(\"%d\\n\", h)", "return h");
    let folder = Folder::new().file("a.cpp", main).file("b.c", "int index(int new) { return new + 1; }");
    let folder = folder.file("k.cu", kernel).file("inc/n.h", "#define N 4");
    let flags = [
        "--flag=-arch=sm_75",
        "--flag=-arch sm_35",
        "--flag=-o out",
        "--flag=-Xcompiler -w",
        "-l",
        "m",
        "-l",
        "cudart",
    ];
    let arguments = [&["run", "a.cpp", "b.c", "k.cu", "-I", "inc", "-D", "TEXT=\"$(x) `y`\""], &flags[..]].concat();
    folder.call(&arguments).prints(&["5 $(x) `y` a.cpp 750"]);
    folder.call(&["run", "k.cu", "--flag=--bogus"]).stderr_has(&["Unknown option '--bogus'"]);
    folder.call(&["run", "k.cu", "--flag=-ptx"]).stderr_has(&["makes no program"]);
}

#[test]
fn only_what_changed_is_built_again() {
    let folder = with_watched_compilers("echo \"$@ \" >> \"$CALLS\"").file("inc/n.h", "#define N 1");
    let run = || folder.call(&["run", "a.cu", "-I", "inc"]);
    folder.write("a.cu", program("#include \"n.h\"", "N"));
    run().prints(&["1"]);
    assert_eq!(calls(&folder), [2, 1, 1]);
    run().prints(&["1"]);
    assert_eq!(calls(&folder), [0, 0, 0]);
    folder.write("inc/n.h", "#define N 2");
    run().prints(&["2"]);
    folder.write("n.h", "#define N 3");
    run().prints(&["3"]);
    // The launch moves from line 7 to line 9.
    folder.write("a.cu", program("#include \"n.h\"", "N;\n\np[1] = N"));
    run().fails_with(&["a.cu:5", "a.cu:9"]);
    assert_eq!(calls(&folder), [6, 0, 0]);

    for entry in glob::glob(&format!("{}/cache/rhai-cuda/programs/*/*", folder.path().display())).unwrap() {
        fs::write(entry.unwrap(), "damaged").unwrap();
    }
    run().fails_with(&["a.cu:5", "a.cu:9"]);
    assert_eq!(calls(&folder), [2, 1, 1]);
}

#[test]
fn ctrl_c_stops_a_build_and_leaves_nothing() {
    let folder = with_watched_compilers("case \"$*\" in *.ii*) echo $$ >> \"$CALLS\"; sleep 600;; esac");
    let scratch = folder.path().join("scratch");
    fs::create_dir(&scratch).unwrap();
    let folder = folder.env("TMPDIR", scratch.to_str().unwrap()).file("a.cu", program("", "1"));
    let running = folder.spawn(&["a.cu"]);
    let mut tools = Vec::new();
    eventually("both halves start", || {
        let ids = fs::read_to_string(folder.path().join("calls")).unwrap_or_default();
        tools = ids.lines().flat_map(str::parse).flat_map(|id| [children(id), vec![id]].concat()).collect();
        tools.len() == 4
    });
    running.interrupt();
    running.finish().stderr_has(&["interrupted"]);
    eventually("the tools end", || !tools.iter().any(|&id| is_running(id)));
    assert_eq!(fs::read_dir(scratch).unwrap().count(), 0);
}

#[test]
fn a_missing_compiler_is_named_with_its_remedy() {
    let folder = Folder::new().on_emulator().file("a.cu", "int main() {}");
    let found = folder.call(&["setup", "nvcc"]);
    let nvcc = found.succeeds().stdout.lines().find_map(|line| line.strip_prefix("nvcc: ")).unwrap();
    let folder = folder.env("RHAI_CUDA_NVCC", nvcc).env("PATH", "/nowhere");
    folder.call(&["a.cu"]).fails_with(&["g++ is missing", "apt install g++"]);
    let folder = folder.env("RHAI_CUDA_NVCC", "nowhere");
    folder.call(&["a.cu"]).fails_with(&["RHAI_CUDA_NVCC is nowhere"]);
    let data = folder.path().display().to_string();
    let bare = folder.env("RHAI_CUDA_NVCC", "").env("RHAI_CUDA_SEARCH", "").env("XDG_DATA_HOME", &data);
    bare.env("RHAI_CUDA_OFFLINE", "1").call(&["a.cu"]).fails_with(&["nvcc is not installed", "rhai-cuda setup nvcc"]);
}
