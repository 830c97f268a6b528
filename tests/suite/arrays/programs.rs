//! Seeded random programs, which must print the same whether their arithmetic is fused or run one step at a time.

use crate::support::Folder;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

/// Every variable is a 6 x 6 matrix throughout, so any statement can follow any other.
const START: &str = r#"
let bump = kernel("__global__ void bump(float* x) { x[threadIdx.x] += threadIdx.x % 5; }");
let order = gpu([3, 0, 5, 1, 4, 2]);
let a = arange(36, "f32").reshape([6, 6]) / 7;
let b = rand([6, 6]);
let c = (a - b).T;
let d = a;
"#;

const END: &str = "for m in [a, b, c, d] { print(m.to_array()); }";

fn variable() -> impl Strategy<Value = String> {
    select(&["a", "b", "c", "d"][..]).prop_map(String::from)
}

/// One of `forms`, with its `X`, `Y` and `V` filled in.
fn filled(forms: &'static [&str], part: BoxedStrategy<String>) -> impl Strategy<Value = String> {
    (select(forms), part.clone(), part, variable())
        .prop_map(|(form, x, y, variable)| form.replace('V', &variable).replace('X', &x).replace('Y', &y))
}

fn expression() -> BoxedStrategy<String> {
    const FORMS: &[&str] = &[
        "(X + Y)",
        "(X - Y * 0.5)",
        "sin(X * Y)",
        "where(X > V, Y, 1.5)",
        "X.T",
        "X.every(-1, 1)",
        "X.copy()",
        "X.reshape([4, 9]).T.reshape([6, 6])",
        "X[order]",
        "(X + Y[2])",
        "(X - Y[[.., 4..5]])",
        "(X - max(Y, #{axis: 1, keepdims: true}))",
        "(X + mean(Y, 0))",
        "concat([X[4..], Y[..4]])",
        "(X.astype(\"i32\") % 3 + Y)",
    ];
    variable().prop_recursive(3, 6, 2, |part| filled(FORMS, part)).boxed()
}

fn statement() -> impl Strategy<Value = String> {
    const FORMS: &[&str] = &[
        "V = X;",
        "V = X * Y;",
        "V = X - V;",
        "let V = X + 1;",
        "V += X;",
        "V.T -= X;",
        "V[..] = X;",
        "V[1..] = X[..5];",
        "V[[2..5, ..3]] = X[[1..4, 3..]];",
        "V[3][1] = 2.5;",
        "V[X > 1] = -1;",
        "V[order] = X;",
        "bump<<<1, 36>>>(V);",
        "bump<<<1, 12>>>(V[[.., 1..3]]);",
        "print(X[1][4]);",
        "print(sum(X));",
    ];
    filled(FORMS, expression())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 6,
        rng_seed: RngSeed::Fixed(6),
        max_shrink_iters: 40,
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn fusing_changes_no_result(statements in prop::collection::vec(statement(), 1..40)) {
        let script = format!("{START}{}\n{END}", statements.join("\n"));
        let [fused, stepwise] = ["1", "0"].map(|fusion| Folder::new().env("RHAI_CUDA_FUSION", fusion).run(&script));
        prop_assert_eq!(&fused.succeeds().stdout, &stepwise.succeeds().stdout);
    }
}
