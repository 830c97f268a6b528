//! Rhai as users meet it: the launch syntax, the mended traps, hints and limits.

use crate::support::{Folder, repl, run};
use proptest::prelude::*;
use rhai::packages::Package;
use rhai_cuda::script::chevrons::Launch;

const BUMP: &str =
    r#"let k = kernel("__global__ void k(int* x, int by) { x[blockIdx.x * blockDim.x + threadIdx.x] += by; }");"#;

#[test]
fn launches_take_any_expression_and_any_spacing() {
    run(&format!(
        "{BUMP}
        let x = zeros(4, \"i32\");
        let all = #{{k: k}};
        k<<<1, 16 >> 2>>>(x, 1);
        k<<< 8>>2, [2, 1] >>> (x, 40 >> 2);
        k << <1, 1 + 3, 8 * 8 >> > (x, 100,);
        all.k<<<if 2 > 1 {{ 2 }} else {{ 1 }}, max(1, 2), 64>>1>>>(x[0..4], (500 + 500));
        let launch_it = || k<<<1,
                               4>>>(x, -1);
        launch_it.call();
        kernel(\"__global__ void none() {{}}\")<<<1, 1>>>();
        print(x.to_array(), 1 << 3 < 9, 64 >> 3, \"a<<<b>>>\");"
    ))
    .prints(&["[1110, 1110, 1110, 1110] true 8 a<<<b>>>"]);
}

#[test]
fn malformed_launches_show_the_form() {
    for launch in ["k<<<1>>>(x)", "k<<<1, 2>>>;", "k<<<1, 2>>(x);"] {
        run(launch).fails_with(&["kernel<<<grid, block>>>(arguments)", "test.rhai:1"]);
    }
    run("k<<<1, 2, 0, 0>>>()").fails_with(&["no stream"]);
    run("let k = 1; k<<<1, 2>>>()").fails_with(&["only a kernel can be launched"]);
}

#[test]
fn a_negated_power_must_be_bracketed() {
    for power in ["-x**2", "1 + -x.abs()**2", "-2**2", "-(x + 1)**2", "-1.5 ** x", "[-[x][0]**2]"] {
        run(&format!("let x = 3; print({power});")).fails_with(&["-(x**2)", "(-x)**2"]);
    }
    run("let x = 3; print(-(x**2), (-x)**2, 10 - x**2, 10 -x**2, -x * x**2, 2.0**-1.0);").prints(&["-9 9 1 1 -27 0.5"]);
}

#[test]
fn floats_compare_exactly() {
    run("print(1e-20 == 0.0, 1e-17 > 0, 0 < 1e-300, 0.1 + 0.2 != 0.3, 2 == 2.0, [1e-20] == [0.0], 0.0 / 0.0 >= 0.0);")
        .prints(&["false true true true true false false"]);
}

#[test]
fn comparisons_across_types_are_refused() {
    for comparison in ["\"1\" == 1", "[3] != 3", "#{}.typo < 3", "true > 0", "[1] < [2]", "(0..=3) == 3"] {
        run(&format!("print({comparison});")).fails_with(&["does not work on"]);
    }
    run("print([1, [2.0]] == [1.0, [2]], [1] != [1, 2], [()] != [0]);").prints(&["true true true"]);
    run(r#"print(1 == (), "a" != (), 'a' == "a", [1, "a"].contains("a"), [1, "a"] == [1, 2], 2 in ["a", 2]);"#)
        .prints(&["false true true true false true"]);
}

#[test]
fn no_comparison_within_a_list_or_a_map_is_silently_false() {
    let refused = [
        ("as wholes", &["a in [a]", "a !in [a]", "1 in [a]", "[a].index_of(a)", "[1, a].index_of(a, 1)"][..]),
        ("as wholes", &["[a] == [a]", "#{x: a} != #{x: a}", "[#{x: a}] == [#{x: a}]", "[a, a].dedup()"]),
        ("does not work on a Kernel", &["k in [k]", "[k, k].dedup()", "#{k: k} == #{k: k}"]),
        ("list.sort(|a, b|", &["[a, a].sort()", "[k, k].sort()", "[1, 0.5].sort()"]),
        ("closure of sort", &["[a, a].sort(|x, y| x < y)"]),
        ("any(mask)", &["[a].some(|x| x == a)", "[a].all(|x| x == a)", "[a].find(|x| x == a)", "[1].filter(|x| x)"]),
        ("any(mask)", &["[a].index_of(|x| x == a)", "[a].retain(|x| x == a)", "#{x: a}.drain(|key, x| x == a)"]),
        ("any(mask)", &["[a, a].dedup(|x, y| x == y)"]),
    ];
    for (words, entries) in refused {
        let run = repl(&format!("{BUMP} let a = gpu([1, 2]);\n{}\n", entries.join("\n")));
        assert_eq!(run.exits_with(1).stdout_is(&[]).stderr.matches(words).count(), entries.len(), "{}", run.stderr);
    }
}

#[test]
fn lists_and_maps_are_searched_and_sorted_as_in_plain_rhai() {
    let code = [
        "[l.index_of(1), l.index_of(1, 2), l.index_of(1, -1), l.index_of(3, -9), l.index_of(7), 4 in l, \"4\" in l]",
        "[l.index_of(|x| x > 3), l.index_of(|x, i| i > x, 2), l.find(|| this > 3), l.find(|x| x < 4, 2), l.find(|x| ())]",
        "[l.some(|x| x > 4), l.some(|x| x > 5), l.all(|x| x > 0), l.all(|x| x > 1), [].all(|x| false)]",
        "const C = l; [C.filter(|x, i| i < 2), C.contains(4), C.order(|a, b| b - a)]",
        "[l.drain(|x| x == 1), l]",
        "[l.retain(|x, i| i > 2), l]",
        "[m.filter(|key, x| x > 1), m.drain(|key| this == 3), m.retain(|key, x| key == \"a\"), m]",
        "[m == #{a: 1, b: 2.0, c: 3}, m == #{a: 1, b: 2, d: 3}, m != #{a: \"1\", b: 2, c: 3}, [m] == [m]]",
        "l.sort(|a, b| a % 2 - b % 2); l",
        "l.sort(|a, b| a > b); l.dedup(); l",
        "l.dedup(|kept, next| next < kept); l",
    ];
    let script = |code| format!("{{ let l = [3, 1, 4, 1, 5]; let m = #{{a: 1, b: 2, c: 3}}; {code} }}");
    let plain = code.map(|code| rhai::Engine::new().eval::<rhai::Dynamic>(&script(code)).unwrap().to_string());
    repl(&code.map(|code| format!("print({})\n", script(code))).concat()).prints(&plain.each_ref().map(String::as_str));

    run(r#"print([0.5, 0.25, 0.75].order(|a, b| a - b), ["sum", "max"].index_of("max"));"#)
        .prints(&["[0.25, 0.5, 0.75] 1"]);
}

#[test]
fn matrices_in_a_list_or_a_map_stay_aligned() {
    run(r#"let m = gpu([[1], [2]]); print([m, m]); print(#{m: m, n: 1});"#).prints(&[
        "[[[1],",
        "  [2]]  i32[2, 1],",
        " [[1],",
        "  [2]]  i32[2, 1]]",
        r#"#{"m": [[1],"#,
        "        [2]]  i32[2, 1],",
        r#"  "n": 1}"#,
    ]);
}

#[test]
fn plain_numbers_have_the_math_of_arrays() {
    run("print(sqrt(4), log(exp(2.0)), log10(1000), ceil(1.5), floor(3));").prints(&["2.0 2.0 3.0 2.0 3"]);
    run("print(0..1e3, 1e1..=2e1); 0..2.5").fails_with(&["whole number"]).stdout_is(&["0..1000 10..=20"]);
}

#[test]
fn words_that_rhai_only_reserves_are_names() {
    run("let shared = #{debug: true, thread: 4}; let new = shared.thread; print(new, shared.debug);")
        .prints(&["4 true"]);
}

#[test]
fn habits_of_c_and_python_get_a_hint() {
    let habits = [
        ("let x = 1.0f;", "no suffix"),
        ("let x = 1.f;", "no suffix"),
        ("cudaDeviceSynchronize();", "synchronize()"),
        ("let a = [1]; a[1, 2]", "a[[1, 2]]"),
        ("let a = [1]; a[1:2]", "a[1..3]"),
        ("int n = 4;", "let n"),
        ("for (int i = 0; i < 4; i++) {}", "for i in 0..n"),
        ("def f(x): return x", "fn name"),
        ("# a comment", "//"),
        ("print('text')", "double quotes"),
        ("print(“text”)", "typographic quote"),
        ("zeros((2, 3))", "no tuples"),
        ("zeros(3, dtype=\"f32\")", "options as a map"),
        ("zeros(3, f32)", "is a string"),
        ("np.zeros(3)", "no prefix"),
        ("total = 0;", "let total"),
        ("let n = 1; if n { }", "n != 0"),
        ("let f = |x| x; f(1)", "f.call("),
        ("let n = 4; fn f() { n } f()", "global::n"),
        ("let a = 1\nlet b = 2;", "ends with ;"),
        ("[1] * 2", "gpu(list)"),
        (">>> 1 + 1", "only the prompt"),
        ("__global__ void k() {}", "kernel(\"file.cu\")"),
        ("let l = [1]; l.map(|x| x / l[0])", "give the closure a copy"),
        ("k<<<-n, 1>>>()", "put a space"),
        ("bench(|x| x)", "too many or too few parameters"),
    ];
    for (script, hint) in habits {
        run(script).fails_with(&[hint, "test.rhai:1"]);
    }
}

#[test]
fn unknown_names_get_near_ones_or_the_forms_that_exist() {
    run("zeroes(3)").fails_with(&["no function `zeroes`", "`zeros`"]);
    run("let values = 1; valeus").fails_with(&["no variable `valeus`", "`values`"]);
    run("zeros()").fails_with(&["zeros(shape"]);
    run("fn f(a) { a } f(1, 2)").fails_with(&["f(a)"]);
    run("zeros(2).shap").fails_with(&["no property `shap`", "`shape`"]);
    run("kernel(\"__global__ void k() {}\").ptx()").fails_with(&["is a property"]);
    run("try { elapsed(1) } catch (e) { print(e.kind) }").prints(&["argument"]);
}

#[test]
fn chains_of_properties_indexes_and_methods_work() {
    run("let m = zeros([2, 3], \"i32\"); m[1][2] = 4; m.T[0][1] = 5; m[0][0] += 1;
         print(m.shape.len(), m[0].shape.len(), m[1].to_array().len(), m[1][0].abs().to_string(), m.to_array());")
    .prints(&["2 1 3 5 [[1, 0, 0], [5, 0, 4]]"]);
    run("let m = zeros(4); m.shape = [2, 2];").fails_with(&["`shape` cannot be assigned"]);
    run("zeros(4)[\"x\"]").fails_with(&["cannot be indexed by a string"]);
}

#[test]
fn an_error_shows_its_line_and_the_calls_that_led_there() {
    run("fn inner(list) {\n    list[5]\n}\nfn outer() { inner([1]) }\nouter();").fails_with(&[
        "--> test.rhai:2",
        "2 |     list[5]",
        "in inner, called at test.rhai:4",
        "in outer, called at test.rhai:5",
    ]);
}

#[test]
fn a_fault_within_an_interpolated_string_is_not_swallowed() {
    let script = format!("{BUMP} let x = zeros(2, \"i32\"); k<<<1, 3>>>(x, 1);");
    run(&format!("{script} try {{ print(`${{x}}`) }} catch (e) {{ print(e.kind) }}")).prints(&["out_of_bounds"]);
    run(&format!("{script} let text = `${{[x]}}`;")).fails_with(&["x[2]"]);
}

#[test]
fn the_deepest_code_allowed_runs_and_deeper_is_refused() {
    let nested = |depth: usize, core: &str| format!("{}{core}{}", "[".repeat(depth), "]".repeat(depth));
    let deep = format!("f(n + 1){}", " - 1".repeat(490));
    let entries = format!(
        "fn count(n) {{ if n == 0 {{ 0 }} else {{ 1 + count(n - 1) }} }}\ncount(990)\n\
         fn f(n) {{ {deep} }}\nf(0)\nfn g(n) {{ [n].map(|x| g(x)) }}\ng(0)\n{}\n[].pad(1 << 50, 0)\ncount(3)\n",
        nested(100_000, "1")
    );
    repl(&entries)
        .fails_with(&["out of stack", "more than 1000 deep", "more than 500 deep", "does not fit"])
        .stdout_is(&["990", "3"]);
}

#[test]
fn no_catch_holds_up_a_time_limit() {
    let endless = "loop { try { [1].map(|x| { loop { } }) } catch { } }";
    Folder::new().call(&["--timeout", "0.2", "-e", endless]).fails_with(&["time limit of 0.2 s"]);
    run("try { with_timeout(0.1, || { loop { try { sleep(9) } catch { print(\"inside\") } } }) } catch (e) { print(e.kind) }")
        .prints(&["timeout"]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    /// No parse, however it ends, changes how the next one is read.
    #[test]
    fn any_tokens_parse_or_are_refused(pieces in prop::collection::vec(prop::sample::select(&[
        "k", "<<<", ">>>", "<<", ">>", "<", ">", "(", ")", "()", "[", "]", "{", "}", ",", ";", "-", "**", "1", "`${", "`",
    ][..]), 0..24)) {
        let (mut engine, package) = (rhai::Engine::new(), rhai_cuda::CudaPackage::new());
        package.register_into_engine(&mut engine).configure(&mut engine);
        let _either_way = engine.compile(pieces.concat());
        prop_assert_eq!(engine.eval::<i64>("[2**3, 64 >> 1][1] - 1").unwrap(), 31);
        prop_assert!(engine.compile("k<<<1, 2, 3>>>(4)").is_ok());
    }

    #[test]
    fn a_launch_gets_the_values_that_were_written(
        values in prop::collection::vec(prop::sample::select(&[
            "7", "64 >> 2", "64>>1>>1", "1 << 2", "-3", "(2 + 3)", "[1, 2]", "max(1, 2)", "[4, 5][1]", "#{a: 1, b: 2}.b",
            "if 2 > 1 { 3 } else { 4 }", "`${1 > 2}, ${3}`", "\">>>\"", "2 ** 3", "[1, 2].map(|x| x > 1)", "{ let n = 2; n }",
        ][..]), 2..8),
        has_smem: bool,
        gap in prop::sample::select(&["", " ", "\n", " /* >>> */ "][..]),
    ) {
        let (mut engine, package) = (rhai::Engine::new(), rhai_cuda::CudaPackage::new());
        package.register_into_engine(&mut engine).configure(&mut engine);
        engine.register_fn("<<", |_: bool, written: rhai::Array| {
            let Launch { grid, block, smem, arguments } = Launch::unpack(written).unwrap();
            vec![[grid, block].into_iter().chain(smem).collect::<rhai::Dynamic>(), arguments.into()]
        });
        let (sizes, arguments) = values.split_at(values.len().min(2 + usize::from(has_smem)));
        let [sizes, arguments] = [sizes, arguments].map(|part| part.join(&format!(",{gap}")));
        let code = format!("let k = true; (k{gap}<<<{gap}{sizes}{gap}>>>{gap}({arguments})) == [[{sizes}], [{arguments}]]");
        prop_assert!(engine.eval::<bool>(&code).unwrap(), "{}", code);
    }
}
