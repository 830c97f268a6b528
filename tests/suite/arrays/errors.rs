//! What bad input raises, and that it costs nothing else.

use crate::support::run;

#[test]
fn bad_input_raises_its_kind_and_names_the_cause() {
    let cases = [
        ("zeros(3) + zeros(4)", "shape", "[3] and [4]"),
        ("zeros(-1)", "shape", "not -1"),
        ("zeros(2.5)", "shape", "not 2.5"),
        ("zeros([1 << 40, 1 << 40, 0])", "out_of_memory", "more elements"),
        ("zeros(1 << 45)", "out_of_memory", "128 TiB"),
        ("zeros(2, \"f31\")", "dtype", "f31"),
        ("gpu([[1, 2], [3]])", "shape", "item [1] is a list of 1 item"),
        ("gpu([1, \"x\"])", "argument", "item [1]"),
        ("gpu([300], \"u8\")", "dtype", "0 to 255"),
        ("gpu([1e40])", "dtype", "f32"),
        ("arange(300, \"u8\")", "dtype", "299"),
        ("arange(0, 5, 0)", "argument", "steps of 0"),
        ("rand(2, \"i32\")", "dtype", "randint"),
        ("randint(2, 2, 1)", "argument", "no integer"),
        ("a + (1 << 40)", "dtype", "1099511627776"),
        ("a + #{}", "argument", "an array, a list or a number"),
        ("a == \"x\"", "argument", "\"x\""),
        ("a.astype(\"u64\") + a", "dtype", "astype"),
        ("(a > 0) - (a > 1)", "dtype", "bool"),
        ("a * 1.0 & 1", "dtype", "f32"),
        ("a ** -1", "dtype", "-1.0"),
        ("a += 0.5", "dtype", "a = a + b"),
        ("a += zeros([2, 4], \"i32\")", "shape", "[2, 4]"),
        ("a[4]", "index", "index 4 is out of range for an array of 4 elements"),
        ("a[-5] = 1", "index", "index -5"),
        ("a[2..9]", "index", "2..9"),
        ("a[[0, 1]]", "index", "a[gpu([0, 2])]"),
        ("a[1.5]", "index", "1.5"),
        ("a[gpu([0, 7])]", "index", "index 7"),
        ("a[gpu([0, -9])] = 5", "index", "index -9"),
        ("a[gpu([0.0])]", "dtype", "integers"),
        ("a[gpu([true])]", "shape", "[1]"),
        ("a[0] = 2.5", "dtype", "2.5"),
        ("a[1..] = [1, 2]", "shape", "[2]"),
        ("a[a > 0] = [1, 2]", "shape", "[3]"),
        ("a.broadcast_to([2, 4]).fill(1)", "argument", "copy"),
        ("a.reshape(3, -1)", "shape", "4 elements"),
        ("a.reshape([2, 2]).transpose([0, 0])", "shape", "twice"),
        ("a[..3].view(\"f64\")", "shape", "8 bytes"),
        ("sum(a, 1)", "shape", "no axis 1"),
        ("sum(a, #{axes: 0})", "argument", "axis"),
        ("max(a, 0.0)", "argument", "maximum"),
        ("max(a[..0])", "shape", "no elements"),
        ("dot(a, a[1..])", "shape", "[4] and [3]"),
        ("matmul(eye(2), eye(3))", "shape", "[2, 2] and [3, 3]"),
        ("concat([eye(2), eye(3)])", "shape", "array 1"),
        ("stack([])", "argument", "no arrays"),
        ("histogram(a, 0)", "argument", "bins"),
        ("histogram(a / 0.0, 2)", "argument", "finite"),
        ("elementwise(\"a + c\", #{a: a})", "compile", "\"c\" is undefined"),
        ("elementwise(\"&a\", #{a: a})", "compile", "not a number"),
        ("assert(a == a)", "argument", "all("),
    ];
    let attempt = |(code, ..): &(&str, &str, &str)| {
        format!(
            "try {{ {code}; print(\"no error\"); }} \
             catch (e) {{ e.message.replace('\\n', ' '); print(`${{e.kind}}: ${{e.message}}`); }}\n"
        )
    };
    let done = run(&format!(
        "let a = arange(4);\n{}assert_eq(a, [0, 1, 2, 3]);",
        cases.iter().map(attempt).collect::<String>()
    ));
    let lines: Vec<&str> = done.succeeds().stdout.lines().collect();
    assert_eq!(lines.len(), cases.len());
    for ((code, kind, words), line) in cases.iter().zip(lines) {
        assert!(line.starts_with(&format!("{kind}: ")) && line.contains(words), "{code} gave {line}");
    }
}

#[test]
fn a_zero_divisor_is_raised_at_the_next_wait_with_its_line() {
    run("let a = arange(3);\n6 / a;\nlet b = a + 1;").fails_with(&["division by zero", "test.rhai:2"]);
}

#[test]
fn a_failed_division_takes_its_results_and_nothing_else() {
    run(r#"
        let a = arange(3);
        let kept = full(3, 6, "i32");
        let sound = kept / (a + 1);
        let failed = kept % a;
        let derived = sort(failed + 1);
        kept /= a;
        kept[..] = derived;
        try { synchronize(); } catch (e) { print(e.kind); }
        for array in [failed, derived] { try { print(array); } catch (e) { print(e.kind); } }
        print([sound.to_array(), kept.to_array()]);
        let by_number = a / 0;
        try { sum(by_number); } catch (e) { print(e.kind); }
    "#)
    .prints(&["division_by_zero", "lost", "lost", "[[6, 3, 2], [6, 6, 6]]", "division_by_zero"]);
}

#[test]
fn a_recording_checks_divisors_and_indices_when_it_is_replayed() {
    run(r#"
        let at = gpu([1, 1]);
        let out = zeros(2, "i32");
        let work = record(|| { out[..] = arange(5, 8)[at] / at; });
        for value in [2, 0, 3, 1] {
            at[0] = value;
            work.replay();
            try { print(out.to_array()); } catch (e) { print(e.kind); }
        }
    "#)
    .prints(&["[3, 6]", "division_by_zero", "index", "[6, 6]"]);
}

#[test]
fn indices_that_passed_are_checked_again_once_they_may_have_changed() {
    run(r#"
        let a = arange(4);
        let at = gpu([3, 0]);
        let spoil = kernel("__global__ void spoil(int* at) { *at = 4; }");
        let recorded = record(|| spoil<<<1, 1>>>(at));
        for change in [|| { at[0] = 4; }, || { at += 1; }, || spoil<<<1, 1>>>(at), || recorded.replay(), || a[..3][at]] {
            at[..] = [3, 0];
            assert_eq(a[at], [3, 0]);
            try { change.call(); a[at]; } catch (e) { print(e.kind); }
        }
    "#)
    .prints(&["index"; 5]);
}
