//! Types, sharing and the edges, where NumPy is not the reference.

use crate::support::{repl, run};

#[test]
fn types_are_promoted_as_documented() {
    run(r#"
        for row in [
            ["u8", "i8", "i16"], ["u8", "i32", "i32"], ["u32", "i32", "i64"], ["bool", "u16", "u16"],
            ["i64", "f16", "f16"], ["f16", "bf16", "f32"], ["f32", "f64", "f64"], ["u32", "u64", "u64"],
        ] {
            assert_eq((zeros(0, row[0]) + zeros(0, row[1])).dtype, row[2], `${row}`);
        }
        let bytes = zeros(0, "u8");
        let all = [bytes + 1, bytes * 0.5, (bytes > 0) + 1, bytes + zeros([], "i64"), bytes + zeros([], "f64")];
        print(all.map(|a| a.dtype));
        let all = [gpu([1, 2.5]), gpu([1 << 40]), gpu([true]), gpu([]), arange(2.0), full(1, 7), randint(0, 2, 1)];
        print(all.map(|a| a.dtype));
    "#)
    .prints(&[r#"["u8", "f32", "i64", "i64", "f64"]"#, r#"["f32", "i64", "bool", "f32", "f32", "f32", "i32"]"#]);
}

#[test]
fn bf16_rounds_after_each_operation() {
    run(r#"
        let a = gpu([256, 1, 3], "bf16");
        assert_eq(a + 1 - a, [0, 1, 1]);
        assert_eq([sum(a), max(a)], [260, 256]);
        assert_eq(sort(-a), [-256, -3, -1]);
        assert_eq(matmul(a.reshape([3, 1]), a[1..].reshape([1, 2]))[2], [3, 9]);
        a[a > 2] = 0.5;
        assert_eq(a.view("u16"), [0x3f00, 0x3f80, 0x3f00]);
    "#)
    .succeeds();
}

#[test]
fn integers_keep_all_64_bits() {
    run(r#"
        let big = gpu([9007199254740993]);
        print(sum(big + 2));
        let top = gpu([-1]).astype("u64");
        print(top[0]);
        assert_eq(gpu([top[0]]) / 2, [9223372036854775807]);
        try { assert_eq(big, big - 1); } catch (e) { print(e.kind); }
    "#)
    .prints(&["9007199254740995", "18446744073709551615", "assert"]);
}

#[test]
fn comparisons_take_numbers_beyond_the_type() {
    run(r#"let a = gpu([0, 255], "u8"); print([(a < 256).to_array(), (a == -1).to_array(), a == (), [0, 1] != a]);"#)
        .prints(&["[[true, true], [false, false], false, [false, true]  bool[2]]"]);
}

#[test]
fn empty_arrays_and_those_with_no_axes_work_throughout() {
    run(r#"
        let none = zeros([0, 3]);
        print([sum(none), prod(none), any(none), all(none), mean(none).is_nan]);
        let all = [none + 1, none.T, sum(none, 1), sort(none), cumsum(none), none[none > 0], none.reshape([3, 0, 2])];
        print(all.map(|a| a.shape));
        assert_eq(sum(none, 0), [0, 0, 0]);
        assert_eq(matmul(none.T, none), zeros([3, 3]));
        assert_eq(concat([none, ones([1, 3])]), [[1, 1, 1]]);
        assert_eq(histogram(none, 2), [0, 0]);
        none += 1;
        let one = gpu(2.5);
        one *= 2;
        print([one.shape, one.size, one.item(), sum(one), (one + ones(2)).to_array()]);
    "#)
    .prints(&[
        "[0.0, 1.0, false, true, true]",
        "[[0, 3], [3, 0], [0], [0, 3], [0], [0], [3, 0, 2]]",
        "[[], 1, 5.0, 5.0, [6.0, 6.0]]",
    ]);
}

#[test]
fn sums_and_variances_keep_their_digits() {
    run(r#"
        let a = 1e6 + arange(1000) % 2;
        print([mean(a), variance(a), variance(a.astype("f64") + 1e12)]);
        print(sum(gpu([1e16, 1, -1e16, 1], "f64")));
        print(sum(ones(100_000, "f16")));
        print(cumsum(full(100_000, 0.1))[-1] == sum(full(100_000, 0.1)));
    "#)
    .prints(&["[1000000.5, 0.25, 0.25]", "2.0", "100000.0", "true"]);
}

#[test]
fn handles_and_slices_share_memory_and_copies_do_not() {
    run(r#"
        fn clear_first(x) { x[0] = 0; }
        let a = ones([2, 2], "i32");
        let copy = a.copy();
        let column = a.T[1];
        clear_first(column);
        for row in a { row += 10; }
        a.T[0][1] = 5;
        let holder = #{m: a};
        holder.m[1][1] *= 2;
        print([a.to_array(), copy.to_array()]);
        for (x, i) in column { print([i, x]); }
    "#)
    .prints(&["[[[11, 10], [5, 22]], [[1, 1], [1, 1]]]", "[0, 10]", "[1, 22]"]);
}

#[test]
fn memory_goes_with_the_last_handle() {
    repl(
        "let before = mem_info().used;
        let a = ones(1 << 16);
        let part = (a + a / 2)[..4];
        sum(arange(4) / ones(4, \"i32\"));
        a = ();
        print(mem_info().used - before);
        part = ();
        print(mem_info().used - before);",
    )
    .succeeds()
    .stdout_has(&["262144\n0\n"]);
}

#[test]
fn rhais_own_functions_still_work() {
    run(r#"
        let list = [3, 1, 2];
        list.sort();
        print([list, list.all(|x| x > 0), list.len]);
        print([min(1, 2), max(1.5, 2), abs(-1), sign(-2.0), round(2.5), [1] + [2]]);
        print([sum(list), max(list), isnan(1.5), minimum(2, 1 << 40), clip(0.1, 0, 1), where(true, 1, 2)]);
        print("a: " + arange(2) + ", " + (arange(1) + "."));
    "#)
    .prints(&[
        "[[1, 2, 3], true, 3]",
        "[1, 2.0, 1, -1, 3.0, [1, 2]]",
        "[6, 3, false, 2, 0.1, 1]",
        "a: [0, 1]  i32[2], [0]  i32[1].",
    ]);
}

#[test]
fn random_numbers_follow_the_seed_alone() {
    run(r#"
        seed(3);
        let whole = rand(10);
        seed(3);
        assert_eq(concat([rand(4), rand([2, 3]).flatten()]), whole);
        seed(4);
        assert(all(rand(10) != whole));
        for dtype in ["bf16", "f16", "f32", "f64"] {
            let x = rand(20_000, dtype).compute();
            assert(min(x) >= 0 && max(x) < 1, dtype);
            assert_close(histogram(x, 4, 0, 1), 5000, #{atol: 250, label: dtype});
            let z = randn(20_000, dtype).compute();
            let statistics = [mean(z), std(z), mean(abs(z) < 1), mean(z[1..] * z[..-1])];
            assert_close(statistics, [0, 1, 0.683, 0], #{atol: 0.03, label: dtype});
        }
        assert_close(histogram(randint(-2, 3, 10_000), 5), 2000, #{atol: 160});
    "#)
    .succeeds();
}

#[test]
fn elementwise_takes_any_cuda_expression() {
    run(r#"
        let n = gpu([1, 6]);
        print(elementwise("n > limit", #{n: n, limit: 2}));
        print(elementwise("n * 0.5 // a comment", #{n: n}));
        print(elementwise("(long long)n << 32", #{n: n}));
        print(elementwise("WIDTH + lane", #{WIDTH: n.astype("u8"), lane: 255}));
        print(elementwise("fminf(fmaxf(h, 2), INFINITY)", #{h: n.astype("f16")}) + 1);
        print(elementwise("n", #{n: n}, "f64"));
    "#)
    .prints(&[
        "[false, true]  bool[2]",
        "[0.5, 3.0]  f32[2]",
        "[4294967296, 25769803776]  i64[2]",
        "[0, 5]  u8[2]",
        "[3.0, 7.0]  f16[2]",
        "[1.0, 6.0]  f64[2]",
    ]);
}

#[test]
#[ignore = "needs a GPU with 60 GB"]
fn arrays_can_have_more_than_2_to_the_32_elements() {
    run(r#"
        let n = (1 << 32) + 1002;
        let a = (arange(n, "i64") % 7).astype("u8").compute();
        a[n - 2] = 9;
        assert_eq([argmax(a), a[-1], sum(a == 9)], [n - 2, (n - 1) % 7, 1]);
        assert_eq(sum(sum(a.reshape([2, -1]).T + 1, 0)), sum(a) + n);
        assert_eq(histogram(a, 10, 0, 10)[9], 1);
        assert_eq(a[gpu([n - 2])], [9]);
        assert_eq(sort(a)[-2..], [6, 9]);
        assert_eq(cumsum(a)[-1], sum(a));
    "#)
    .succeeds();
}
