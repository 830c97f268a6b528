//! CUDA C++ typed at the prompt or into cells: a kernel runs the code that its entry shows.

use crate::support::{Folder, repl};
use proptest::prelude::*;
use rhai_cuda::script::{DeviceChoice, Workspace};
use rhai_cuda::session::{Ending, STACK_BYTES, Session, Style};

const LAUNCH: &str = "let x = zeros(1, \"i32\"); k<<<1, 1>>>(x); x[0]";

/// A session that takes entries of several declarations, as a terminal or a notebook sends them.
struct Desk(Session, usize);

fn at_desk(work: impl FnOnce(&mut Desk) + Send + 'static) {
    let start = || {
        let environment = rhai_cuda::base::Environment { may_download: true, ..Default::default() };
        let workspace = Workspace::new(environment, DeviceChoice::Emulator, true);
        work(&mut Desk(Session::new(workspace.into(), Style::Prompt, None), 0));
    };
    std::thread::Builder::new().stack_size(STACK_BYTES).spawn(start).unwrap().join().unwrap();
}

impl Desk {
    /// The entry's value or its error. An empty `cell` stands for the prompt.
    fn run(&mut self, cell: &str, text: &str) -> Result<String, String> {
        self.1 += 1;
        match if cell.is_empty() { self.0.enter(text) } else { self.0.enter_cell(text, self.1, Some(cell)) } {
            Ending::Done(shown) => Ok(shown.unwrap_or_default().text),
            Ending::Failed(failure) => Err(failure.report),
            Ending::Exit(_) => panic!("{text} exits"),
        }
    }

    /// What `k` stores after these entries.
    #[track_caller]
    fn stores(&mut self, entries: &[(&str, &str)]) -> i32 {
        for (cell, text) in entries {
            self.run(cell, text).unwrap_or_else(|error| panic!("{text}\n{error}"));
        }
        self.run("", LAUNCH).unwrap_or_else(|error| panic!("{error}")).parse().unwrap()
    }
}

fn kernel(before: &str, value: &str) -> String {
    format!("{before}\n__global__ void k(int* x) {{ *x = {value}; }}")
}

#[test]
fn running_an_entry_again_replaces_all_its_definitions() {
    at_desk(|desk| {
        for cell in ["", "a"] {
            for (before, value, stored) in [
                ("#ifndef S\n#define S 2\n#endif", "S", 2),
                ("#ifndef S\n#define S 5\n#endif", "S", 5),
                ("#define FAST\n#ifdef FAST\nconst int V = 1;\n#else\nconst int V = 2;\n#endif", "V", 1),
                ("// #define FAST\n#ifdef FAST\nconst int V = 1;\n#else\nconst int V = 2;\n#endif", "V", 2),
                ("__device__ int f(int) { return 3; }", "f(0)", 3),
                ("__device__ int f(float) { return 4; }", "f(0)", 4),
                ("enum Op { ADD, MUL };\nnamespace n { const int V = 10; }", "MUL + n::V", 11),
                ("enum Op { ADD, SUB, MUL };\nnamespace n { const int V = 20; }", "MUL + n::V", 22),
            ] {
                assert_eq!(desk.stores(&[(cell, &kernel(before, value))]), stored, "{before}");
            }
            let error = desk.run(cell, &kernel("", "SUB")).unwrap_err();
            assert!(error.contains("SUB was part of"), "{error}");
            assert_eq!(desk.stores(&[]), 22);
            desk.run("", ":reset").unwrap();
        }
    });
}

#[test]
fn kernels_and_closures_follow_the_helpers_that_they_use() {
    at_desk(|desk| {
        for [helper, main] in [["", ""], ["h", "k"]] {
            let first = [(helper, "__device__ int f(int) { return 1; }"), (main, &kernel("", "f(0)"))];
            assert_eq!(desk.stores(&first), 1);
            desk.run("", "let y = zeros(1, \"i32\"); let work = || k<<<1, 1>>>(y); let old = k;").unwrap();
            let news = desk.run(helper, "__device__ int f(int) { return 2; }").unwrap();
            assert!(news.ends_with("k will be compiled again with this change"), "{news}");
            assert_eq!(desk.stores(&[]), 2);
            assert_eq!(desk.stores(&[(helper, "__device__ int f(double) { return 3; }")]), 3);
            assert_eq!(desk.stores(&[(main, &kernel("", "10 * f(0)"))]), 30);
            assert_eq!(desk.run("", "work.call(); old<<<1, 1>>>(x); [y[0], x[0]]").unwrap(), "[30, 3]");
            desk.run("", ":reset").unwrap();
        }
    });
}

#[test]
fn a_cell_takes_its_definitions_along_when_it_changes() {
    at_desk(|desk| {
        let tested = "__global__ void k(int* x) {\n#ifdef ON\n*x = 1;\n#else\n*x = 2;\n#endif\n}";
        assert_eq!(desk.stores(&[("a", "#define ON"), ("b", tested)]), 1);
        assert_eq!(desk.stores(&[("a", "// #define ON")]), 2);
        assert_eq!(desk.stores(&[("a", "#define ON")]), 1);
        desk.run("b", "__global__ void renamed() {}").unwrap();
        assert_eq!(desk.run("", "is_def_var(\"k\")").unwrap(), "false");
    });
}

#[test]
fn one_kernel_s_definitions_do_not_change_another() {
    at_desk(|desk| {
        let first = "#define N 8\n__device__ int f(int) { return N; }\n__global__ void a() {}";
        assert_eq!(desk.stores(&[("1", first), ("2", &kernel("", "f(0) + N"))]), 16);
        assert_eq!(desk.stores(&[("3", "#define N 100\n__global__ void b() {}")]), 16);
        assert_eq!(desk.stores(&[("2", &kernel("", "f(0)"))]), 8);
        assert_eq!(desk.stores(&[("2", &kernel("#ifndef N\n#define N 5\n#endif", "N"))]), 5);
        assert_eq!(desk.stores(&[("2", &kernel("__device__ int f(double) { return 6; }", "f(0)"))]), 6);
        assert_eq!(desk.stores(&[("2", "__global__ void k(int* x, int N = 3) { *x = N + f(0); }")]), 11);
        let error = desk.run("4", "#define M 8\n__global__ void c(int M) {}").unwrap_err();
        assert!(error.contains("M is a macro from cell ["), "{error}");
    });
}

#[test]
fn each_line_is_named_as_its_own_entry_has_it() {
    at_desk(|desk| {
        desk.run("a", "#include <cstdio>\n#include <cuda_fp16.h>\n\n__device__ void set(int* x) { x[7] = 1; }")
            .unwrap();
        desk.run("b", "__global__ void k(int* x, int n) {\n  if (n) x[n] = 1;\n  else set(x);\n}").unwrap();
        for (n, line) in [(5, "cell [2], line 2\n  |\n2 |   if (n)"), (0, "cell [1], line 4\n  |\n4 | __device__")] {
            let error = desk.run("c", &format!("k<<<1, 1>>>(zeros(1, \"i32\"), {n})")).unwrap_err();
            assert!(error.contains(line) && error.contains("launched at cell ["), "{error}");
        }
    });
}

#[test]
fn declarations_are_read_as_the_compiler_reads_them() {
    let cases: [(&[&str], &str, i32); 14] = [
        (&["struct A { int a; };", "struct B : A { int b; };", "constexpr int W = 4, H = 8;"], "sizeof(B) + H", 16),
        (
            &[
                "constexpr int W = 4, H = 8, E = 0, D = 1;",
                "const int E = 0;",
                "constexpr int W = 5;",
                "const int D = 2;",
            ],
            "W * H * D + E",
            80,
        ),
        (&["__device__ int f(int) { return 1; }", "__device__ int f(float) { return 2; }"], "f(0) + f(0.f)", 3),
        (
            &["namespace a { const int V = 1; }", "namespace b { const int V = 2; }", "using namespace b;"],
            "V + a::V",
            3,
        ),
        (
            &["template <class T> struct S { enum { V = 1 }; };", "template <> struct S<int> { enum { V = 2 }; };"],
            "S<int>::V + S<char>::V",
            3,
        ),
        (&["#define MAKE(n) __device__ int get_##n() { return n; }", "MAKE(7);"], "get_7()", 7),
        (
            &["#define T char\n__device__ int f() { return sizeof(T); }\n#undef T\n#define T int"],
            "f() + 10 * sizeof(T)",
            41,
        ),
        (
            &[
                "#pragma pack(push, 1)",
                "struct P { char a; int b; };",
                "#pragma pack(pop)",
                "struct Q { char a; int b; };",
            ],
            "sizeof(P) + sizeof(Q)",
            13,
        ),
        (
            &[
                "struct V { int v; __device__ int get(); };",
                "__device__ int V::get() { return v; }",
                "__device__ V operator+(V a, V b) { return {a.v + b.v}; }",
            ],
            "(V{1} + V{2}).get()",
            3,
        ),
        (&["struct V { int v; };\n__device__ int operator-(V a) { return a.v; }", "struct V { int w; };"], "V{4}.w", 4),
        (
            &[
                "__device__ int f() { return 1; }",
                "__device__ int g() { return f(); }",
                "const int LATE = 9;",
                "__device__ int f() { return LATE; }",
            ],
            "g()",
            9,
        ),
        (
            &["#define T 1\n__device__ int f() { return T; }", "__device__ int g() { return f(); }", "#define T 3"],
            "g()",
            3,
        ),
        (&["#define S 7", "#ifndef S\n#define S 2\n#endif"], "S", 7),
        (&["typedef struct Node Node;", "struct Node { Node* next; };"], "sizeof(Node)", 8),
    ];
    at_desk(move |desk| {
        for (entries, value, stored) in cases {
            let last = kernel("", value);
            let entries: Vec<_> = [":reset"].iter().chain(entries).chain([&&*last]).map(|text| ("", *text)).collect();
            assert_eq!(desk.stores(&entries), stored, "{entries:?}");
        }
    });
}

#[test]
fn rhai_beside_cuda_runs_or_fails_but_is_never_dropped() {
    const SET: &str = "__global__ void set(float* x, float to) { *x = to; }";
    at_desk(|desk| {
        desk.run("", "let x = zeros(1);").unwrap();
        for (entry, value) in [
            (format!("%%cuda\n{SET}\nset<<<1, 1>>>(x, 1);\nx[0]"), "1.0"),
            (format!("{SET} launch(set, 1, 1, [x, 2]); x[0]"), "2.0"),
            (format!("Title\nset.cu\n{SET}\nmain.cpp\n#include <cstdio>\nx[0]"), "2.0"),
            (format!("x.fill(3);\n{SET}\nx[0]"), "3.0"),
            (
                format!(
                    "{SET}\nset<<<1, 1>>>(x, 2);\n__global__ void twice(float* x) {{ *x *= 2; }}\ntwice<<<1, 1>>>(x); x[0]"
                ),
                "4.0",
            ),
            (format!("{SET}\nNow launch it\nset<<<1, 1>>>(x, 5); x[0]"), "5.0"),
            (
                format!(
                    "{SET}\nint n = 3;\nstd::vector<int> all(n);\nMODULE(m) {{ m.def(\"set\"); }}\nThanks for any help!"
                ),
                "set(float* x, float to)",
            ),
        ] {
            assert_eq!(desk.run("", &entry).as_deref(), Ok(value), "{entry}");
        }
        assert!(desk.run("", &format!("{SET} set<<<1, 1>>>(x, 3.0f);")).unwrap_err().contains("suffix"));
        for (tail, cause) in
            [("set<<<1, 1>>>(x, 3.0f);", "suffix"), ("let y = ;", "2 | let y"), ("prnt(x[0]", "2 | prnt")]
        {
            for magic in ["", "%%cuda "] {
                let error = desk.run("", &format!("{magic}{SET}\n{tail}")).unwrap_err();
                assert!(error.contains(cause), "{error}");
            }
        }
    });
}

#[test]
fn garbled_host_code_is_not_taken_for_rhai() {
    let host = "int main() {\n int n = 1;\n} }\na[0] = 1;\nfor (int i = 0; i < 2; i++) {\n}\nif (n) { f(); }\nk<<<1, 1>>>(d);\nreturn 0;\n}";
    let entry = format!("{}\n{host}", kernel("", "6"));
    let run = Folder::new().call(&["-e", &entry]);
    run.fails_with(&["a script can still launch k"]);
}

#[test]
fn headers_of_earlier_entries_serve_later_kernels() {
    let folder = Folder::new().file("h.cuh", "#define TWO 2\n__device__ int one() { return 1; }");
    let entries = "#include \"h.cuh\"\n__device__ int three() { return one() + TWO; }\n#include \"h.cuh\"\n";
    folder.repl(&format!("{entries}{}\n{LAUNCH}\n", kernel("", "three()"))).succeeds().stdout_has(&["\n3\n"]);
}

#[test]
fn a_variable_that_two_entries_do_not_share_is_named() {
    repl("__device__ int n;\n__global__ void count() { ++n; }\n__global__ void get(int* x) { *x = n; }\n")
        .succeeds()
        .stderr_has(&["their own n, and not that of count from entry 2"]);
}

/// Each cell defines one function, perhaps from those of earlier cells. The model is the notebook as it last stands.
#[test]
fn any_order_of_edits_gives_the_notebook_as_it_stands() {
    let edit = (0..4usize, 0..4usize, 1..9i32, 0..3usize);
    let config = ProptestConfig { cases: 6, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() };
    proptest!(config, |(edits in prop::collection::vec(edit, 1..8))| at_desk(move |desk| {
        let mut cells = [(0, 0); 4];
        let first = (0..4).map(|cell| (cell, 3, 1, 0));
        for (step, (cell, callee, number, form)) in first.chain(edits).enumerate() {
            cells[cell] = (callee, number);
            let call = if callee < cell { format!("f{callee}(0)") } else { "0".into() };
            let constant = [format!("#define C{cell} {number}"), format!("enum {{ C{cell} = {number} }};"), format!("const int C{cell} = {number};")];
            let text = format!("{}\n__device__ int f{cell}({}) {{ return C{cell} + 10 * {call}; }}", constant[form], ["int", "float", "long"][form]);
            desk.run(&cell.to_string(), &text).unwrap();
            if step == 3 {
                desk.run("k", &kernel("", "f3(0) + f2(0)")).unwrap();
            }
        }
        fn value(cells: &[(usize, i32)], cell: usize) -> i32 {
            let (callee, number) = cells[cell];
            number + if callee < cell { 10 * value(cells, callee) } else { 0 }
        }
        assert_eq!(desk.stores(&[]), value(&cells, 3) + value(&cells, 2));
    }));
}
