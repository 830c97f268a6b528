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

#[test]
fn outliers_do_not_loosen_assert_close() {
    run(r#"
        fn fails(got, want) { try { assert_close(got, want); } catch (e) { return e.kind == "assert"; } false }
        assert(fails(gpu([-1e30, 5.0, 7.0]), gpu([-1e30, 1.0, 2.0])));
        assert(fails([1e9, 1.001], [1e9, 1.0]));
        assert(fails([1e9, 5e-7], [1e9, 1e-7]));
        for shape in [[16, 16], [300, 300]] {
            let small = rand(shape).compute();
            for mask in [rand(shape) < 0.01, rand(shape) < 0.5, arange(small.size).reshape(shape) != 5] {
                let wrong = |outlier, values, dtype, by| {
                    fails(where(mask, outlier, values + by).astype(dtype), where(mask, outlier, values).astype(dtype))
                };
                assert(wrong.call(-1e9, small, "f32", 1e-3));
                assert(wrong.call(1e6 * (1 + small), small, "f32", 1e-3));
                assert(wrong.call(-1e9, small * 0, "f32", 1e-6));
                assert(wrong.call(-1e4, small, "bf16", 0.1));
            }
        }
        let growing = exp(linspace(0, 20, 1000));
        assert(fails(where(growing < 2, growing * 1.1, growing), growing));
    "#)
    .succeeds();
}

#[test]
fn right_results_in_another_order_or_precision_pass() {
    run(r#"
        let a = randn([24, 512]);
        let b = randn([512, 24]);
        let scales = exp(3 * randn([24, 1]));
        for a in [a, a * 1e4, a * 1e-6, a * scales] {
            let want = matmul(a.astype("f64"), b.astype("f64"));
            assert_close(matmul(a, b), want);
            assert_close(maximum(matmul(a, b), 0), maximum(want, 0));
        }
        assert_close(100 * eye(8) + 1e-5 * rand([8, 8]), 100 * eye(8));
        let x = linspace(0, 2 * PI(), 2001, "f64");
        assert_close(1000 * sin(x.astype("f32")), 1000 * sin(x));

        // Causal attention with its weights rounded to bf16. Each row averages more values than the one before.
        let rows = 384;
        let v = randn([rows, 32], "bf16").astype("f32");
        let weights = where(arange(rows) <= arange(rows).expand_dims(1), exp(randn([rows, rows])), 0);
        let weights = weights / sum(weights, #{axis: 1, keepdims: true});
        let got = matmul(weights.astype("bf16").astype("f32"), v).astype("bf16");
        let want = matmul(weights, v);
        assert_close(got, want);
        assert_close(got.flatten(), want.flatten());
        got[-1] *= 1.2;
        try { assert_close(got, want); } catch (e) { print(e.kind); }
    "#)
    .prints(&["assert"]);
}

#[test]
fn a_failure_says_where_the_wrong_elements_lie() {
    let cases = [
        ("100", "a[96..] = 1", "they are elements 96..100 (the last 4)"),
        ("100", "a[1..].every(4).fill(1)", "they are element 1, repeated every 4"),
        ("100", "a[arange(100) % 32 > 29] = 1", "they are elements 30..32, repeated every 32"),
        ("[10, 10]", "a[[.., -1]] = 1", "they are column 9 (the last)"),
        ("[10, 10]", "a[[2..4, 5..8]] = 1", "they are rows 2..4 of columns 5..8"),
        ("[10, 10]", "a.flatten()[64..].fill(1)", "they are the last 36 elements in row order"),
        (
            "[10, 10]",
            "a[8..] = 1; a[[.., 8..]] = 1",
            "they are all of rows 8..10 (the last 2) and all of columns 8..10 (the last 2)",
        ),
        ("[40, 9]", "a[3..5] = arange(18).reshape([2, 9]) % 4", "they all lie in rows 3..5"),
        ("[2, 3, 4]", "a[[.., 1]] = 1", "they are position 1 on axis 1"),
        ("[10, 10]", "a += eye(10)", "the worst absolute"),
        ("[10, 10]", "a += 1", "the worst absolute"),
    ];
    let script = cases.map(|(shape, spoil, _)| {
        format!(r#"let a = zeros({shape}); {spoil}; try {{ assert_close(a, 0); }} catch (e) {{ print(e.message.split("\n")[1]); }}"#)
    });
    let output = run(&script.join("\n"));
    assert_eq!(output.succeeds().stdout.lines().count(), cases.len());
    for (note, (.., words)) in output.stdout.lines().zip(cases) {
        assert!(note.starts_with(&format!("  = {words}")), "{note}, not {words}");
    }
}
