//! Large arrays get kernels that suit the length of their rows. Each is held against another way to the same result.

use crate::support::{Folder, run};

/// Whole numbers, so that sums are exact in any order, and just too many of them for a small array.
const TABLE: &str = "fn table(length, dtype) { randint(0, 9, [33000 / length + 1, length]).astype(dtype).compute() }";

fn holds(assertions: &str) {
    run(&format!("{TABLE}\n{assertions}\nprint(\"held\");")).prints(&["held"]);
}

/// `work` is an expression of the matrix `a` and the row `weights`. `rows(f, x)` in it reduces each row of `x` by `f`.
fn is_one_kernel_with_the_stepwise_result(work: &str, dtype: &str, lengths: &str) {
    let with_rows = |end: &str| format!("let rows = |f, x| f.call(x, #{{axis: 1, keepdims: true}}){end}; {work}");
    let (fused, stepwise) = (with_rows(""), with_rows(".compute()"));
    holds(&format!(
        r#"for length in {lengths} {{
            let whole = table(length, "{dtype}");
            let weights = whole[-1].copy().compute();
            for a in [whole, whole[..1]] {{
                assert_eq(record(|| {{ {fused} }}).to_string(), "a recording of 1 step");
                assert_eq({{ {fused} }}, {{ {stepwise} }}, `the shape ${{a.shape}}`);
            }}
        }}"#
    ));
}

#[test]
fn rows_of_any_length_are_held() {
    let shares = r#"let d = a - rows.call(Fn("max"), a); d / (rows.call(Fn("sum"), d) - 1)"#;
    is_one_kernel_with_the_stepwise_result(shares, "f32", "[2, 3, 8, 10, 197, 768, 1500, 5120, 16385, 32768]");
    is_one_kernel_with_the_stepwise_result(shares, "f64", "[7, 1030, 8192]");
}

#[test]
fn held_rows_take_weights_and_reductions_side_by_side() {
    let scaled = r#"(a - rows.call(Fn("mean"), a)) * rows.call(Fn("max"), a * a) * weights"#;
    is_one_kernel_with_the_stepwise_result(scaled, "f16", "[4, 100, 2560]");
    let placed = r#"(a - rows.call(Fn("min"), a * weights)) * weights + rows.call(Fn("argmax"), a)"#;
    is_one_kernel_with_the_stepwise_result(placed, "u8", "[3, 48, 1600]");
}

#[test]
fn short_rows_reduce_as_columns_do() {
    holds(
        r#"for case in [[2, "f32"], [3, "f64"], [5, "i32"], [8, "f32"], [16, "u8"], [17, "f32"]] {
            let a = table(case[0], case[1]);
            let columns = a.T.copy().compute();
            for name in ["sum", "argmax", "variance"] {
                assert_eq(Fn(name).call(a, 1), Fn(name).call(columns, 0), `${name} of ${case}`);
            }
        }
        let wide = table(4, "f32");
        assert_eq(sum(wide[[.., 1..2]], 1), wide[[.., 1]]);
        assert_eq(max(wide.reshape([-1, 2, 2]), [1, 2]), max(wide.T.copy().compute(), 0));"#,
    );
}

#[test]
fn thin_parts_are_joined_by_one_kernel() {
    holds(
        r#"let a = table(3, "f32");
        let b = (a + 10).compute();
        assert_eq(record(|| concat([a, b, a, b, a, b, a, b], 1)).to_string(), "a recording of 1 step");
        for parts in [
            [a, b],
            [a[[.., 1..]], b[[.., ..0]], b.every(-1, 0), a.every(-2, 1)],
            [a.astype("u8"), b * 2, a > 3, full([a.len, 1], 0.5, "f64")],
            [a > 3, b > 15],
            [table(33, "i64"), table(33, "i64")],
        ] {
            let joined = concat(parts, 1);
            let start = 0;
            for part in parts {
                assert_eq(joined[[.., start..start + part.shape[1]]], part);
                start += part.shape[1];
            }
            assert_eq(joined.shape, [parts[0].len, start]);
        }
        for axis in [1, 2] {
            let order = if axis == 1 { [1, 0, 2] } else { [2, 0, 1] };
            assert_eq(stack([a, b, b[0] + a], axis).transpose(order), stack([a, b, b[0] + a]));
        }
        let signalling = full([20000], 0x7c01, "u16");
        assert_eq(stack([signalling.view("f16"), -signalling.view("f16")], 1).view("u16")[[.., 0]], signalling);"#,
    );
}

#[test]
fn what_is_unwritten_stays_so_through_a_thin_join() {
    let script = "let pairs = stack([ones(20000), empty(20000)], 1);
        print(sum(pairs[[.., 0]]));
        try { pairs[5][1]; } catch (e) { print(e.kind); }";
    Folder::new().on_emulator().run(script).prints(&["20000.0", "unwritten"]);
}
