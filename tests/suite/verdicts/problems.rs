//! Right candidates pass, and problems that could not tell are refused.

use crate::support::{Folder, run};

#[test]
fn a_verdict_has_a_row_for_each_case_the_smallest_first() {
    run(r#"
        let problem = #{cases: [100000, 7, 300], make: |n| #{x: randn(n), y: empty(n)}, want: |a| #{y: 2 * a.x}};
        let twice = |below| kernel(`__global__ void k(float* y, const float* x, int n) {
            int unused, i = blockIdx.x * 256 + threadIdx.x;
            if (i == 0) printf("n is %d", n);
            if (i < n) y[i] = i < ${below} ? 2 * x[i] : x[i];
        }`);
        let right = verify(problem, |a, n| twice.call(100000)<<<cdiv(n, 256), 256>>>(a.y, a.x, n));
        print(right.ok, right.message, right.warnings.map(|w| w.line), right.rows.map(|row| [row.case, row.sanitized, row.time > 0]));
        let wrong = verify(problem, |a, n| twice.call(200)<<<cdiv(n, 256), 256>>>(a.y, a.x, n));
        print(wrong.case, wrong.output, wrong.rows.map(|row| [row.kind, row.time]), wrong.message.split(": got")[0]);
        let broken = verify(problem, |a| kernel("__global__ void k() {\n int x = ; }"));
        print(broken.line, broken.rows.map(|row| row.kind));
    "#)
    .prints(&[
        "true right in 3 cases [2] [[7, true, true], [300, true, true], [100000, false, true]]",
        r#"300 n is 300 [["ok", ()], ["wrong", ()], ["wrong", ()]] in the case 300: y is wrong: 100 of 300 elements differ, the first at [200]"#,
        r#"2 ["compile", "skipped", "skipped"]"#,
    ]);
}

#[test]
fn outputs_may_accumulate_work_in_place_or_use_scratch() {
    run(r#"
        let all = kernels(`
            __global__ void total(int* t, const int* x, unsigned char* scratch) {
                scratch[threadIdx.x] = x[threadIdx.x];
                atomicAdd(t, scratch[threadIdx.x]);
            }
            __global__ void axpy(float* y, const float* x, float a) { y[threadIdx.x] += a * x[threadIdx.x]; }`);
        let summing = #{
            cases: [1, 200],
            make: |n| #{x: randint(0, 100, n), t: zeros(1, "i32"), scratch: empty(n, "u8")},
            want: |a| #{t: sum(a.x)},
        };
        print(verify(summing, |a, n| all.total<<<1, n>>>(a.t, a.x, a.scratch)).message);
        let in_place = #{
            cases: [#{n: 64, by: 2.5}],
            make: |c| #{pair: [randn(c.n), randn(c.n)]},
            want: |a, c| { let y = a.pair[0]; y += c.by * a.pair[1]; #{pair: [y]} },
        };
        print(verify(in_place, |a, c| all.axpy<<<1, c.n>>>(a.pair[0], a.pair[1], c.by)).message);
        print(verify(in_place, |a, c| all.axpy<<<1, c.n>>>(a.pair[1], a.pair[0], c.by)).message.split(" was")[0]);
    "#)
    .prints(&["right in 2 cases", "right in 1 case", r#"in the case #{"by": 2.5, "n": 64}: the input pair[1]"#]);
}

#[test]
fn a_problem_that_cannot_tell_is_refused() {
    run(r#"
        let base = #{cases: [1, 64], make: |n| #{x: rand(n) + 1, y: empty(n)}, want: |a| #{y: a.x}};
        for change in [
            #{atol: 3},
            #{want: |a| #{y: 0}},
            #{want: |a| #{y: a.x / sum(a.x)}, atol: 0.1},
            #{want: |a| #{x: a.x}},
            #{want: |a| #{z: a.x}},
            #{want: |a| #{y: concat([a.x, a.x])}},
            #{want: |a| a.x},
            #{cases: []},
            #{trails: 2},
        ] {
            try { verify(base + change, |a| a.y.fill(0)); } catch (e) { print(e.kind, e.message.split("\n")[0].sub_string(0, 44)); }
        }
    "#)
    .prints(&[
        "argument zeros would pass for y in the case 64",
        "argument zeros would pass every case of this problem",
        "argument zeros would pass for y in the case 64",
        "argument doing nothing would pass every case of this ",
        "argument want gives a value for z, which make does no",
        "argument make gives y the shape [1], but want gives i",
        "argument expected a map of outputs from want, such as",
        "argument a problem needs `make`, `want` and a list of",
        "argument there is no option `trails`",
    ]);
}

#[test]
fn zeros_never_pass_by_chance() {
    run(r#"
        let problem = #{cases: [1], trials: 1, make: |n| #{x: randn(n), y: empty(n)}, want: |a| #{y: maximum(a.x, 0)}};
        for attempt in 0..12 { assert_eq(verify(problem, |a| a.y.fill(0)).kind, "wrong"); }
    "#)
    .succeeds();
}

#[test]
fn the_time_limit_leaves_out_compiling() {
    let folder = Folder::new();
    let cache = folder.path().join("cache");
    folder
        .env("XDG_CACHE_HOME", cache.to_str().unwrap())
        .run(
            r#"
        let problem = #{cases: [4], make: |n| #{x: randn(n), y: empty(n)}, want: |a| #{y: a.x}, timeout: 1.5, trials: 1};
        let verdict = verify(problem, |a, n| {
            for version in 0..40 { kernel(`__global__ void k(int* x) { *x = ${version}; }`); }
            a.y.fill(a.x);
        });
        print(verdict.message);
    "#,
        )
        .prints(&["right in 1 case"]);
}
