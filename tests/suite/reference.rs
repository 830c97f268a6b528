//! The manual's examples, and docs/reference.md, which is made from the functions' doc comments.

use crate::support::Folder;

fn reference() -> String {
    Folder::new().call(&["reference"]).succeeds().stdout.clone()
}

#[test]
fn the_page_is_current() {
    let page = std::fs::read_to_string("docs/reference.md").unwrap();
    assert!(page == reference(), "run `cargo run -- reference > docs/reference.md`");
}

#[test]
fn every_example_runs() {
    run_examples(&reference());
}

#[test]
fn the_examples_of_the_manual_run() {
    let pages = ["guide", "launching", "arrays", "experiments", "programs", "verdicts", "jobs"];
    run_examples(&pages.map(|page| std::fs::read_to_string(format!("docs/{page}.md")).unwrap()).concat());
}

/// One session runs them all, since each start of a GPU takes a while.
fn run_examples(markdown: &str) {
    let folder = Folder::new();
    let examples = markdown.split("```rhai\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let mut entries = String::new();
    for (number, example) in examples.enumerate() {
        folder.write(&format!("example{number}.rhai"), example);
        entries.push_str(&format!(":reset\n:load example{number}.rhai\n"));
    }
    assert!(entries.contains("example9"));
    folder.repl(&entries).succeeds();
}
