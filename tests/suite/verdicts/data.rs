//! `compare`, JSON files, compiler messages and `--json`.

use crate::support::{Folder, run};
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};

#[test]
fn compare_gives_errors_as_figures() {
    run(r#"
        fn show(e) { print(e.max_abs, e.max_rel, e.max_ulp, e.mean_abs, e.differing, e.first ?? "none"); }
        show(compare(gpu([[1.0, 2.5], [4.0, 7.5]]), gpu([[1.0, 2.0], [4.0, 8.0]])));
        show(compare(gpu([0.1, nan, -0.0]), [0.1, nan, 0.0]));
        show(compare(gpu([1.5], "bf16"), gpu([1.0], "f16")));
        show(compare(gpu([9007199254740993, 3], "i64"), gpu([9007199254740992, 6], "i64")));
        print(compare(gpu([1e-45]), gpu([-1e-45])).max_ulp, compare([nan], [1.0]).max_abs, compare([1], 0).max_rel);
        try { compare(zeros(2), zeros(3)); } catch (e) { print(e.kind); }
    "#)
    .prints(&[
        "0.5 0.25 2097152 0.25 2 [0, 1]",
        "0.0 0.0 0 0.0 0 none",
        "0.5 0.5 64 0.5 1 [0]",
        "3.0 0.5 3 2.0 2 [0]",
        "2 inf inf",
        "shape",
    ]);
}

fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<u64>().prop_map(Value::from),
        any::<u64>().prop_map(|bits| Value::from(f64::from_bits(bits))),
        prop::collection::vec(any::<char>(), 0..8).prop_map(|text| String::from_iter(text).into()),
    ];
    leaf.prop_recursive(4, 40, 6, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..6).prop_map(Value::from),
            prop::collection::btree_map("[a-zé\"]{0,4}", inner, 0..6).prop_map(Value::from_iter),
        ]
    })
}

#[test]
fn json_comes_back_digit_for_digit() {
    let values = prop::collection::vec(any_json(), 300).new_tree(&mut TestRunner::deterministic()).unwrap().current();
    let values = Value::from(values);
    let folder = Folder::new().file("given.json", format!("{values:#}"));
    folder.run(r#"save("lines.jsonl", load("given.json")); save("again.json", load("lines.jsonl"));"#).succeeds();
    assert_eq!(std::fs::read_to_string(folder.path().join("again.json")).unwrap(), format!("{values}\n"));
}

#[test]
fn results_are_saved_as_json() {
    run(r#"
        let k = kernel("__global__ void k(int* x) { x[2] = 1; }");
        save("r.json", #{time: bench(|| ones(4) + 1), a: eye(2), faults: sanitize(|| k<<<1, 1>>>(zeros(2, "i32")))});
        let r = load("r.json");
        print(r.time.median > 0.0, r.a, r.faults[0].kind, r.faults[0].thread_idx);
        save("a.json", arange(3));
        print(load("a.json", "f16"));
        try { save("r.json", [|| 1]); } catch (e) { print(e.kind, load("r.json").keys()); }
        let deep = [];
        for level in 0..300 { deep = [deep]; }
        try { save("r.json", deep); } catch (e) { print(e.message); }
    "#)
    .prints(&[
        "true [[1.0, 0.0], [0.0, 1.0]] out_of_bounds [0, 0, 0]",
        "[0.0, 1.0, 2.0]  f16[3]",
        r#"argument ["a", "faults", "time"]"#,
        "lists and maps are nested more than 256 deep",
    ]);
}

#[test]
fn json_as_people_save_it_loads_or_the_cause_is_named() {
    let utf16: Vec<u8> = "\u{feff}{\"é\": 1}\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let folder = Folder::new().file("A.JSON", utf16).file("b.json", "\u{feff}{\r\n\t\"é\" : 1 }");
    folder.run(r#"print(load("A.JSON"), load("b.json"))"#).prints(&[r#"#{"é": 1} #{"é": 1}"#]);
    folder.write("c.jsonl", "1\r2\r\n\n3");
    folder.run(r#"print(load("c.jsonl"))"#).prints(&["[1, 2, 3]"]);
    let deep = "[".repeat(100_000);
    let mistakes = [
        ("{\n \"a\": NaN}", "bad.json:2"),
        ("[-Infinity]", "no NaN or infinity"),
        ("[1, 2,]", "no comma after the last"),
        ("{'a': 1}", "double quotes"),
        ("[True]", "true, false and null"),
        ("// sizes\n[1]", "no comments"),
        ("{\"a\": 1}\n{\"a\": 2}", ".jsonl"),
        ("{\"a\": 1, \"a\": 2}", "the key \"a\" twice"),
        ("```json\n[1]\n```", "Markdown"),
        ("[1, 2", "end of file"),
        ("[\u{a0}1]", "invisible character"),
        (r#"["C:\Users"]"#, "backslash is written twice"),
        ("[\x001\0]\0", "byte-order mark"),
        ("[1e999]", "too large"),
        (" ", "it is empty"),
        (&deep, "256 deep"),
    ];
    for (text, cause) in mistakes {
        folder.write("bad.json", text);
        folder.run(r#"load("bad.json")"#).fails_with(&["bad.json", cause]);
    }
    folder.write("latin.json", b"[1,\n\"caf\xe9\"]");
    folder.run(r#"load("latin.json")"#).fails_with(&["line 2 is not UTF-8"]);
    folder
        .run(r#"print(read_text("latin.json").len())"#)
        .prints(&["11"])
        .stderr_has(&["warning", "line 2 is not UTF-8"]);
    folder.write("marked.json", "\"\u{fffd}\"");
    assert_eq!(folder.run(r#"load("marked.json") + read_text("marked.json")"#).succeeds().stderr, "");
    std::fs::File::create(folder.path().join("huge.json")).unwrap().set_len(2 << 30).unwrap();
    folder.run(r#"load("huge.json")"#).fails_with(&["at most 1 GiB"]);
    let folder = folder.file("maps.json", format!("[{}0]", "{\"a\":0},".repeat(1_000_000)));
    folder.env("RHAI_CUDA_HOST_GIB", "0.25").run(r#"load("maps.json")"#).fails_with(&["maps.json does not fit"]);
}

#[test]
fn compiler_messages_are_data() {
    let folder = Folder::new().file("two.cu", "__global__ void k() {\n  a = 1;\n  b = 2;\n}");
    folder
        .run(
            r#"
        try { kernel("two.cu"); } catch (e) { print(e.file, e.line, e.column, e.diagnostics.map(|it| [it.line, it.message])); }
        let source = "template <class T> __global__ void k(T* x) {\n\n  int unused; }";
        print(kernel(source, "k<int>").warnings.map(|it| [it.severity, it.line]), kernel("__global__ void k() {}").warnings);
    "#,
        )
        .prints(&[
            r#"two.cu 2 3 [[2, "identifier \"a\" is undefined"], [3, "identifier \"b\" is undefined"]]"#,
            r#"[["warning", 3]] []"#,
        ]);
}

#[test]
fn with_the_json_option_each_line_of_stderr_is_json() {
    let kernel = "__global__ void k(int* x) {\n int unused;\n x[2] = 1; }";
    let folder = Folder::new()
        .file("k.cu", kernel)
        .file("p.cu", format!("{kernel}\nint main() {{ int* d; cudaMalloc(&d, 8); k<<<1, 1>>>(d); }}"))
        .file("s.rhai", "eprint(\"two\\nlines\"); print(1);\nkernel(\"k.cu\")<<<1, 1>>>(zeros(2, \"i32\"));")
        .file("typo.rhai", "\nprnt(1);");
    let said = |arguments: &[&str], fields: &[&str]| {
        let result = folder.call(arguments);
        let lines = result.exits_with(1).stderr.lines().map(|line| line.parse::<Value>().unwrap());
        let faults = lines.filter(|line| line["severity"] != "note");
        Value::from_iter(faults.map(|line| Value::from_iter(fields.iter().map(|field| line[field].clone()))))
    };
    let fields = ["severity", "kind", "file", "line"];
    let expected = |file| json!([["warning", "compile", file, 2], ["error", "out_of_bounds", file, 3]]);
    assert_eq!(said(&["--json", "s.rhai"], &fields), expected("k.cu"));
    assert_eq!(said(&["p.cu", "--json"], &fields), expected("p.cu"));
    assert_eq!(said(&["typo.rhai", "--json"], &["kind", "script", "script_line"]), json!([["script", "typo.rhai", 2]]));
}
