//! `softmax`, `tril`, `topk`, `pad`, `correlate` and their kin.

use crate::support::run;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

#[test]
fn softmax_is_stable_and_keeps_the_type() {
    run(r#"
        let scores = where(tril(ones([3, 3], "bool")), 500.0, -inf);
        assert_close(softmax(scores), [[1, 0, 0], [0.5, 0.5, 0], [1.0 / 3, 1.0 / 3, 1.0 / 3]]);
        assert_close(softmax(gpu([[0, 1], [0, 1]]), 0), 0.5);
        let x = randn([4, 9], "bf16").compute();
        assert_eq(softmax(x), softmax(x.astype("f32")).astype("bf16"));
        print(softmax(x).dtype, softmax(zeros([2, 0])).shape, record(|| softmax(x * 2, -1)));
    "#)
    .prints(&["bf16 [2, 0] a recording of 1 step"]);
}

#[test]
fn inf_and_nan_are_seen_everywhere_and_can_be_shadowed() {
    run("fn lowest() { -inf } let both = || [inf, nan]; print(lowest(), both.call()); let inf = 3; print(inf);")
        .prints(&["-inf [inf, NaN]", "3"]);
}

#[test]
fn triangles_and_largest_elements() {
    run(r#"
        let m = arange(1, 7).reshape([2, 3]);
        assert_eq([tril(m), triu(m), tril(m, -1), triu(m, 2)],
            [[[1, 0, 0], [4, 5, 0]], [[1, 2, 3], [0, 5, 6]], [[0, 0, 0], [4, 0, 0]], [[0, 0, 3], [0, 0, 0]]]);
        assert_eq(tril(stack([m, m]))[1], tril(m));
        assert_eq(triu(full([2, 2], nan, "f16")), [[nan, nan], [0, nan]]);
        assert_eq(topk(gpu([5.0, 7.0, nan, 7.0, -inf]), 4), #{values: [nan, 7, 7, 5], indices: [2, 1, 3, 0]});
        assert_eq(topk(m.T, 1, 0), #{values: [[3, 6]], indices: [[2, 2]]});
        assert_eq(m.transpose(0, -1), m.T);
        print(topk(m, 0).values.shape, tril(m > 0).dtype);
    "#)
    .prints(&["[2, 0] bool"]);
}

#[test]
fn the_largest_of_a_long_row_are_the_start_of_its_whole_order() {
    run(r#"
        seed(1);
        for case in [[2049, 1, "u8"], [4096, 5, "f32"], [5003, 70, "f32"], [3000, 9, "bool"]] {
            let length = case[0];
            let count = case[1];
            let m = (rand([length, 3]) * 200).astype("u8").astype(case[2]);
            if case[2] == "f32" { m[[-1, 0]] = 200; m[[7, 1]] = nan; m[[-2, 1]] = nan; }
            let whole = topk(m, length, 0);
            assert_eq(topk(m, count, 0), #{values: whole.values[..count], indices: whole.indices[..count]});
            assert_eq(topk(m.T[2], count).indices, whole.indices[[..count, 2]]);
        }
        print(topk(zeros([0, 3000]), 2).values.shape);
    "#)
    .prints(&["[0, 2]"]);
}

#[test]
fn padding_takes_any_view_and_type_and_fuses() {
    run(r#"
        let m = arange(1, 5).reshape([2, 2]).compute();
        for dtype in ["u8", "f16", "bf16", "i64", "f64"] {
            let padded = pad(m.astype(dtype).T.every(-1), [[1, 0], 1], 9);
            assert_eq([padded.dtype, padded], [dtype, [[9, 9, 9, 9], [9, 2, 4, 9], [9, 1, 3, 9]]]);
        }
        assert_eq([pad(m[1], [2, 0]), pad(m[0] > 1, 1), pad(zeros(0), 1)], [[0, 0, 3, 4], [0, 0, 1, 0], [0, 0]]);
        let list = [1];
        list.pad(2, 0);
        print(list, record(|| pad(m, 1) * 2));
    "#)
    .prints(&["[1, 0] a recording of 1 step"]);
}

#[test]
fn rolling_takes_any_view_and_shift_and_fuses() {
    run(r#"
        let m = arange(6).reshape([2, 3]).compute();
        assert_eq([roll(m, 1), roll(m, -7, 1), roll(m, 3, 0), roll(m, 0, -1)],
            [[[5, 0, 1], [2, 3, 4]], [[1, 2, 0], [4, 5, 3]], [[3, 4, 5], [0, 1, 2]], m]);
        assert_eq(roll(m.astype("f16").T.every(-1)[1..], 1), [[3, 1], [4, 0]]);
        assert_eq(roll(m[1] > 3, -9223372036854775807 - 1), [true, false, true]);
        print(roll(zeros([0, 2]), 1, 0).shape, record(|| roll(m, 1, 0) + roll(m, 1, 1)));
    "#)
    .prints(&["[0, 2] a recording of 1 step"]);
}

#[test]
fn add_at_counts_every_repeat() {
    run(r#"
        let at = arange(3000) % 3 - 1;
        for dtype in ["i32", "u32", "i64", "u64", "f32", "f64"] { assert_eq(ones(4, dtype).add_at(at, 2), [2001, 2001, 1, 2001]); }
        let m = zeros([2, 3], "i64");
        let before = m + 1;
        m.T.add_at([[2, 2, 0]], [-1, 5]);
        m.add_at([[0, 0], [1, 1]], [3, 4]).add_at(m < 0, 10).add_at(1, 100);
        assert_eq([m, before], [[[9, 7, 8], [105, 100, 110]], ones([2, 3])]);
        let x = gpu([1, 2, 0]);
        assert_eq(x.add_at(x, x), [1, 3, 2]);
        for work in [|| x.add_at(gpu([3]), 1), || x.add_at(gpu([0]), gpu([0.5])), || x.add_at(gpu([0]), 0.5),
            || zeros(2, "f16").add_at(0, 1), || x.add_at(gpu([0, 1]), [1, 2, 3])] {
            try { work.call(); } catch (e) { print(e.kind); }
        }
        print(x.to_array());
    "#)
    .prints(&["index", "dtype", "dtype", "dtype", "shape", "[1, 3, 2]"]);
}

#[test]
fn correlate_neither_wraps_nor_rounds_early() {
    run(r#"
        assert_eq(correlate(full(2, 200, "u8"), gpu([2, 2, 2], "u8")), [800, 800]);
        let sums = correlate(gpu([2048, 1, 1], "f16"), ones(3, "f16"));
        print(sums.dtype, sums[1], correlate(ones(1), [0.5]).dtype);
    "#)
    .prints(&["f16 2050.0 f32"]);
}

#[test]
fn wrong_shapes_are_refused() {
    run(r#"
        for work in [|| tril(ones(2)), || topk(ones(2), 3), || pad(eye(2), [1, 1, 1]), || softmax(ones(2), 1),
            || correlate(eye(2), ones(2)), || correlate(ones(2), ones(0)), || eye(2).transpose(0, 2),
            || pad(ones(2), -1), || pad(ones(2), 1 << 62), || pad(ones(2, "u8"), 1, 256)] {
            try { work.call(); } catch (e) { print(e.kind); }
        }
    "#)
    .prints(&[&["shape"; 7][..], &["argument", "out_of_memory", "dtype"]].concat());
}

/// The definition, on dense arrays.
fn correlated(shape: &[usize], mask: &[usize]) -> Vec<i64> {
    let index = |mut flat: usize, shape: &[usize]| -> Vec<usize> {
        let from_last = shape.iter().rev().map(|length| (flat % length, flat /= length).0);
        from_last.collect::<Vec<_>>().into_iter().rev().collect()
    };
    let term = |element: usize, weight: usize| {
        let (at, within) = (index(element, shape), index(weight, mask));
        let step = |flat, axis: usize| {
            let position = (at[axis] + within[axis]).checked_sub(mask[axis] / 2).filter(|it| *it < shape[axis])?;
            Some(flat * shape[axis] + position)
        };
        (0..shape.len()).try_fold(0, step).map_or(0, |flat| (flat as i64 + 1) * (weight as i64 - 2))
    };
    let sum = |element| (0..mask.iter().product()).map(|weight| term(element, weight)).sum();
    (0..shape.iter().product()).map(sum).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 10, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn correlate_follows_its_definition(axes in prop::collection::vec((1..6usize, 1..5usize), 1..=3)) {
        let (shape, mask): (Vec<_>, Vec<_>) = axes.into_iter().unzip();
        run(&format!(
            "fn numbers(shape) {{ arange(prod(shape)).reshape(shape) }}
            assert_eq(correlate(numbers({shape:?}) + 1, numbers({mask:?}) - 2).flatten(), {:?});",
            correlated(&shape, &mask)
        ))
        .succeeds();
    }
}
