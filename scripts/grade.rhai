// Grades each .cu file in a folder, whatever the files do, and writes a score table, feedback and JUnit XML.
//
//     rhai-cuda [--jobs N] scripts/grade.rhai [FOLDER] [--assignment FILE] [--out FOLDER] [--seed N] [--strict]
//
// The defaults are kernels/submissions, assignments/square.rhai and grades. With --strict, the exit status is 1 unless
// all are right. docs/verdicts.md says how to write an assignment.

fn settings(words) {
    let given = #{folder: "kernels/submissions", assignment: "assignments/square.rhai", out: "grades", seed: "0"};
    given.strict = false;
    let has_folder = false;
    while !words.is_empty() {
        let word = words.shift();
        if word == "--strict" {
            given.strict = true;
        } else if word in ["--assignment", "--out", "--seed"] && !words.is_empty() {
            given[word.sub_string(2)] = words.shift();
        } else if !word.starts_with("--") && !has_folder {
            given.folder = word;
            has_folder = true;
        } else {
            eprint(`grade.rhai cannot use ${word}. Options of rhai-cuda, such as --jobs, go before the script's name.`);
            eprint("usage: grade.rhai [FOLDER] [--assignment FILE] [--out FOLDER] [--seed N] [--strict]");
            exit(2);
        }
    }
    given
}

// Judging

fn reject(kind, message) {
    throw #{kind: kind, message: message};
}

fn refuse_borrowing(files) {
    for file in files.extract(1) {
        if file.to_lower().ends_with(".cu") {
            reject("borrowed", `it includes ${file}, which is not its own`);
        }
    }
}

// A program must end well, and must not copy back what nothing wrote, which is otherwise only a warning.
fn run_cleanly(path, input, timeout) {
    let r = run(path, #{stdin: input, timeout: timeout, confine: true});
    refuse_borrowing(r.files);
    let fault = r.faults.find(|fault| fault.severity == "error" || fault.kind == "unwritten");
    if fault != () {
        throw fault;
    }
    if r.status != 0 {
        reject("crash", `the program ended with status ${r.status}`);
    }
    r
}

fn judge_program(path, assignment) {
    verify(assignment.problem, |arrays, size| {
        let r = run_cleanly(path, assignment.input.call(arrays, size), assignment.problem.timeout);
        if r.launches.is_empty() {
            reject("wrong", "the program launched no kernel");
        }
        try {
            assignment.read.call(arrays, r.stdout);
        } catch (e) {
            reject("wrong", `its output cannot be read: ${e.message}`);
        }
    })
}

fn judge_kernel(path, assignment) {
    // It is loaded once, so that a result which it keeps in a variable is still there in the next trial.
    let loaded = [];
    let verdict = verify(assignment.problem, |arrays, size| {
        if loaded.is_empty() {
            let k = kernel(path, assignment.kernel);
            refuse_borrowing(k.files);
            loaded.push(k);
        }
        assignment.start.call(loaded[0], arrays, size);
    });
    if verdict.ok && loaded[0].has_main {
        try {
            with_timeout(180, || run_cleanly(path, "", assignment.problem.timeout ?? 10));
        } catch (e) {
            if e.kind == "device" {
                throw e;
            }
            verdict += #{ok: false, kind: e.kind, message: `its kernel is right, but not its main: ${e.message}`};
            verdict.rows.push(#{case: "main", ok: false, kind: e.kind, message: e.message});
        }
    }
    verdict
}

fn judge(path, assignment) {
    let verdict;
    try {
        verdict = if "kernel" in assignment { judge_kernel(path, assignment) } else { judge_program(path, assignment) };
        verdict.score = 100 * verdict.rows.filter(|row| row.ok).len() / verdict.rows.len();
    } catch (e) {
        // The machine failed, as it does without nvcc. That is no verdict, and no reason to leave out the others.
        if e.kind !in ["device", "device_fault", "lost", "out_of_memory"] {
            throw e;
        }
        verdict = #{ok: false, kind: "ungraded", message: e.message, rows: [], warnings: [], output: ""};
    }
    verdict + #{submission: path.split("/").pop()}
}

// Reports. Names, messages and output are the submissions' own text, so they pass through one of the next three.

// Without what would steer a terminal or reorder the text, and what XML forbids.
fn printable(text) {
    let kept = "";
    for c in text {
        let code = c.to_int();
        if code in 32..127 {
            kept += c;
            continue;
        }
        let is_control = code < 32 && c != '\n' && c != '\t' || code in 127..160 || code in 0xFFFE..=0xFFFF;
        kept += if is_control || code in 0x2028..=0x202E || code in 0x2066..=0x2069 { '\uFFFD' } else { c };
    }
    kept
}

fn one_line(text) {
    let line = printable(text);
    line.replace('\n', '\uFFFD');
    line.replace('\t', ' ');
    line
}

fn xml(text) {
    let escaped = printable(text);
    for pair in [["&", "&amp;"], ["<", "&lt;"], [">", "&gt;"], ["\"", "&quot;"]] {
        escaped.replace(pair[0], pair[1]);
    }
    escaped
}

// A line of source can be as long as its file.
fn shortened(text, length) {
    if text.len() > length { text.sub_string(0, length) + "…" } else { text }
}

fn headline(verdict) {
    one_line(shortened(verdict.message.split("\n")[0], 160))
}

fn padded(text, width) {
    text.pad(width, ' ');
    text
}

fn print_table(rows) {
    let width = rows.reduce(|most, row| max(most, row.submission.len()), 10);
    let table = [`${padded("submission", width)}  score  verdict`];
    for row in rows {
        let why = if row.verdict == "ok" { "" } else { `: ${row.why}` };
        table.push(`${padded(row.submission, width)}  ${padded(`${row.score}`, 5)}  ${row.verdict}${why}`);
    }
    print(lines(table) + `${rows.filter(|row| row.verdict == "ok").len()} of ${rows.len()} are right`);
}

fn lines(list) {
    let text = "";
    for line in list {
        text += line + "\n";
    }
    text
}

fn feedback(verdict) {
    let all = [`${one_line(verdict.submission)}: ${verdict.score ?? "none"} of 100, ${verdict.kind}`, ""];
    all += [shortened(verdict.message, 4000), ""];
    all += verdict.rows.map(|row| `case ${row.case}: ${row.kind}`);
    for warning in verdict.warnings.extract(0, 10) {
        all += ["", `warning: ${shortened(warning.message, 1000)}`];
    }
    if verdict.output != "" {
        all += ["", "It printed:", verdict.output];
    }
    printable(lines(all))
}

fn test_case(verdict) {
    let text = `  <testcase classname="submissions" name="${xml(one_line(verdict.submission))}">`;
    if !verdict.ok {
        let details = xml(shortened(verdict.message, 4000));
        text += `<failure type="${xml(verdict.kind)}" message="${xml(headline(verdict))}">${details}</failure>`;
    }
    if verdict.output != "" {
        text += `<system-out>${xml(verdict.output)}</system-out>`;
    }
    text + "</testcase>"
}

fn junit(rows, test_cases) {
    let failures = rows.filter(|row| row.verdict != "ok").len();
    let suite = `<testsuite name="grade" tests="${rows.len()}" failures="${failures}" errors="0">`;
    lines([`<?xml version="1.0" encoding="UTF-8"?>`, suite] + test_cases + ["</testsuite>"])
}

fn score_row(verdict) {
    let name = one_line(verdict.submission);
    #{submission: name, score: verdict.score, verdict: verdict.kind, why: headline(verdict), seconds: verdict.rows.get(-1)?.time}
}

// A file's name has at most 255 bytes.
fn feedback_name(submission) {
    `${if submission.bytes > 251 { submission.sub_string(0, submission.len() - 4) } else { submission }}.txt`
}

// The folder's name is no pattern.
fn submissions_in(folder) {
    let pattern = "";
    for c in folder {
        pattern += if c in "[]*?" { `[${c}]` } else { c };
    }
    let paths = glob(`${pattern}/*.[cC][uU]`);
    assert(!paths.is_empty(), `there are no .cu files in ${folder}`);
    paths
}

let given = settings(ARGS);
import given.assignment as chosen;
let assignment = chosen::assignment;
let paths = submissions_in(given.folder);
make_folder(`${given.out}/feedback`);

let verdicts = spread(paths, |path| {
    // All get the same inputs, so that a verdict does not depend on who else has handed in.
    seed(parse_int(given.seed));
    judge(path, assignment)
});
let parts = spread(verdicts, |verdict| {
    write_text(`${given.out}/feedback/${feedback_name(verdict.submission)}`, feedback(verdict));
    #{row: score_row(verdict), test_case: test_case(verdict)}
});
let rows = parts.map(|part| part.row);
save(`${given.out}/scores.csv`, rows);
save(`${given.out}/verdicts.json`, verdicts);
write_text(`${given.out}/junit.xml`, junit(rows, parts.map(|part| part.test_case)));
print_table(rows);
if rows.some(|row| row.verdict == "ungraded" || given.strict && row.verdict != "ok") {
    exit(1);
}
