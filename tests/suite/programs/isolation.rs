//! Whatever a program does, it costs the session nothing and leaves no process behind.

use crate::support::Folder;
use crate::support::processes::{self, eventually};

/// It starts a child, says both their ids, and then does as its argument says.
const UNRULY: &str = r#"#include <cstdio>
    #include <unistd.h>
    __global__ void spin(volatile int* go) { while (!*go) {} }
    int main(int, char** argv) {
        int child = fork(), *go;
        while (!child) pause();
        printf("%d %d ids\n", getpid(), child), fflush(stdout);
        cudaMalloc(&go, 4), cudaMemset(go, 0, 4);
        if (*argv[1] == 'k') spin<<<1, 1>>>(go), cudaDeviceSynchronize();
        while (*argv[1] == 'c') cudaGetLastError();
        for (int i = 0; *argv[1] == 'f' && i < 100000; i++) printf("%1000d", i);
        while (*argv[1] == 'h') {}
    }"#;

fn have_ended(said: &str) {
    let ids: Vec<u32> = said.split_whitespace().filter_map(|word| word.parse().ok()).take(2).collect();
    assert_eq!(ids.len(), 2, "{said}");
    eventually("the program and its child have ended", || !ids.iter().any(|id| processes::is_running(*id)));
}

#[test]
fn ctrl_c_ends_a_program_and_its_children() {
    let folder = Folder::new().file("p.cu", UNRULY);
    for hang in ["host", "kernel", "calls"] {
        let mut running = folder.spawn(&["p.cu", hang]);
        let said = running.stdout.expect("ids");
        running.interrupt();
        running.finish().exits_with(130);
        have_ended(&said);
    }
}

#[test]
fn a_killed_session_takes_its_program_along() {
    let folder = Folder::new().file("p.cu", UNRULY);
    let mut running = folder.spawn(&["p.cu", "host"]);
    let said = running.stdout.expect("ids");
    processes::kill(running.child.id());
    have_ended(&said);
}

#[test]
fn the_session_outlives_hangs_and_floods() {
    let script = r#"let kept = arange(4).compute();
        for hang in ["host", "kernel", "calls"] { print(run("p.cu", #{args: [hang], timeout: 1}).faults.map(|f| f.kind)); }
        try { with_timeout(1, || run("p.cu", #{args: ["kernel"]})); } catch (e) { print(e.kind); }
        let r = run("p.cu", #{args: ["flood"]});
        print(r.status, r.stdout.len() == 64 << 20, r.faults.map(|f| f.severity), sum(kept));
        eprint(r.stdout.sub_string(0, r.stdout.index_of("ids")));"#;
    let run = Folder::new().file("p.cu", UNRULY).run(script);
    run.prints(&[r#"["timeout"]"#, r#"["timeout"]"#, r#"["timeout"]"#, "timeout", r#"0 true ["warning"] 6"#]);
    have_ended(run.stderr.lines().last().unwrap());
}

#[test]
fn a_runs_memory_goes_with_its_result() {
    let script = r#"let before = mem_info().used;
        let r = run("int main() { void* leaked; cudaMalloc(&leaked, 1 << 20); }");
        print(r.faults, mem_info().used > before);
        r = ();
        print(mem_info().used == before);
        try { bench(|| run("int main() {}")); } catch (e) { print(e.kind); }"#;
    Folder::new().run(script).prints(&["[] true", "true", "argument"]);
}
