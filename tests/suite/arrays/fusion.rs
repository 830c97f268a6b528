//! What runs and what is compiled, as `record` and the compile cache show it.

use crate::support::{Folder, project_path, run};

#[test]
fn whole_expressions_are_one_kernel() {
    run(r#"
        let a = rand([8, 8]);
        let b = rand([8, 8]);
        let row = #{axis: 1, keepdims: true};
        for work in [
            || sqrt(a * a + b * b) * 0.5 + exp(-a) * sin(b),
            || (a[1..] + b.T[..-1] * 2)[[.., 2..]] - 1,
            || sum((a - b) ** 2, 0),
            || { let e = exp(a - max(a, row)); e / sum(e, row) },
            || { a[1..-1] = b[2..] + b[..-2]; },
            || { a -= 0.1 * a * b; },
        ] {
            print(record(work));
        }
    "#)
    .prints(&["a recording of 1 step"; 6]);
}

#[test]
fn a_value_that_is_used_again_and_again_is_kept() {
    run(r#"
        let a = ones(1 << 12).compute();
        let outputs = zeros([9, 1 << 12]).compute();
        let uses = |count| record(|| { let e = exp(a); for i in 0..count { outputs[i] = e * 2; } });
        for count in [2, 3, 9] { print(uses.call(count)); }
    "#)
    .prints(&["a recording of 2 steps", "a recording of 4 steps", "a recording of 10 steps"]);
}

/// Runs the scripts in turn with one new cache, and counts its entries after each.
fn cached_after<const N: usize>(scripts: [String; N]) -> [usize; N] {
    let folder = Folder::new();
    let cache = folder.path().join("cache");
    let folder = folder.env("XDG_CACHE_HOME", cache.to_str().unwrap());
    scripts.map(|script| {
        folder.run(&script).succeeds();
        glob::glob(&format!("{}/**/*", cache.display())).unwrap().count()
    })
}

#[test]
fn new_numbers_and_lengths_compile_nothing() {
    let [first, then] =
        cached_after(["[10]", "2..200"].map(|lengths| {
            format!("for n in {lengths} {{ let a = (arange(n) * 0.5 + n).compute(); sum(a[1..] * n); }}")
        }));
    assert!(first > 0);
    assert_eq!(then, first);
}

#[test]
fn new_expressions_of_small_arrays_compile_nothing() {
    let expressions = "[exp(a) * b - 2, where(a > b, a.T, b[0]), atan2(a[1..], b[..-1]) ** 2, (a < 1) & !(b == a)]";
    let [first, then] = cached_after(["a + b", expressions].map(|work| {
        format!("let a = gpu([[0.5, 1.0], [2.0, 3.0]]); let b = a.copy().compute(); let results = {work};")
    }));
    assert!(first > 0);
    assert_eq!(then, first);
}

#[test]
fn loops_over_slices_take_few_kernels() {
    run(r#"
        let a = rand([16, 16]).compute();
        fn gelu(x) { let half = x / 2; let cube = x ** 3; half + half * tanh(cube + cube * x) }
        print(record(|| { let t = 0; for y in 0..7 { for x in 0..7 { t = t + a[[y..y + 10, x..x + 10]]; } } t / 49 }));
        print(record(|| { a[..] = gelu(a); }));
        print(record(|| { let around = a[..-2] + a[2..]; a[1..-1] = around / 2; }));
        print(record(|| { let d = a; for k in 0..12 { d = minimum(d, d[[.., k..k + 1]] + d[k]); } d }));
    "#)
    .prints(&["a recording of 1 step", "a recording of 1 step", "a recording of 2 steps", "a recording of 4 steps"]);
}

#[test]
fn the_variables_of_a_loop_are_computed_together() {
    let run = run(r#"
        let c = gpu([0.1, -0.2]);
        print(record(|| { let x = c; let v = c; for step in 0..60 { v = v - 0.1 * x; x = x + 0.1 * v; } x }));
        print(record(|| { let x = c; let y = c; for step in 0..40 { let t = x * x - y * y + c; y = 2 * x * y + c; x = t; } x }));
    "#);
    let steps = run.succeeds().stdout.split_whitespace().filter_map(|word| word.parse::<usize>().ok());
    assert!(matches!(steps.collect::<Vec<_>>()[..], [..=20, ..=20]), "{}", run.stdout);
}

#[test]
fn positions_that_cannot_be_out_of_range_are_not_checked() {
    run(r#"
        let m = rand([4, 4]).compute();
        let bytes = gpu([255, 0], "u8");
        let table = arange(256).compute();
        print(record(|| table[bytes]), record(|| m[argmax(m, 1)]), record(|| m[0][argsort(m[0])]));
        let changed = argmax(m, 1);
        changed[0] = 4;
        for work in [|| table[..255][bytes], || m[changed], || m[..3][argsort(m[0])], || m[nonzero(ones(5))],
            || m[arange(5)], || m[arange(1, 5)], || m[arange(0, 8, 2)],
            || m[argmax(arange(16).reshape([1, 4, 4]), [1, 2])], || m[topk(arange(5), 1).indices]] {
            try { work.call(); } catch (e) { print(e.kind); }
        }
    "#)
    .prints(&[&["a recording of 1 step a recording of 1 step a recording of 2 steps"][..], &["index"; 9]].concat());
}

#[test]
fn a_larger_expression_is_compiled_for_its_second_run_or_a_clock() {
    let setup = r#"let n = if device_info().kind == "gpu" { 1 << 20 } else { 1000 };
        let a = rand(n).compute(); let b = rand(n).compute(); (a[..2] + b[..2]).compute();"#;
    let once = |work| format!("{setup} ({work}).compute();");
    let twice = |work| format!("{} ({work}).compute();", once(work));
    let [base, after_one_run, after_two, after_clock, after_timed_run] = cached_after([
        setup.into(),
        once("exp(a) * b"),
        twice("exp(a) * b"),
        format!("{} timestamp();", once("a - sqrt(b)")),
        twice("a - sqrt(b)"),
    ]);
    assert_eq!(after_one_run, base);
    assert!(after_one_run < after_two && after_two < after_clock);
    assert_eq!(after_timed_run, after_clock);
}

#[test]
fn the_first_run_of_an_expression_gives_the_bits_of_the_second() {
    run(r#"
        let side = if device_info().kind == "gpu" { 3001 } else { 31 };
        for dtype in ["f32", "f64", "i32", "i64"] {
            let a = (randn([side, side]) * 50).astype(dtype).compute();
            let b = (rand([side, side]) * 50 + 1).astype(dtype).compute();
            for work in [
                || (a * b + a) / 3 - abs(a),
                || where(a > b.T, a[0], b[[.., 1..2]]),
                || a.every(-2, 1)[1..] < b.every(2, 1)[..-1],
                || { let c = a.copy().compute(); c[[1.., 1..]] -= b[[..-1, ..-1]] * 2; c },
            ] {
                let first = work.call().compute();
                assert(all(first == work.call().compute()));
            }
        }
        print("same");
    "#)
    .prints(&["same"]);
}

/// Recorded work is always compiled.
#[test]
fn small_formulas_give_the_bits_of_their_compiled_kernels() {
    run(r#"
        fn compare(work, a, b) {
            let compiled = [];
            record(|| compiled.push(work.call(a, b).compute())).replay();
            let evaluated = work.call(a, b);
            assert_eq(evaluated.to_array().to_string(), compiled[0].to_array().to_string());
        }
        let for_all = [
            |a, b| (a + b) * (a - b) - abs(-a) + sign(b) * square(a) + 3,
            |a, b| maximum(a, b.T) - minimum(a[1], b[[.., 2..3]]) + a / 3 + a % 4 + floor_divide(a, 3) + remainder(b, -3),
            |a, b| where((a < b) & !(a == 1) | (a >= 5) ^ (b != 2), a, -b) + (a <= b) + logical_or(a > 2, signbit(b)),
            |a, b| logical_xor(isnan(a), logical_not(isfinite(b) | isinf(a))) & gpu([true, false, true, true]),
            |a, b| a.every(-1, 1)[1..] ** 2 + b[..-1].astype("bool"),
        ];
        let for_floats = [
            |a, b| floor(a) + ceil(b) * trunc(a) - round(b) + reciprocal(a) + copysign(a, b) + nextafter(a, b),
            |a, b| sqrt(a) + rsqrt(b) + cbrt(a) + a ** 3 + b ** 0.5 + a ** -0.5 + b ** -1 + a ** b,
            |a, b| exp(a) + exp2(b) + expm1(a) + log(b) + log1p(a) + log2(b) + log10(a) + erf(b) + sigmoid(a),
            |a, b| sin(a) + cos(b) + tan(a) + sinh(b) + cosh(a) + tanh(b) + asinh(a) + atan(b) + atan2(a, b),
            |a, b| asin(a / 8) + acos(b / 8) + acosh(a + 1) + atanh(b / 8) + hypot(a, b) + logaddexp(a, b),
        ];
        let for_integers = [|a, b| (a & b | 8) ^ !a + (a << b) - (b >> a) + a ** abs(b)];
        let whole = [[0, 1, -2, 7], [5, -1, 2, 2], [3, 3, 6, -7], [1, 4, 0, 5]];
        let real = [[0.0, 1.0, -2.5, 7.0], [0.3, 1e30, 2.0, 0.0 / 0.0], [3.5, -0.0, 6.1, 1.0 / 0.0], [1.7, 4.2, 0.9, 5.0]];
        for dtype in ["f32", "f64", "i32", "i64"] {
            let a = gpu(if dtype[0] == 'f' { real } else { whole }, dtype);
            let b = a.T.every(-1, 0).copy().compute();
            for work in for_all + if dtype[0] == 'f' { for_floats } else { for_integers } { compare(work, a, b); }
        }
        print("same");
    "#)
    .prints(&["same"]);
}

#[test]
fn long_chains_neither_overflow_the_stack_nor_grow() {
    run(r#"
        let x = zeros(4);
        let y = ones(4);
        for i in 0..20000 { x = x + 1; }
        for i in 0..300 { y = y * y / y; }
        let u = arange(400, "f32");
        for i in 0..12 { u = (u[1..] + u[..-1]) / 2; }
        print([x[3], y[0], u[0]]);
    "#)
    .prints(&["[20000.0, 1.0, 6.0]"]);
}

#[test]
fn the_array_scripts_check_their_own_results() {
    for name in ["heat", "monte_carlo_pi", "mandelbrot", "softmax"] {
        Folder::new().call(&[&project_path(&format!("scripts/{name}.rhai"))]).succeeds();
    }
}
