//! Programs that are large, ask for much, or pass any value to CUDA, each under a cap on memory and time.

use super::fixture;
use crate::limits::{capped, folder, refuses};

/// Prints the output and the kinds of the faults.
fn entry(name: &str, arguments: &str) -> String {
    format!(
        "let r = run({:?}, #{{args: {arguments}}}); print(r.stdout.split(), r.faults.map(|it| it.kind));\n",
        fixture(name)
    )
}

#[test]
fn any_arguments_get_an_answer() {
    let calls = format!(
        r#"for seed in 0..12 {{
            let r = run({:?}, #{{args: [seed, 1000]}});
            assert_eq([r.stdout, r.faults.filter(|it| it.kind in ["crash", "device_fault"]).len()], ["done\n", 0], `seed ${{seed}}`);
        }}
        42
        "#,
        fixture("wild")
    );
    capped(&folder(), &calls).prints(&["42"]);
}

#[test]
fn a_depth_without_end_is_refused_or_has_nothing_to_move() {
    let source = r#"#include <cstdio>
        int main() {
            int* d;
            cudaMalloc(&d, 64);
            auto fill = [&](int rows, int width) { return cudaMemset3D({d, 4, 4, (size_t)rows}, 0, {(size_t)width, 1, ~0ul}); };
            printf("%d %d %d", fill(1, 0), fill(0, 4), fill(1, 4));
        }"#;
    capped(&folder().file("a.cu", source), "print(run(\"a.cu\").stdout)\n").prints(&["0 1 1"]);
}

/// Quadratic work or memory on any of these would pass a cap.
#[test]
fn many_streams_and_nodes_take_linear_time() {
    capped(&folder(), &entry("many", r#"["streams", 12000]"#)).prints(&[r#"["12000"] []"#]);
    capped(&folder(), &entry("many", r#"["nodes", 30000]"#)).prints(&[r#"["30000"] []"#]);
}

#[test]
fn streams_that_are_forgotten_make_no_race_and_hide_no_later_one() {
    let entries = [r#"["chain", 600]"#, r#"["broken chain", 600]"#].map(|it| entry("many", it)).concat();
    capped(&folder(), &entries).prints(&[r#"["1"] []"#, r#"["1"] ["race"]"#]);
}

#[test]
fn managed_memory_past_the_open_files_is_refused_as_cuda_would() {
    let output = std::process::Command::new("sh")
        .args(["-c", r#"ulimit -n 200 && exec "$0" --device emulator "$1" managed 1000"#])
        .args([crate::support::binary().as_ref(), std::path::Path::new(&fixture("many"))])
        .output()
        .unwrap();
    let (ran, said) = (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap());
    assert!((100..200).contains(&ran.trim().parse::<u32>().unwrap()), "{ran}{said}");
    assert!(said.contains("cudaErrorMemoryAllocation") && said.contains("cut small objects"), "{said}");
}

#[test]
#[ignore = "takes 40,000 signals and 1 GB"]
fn more_lone_pages_than_linux_can_protect() {
    let source = fixture("many");
    folder().call(&["--timeout", "100", &source, "pages", "40000"]).prints(&["0"]);
}

#[test]
fn sources_that_make_too_much() {
    let folder = folder()
        .file("table.cpp", "int table[40 << 20] = {1};\nint main() { return table[1]; }")
        .file("a.h", "#include \"b.h\"\n#include \"b.h\"")
        .file("b.h", "#include \"a.h\"\n#include \"a.h\"")
        .file("circle.cpp", "#include \"a.h\"\nint main() {}");
    refuses(&folder, &[("run(\"table.cpp\")", "does not fit in the 128 MiB"), ("run(\"circle.cpp\")", "#pragma once")]);
}
