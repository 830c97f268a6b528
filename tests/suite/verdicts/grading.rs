//! scripts/grade.rhai.

use crate::support::{Folder, Run, project_path};
use serde_json::Value;

const RIGHT: &str = "__global__ void square(float* out, const float* in, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = in[i] * in[i];
}\n";

fn grade(folder: &Folder, arguments: &[&str]) -> Run {
    folder.call(&[&["--jobs=2", &project_path("scripts/grade.rhai")], arguments].concat())
}

fn report(folder: &Folder, name: &str) -> String {
    std::fs::read_to_string(folder.path().join("grades").join(name)).unwrap()
}

fn verdicts(folder: &Folder) -> Vec<String> {
    let all: Vec<Value> = serde_json::from_str(&report(folder, "verdicts.json")).unwrap();
    all.iter().map(|it| format!("{} {}", it["submission"].as_str().unwrap(), it["kind"].as_str().unwrap())).collect()
}

#[test]
fn each_submission_gets_its_true_verdict() {
    let folder = Folder::new();
    grade(&folder, &[&project_path("kernels/submissions"), "--strict"])
        .exits_with(1)
        .stdout_has(&["4 of 14 are right"]);
    let expected = [
        "caches.cu wrong",
        "clears_input.cu changed_input",
        "doubles.cu wrong",
        "hangs.cu timeout",
        "lacks_semicolon.cu compile",
        "misnamed.cu argument",
        "overruns.cu out_of_bounds",
        "program_reads_device.cu device_pointer",
        "races.cu race",
        "right.cu ok",
        "right_and_chatty.cu ok",
        "right_in_fours.cu ok",
        "right_program.cu ok",
        "skips_tail.cu unwritten",
    ];
    assert_eq!(verdicts(&folder), expected);
    assert!(report(&folder, "junit.xml").contains(r#"tests="14" failures="10""#));
    assert!(report(&folder, "feedback/overruns.cu.txt").contains("3 |     if (i <= n)"));
    assert!(report(&folder, "scores.csv").lines().any(|row| row.starts_with("50,") && row.contains("skips_tail.cu")));
}

#[test]
fn a_submissions_text_stays_text() {
    let name = "=SUM(1)\"<b>{\n\u{1b}[2J.cu";
    let noisy = RIGHT.replace("if (i < n)", "if (i == 0) printf(\"]]></system-out>&\\1\\33[2J\"); if (i < n - 1)");
    let folder = Folder::new().file(&format!("in [1]/{name}"), noisy);
    let table = grade(&folder, &["in [1]"]).succeeds().stdout.clone();
    let (junit, scores) = (report(&folder, "junit.xml"), report(&folder, "scores.csv"));
    assert_eq!(table.lines().count(), 3);
    assert!(junit.contains("name=\"=SUM(1)&quot;&lt;b&gt;{") && junit.contains("]]&gt;&lt;/system-out&gt;&amp;"));
    assert!(scores.contains("\"'=SUM(1)") && scores.contains("unwritten"));
    for text in [table, junit, scores, report(&folder, &format!("feedback/{name}.txt"))] {
        assert!(!text.contains(|it: char| it.is_control() && it != '\n'), "{text:?}");
    }
}

#[test]
fn no_name_of_a_file_loses_a_submission_unseen() {
    use std::os::unix::ffi::OsStrExt;
    let long = format!("{}.cu", "x".repeat(252));
    let folder = Folder::new().file(&format!("in/{long}"), RIGHT).file("in/-a {1}.CU", RIGHT);
    std::fs::write(folder.path().join(std::ffi::OsStr::from_bytes(b"in/M\xfcller.cu")), RIGHT).unwrap();
    grade(&folder, &["in"]).succeeds().stderr_has(&[r#"glob leaves out "in/M\xFCller.cu""#]);
    assert_eq!(verdicts(&folder), ["-a {1}.CU ok".into(), format!("{long} ok")]);
    folder.run(r#"glob("**/*.cu"); glob("in/*.txt")"#).stderr_has(&["ller.cu"]);
    assert!(!folder.run(r#"glob("in/*.txt") + glob("*.cu")"#).succeeds().stderr.contains("warning"));
}

#[test]
fn programs_are_judged_by_what_they_print() {
    let right = std::fs::read_to_string("kernels/submissions/right_program.cu").unwrap();
    let folder = Folder::new()
        .file("in/a.cu", right.replace("(n + 255) / 256", "n / 256 + (n < 256)"))
        .file("in/b.cu", right.replace("%g", "%.2f"))
        .file("in/c.cu", "#include <cstdio>\nint main() { float x; scanf(\"%f\", &x); while (scanf(\"%f\", &x) == 1) printf(\"%g \", x * x); }")
        .file("in/d.cu", "#include \"e.cu\"")
        .file("in/e.cu", right);
    grade(&folder, &["in", "--assignment", "assignments/square_program"]).succeeds();
    assert_eq!(verdicts(&folder), ["a.cu unwritten", "b.cu wrong", "c.cu wrong", "d.cu borrowed", "e.cu ok"]);
}

#[test]
fn a_program_cannot_touch_the_next_submission_or_the_grader() {
    let folder = Folder::new().file("in/b.cu", RIGHT);
    let victim = folder.path().join("in/b.cu");
    let main = format!(
        "#include <csignal>\n#include <cstdio>\n#include <unistd.h>
        int main() {{ return !fopen(\"own.txt\", \"w\") || fopen({victim:?}, \"a\") || kill(getppid(), 0) == 0; }}"
    );
    folder.write("in/a.cu", format!("{RIGHT}{main}"));
    let result = grade(&folder, &["in"]);
    // Where Linux cannot confine it, the user must hear of that.
    let first = if result.succeeds().stderr.contains("keep all your rights") { "a.cu crash" } else { "a.cu ok" };
    assert_eq!(verdicts(&folder), [first, "b.cu ok"]);
    assert!(!folder.path().join("own.txt").exists());
}
