//! Entries that define `main`, and the lines of notebooks that build and run programs.

use crate::support::{Folder, repl};

const PROGRAM: &str = r#"#include <cstdio>
#ifndef N
#define N 2
#endif
__global__ void fill(int* x, int value) { x[threadIdx.x] = value; }
int main(int count, char** arguments) {
    int *d, value = 0, h[2];
    if (scanf("%d", &value) != 1) value = count;
    cudaMalloc(&d, sizeof h);
    fill<<<1, N>>>(d, value);
    cudaMemcpy(h, d, sizeof h, cudaMemcpyDeviceToHost);
    printf("got %d\n", h[1]);
}
"#;

#[test]
fn an_entry_with_main_runs_with_input_and_leaves_its_arrays_and_kernels() {
    let folder = Folder::new();
    let mut running =
        folder.spawn(&["-e", &format!("{PROGRAM}let d = last_run.arrays.d; fill<<<1, 1>>>(d, 5); d.to_array()")]);
    running.send("7\n");
    running.finish().prints(&["got 7", "[5, 7]"]);
}

#[test]
fn a_program_may_come_a_declaration_at_a_time_and_names_each_entry_s_lines() {
    repl(&format!("{PROGRAM}print(\"next\")\n")).succeeds().stdout_has(&["got 1\nnext\n"]);
    repl(&format!("#define N 3\n{PROGRAM}print(last_run.faults[0].kind)\n"))
        .fails_with(&["--> entry 4, line 1", "the program had 1 error", "last_run.arrays"])
        .stdout_has(&["out_of_bounds"]);
}

#[test]
fn a_program_that_fails_says_so_and_costs_nothing() {
    let broken = "__global__ void k(int* x) { *x = 3; } int main() { missing(); }";
    repl(&format!("{broken}\nlet x = zeros(1, \"i32\"); k<<<1, 1>>>(x); x[0]\nint main() {{ return 4; }}\nx[0]\n"))
        .fails_with(&["missing", "--> entry 1, line 1", "can still launch k", "ended with status 4"])
        .stdout_is(&["3", "3"]);
    repl("__global__ void k() { typo; } int main() {}\n").fails_with(&["\"typo\" is undefined"]);
}

#[test]
fn load_defines_the_kernels_and_says_that_main_did_not_run() {
    let loaded = Folder::new().file("p.cu", PROGRAM).repl(":load p.cu\n");
    loaded.prints(&["fill(int* x, int value)"]).stderr_has(&["main did not run; run(\"p.cu\")"]);
}

#[test]
fn nvcc_lines_build_and_run_and_a_saved_session_does_so_again() {
    let folder = Folder::new();
    let lines =
        "!nvcc -c p.cu\n!nvcc p.o -o ./p && ./p a 'b c'\n!pip install x\nlet done = false;\n!done\n:save s.rhai\n";
    let session = folder.repl(&format!("%%writefile p.cu\n{PROGRAM}\n\n\n{lines}"));
    session.succeeds().stdout_has(&["to p.cu", "got 3\n", "`pip install x` did not run", "\ntrue\n"]);
    std::fs::remove_file(folder.path().join("p.cu")).unwrap();
    folder.call(&["s.rhai"]).succeeds().stdout_has(&["got 3\n"]);
}

#[test]
fn lines_that_cannot_be_served_say_why() {
    let lines = "!./other\n!nvcc p.cu\n!./a.out < in.txt\n%matplotlib inline\n%cuda_group_run -g none\n%%cuda -O3\nint main() {}\n\
                 %%cuda_group_save -n ../x.cu -g g\nint x;\n";
    repl(lines).fails_with(&[
        "has made ./other",
        "understand <",
        "no magic %matplotlib",
        "none has no files",
        "no option -O3",
        "no slash",
    ]);
}
