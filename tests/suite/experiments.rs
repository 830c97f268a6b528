//! `bench`, `tune`, `record`, `sanitize` and `traffic`.

use crate::support::{Folder, run};

const BUMP: &str =
    r#"let bump = kernel("__global__ void bump(int* x) { x[threadIdx.x] += 1; }"); let x = zeros(2, "i32");"#;

#[test]
fn tune_takes_ranges() {
    run("let a = ones(4); print(tune(#{m: 0..2, n: 5..=6}, |c| a + c.m).rows.map(|row| row.m * 10 + row.n));")
        .prints(&["[5, 6, 15, 16]"]);
}

#[test]
fn bench_calls_once_and_leaves_the_result_of_one_run() {
    run(&format!(
        "{BUMP} let calls = 0;
        let r = bench(|| {{ calls += 1; bump<<<1, 2>>>(x); }}, #{{bytes: 16, flops: 2}});
        print([calls, x.to_array(), r.name, r.min <= r.median, r.hot > 0, r.samples >= 1, r.gbps > r.gflops]);"
    ))
    .prints(&[r#"[1, [1, 1], "bump", true, true, true, true]"#]);
}

#[test]
fn every_sample_starts_from_the_same_arrays_and_symbols() {
    run(r#"let k = kernel(`__device__ int used;
            __global__ void append(int* n, int* out) { out[(1LL << 40) * (atomicAdd(n, 1) + atomicAdd(&used, 1))] = 5; }`);
        let n = zeros(1, "i32"); let out = zeros(1, "i32");
        bench(|| k<<<1, 1>>>(n, out));
        print([n[0], k.symbol("used"), out[0]]);"#)
    .prints(&["[1, 1, 5]"]);
}

#[test]
fn bench_works_out_an_expressions_bytes_and_not_a_users_kernels() {
    run(&format!(
        "{BUMP} let a = rand(1000); let b = rand(1000);
        let r = bench(|| a * b + a);
        print([round(r.gbps * r.median * 1e9), bench(|| bump<<<1, 1>>>(x)).gbps]);"
    ))
    .prints(&["[12000.0, ()]"]);
}

#[test]
fn bench_says_when_a_time_is_not_a_gpus() {
    run("let a = ones(8); let r = bench(|| { a += 1; sum(a) }); print([r.timer != \"gpu\", a[0]]);")
        .prints(&["[true, 2.0]"]);
    let run = Folder::new()
        .on_emulator()
        .run(r#"let a = ones(8); print([bench(|| a + 1, #{name: "one"}), bench(|| a * a)]);"#);
    run.succeeds().stdout_has(&["median", "one", "speed-up", "emulator"]);
    assert!(!run.stdout.contains("of peak"));
}

#[test]
fn bench_raises_the_fault_of_its_checked_run() {
    run(&format!("{BUMP} bench(|| bump<<<1, 3>>>(x));")).fails_with(&["x[2]"]);
}

#[test]
fn tune_outlives_every_kind_of_failure_and_restores_the_arrays() {
    run(r#"let source = `__global__ void k(volatile int* x) {
            static_assert(WAY != 1);
            while (WAY == 2 && !x[1]) {}
            x[WAY == 3 ? 9 : 0] += WAY == 4 ? 2 : 1;
        }`;
        let x = zeros(2, "i32");
        for way in [0, 2, 3, 4] { kernel(source, #{define: #{WAY: way}}); }
        let t = tune(#{way: [0, 1, 2, 3, 4, 5], block: [1, 2048]},
            |c| kernel(source, #{define: #{WAY: c.way}})<<<1, c.block>>>(x),
            #{filter: |c| c.block == 1 || c.way == 0, verify: |c| x[0] == 1, timeout: 3});
        print(t.rows.map(|row| row.status));
        print([t.best.way in [0, 5], x.to_array()]);
        save("rows.csv", t.rows);
        print(read_text("rows.csv").contains("out_of_bounds"));"#)
    .prints(&[r#"["ok", "compile", "timeout", "out_of_bounds", "assert", "ok", "launch"]"#, "[true, [0, 0]]", "true"]);
}

#[test]
fn tune_takes_only_true_or_nothing_from_verify_as_right() {
    run(&format!(
        "{BUMP} let answers = [true, (), false, 0.5, #{{ok: false}}, [false]];
        let t = tune(#{{n: 0..6}}, |c| bump<<<1, 1>>>(x), #{{verify: |c| answers[c.n]}});
        for row in t.rows {{ print(if row.status == \"ok\" {{ row.status }} else {{ row.reason }}); }}"
    ))
    .prints(&[
        "ok",
        "ok",
        "verify returned false",
        "verify returned a float, not true or false",
        "verify returned a map, not true or false",
        "verify returned a list, not true or false",
    ]);
}

#[test]
fn tune_has_no_best_when_all_are_wrong() {
    run(&format!("{BUMP} let t = tune(#{{n: [3]}}, |c| bump<<<1, c.n>>>(x)); print(t); t.best;"))
        .stdout_has(&["n=3: out_of_bounds"])
        .fails_with(&["none of the 1 configurations"]);
}

#[test]
fn tune_keeps_its_rows_on_ctrl_c() {
    let script = format!(
        r#"{BUMP} let t = tune(#{{n: [1, 2, 3]}}, |c| {{ bump<<<1, 1>>>(x); if c.n == 3 {{ eprint("stuck"); loop {{}} }} }});
        print([t.rows.len(), x.to_array()]);"#
    );
    let folder = Folder::new().file("tune.rhai", script);
    let mut running = folder.spawn(&["tune.rhai"]);
    running.stderr.expect("stuck");
    running.interrupt();
    running.finish().prints(&["[2, [0, 0]]"]).stderr_has(&["after 2 of 3"]);
}

#[test]
fn a_recording_runs_only_when_replayed_and_owns_its_memory() {
    run(&format!(
        r#"{BUMP} let graph = {{ let step = gpu([10, 20]); record(|| {{ bump<<<1, 2>>>(x); x += cumsum(step); x * 2 }}) }};
        let pending = x + 1;
        print(x.to_array());
        try {{ graph.result[0]; }} catch (e) {{ print(e.kind); }}
        let others = [ones(2).compute(), ones(2).compute(), ones(2).compute()];
        graph.replay(2);
        print([x.to_array(), graph.result.to_array(), pending.to_array(), sum(concat(others))]);"#
    ))
    .prints(&["[0, 0]", "lost", "[[22, 62], [44, 124], [1, 1], 6.0]"]);
}

#[test]
fn what_a_replay_cannot_repeat_is_refused() {
    run(r#"let a = zeros(2); let b = ones(2);
        let swap = || { let t = a; a = b; b = t; };
        try { record(|| sum(a)); } catch (e) { print(e.message.contains("reads back")); }
        try { record(|| { let t = a; a = b; b = t; }); } catch (e) { print(e.message.contains("another array")); }
        try { record(|| { a = a + 1; }); } catch (e) { print(e.kind); }
        print([a[0], b[0]]);
        record(|| { for i in 0..2 { a += b; let t = a; a = b; b = t; } }).replay(2);
        print([a[0], b[0]]);"#)
    .prints(&["true", "true", "argument", "[0.0, 1.0]", "[3.0, 5.0]"]);
}

#[test]
fn a_fault_in_a_replay_names_the_recorded_launch() {
    run(&format!("{BUMP}\nlet graph = record(|| bump<<<1, 3>>>(x));\ngraph.replay();"))
        .fails_with(&["x[2]", "test.rhai:2"]);
}

#[test]
fn sanitize_works_on_copies_and_lists_what_it_finds() {
    run(&format!(
        r#"{BUMP} let count = kernel("__constant__ int by; __global__ void count(int* n) {{ *n += by; }}");
        count.set_symbol("by", 4);
        let seen = (); let made = (); let blank = empty(2, "i32");
        print(sanitize(|| {{ count<<<1, 1>>>(x); seen = sum(x); made = x + 1; }}));
        print(sanitize(|| {{ count<<<2, 1>>>(x); bump<<<1, 3>>>(x); bump<<<1, 1>>>(blank); }}).map(|fault| fault.kind));
        print([seen, made.to_array(), x.to_array()]);"#
    ))
    .prints(&["[]", r#"["race", "out_of_bounds", "unwritten"]"#, "[4, [5, 1], [0, 0]]"]);
}

#[test]
fn traffic_marks_uncoalesced_accesses_and_bank_conflicts() {
    run(r#"let k = kernel(`__global__ void k(const float* x, float* y) {
            __shared__ float s[1024];
            s[32 * threadIdx.x] = x[32 * threadIdx.x];
            __syncthreads();
            y[threadIdx.x] = s[0];
        }`);
        let x = ones(1024); let y = zeros(32);
        let rows = traffic(|| { k<<<1, 32>>>(x, y); synchronize(); k<<<1, 32>>>(x, y); });
        for row in rows { print([row.line, row.space, row.op, row.requests, row.sectors, row.bank_conflicts]); }
        print(rows);"#)
    .succeeds()
    .stdout_has(&[
        "[3, \"global\", \"load\", 2, 64, 0]\n[3, \"shared\", \"store\", 2, 0, 62]\n",
        "[5, \"shared\", \"load\", 2, 0, 0]\n[5, \"global\", \"store\", 2, 8, 0]\n",
        "uncoalesced: 8.0×",
        "bank conflicts: 32-way",
        "y[threadIdx.x] = s[0];",
    ]);
}
