//! `assert`, `assert_eq` and `assert_close`.

use crate::support::run;

#[test]
fn assertions_pass_and_fail_as_documented() {
    let passing = [
        "assert_eq(arange(2), [0.0, 1.0])",
        "assert_eq(gpu([0.1, nan, inf]), [0.1, nan, inf])",
        "assert_eq([\"a\", #{x: arange(2)}, ()], [\"a\", #{x: [0, 1]}, ()])",
        "assert_eq(ones(70_000, \"u8\"), 1)",
        "assert_close(gpu([1.001], \"f16\"), gpu([1.0], \"f64\"))",
        "assert_close(gpu([1e-3, 1000]), [0, 1000])",
        "assert_close(1.05, 1, #{rtol: 0.1, atol: 0})",
        "assert_close(linspace(0, 1, 70_000), linspace(0, 1, 70_000, \"f64\"))",
    ];
    let failing = [
        "assert(false)",
        "assert_eq(arange(2), [[0, 1]])",
        "assert_eq(arange(2), [0, 1.5])",
        "assert_eq(\"1\", 1)",
        "assert_eq([\"a\"], [\"a\", \"b\"])",
        "assert_eq(full(70_000, 1 << 60, \"i64\"), full(70_000, (1 << 60) + 1, \"i64\"))",
        "assert_close(gpu([nan]), [1.0], #{atol: inf})",
        "assert_close([1.0, 1e30], [1.0, inf])",
        "assert_close([inf, 2.0], [inf, 1.0])",
        "assert_close(gpu([1 + 1e-9], \"f64\"), gpu([1], \"f64\"))",
        "assert_close(gpu([1000001]), gpu([1000000]))",
        "assert_close(1e-30, 0.0)",
    ];
    let attempts =
        failing.map(|code| format!("try {{ {code}; print(`passed: {code}`); }} catch (e) {{ print(e.kind); }}"));
    run(&format!("let nan = 0.0 / 0.0; let inf = 1.0 / 0.0;\n{};\n{}", passing.join(";\n"), attempts.join("\n")))
        .prints(&failing.map(|_| "assert"));
}

#[test]
fn a_failure_counts_the_elements_and_shows_the_first_and_the_worst() {
    for rows in [3, 30_000] {
        run(&format!(
            "let want = full([{rows}, 3], 8); want[2][0] = 0.5;
            let got = want.copy(); got[1][2] = 10; got[2][0] = 1;
            assert_close(got, want, #{{label: \"blur\"}});"
        ))
        .fails_with(&[
            &format!("blur: 2 of {} elements differ, the first at [1, 2]: got 10.0, want 8.0", rows * 3),
            "the worst absolute error is 2.0 at [1, 2]",
            "the worst relative error is 1.0 at [2, 0]: got 1.0, want 0.5",
        ]);
    }
}
