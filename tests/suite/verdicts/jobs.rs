//! `spread` and `tune` over several tasks. .ci/slurm does the same under a real Slurm.

use crate::support::processes::{children, eventually, is_running, kill};
use crate::support::{Folder, Run, Running};
use rustix::process::{Pid, Signal, kill_process};

fn folder(script: &str) -> Folder {
    let folder = Folder::new().file("s.rhai", script);
    let jobs = folder.path().join("jobs");
    folder.env("RHAI_CUDA_JOB_FOLDER", jobs.to_str().unwrap())
}

fn entries(folder: &Folder, name: &str) -> Vec<String> {
    let entries = std::fs::read_dir(folder.path().join(name)).into_iter().flatten();
    let mut names: Vec<String> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

/// Runs a script with one task and with three, which must give the same, and leave nothing behind.
fn with_any_number(script: &str) -> Run {
    let folder = folder(script);
    let [one, three] = ["--jobs=1", "--jobs=3"].map(|jobs| folder.call(&[jobs, "s.rhai"]));
    assert_eq!((&one.stdout, &one.stderr, one.status), (&three.stdout, &three.stderr, three.status));
    assert_eq!(entries(&folder, "jobs"), [""; 0]);
    three
}

#[test]
fn results_and_output_are_the_same_for_any_number_of_tasks() {
    with_any_number(
        r#"
        print("once");
        let total = zeros(1, "i32");
        let add = "__global__ void add(int* t, int n) { int unused; *t += n; printf(\"%d\\n\", *t); }";
        let rows = spread([1, 2, 3, 4, 5], |n, index| {
            kernel(add)<<<1, 1>>>(total, n);
            #{index: index, noise: rand(2, "f16"), inner: spread([n], |m| 1.0 / 3 * m), odd: [nan, 'c', blob(1), ()]}
        });
        print(rows.map(|row| row.index), total);
        print(rows, rand(2), spread([], |n| n));
        assert(rows[0].noise[0] != rows[1].noise[0]);
    "#,
    )
    .succeeds()
    .stdout_has(&["once\n1\n2\n3\n4\n5\n[0, 1, 2, 3, 4] [0]", "f16[2]", "NaN"]);
}

#[test]
fn the_first_error_is_raised_as_map_would_raise_it() {
    with_any_number(
        r#"
        try { spread([1, 2, 3, 4], |n| { print(n); if n > 1 { throw #{code: n}; } }); } catch (e) { print(e); }
        let k = kernel("__global__ void k(int* x, int i) { x[i] = 1; }");
        try { spread([0, 5, 6], |i| k<<<1, 1>>>(zeros(2, "i32"), i)); } catch (e) { print(e.kind, e.message.contains("x[5]")); }
        fn third(list) { list[2] }
        spread([[1, 2, 3], [1]], |list| third(list));
    "#,
    )
    .stdout_is(&["1", "2", r#"#{"code": 2}"#, "out_of_bounds true"])
    .fails_with(&["s.rhai:5", "in third, called at s.rhai:6"]);
    with_any_number("spread([0, 1, 2, 3, 4, 5, 6], |n| { print(n); if n == 3 { exit(7); } }); print(9);")
        .exits_with(7)
        .stdout_is(&["0", "1", "2", "3"]);
}

#[test]
fn items_cannot_pass_results_through_outer_variables() {
    with_any_number("let seen = []; spread([1, 2], |n| seen.push(n));").fails_with(&["outer variables are constants"]);
    with_any_number("let n = 0; spread([1], |m| m + n); n += 1; print(n);").prints(&["1"]);
    let result = with_any_number("let out = zeros(2); spread([0, 1], |i| out[i] = 1);");
    assert_eq!(result.succeeds().stderr.matches("has put back the outer arrays").count(), 1);
}

#[test]
fn a_file_is_written_once_and_all_tasks_see_it() {
    let script = r#"
        for round in 0..20 { save("count.json", load("count.json") + 1); }
        let count = load("count.json");
        print(spread([1, 2, 3, 4], |n| count));
        try { write_text("no/such", ""); } catch (e) { print(spread([1, 2, 3], |n| e.kind)); }
    "#;
    let folder = folder(script).file("count.json", "0");
    folder.call(&["s.rhai", "--jobs", "4"]).prints(&["[20, 20, 20, 20]", r#"["file", "file", "file"]"#]);
}

#[test]
fn tasks_share_a_tuning() {
    with_any_number(
        r#"
        let source = "__global__ void fill(float* x) { x[blockIdx.x * BLOCK + threadIdx.x] = 1; }";
        let x = zeros(256);
        let fill = |c| kernel(source, #{define: #{BLOCK: c.block}})<<<c.grid, c.block>>>(x);
        let search = tune(#{block: [32, 64, 128], grid: 2..5}, fill, #{verify: |c| all(x == 1)});
        print(search.rows.map(|row| row.status[0]), search.best.block * search.best.grid, sum(x));
    "#,
    )
    .prints(&["['a', 'a', 'a', 'a', 'a', 'o', 'o', 'o', 'o'] 256 0.0"]);
}

/// Three items end at once, and three wait for a file.
const WAITING: &str = r#"
    let by = load("by.json");
    print(spread([0, 1, 2, 3, 4, 5], |n| {
        write_text(`begun/${n}`, "");
        while n >= 3 && glob("go").is_empty() { sleep(0.02); }
        n * by
    }));
"#;

fn waiting_folder() -> Folder {
    let folder = folder(WAITING).file("by.json", "10").on_emulator();
    std::fs::create_dir(folder.path().join("begun")).unwrap();
    folder
}

fn start_waiting(folder: &Folder) -> (Running, Vec<u32>) {
    let job = folder.spawn(&["--jobs=3", "s.rhai"]);
    eventually("all items have begun", || entries(folder, "begun").len() == 6);
    let tasks = children(job.child.id());
    (job, tasks)
}

fn resume(folder: &Folder) -> (Run, Vec<String>) {
    entries(folder, "begun")
        .iter()
        .for_each(|name| std::fs::remove_file(folder.path().join("begun").join(name)).unwrap());
    folder.write("go", "");
    (folder.call(&["--jobs=2", "--resume", "s.rhai"]), entries(folder, "begun"))
}

#[test]
fn a_dead_task_is_named_and_a_rerun_takes_up_the_finished_items() {
    for victim in [0, 2] {
        let folder = waiting_folder();
        let (job, tasks) = start_waiting(&folder);
        kill(tasks[victim]);
        let result = job.finish();
        result.fails_with(&[
            &format!("error: task {victim} on"),
            "died",
            "it had item",
            "--resume takes up the 3 finished items",
        ]);
        assert_eq!(result.stderr.matches("error:").count(), 1);
        let (result, redone) = resume(&folder);
        result.prints(&["[0, 10, 20, 30, 40, 50]"]);
        assert_eq!(redone, ["3", "4", "5"]);
        assert_eq!(entries(&folder, "jobs"), [""; 0]);
    }
}

#[test]
fn nothing_is_taken_up_once_a_file_has_changed() {
    let folder = waiting_folder();
    let (job, _) = start_waiting(&folder);
    job.interrupt();
    job.finish().exits_with(130).stderr_has(&["interrupted", "--resume"]);
    folder.write("by.json", "100");
    resume(&folder).0.prints(&["[0, 100, 200, 300, 400, 500]"]);
}

#[test]
fn a_silent_task_is_named_too() {
    let folder = waiting_folder().env("RHAI_CUDA_JOB_PATIENCE", "5");
    let (job, tasks) = start_waiting(&folder);
    kill_process(Pid::from_raw(tasks[1] as i32).unwrap(), Signal::STOP).unwrap();
    job.finish().fails_with(&["task 1 on", "has been silent for 5 s"]);
}

#[test]
fn tasks_end_with_their_launcher() {
    let folder = waiting_folder();
    let (job, tasks) = start_waiting(&folder);
    kill(job.child.id());
    eventually("the tasks have ended", || !tasks.iter().any(|task| is_running(*task)));
}

/// Starts tasks as `srun` would, each in a working directory of its own.
fn as_slurm_step(scripts: &[(&str, &str)], arguments: &[&str]) -> Vec<Run> {
    let shared = Folder::new();
    let task = |(number, (script, data)): (usize, &(&str, &str))| {
        let (number, tasks) = (number.to_string(), scripts.len().to_string());
        let slurm = [("JOB_ID", "7"), ("STEP_ID", "0"), ("STEP_NUM_TASKS", &tasks), ("PROCID", &number)];
        let folder =
            slurm.iter().fold(Folder::new(), |folder, (name, value)| folder.env(&format!("SLURM_{name}"), value));
        let folder =
            folder.env("SLURMD_NODENAME", &format!("n{number}")).env("RHAI_CUDA_JOB_PATIENCE", "5").on_emulator();
        let folder = folder.env("RHAI_CUDA_JOB_FOLDER", shared.path().to_str().unwrap());
        let folder = folder.file("s.rhai", script).file("own.json", data);
        (folder.spawn(arguments), folder)
    };
    let tasks: Vec<_> = scripts.iter().enumerate().map(task).collect();
    tasks.into_iter().map(|(running, _folder)| running.finish()).collect()
}

#[test]
fn tasks_that_part_ways_never_hang_or_pass() {
    let parted = |script, says: &[&str]| {
        let results = as_slurm_step(&[(script, "0"), (script, "1")], &["s.rhai"]);
        results[0].fails_with(says);
        assert_eq!([&results[1].stdout, &results[1].stderr], [""; 2]);
    };
    parted(r#"assert_eq(load("own.json"), 0);"#, &["task 1 on n1 failed", "got 1, want 0"]);
    parted(r#"assert_eq(load("own.json"), 0); spread([1], |n| n);"#, &["task 1 on n1 failed"]);
    parted(r#"spread([load("own.json")], |n| n);"#, &["task 1 has other items for spread at s.rhai:1"]);
    parted(r#"if load("own.json") == 1 { spread([1], |n| n); }"#, &["task 1 came to spread at s.rhai:1"]);
    parted(r#"if load("own.json") == 0 { save("x.json", 1); }"#, &["task 1 on n1 ended without coming to save"]);
    as_slurm_step(&[("1", ""), ("2", "")], &["s.rhai"])[0].fails_with(&["task 1 has not come", "--jobs 1"]);
}

#[test]
fn a_batch_script_is_one_task() {
    let folder = folder("print(spread([1, 2], |n| -n));");
    let folder = folder.env("SLURM_JOB_ID", "7").env("SLURM_NTASKS", "8").env("SLURM_PROCID", "0");
    folder.call(&["s.rhai"]).prints(&["[-1, -2]"]);
}

#[test]
fn doctor_gives_one_report_for_all_nodes() {
    let results = as_slurm_step(&[("", ""); 2], &["doctor", "--json"]);
    let report: serde_json::Value = results[0].succeeds().stdout.parse().unwrap();
    assert_eq!([&report["nodes"][0]["node"], &report["nodes"][1]["node"]], ["n0", "n1"]);
    assert!(report["nodes"][1]["devices"][0]["checks"].is_array());
    results[1].prints(&[]);
}
