//! `:save`, and running what it wrote.

use crate::support::Folder;

/// The session and the saved script both end by printing `last`.
#[track_caller]
fn replays(entries: &str, last: &str) -> Folder {
    let folder = Folder::new().file("k.cu", "__global__ void loaded(int* x) { *x += 100; }");
    let mut running = folder.spawn(&["repl", "--timeout", "30"]);
    running.send(&format!("{entries}\n:save s.rhai\n"));
    running.finish().stdout_has(&[&format!("{last}\nsaved")]);
    folder.call(&["s.rhai"]).prints(&[last]);
    folder
}

#[test]
fn an_entry_that_partly_ran_replays_as_far_as_it_got() {
    let folder = replays(
        "let x = 1; x += 1; nope(); x += 100; fn late() { 7 }\nlet all = [];\n\
         for i in 0..9 { all.push(i); if i == 2 { throw 1 } } x = 0;\ntypo\n\
         if x == 2 { x = 3 } else { x = 4 } x += all.pop() + [][0]; x = 0\nprint([x, all, late()])",
        "[3, [0, 1], 7]",
    );
    assert!(!std::fs::read_to_string(folder.path().join("s.rhai")).unwrap().contains("typo"));
}

#[test]
fn each_entry_replays_with_the_functions_and_kernels_of_its_time() {
    replays(
        "fn f() { 1 }\nlet a = f();\nfn f() { 2 }\n#define N 1\n__global__ void add(int* x) { *x += N; }\n\
         let x = zeros(1, \"i32\");\nadd<<<1, 1>>>(x)\n#define N 10\nadd<<<1, 1>>>(x)\n:load k.cu\nloaded<<<1, 1>>>(x)\n\
         let text = `\n// %%\n`;\nprint([a, f(), x[0], text.len])",
        "[1, 2, 111, 6]",
    );
}

#[test]
fn a_stopped_entry_keeps_its_numbers_and_names_the_rest() {
    let folder = Folder::new();
    let mut running = folder.spawn(&["repl", "--timeout", "0.3"]);
    running.send("let n = 0; let list = []; loop { n += 1; list = [n]; }\nprint(n)\n:save s.rhai\n");
    let session = running.finish();
    session.stderr_has(&["entry 1 was stopped, and what it did to list is not saved"]);
    folder.call(&["s.rhai"]).prints(&[session.stdout.lines().next().unwrap()]);
}

#[test]
fn an_error_in_a_saved_session_names_its_line_in_the_file() {
    let folder = Folder::new().file("data.txt", "1");
    folder.repl("1\nread_text(\"data.txt\")\n:save s.rhai\n").succeeds().stdout_has(&["saved"]);
    std::fs::remove_file(folder.path().join("data.txt")).unwrap();
    folder.call(&["s.rhai"]).fails_with(&["s.rhai:7", "7 | read_text"]);
}

#[test]
fn saving_never_replaces_what_is_no_script() {
    const SOURCE: &str = "__global__ void k() {}";
    let folder = Folder::new().file("mine.cu", SOURCE).file("pasted.txt", SOURCE).file("old.rhai", "1");
    std::os::unix::fs::symlink("mine.cu", folder.path().join("link.rhai")).unwrap();
    for name in ["mine.cu", "pasted.txt", "link.rhai"] {
        folder.repl(&format!("1\n:save {name}\n")).fails_with(&[&format!("cannot write {name}"), ".rhai"]);
        assert_eq!(std::fs::read_to_string(folder.path().join(name)).unwrap(), SOURCE);
    }
    folder.repl(":save new.CUH\n").fails_with(&[":save new.rhai"]);
    folder.repl("print(5)\n:save old.rhai\n:save plain\n:save plain\n").succeeds().stdout_has(&["to plain"]);
    folder.call(&["old.rhai"]).prints(&["5"]);
}
