//! Entries piped to the prompt.

use crate::support::{Folder, repl};
use proptest::prelude::*;
use rhai_cuda::script::{DeviceChoice, Workspace};
use rhai_cuda::session::{Session, Style};
use std::io::Write;

#[test]
fn piped_entries_show_values_and_nothing_else() {
    let run = Folder::new().on_emulator().repl("1 + 1\n\n// a comment\n\"text\"\nlet x = 3;\nx;\n[x, 0.5, ()]");
    assert_eq!(run.prints(&["2", "\"text\"", "[3, 0.5, ()]"]).stderr, "");
}

#[test]
fn records_and_long_values_are_laid_out() {
    repl("[#{n: 1, name: \"a\"}, #{n: 20}]\n#{n: 1}\n").prints(&[" n  name", " 1  a", "20", "#{\"n\": 1}"]);
    repl("devices()\nlet big = []; big.pad(5000, 0); big\n").stdout_has(&["\nwarp_size  ", "5000 items"]);
}

#[test]
fn an_error_keeps_the_variables_and_sets_the_status() {
    repl("let x = 1; let y = 2; nope(); let z = 3;\nx + y\nis_def_var(\"z\")\n:quit\nx\n")
        .fails_with(&["nope"])
        .stdout_is(&["3", "false"]);
    repl("nope\nexit(4)\n1\n").exits_with(4).stdout_is(&[]);
    repl("let list = [1,\n").fails_with(&["error"]);
}

#[test]
fn an_entry_may_span_lines() {
    repl(
        "fn f(x)\n{\n  x + // }\n  1\n}\nif f(1) == 3 { \"}\" }\nelse { `a${\n1}` }\n\
         try { throw 5 }\ncatch (e) { print(e) }\n[1, 2]\n  .len()\n/* a\n b */ #\"x\n\"#.len\n",
    )
    .prints(&["\"a1\"", "5", "2", "2"]);
}

#[test]
fn a_mistake_inside_a_block_does_not_run_its_lines_alone() {
    repl("if x == 1.0f {\n  print(\"inside\");\n}\nprint(\"after\")\n").fails_with(&["suffix"]).stdout_is(&["after"]);
}

#[test]
fn a_line_that_nothing_can_mend_does_not_swallow_the_next() {
    for broken in ["let x = (1 +;", "print(1 2", "let m = #{a: 1;", "print(\"open)", "[1)", "k<<<1, 2>>>(x;"] {
        repl(&format!("{broken}\n7\n")).exits_with(1).stdout_is(&["7"]);
    }
}

#[test]
fn functions_closures_constants_and_imports_last() {
    let folder = Folder::new().file("lib.rhai", "fn triple(x) { 3 * x }");
    let entries = "import \"lib\" as lib;\nconst N = 2;\nfn f(x) { lib::triple(x) * global::N }\nlet total = 0;\n\
                   let add = |x| total += f(x);\nadd.call(1);\nadd.call(10);\ntotal\nfn f(x) { -x }\nf(1)\nconst N = 5;\nN\n";
    folder.repl(entries).prints(&["66", "-1", "5"]);
}

#[test]
fn an_edited_module_is_imported_afresh() {
    let folder = Folder::new().file("outer.rhai", "import \"inner\" as inner; print(\"run\"); fn f() { inner::f() }");
    folder.write("other.rhai", "fn f() { 9 }");
    let version = |n| format!("write_text(\"inner.rhai\", \"fn f() {{ {n} }}\"); import \"outer\" as m;");
    let script = format!("{} print(m::f()); import \"outer\" as m; {} print(m::f());", version(1), version(2));
    folder.run(&script).prints(&["run", "1", "run", "2"]);
    folder.run("import \"outer\" as m; { import \"other\" as m; print(m::f()); }").prints(&["run", "9"]);
    let entries = format!("{}\nlet c = || m::f();\n{}\nc.call()\n:reset\nm::f()\n", version(3), version(4));
    folder.repl(&entries).fails_with(&["m::f"]).stdout_is(&["run", "run", "4"]);
}

#[test]
fn a_function_that_is_passed_by_name_is_its_newest_version() {
    repl("fn f(x) { 1 }\nfn f(x) { 2 }\nlet g = f; [g.call(0), [0].map(f)[0]]\n").prints(&["[2, 2]"]);
}

#[test]
fn closures_outlive_later_entries_and_constants_are_replaced() {
    let entries = "const N = 1;\nfn n() { global::N }\nlet a = 10; let f = |x| [x].map(|y| y + a + n())[0];\n\
                   let g = || 5;\n[1].map(|x| x);\nconst N = 2;\n[f.call(100), [100].map(f)[0], g.call(), n()]\n\
                   let N = 3;\nn()\n";
    repl(entries).fails_with(&["global::N"]).stdout_is(&["[112, 112, 5, 2]"]);
}

#[test]
fn piped_input_may_have_any_line_ends_or_be_utf16() {
    let text = "\u{feff}// first\r1 + 1\r\nlet s = `é\r\n`;\ns.len";
    for bytes in [text.into(), text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>()] {
        let folder = Folder::new();
        let mut running = folder.spawn(&["repl"]);
        running.child.stdin.as_mut().unwrap().write_all(&bytes).unwrap();
        running.finish().prints(&["2", "2"]);
    }
}

#[test]
fn an_error_in_an_earlier_function_names_its_entry() {
    repl("fn f() { nope() }\n1\nf()\n").fails_with(&["1 | fn f() { nope() }", "entry 1, line 1", "called at entry 3"]);
}

#[test]
fn a_redefined_variable_frees_its_array_within_the_entry() {
    repl(
        "let a = ones(1 << 16);\nlet one = mem_info().used;\nlet a = ones(1 << 16).compute(); mem_info().used == one\n",
    )
    .prints(&["true"]);
}

#[test]
fn a_fault_ends_its_own_entry() {
    let entries = "__global__ void twice(float* x) { x[threadIdx.x] *= 2; }\nlet a = arange(17, \"f32\");\n\
                   twice<<<1, 32>>>(a)\ntwice<<<1, 32>>>(a); nope()\nprint(\"fine\")\n";
    repl(entries)
        .fails_with(&["x[17]", "launched at entry 3, line 1", "nope", "launched at entry 4"])
        .stdout_is(&["twice(float* x)", "fine"]);
}

#[test]
fn cuda_may_come_a_declaration_at_a_time() {
    let entries = r#"
#include <cstdint>
#define SCALE \
    10
#ifdef NEVER
#error no
#endif
typedef struct { int value; } Box;
template <class T>
__device__ T scaled(T x) { return SCALE * x; }
__device__ int unused() { return broken; }
__global__ void
set(int32_t* x)
{
    *x = scaled(Box{4}.value);
}
let x = zeros(1, "i32");
set<<<1, 1>>>(x); x[0]
#define SCALE 100
__global__ void set(int* x) { *x = scaled(4); }
set<<<1, 1>>>(x); x[0]
"#;
    repl(entries).succeeds().stdout_has(&["kept scaled for", "\n40\n", "\n400\n"]);
}

#[test]
fn an_entry_of_cuda_may_go_on_in_rhai() {
    let code = "__global__ void set(int* x) { *x = 5; }\nlet x = zeros(1, \"i32\");\nset<<<1, 1>>>(x);\nx[0]";
    Folder::new().call(&["-e", code]).prints(&["5"]);
}

#[test]
fn rhai_may_come_before_the_cuda_of_an_entry() {
    let code = "let x = zeros(1, \"i32\");\nlet o = #{n: 2};\n#define N 3\n__global__ void set(int* x) { *x = N; }\n\
                set<<<1, 1>>>(x);\nprint(x[0] * o.n);\nnope";
    Folder::new().call(&["-e", code]).fails_with(&["7 | nope"]).stdout_is(&["6"]);
}

#[test]
fn prototypes_may_come_before_a_kernel() {
    repl("unsigned int** make(int n);\n__global__ void set(int* x);\n__global__ void set(int* x) { }\n")
        .prints(&["kept make for the kernels that follow", "set(int* x)"]);
}

#[test]
fn vars_lists_and_reset_forgets() {
    repl("let a = zeros(3);\nfn f(x, y) { }\n:vars\n:reset\n:vars\nf(1, 2)\n")
        .fails_with(&["no function `f`"])
        .stdout_has(&["f32[3]", "fn(x, y)", "nothing is defined yet"]);
}

#[test]
fn a_saved_session_runs_as_a_script() {
    let folder = Folder::new();
    let entries = "__global__ void set(int* x) { *x = sizeof(\"#\"); }\nfn f() { 1 } f();\nfn f() { 2 }\nnope\n\
                   let x = zeros(1, \"i32\") // no semicolon\nset<<<1, 1>>>(x)\nprint(x[0] * f())\n:save my session.rhai\n";
    folder.repl(entries).stdout_has(&["saved"]);
    folder.call(&["my session.rhai"]).prints(&["4"]);
    folder.repl(":load my session.rhai\nf()\n").prints(&["4", "2"]);
}

#[test]
fn loaded_kernels_follow_their_file() {
    let folder = Folder::new().file("k.cu", "__global__ void set(int* x) { *x = 1; }");
    let mut running = folder.spawn(&["repl"]);
    running.send(":load k.cu\nlet x = zeros(1, \"i32\"); set<<<1, 1>>>(x); `got ${x[0]}`\n");
    running.stdout.expect("got 1");
    folder.write("k.cu", "__global__ void set(int* x) { *x = 22; }");
    running.send("set<<<1, 1>>>(x); `got ${x[0]}`\n");
    running.finish().succeeds().stdout_has(&["got 22"]);
}

#[test]
fn help_and_bad_commands() {
    repl(":help :reset\nhelp(\"k.ptx\")\nhelp(\"<<<\")\n").succeeds().stdout_has(&["Forgets", "kernel.ptx", "launch("]);
    repl(":help\n:help zeros\nhelp(\"shape\")\n").succeeds().stdout_has(&[
        ":save FILE",
        "Explaining",
        "zeros(shape",
        ".shape",
    ]);
    repl("help(\"__syncthreads()\")\n:help threadIdx.x\n:help races\n:help cuda\n").succeeds().stdout_has(&[
        "waits until all threads",
        "which thread within it",
        "nothing orders them",
        "\ncoalescing, sector\n",
    ]);
    repl(":help __syncthread\n").fails_with(&["`__syncthreads`"]);
    repl(":var\n:load\n:load absent\n:save no/such/folder\n:help zeroes\n").fails_with(&[
        "`:vars`",
        "write :load FILE",
        "cannot read absent",
        "cannot write no/such/folder",
        "`zeros`",
    ]);
}

#[test]
fn the_time_limit_is_for_each_entry() {
    let folder = Folder::new();
    let mut running = folder.spawn(&["repl", "--timeout", "0.3"]);
    running.send("let x = 1;\nloop { }\nloop { }\nx\n");
    let run = running.finish();
    assert_eq!(run.exits_with(1).stdout_is(&["1"]).stderr.matches("time limit").count(), 2);
}

#[test]
fn half_typed_entries_get_answers_that_fit_them() {
    let pieces = [
        "let ",
        "x",
        "é",
        ".",
        "..",
        " ",
        "\n",
        "\r",
        "(",
        ")",
        "[",
        "]",
        "{",
        "}",
        "#{",
        ";",
        ",",
        "\"",
        "'",
        "`",
        "${",
        "\\",
        "/*",
        "*/",
        "//",
        "#",
        "#define ",
        "#if ",
        "__global__ ",
        "void ",
        "typedef ",
        "template <",
        "<<<",
        ">>>",
        ":",
        ":load ",
        "help(",
        "1e",
        "%%cuda",
        "\u{a0}",
    ];
    let workspace = Workspace::new(Default::default(), DeviceChoice::Emulator, true);
    let session = Session::new(workspace.into(), Style::Prompt, None);
    let config = ProptestConfig { cases: 5000, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() };
    proptest!(config, |(pieces in prop::collection::vec(prop::sample::select(pieces.to_vec()), 0..12))| {
        let entry = pieces.concat();
        let _any = (session.completeness(&entry), session.inspect(&entry, entry.len()));
        let completions = session.complete(&entry);
        prop_assert!(completions.candidates.iter().all(|candidate| candidate.starts_with(&entry[completions.start..])));
    });
}
