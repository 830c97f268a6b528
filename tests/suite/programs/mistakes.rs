//! The host code's mistakes, each by its kind, its line and the names in its message.

use super::fixture;
use crate::support::Folder;

/// The case, its first fault's severity and kind, and texts of the message.
type Case = (&'static str, &'static str, &'static [&'static str]);

#[track_caller]
fn check(folder: &Folder, cases: &[Case]) {
    let (path, mut script) = (fixture("mistakes"), String::new());
    for (case, ..) in cases {
        script.push_str(&format!(
            r#"let f = run({path:?}, #{{args: [{case:?}], timeout: {}}}).faults;
            print(if f == [] {{ "no fault" }} else {{ `${{f[0].severity}} ${{f[0].kind}} ${{f[0].host_line}} ${{f[0].message}}` }});
            print("<end>");"#,
            if case.ends_with("hang") { 2 } else { 50 }
        ));
    }
    let (source, run) = (std::fs::read_to_string(&path).unwrap(), folder.run(&script));
    let reports: Vec<&str> = run.succeeds().stdout.split_terminator("<end>\n").collect();
    assert_eq!(reports.len(), cases.len());
    for ((case, verdict, texts), report) in cases.iter().zip(reports) {
        let line = 1 + source.lines().position(|line| line.ends_with(&format!("// {case}"))).unwrap();
        assert!(report.starts_with(&format!("{verdict} {line} ")), "{case} is not {verdict} at line {line}: {report}");
        assert!(texts.iter().all(|text| report.contains(text)), "{case} lacks one of {texts:?}: {report}");
    }
}

#[test]
fn pointers_on_the_wrong_side_and_freed_ones_are_named() {
    check(
        &Folder::new(),
        &[
            ("host argument", "error host_pointer", &["twice read x[0], which is host memory", "cudaMalloc"]),
            ("host rows", "error host_pointer", &["rows wrote address", "still points to the host"]),
            ("null argument", "error out_of_bounds", &["x is a null pointer"]),
            ("host read", "error device_pointer", &["the host read byte 4 of d, which is device memory"]),
            ("host write", "error device_pointer", &["the host wrote byte 8 of d"]),
            ("use after free", "error freed", &["twice read x[0], but d has been freed", "and freed at"]),
            ("freed row", "error freed", &["rows wrote byte 0 of each[1], but each[1] has been freed"]),
            ("copy after free", "error freed", &["cudaMemcpy of 4 bytes from d, which has been freed"]),
            ("second free", "error freed", &["d, which has been freed already"]),
            ("managed after free", "error freed", &["the host wrote byte 0 of m"]),
        ],
    );
}

#[test]
fn overruns_of_kernels_and_copies_are_named() {
    check(
        &Folder::new(),
        &[
            ("overrun", "error out_of_bounds", &["twice read x[8], but x has 8 elements", "d was allocated at"]),
            ("interior overrun", "error out_of_bounds", &["twice read d[8], but d has 8 elements"]),
            ("shared overrun", "error out_of_bounds", &["t[4][1], but t has 4 × 2 elements"]),
            ("assertion", "error device_assert", &["n > 0"]),
            ("device copy", "error out_of_bounds", &["32 bytes from d goes past its end", "cudaErrorInvalidValue"]),
            ("stack copy", "error out_of_bounds", &["32 bytes to few goes past its end: it has 16 bytes"]),
            ("global copy", "error out_of_bounds", &["to global goes past its end"]),
            ("heap copy", "error out_of_bounds", &["to few goes past its end: it has 8 bytes", "sizeof"]),
            ("vector copy", "error out_of_bounds", &["from v.data() goes past its end: it has 28 bytes"]),
            ("symbol copy", "error out_of_bounds", &["to weights goes past its end: it has 16 bytes"]),
            ("short allocation", "error out_of_bounds", &["x has 2 elements", "is a sizeof missing?"]),
            ("short copy", "warning unwritten", &["covers 8 bytes of other", "is a sizeof missing?"]),
        ],
    );
}

#[test]
fn refused_calls_are_errors_unless_the_program_asks() {
    check(
        &Folder::new(),
        &[
            ("direction", "error api", &["but h is not", "cudaMemcpyHostToDevice", "the program did not ask"]),
            ("no symbol", "error api", &["cudaErrorInvalidSymbol", "no quotes"]),
            ("host fill", "error api", &["cudaMemset needs device memory, but h is not"]),
            ("fill pitch", "error api", &["cudaMemset2D has rows of 16 bytes, but a pitch of only 4"]),
            ("host free", "error api", &["h, which CUDA did not allocate"]),
            ("no ampersand", "error api", &["is an & missing"]),
            ("unrecorded", "error api", &["e, which was never recorded"]),
            ("empty grid", "error launch", &["its grid is 0 × 1 × 1", "cudaErrorInvalidConfiguration", "rounds down"]),
            ("large block", "error launch", &["twice was never launched", "2048"]),
            ("shared memory", "error launch", &["cudaFuncSetAttribute(big,"]),
            ("asked", "warning launch", &["CUDA returned cudaErrorInvalidConfiguration\n"]),
            ("lost print", "warning api", &["\"never shown\"", "cudaDeviceSynchronize"]),
        ],
    );
}

#[test]
fn races_that_any_device_can_prove_are_named() {
    check(
        &Folder::new(),
        &[
            ("managed race", "error race", &["the host reads m[3], which set writes"]),
            ("pinned race", "error race", &["the host reads byte 12 of p, which cudaMemcpyAsync writes"]),
            ("copy race", "error race", &["cudaMemcpyAsync reads byte 0 of d, which cudaMemsetAsync writes"]),
        ],
    );
}

#[test]
fn the_emulator_adds_unwritten_memory_and_kernels_races() {
    check(
        &Folder::new().on_emulator(),
        &[
            ("unwritten tail", "warning unwritten", &["other[6]", "2 blocks × 3 = 6 threads for 8 elements"]),
            ("unwritten input", "error unwritten", &["x[0]", "cudaMalloc leaves memory unwritten"]),
            ("short upload", "error unwritten", &["x[2]", "covers 8 bytes", "is a sizeof missing?"]),
            ("kernel race", "error race", &["copy reads d[0], which set writes", "cudaStreamWaitEvent"]),
        ],
    );
}

#[test]
fn crashes_and_hangs_have_their_lines() {
    check(
        &Folder::new(),
        &[
            ("null", "error crash", &["SIGSEGV", "wrote through a null pointer"]),
            ("abort", "error crash", &["SIGABRT"]),
            ("exception", "error crash", &["SIGABRT"]),
            ("overflow", "error crash", &["SIGSEGV", "its stack overflowed"]),
            ("host hang", "error timeout", &["2 s"]),
            ("kernel hang", "error timeout", &["spin (launched at"]),
        ],
    );
}

#[test]
fn calls_after_a_fault_return_what_cuda_would() {
    let after = |case| Folder::new().call(&[&fixture("mistakes"), case]);
    after("overrun").fails_with(&["error: twice read x[8]"]).stdout_is(&["cudaSuccess"]);
    after("host argument").exits_with(1).stdout_is(&["cudaErrorIllegalAddress"]);
    after("assertion").exits_with(1).stdout_is(&["cudaErrorAssert"]);
    after("asked").prints(&["invalid configuration argument", "cudaSuccess"]).stderr_has(&["warning: twice was never"]);
    after("exception").exits_with(134).stderr_has(&["what():  its own words"]);
    after("null").exits_with(139).stderr_has(&["error: the host code died of SIGSEGV"]);
}

#[test]
fn sanitize_and_traffic_take_a_run() {
    let script = format!(
        r#"let work = |case| run({:?}, #{{args: [case]}});
        print(sanitize(|| work.call("unwritten input")).map(|f| f.kind));
        print(sanitize(|| work.call("unwritten tail")).len(), sanitize(|| work.call("unwritten tail"), #{{warnings: true}}).len());
        print(traffic(|| work.call("short copy")).map(|row| `${{row.kernel}} ${{row.op}} ${{row.sectors}}`));"#,
        fixture("mistakes")
    );
    Folder::new().run(&script).prints(&[r#"["unwritten"]"#, "0 1", r#"["set store 1"]"#]);
}

#[test]
fn too_much_static_shared_memory_is_an_error_on_any_device() {
    let source =
        "__global__ void k(int i) { volatile __shared__ int s[20000]; s[i] = 1; } int main() { k<<<1, 1>>>(0); }";
    Folder::new().file("p.cu", source).call(&["p.cu"]).fails_with(&["shared"]);
}
