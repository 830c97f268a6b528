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

#[test]
fn new_numbers_and_lengths_compile_nothing() {
    let folder = Folder::new();
    let cache = folder.path().join("cache");
    let folder = folder.env("XDG_CACHE_HOME", cache.to_str().unwrap());
    let cached_after = |lengths: &str| {
        folder
            .run(&format!("for n in {lengths} {{ let a = (arange(n) * 0.5 + n).compute(); sum(a[1..] * n); }}"))
            .succeeds();
        glob::glob(&format!("{}/**/*", cache.display())).unwrap().count()
    };
    let first = cached_after("[10]");
    assert!(first > 0);
    assert_eq!(cached_after("2..200"), first);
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
