//! Files as people save them, their includes, and the compile options.

use super::{PRINT_RESULT, result_of};
use crate::support::Folder;

const SOURCE: &str = "// Größe\n#define N \\\n  7\n__global__ void k(int* o) {\n  *o = N;\n}\n";

#[test]
fn encodings_and_line_ends_do_not_matter() {
    let windows = format!("\u{feff}{}", SOURCE.replace('\n', "\r\n"));
    let forms: [Vec<u8>; 7] = [
        windows.clone().into(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        SOURCE.chars().map(|latin1| latin1 as u8).collect(),
        SOURCE.replace('\n', "\r").into(),
        SOURCE.replace(' ', "\u{a0}").replace('{', "{\u{200b}").into(),
        SOURCE.trim_end().into(),
    ];
    for form in forms {
        result_of(form).prints(&["7"]);
    }
}

#[test]
fn a_binary_file_is_refused() {
    result_of(b"\x7fELF\0\0\0").fails_with(&["k.cu", "it is not text"]);
}

#[test]
fn includes_are_found_beside_their_file_and_in_named_folders() {
    Folder::new()
        .file(
            "my kernels/größe \"1\".cu",
            "#include \"sub dir\\a.h\"\n#include <b.h>\n__global__ void k(int* o) { *o = a() + B; }",
        )
        .file(
            "my kernels/sub dir/a.h",
            "#pragma once\n#include \"../c.h\"\n__device__ int a() { return C; }\nvoid h() { std::cout; }",
        )
        .file("my kernels/c.h", "#pragma once\n#include \"sub dir/a.h\"\nconst int C = 1;")
        .file("inc/b.h", "#if __has_include(\"b.h\")\nconstexpr int B = 20;\n#endif")
        .run(&PRINT_RESULT.replace(r#""k.cu""#, r#""my kernels/größe \"1\".cu", "k", #{include: ["inc"]}"#))
        .prints(&["21"]);
}

#[test]
fn a_header_without_a_guard_is_read_each_time() {
    let source = "#define NAME one\n#include \"f.h\"\n#undef NAME\n#define NAME two\n#include \"f.h\"\n\
        __device__ int table[] = {\n#include \"values.inc\"\n};\n__global__ void k(int* o) { *o = two() + table[1]; }";
    let folder = Folder::new().file("k.cu", source).file("f.h", "__device__ int NAME() { return 2; }");
    folder.file("values.inc", "10, 30").run(PRINT_RESULT).prints(&["32"]);
}

#[test]
fn a_missing_header_is_named_only_where_it_may_matter() {
    let unneeded = result_of("#include \"timer.h\"\n__global__ void k(int* o) { *o = 1; }");
    assert!(!unneeded.prints(&["1"]).stderr.contains("timer.h"));
    result_of("#include \"sizes.h\"\n__global__ void k(int* o) { *o = N; }").fails_with(&["sizes.h was not found"]);
    result_of("#include <vectors.h>\n__global__ void k(int2* o) { *o = *o + *o; }").fails_with(&["vectors.h was not"]);
    result_of("#include <cells.h>\n__global__ void k(cells::Cell* o) { *o = 1; }")
        .fails_with(&["must be a class or namespace", "cells.h was not found"]);
    result_of("#include \"sizes.h\"\n#ifndef N\n#define N 2\n#endif\n__global__ void k(int* o) { *o = N; }")
        .prints(&["2"])
        .stderr_has(&["sizes.h was not found, so N counts as undefined"]);
}

#[test]
fn defines_may_have_names_that_the_headers_use() {
    let source = "#include <cuda_fp16.h>\n__global__ void k(int* o) { *o = T + size + FLAG; }";
    let options = r#""k.cu", "k", #{define: #{T: 1, size: 20}, flags: ["-DFLAG=300", "-O3"]}"#;
    Folder::new().file("k.cu", source).run(&PRINT_RESULT.replace(r#""k.cu""#, options)).prints(&["321"]);
}

#[test]
fn an_overridden_define_is_reported_from_the_cache_too() {
    let folder = Folder::new().file("k.cu", "#define TILE 32\n__global__ void k(int* o) { *o = TILE; }");
    for _ in 0..2 {
        let run = folder.run(&PRINT_RESULT.replace(r#""k.cu""#, r#""k.cu", "k", #{define: #{TILE: 16}}"#));
        run.prints(&["32"]).stderr_has(&["overrides the define TILE = 16", "k.cu:1", "#ifndef TILE"]);
    }
}

#[test]
fn options_reach_the_compiler() {
    let script = r#"
        fn ptx(options) { kernel("__global__ void k(float* x) { *x = sinf(*x); assert(*x); }", "k", options).ptx }
        print([#{}, #{fast_math: true}].map(|options| ptx(options).contains("sin.approx")));
        print([#{}, #{debug: true}].map(|options| ptx(options).contains(", debug")));
        print([#{}, #{define: #{NDEBUG: 1}}].map(|options| ptx(options).contains("__assertfail")));
        print([#{}, #{flags: ["-maxrregcount=32"]}].map(|options| ptx(options).contains(".maxnreg 32")));
        ptx(#{flags: ["--no-such-flag"]});"#;
    let run = Folder::new().run(script);
    run.fails_with(&["--no-such-flag"]).stdout_is(&[
        "[false, true]",
        "[false, true]",
        "[true, false]",
        "[false, true]",
    ]);
}

#[test]
fn a_define_cannot_reach_past_its_line() {
    let script = r#"kernel("__global__ void k() {}", "k", #{define: #{N: "1\n#error x"}})"#;
    Folder::new().run(script).fails_with(&["must fit on one line"]);
}

#[test]
fn flags_may_be_written_as_for_nvcc() {
    let options = r#""k.cu", #{flags: ["-O0", "-Xcompiler", "-Wall", "-maxrregcount 32", "-include", "n.h"]}"#;
    let folder = Folder::new().file("k.cu", "#ifdef N\n__global__ void k(int* o) { *o = N; }\n#endif");
    let script = PRINT_RESULT.replace(r#""k.cu""#, options);
    folder.run(&script).fails_with(&["cannot include n.h"]);
    for n in ["1", "2"] {
        folder.write("n.h", format!("#include <vector>\n#define N {n}\nstd::vector<int> on_host;"));
        folder.run(&script).prints(&[n]);
    }
}

#[test]
fn a_header_gets_what_it_lacks_from_the_file_that_includes_it() {
    let includer = "#define SCALE 10\ntypedef int cell;\n__global__ void other(int* o) { nope; }
        #include \"parts/plain.cuh\"\n#include \"between.h\"\nint main() { std::cout; }";
    let folder = Folder::new()
        .file("main.cu", includer)
        .file("between.h", "#include \"parts/generic.cuh\"")
        .file("a_stranger.cu", "#define SCALE 99\ntypedef int cell; // Unlike plain.cuh.")
        .file("parts/plain.cuh", "__global__ void plain(cell* o) { *o = SCALE; }")
        .file("parts/generic.cuh", "template <class T> __global__ void generic(T* o) { *o = 2 * SCALE; }");
    let run = |header: &str| folder.run(&PRINT_RESULT.replace("k.cu", header));
    run("parts/plain.cuh").prints(&["10"]).stderr_has(&["plain.cuh lacks cell", "main.cu"]);
    run("parts/generic.cuh").prints(&["20"]);
    folder.write("parts/plain.cuh", "__global__ void plain(cell* o) {\n*o = SCALE + typo; }");
    run("parts/plain.cuh").fails_with(&["\"typo\" is undefined", "plain.cuh:2"]);
}
