//! Values that must not be rounded, wrapped or dropped on the way.

use crate::support::run;

#[test]
fn a_list_that_meets_no_array_keeps_its_precision() {
    run(r#"
        let times = [1700000001.0, 1700000002.0];
        print(max(times), argmax(times), std(times), dot(times, [1, 0]), max(abs(times)), any([1e-60]));
        print(argsort([times[1], times[0]]).to_array(), cumsum(times)[0], histogram(times, 2).to_array());
        print(mean([[1700000001], [1700000002]], 0)[0], times.astype("i64")[0]);
        save("times.npz", #{times: times});
        print(load("times.npz").times.to_array());
        print(gpu(times).dtype, gpu_add(times, 1).dtype, (ones(2) + times).dtype, concat([times, times]).dtype);
    "#)
    .prints(&[
        "1700000002.0 1 0.5 1700000001.0 1700000002.0 true",
        "[1, 0] 1700000001.0 [1, 1]",
        "1700000001.5 1700000001",
        "[1700000001.0, 1700000002.0]",
        "f32 f32 f32 f32",
    ]);
}

#[test]
fn an_array_with_no_axes_is_not_narrowed() {
    run(r#"
        let small = gpu([200, 100], "u8");
        let total = sum(small, 0);
        print(all(small < total), (small / total).to_array(), maximum(small, total).to_array());
        print(where(small > 150, small, total).to_array(), elementwise("a + b", #{a: small, b: total}).to_array());
        let shares = full(2, 50000, "f16") / gpu(1e5);
        print(shares.dtype, round(shares[0] * 10), all(ones(2) < gpu(1 + 1e-12, "f64")));
    "#)
    .prints(&["true [0, 0] [300, 300]", "[200, 300] [500, 400]", "f16 5.0 true"]);
}

#[test]
fn a_histogram_counts_every_element_whatever_its_size() {
    run(r#"
        for a in [full(3, 1e30), full(3, -1e300, "f64"), full(3, 1 << 62, "i64"), full(3, 3.4e38)] {
            assert_eq(histogram(a, 3), [0, 3, 0]);
        }
        assert_eq(histogram(gpu([-3e38, 1.0, 3e38]), 3), [1, 1, 1]);
        assert_eq(histogram(gpu([1e8, 1e8 + 8]), 4), [1, 0, 0, 1]);
        assert_eq(histogram(gpu([0.0, 1e-44]), 2), [1, 1]);
    "#)
    .succeeds();
}

#[test]
fn elementwise_raises_an_integer_division_by_zero() {
    run(r#"
        let given = #{a: gpu([7, 8]), b: gpu([2, 0])};
        for code in ["a / b", "1 + a % (b * 2)", "[](int x) { return 8 / x; }(b)", "b ? 3 * a / b / 2 : -1", "a / 2 /* / b */"] {
            try { print(elementwise(code, given).to_array()); } catch (e) { print(e.kind); }
        }
        print(elementwise("a / float(b)", given).to_array());
        let x = ones(4).compute();
        print(record(|| elementwise("1 / x", #{x: x + 1}) * 2));
    "#)
    .prints(&[
        "division_by_zero",
        "division_by_zero",
        "division_by_zero",
        "[5, -1]",
        "[3, 4]",
        "[3.5, inf]",
        "a recording of 1 step",
    ]);
}

#[test]
fn each_of_many_pending_readers_keeps_the_value_that_it_read() {
    run(r#"
        let arrays = [];
        let readers = [];
        for i in 0..20000 { arrays.push(gpu([i])); readers.push(arrays[i].copy().copy()); }
        for a in arrays { a[0] = -1; }
        print(readers[0][0], readers[12345][0], readers[-1][0]);
    "#)
    .prints(&["0 12345 19999"]);
}

#[test]
fn a_fault_in_making_text_is_raised_there() {
    run(r#"
        let k = kernel("__global__ void k(int* x) { x[9] = 1; }");
        let x = zeros(2, "i32");
        for spell in [|| `a ${1} ${x}`, || `${`${[x]}`}`, || "" + x, || #{x: x} + "", || { let s = ""; s += x; s }, || x.to_string()] {
            let text = "old";
            try { k<<<1, 1>>>(x); text = spell.call(); } catch (e) { print(e.kind == "out_of_bounds" && text == "old"); }
        }
        let s = "x = ";
        s += x;
        print(s, `${1}${'c'} ${ if true { `in ${2.5}` } } ${()}|`.len, [1] + "!", `${"${"}`);
    "#)
    .prints(&["true", "true", "true", "true", "true", "true", "x = [0, 0]  i32[2] 11 [1]! ${"]);
}

#[test]
fn switch_matches_an_array_with_no_axes_and_refuses_others() {
    run(r#"
        fn name(value) { switch value { 3 => "three", 4..9 => "some", [1, 2] => "pair", _ => "other" } }
        print("é switch", name(gpu(3)), name(gpu(5)), name([1, gpu(2)]), name(0), `${switch -gpu(1) { -1 => "ok" }}`);
        try { name(gpu([1, 2])); } catch (e) { print(e.kind); }
    "#)
    .prints(&["é switch three some pair other ok", "argument"]);
}

#[test]
fn json_holds_the_data_or_is_refused() {
    run(r#"
        print(#{a: eye(2, "i32"), b: [gpu(1.5), 0.0 / 0.0, (), 'c', "\""], u: gpu([-1]).astype("u64")}.to_json());
        print(parse_json(#{r: bench(|| 1, #{name: "n"})}.to_json()).r.name, [1].to_json());
        try { #{t: timestamp()}.to_json(); } catch (e) { print(e.kind); }
    "#)
    .prints(&[r#"{"a":[[1,0],[0,1]],"b":[1.5,null,null,"c","\""],"u":[18446744073709551615]}"#, "n [1]", "argument"]);
}

#[test]
fn experiments_start_each_run_from_the_same_variables() {
    run(r#"
        let x = zeros(1);
        let state = #{all: [zeros(1)]};
        let steps = 0;
        let seen = [];
        let step = || { x = x + 1; state.all[0] = state.all[0] + 2; steps += 1; };
        tune(#{n: [1, 2, 3]}, |c| { step.call(); seen.push([x[0], state.all[0][0], steps, rand(1)[0]]); });
        seen.dedup();
        print(x[0], state.all[0][0], steps, seen.len);
        bench(|| { step.call(); sum(x) });
        print(x[0], state.all[0][0], steps);
        sanitize(step);
        print(x[0]);
        let helpers = #{step: step};
        try { record(|| { let step = helpers.step; step.call() }); } catch (e) { print(e.kind, x[0]); }
    "#)
    .prints(&["0.0 0.0 0 1", "1.0 2.0 1", "1.0", "argument 1.0"]);
}

#[test]
fn text_and_blobs_are_bytes() {
    run(r#"print(gpu("é!"), gpu(blob(2, 200)), gpu("", "i32").dtype, gpu([258], "u16").to_blob().to_array());"#)
        .prints(&["[195, 169, 33]  u8[3] [200, 200]  u8[2] i32 [2, 1]"]);
}

#[test]
fn an_open_string_is_named_after_an_interpolation_too() {
    run("print(`a${1}b").fails_with(&["not terminated"]);
}
