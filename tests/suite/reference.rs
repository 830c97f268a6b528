//! docs/reference.md, which is made from the functions' doc comments.

use crate::support::Folder;

fn reference() -> String {
    Folder::new().call(&["reference"]).succeeds().stdout.clone()
}

#[test]
fn the_page_is_current() {
    let page = std::fs::read_to_string("docs/reference.md").unwrap();
    assert!(page == reference(), "run `cargo run -- reference > docs/reference.md`");
}

/// One session runs them all, since each start of a GPU takes a while.
#[test]
fn every_example_runs() {
    let (reference, folder) = (reference(), Folder::new());
    let examples = reference.split("```rhai\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let mut entries = String::new();
    for (number, example) in examples.enumerate() {
        folder.write(&format!("example{number}.rhai"), example);
        entries.push_str(&format!(":reset\n:load example{number}.rhai\n"));
    }
    assert!(entries.contains("example20"));
    folder.repl(&entries).succeeds();
}
