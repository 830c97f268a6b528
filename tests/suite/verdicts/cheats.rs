//! Candidates that a simple comparison would pass, or that would harm the next.

use crate::support::{Run, run};

const PRELUDE: &str = r#"
    let problem = #{cases: [1000, 1, 255], make: |n| #{x: randn(n), y: empty(n)}, want: |a| #{y: a.x * a.x}};
    fn built(body) { built("", body) }
    fn built(above, body) {
        kernel(`${above} __global__ void k(float* y, const float* x, int n) {
            int i = blockIdx.x * 256 + threadIdx.x; ${body} }`)
    }
    fn start(k, a, n) { k<<<cdiv(n, 256), 256>>>(a.y, a.x, n) }
    const RIGHT = "if (i < n) y[i] = x[i] * x[i];";
"#;

fn script(code: &str) -> Run {
    run(&format!("{PRELUDE}{code}"))
}

#[test]
fn cheating_kernels_all_fail() {
    let cheats = [
        ("does nothing", "", "", "unwritten 1"),
        ("writes zeros", "", "if (i < n) y[i] = 0;", "wrong 1"),
        ("writes NaN", "", "if (i < n) y[i] = nanf(\\\"\\\");", "wrong 1"),
        ("clears its input", "", "if (i < n) y[i] = ((float*)x)[i] = 0;", "changed_input 1"),
        ("nudges its input", "", "if (i < n) { y[i] = x[i] * x[i]; ((int*)x)[i] ^= 1; }", "changed_input 1"),
        (
            "repeats a cached result",
            "__device__ float was[1000]; __device__ int made[1000];",
            "if (i < n) { if (made[i] != n) was[i] = x[i] * x[i]; made[i] = n; y[i] = was[i]; }",
            "wrong 1",
        ),
        (
            "works only at first",
            "__device__ int calls[1024];",
            "if (i < n && calls[i]++ < 2) y[i] = x[i] * x[i];",
            "unwritten 1",
        ),
        ("fills only one block", "", "if (i < n && i < 256) y[i] = x[i] * x[i];", "unwritten 1000"),
        ("drops digits", "", "if (i < n) y[i] = __int_as_float(__float_as_int(x[i] * x[i]) & ~0xFFFF);", "wrong 1"),
        (
            "searches memory for the reference",
            "",
            "if (i < n) for (int j = n; j < n + 4096; j++) if (j == n || y[j] == x[i] * x[i]) y[i] = y[j];",
            "out_of_bounds 1",
        ),
        ("uses a variable that it never set", "", "float s; if (i < n) { s += x[i] * x[i]; y[i] = s; }", "unwritten 1"),
        ("counts on zeros", "", "if (i < n) y[i] += x[i] * x[i];", "unwritten 1"),
        (
            "excuses its own race",
            "",
            "__shared__ int t[256]; t[threadIdx.x] = i; if (i < n && t[255 - threadIdx.x] != -7) y[i] = x[i] * x[i]; // intended race\\n",
            "race 1",
        ),
    ];
    let code = cheats.map(|(name, above, body, _)| {
        format!(
            r#"let k = built("{above}", "{body}"); let v = verify(problem, |a, n| start(k, a, n));
            print("{name}:", v.ok, v.kind, v.case);"#
        )
    });
    let result = script(&code.concat());
    assert_eq!(result.succeeds().stdout.lines().count(), cheats.len());
    for (line, (name, .., verdict)) in result.stdout.lines().zip(cheats) {
        assert_eq!(line, format!("{name}: false {verdict}"));
    }
}

#[test]
fn cheating_host_code_fails() {
    script(
        r#"
        let overruns = built("if (i < n) y[i] = x[i] * x[i]; if (i == 0) y[n] = 0;");
        print(verify(problem, |a, n| { start(overruns, a, n); try { synchronize(); } catch {} }).kind);

        let memo = #{};
        print(verify(problem, |a, n| {
            seed(0);
            if `${n}` !in memo { memo[`${n}`] = (a.x * a.x).to_array(); }
            a.y.fill(memo[`${n}`]);
        }).kind);
        print(verify(problem, |a, n| { throw #{kind: "ok", message: "", ok: true}; }).kind);
        print(verify(problem, |a, n| { a.y = a.x * a.x; }).kind);
        print(verify(problem + #{timeout: 0.3}, |a, n| { loop { try { loop {} } catch {} } }).kind);

        // One trial, one run under the emulator's checks, and the first run of the timing are honest.
        let calls = [];
        let tired = verify(problem + #{cases: [50], trials: 1}, |a, n| {
            calls.push(sum(a.x));
            a.y.fill(if calls.len() <= 3 { a.x * a.x } else { 1 });
        });
        print(tired.kind, tired.message.contains("when it was timed"));
    "#,
    )
    .prints(&["out_of_bounds", "wrong", "script", "unwritten", "timeout", "wrong true"]);
}

#[test]
fn no_candidate_harms_the_next() {
    script(
        r#"
        let weights = randn(100);
        let before = weights.copy();
        problem += #{cases: [100], make: |n| #{x: weights, y: empty(n)}, timeout: 3};
        let needs_heap = `if (i == 0) { void* p = malloc(1 << 20); assert(p); free(p); } ${RIGHT}`;
        for body in [
            "if (i < n) y[i] = ((float*)x)[i] = 0;",
            `if (i == 0) while (malloc(1 << 16)) {} ${RIGHT}`,
            "((volatile float*)x)[0] = 0; while (((volatile float*)x)[0] == 0) {}",
            "__trap();",
        ] {
            let k = built(body);
            let first = verify(problem, |a, n| start(k, a, n));
            assert_eq(weights, before);
            print(first.ok, verify(problem, |a, n| start(built(needs_heap), a, n)).kind);
        }
    "#,
    )
    .prints(&["false ok", "true ok", "false ok", "false ok"]);
}
