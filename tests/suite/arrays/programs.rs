//! Seeded random programs, which must print the same whether their arithmetic is fused or run one step at a time.

use crate::support::Folder;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

/// Every variable is a matrix of `ROWS` by `COLUMNS` throughout, so any statement can follow any other.
const START: &str = r#"
let bump = kernel(`template <class T> __global__ void bump(T* x, int n) {
    for (int i = threadIdx.x; i < n; i += blockDim.x) x[i] = T(float(x[i]) > 2 ? i % 3 : 4 + i % 5);
}`);
let sneak = kernel(`template <class T> __global__ void sneak(const T* x, long step) { ((T*)x)[threadIdx.x * step] = T(3); }`);
let mirror = kernel(`template <class T, class U> __global__ void mirror(T* to, const U* from, int n) {
    for (int i = threadIdx.x; i < n; i += blockDim.x) to[i] = T(float(from[n - 1 - i]) > 1 ? 2 : 5);
}`);
let shape = [ROWS, COLUMNS];
let order = (arange(ROWS) + 2) % ROWS;
let a = (arange(ROWS * COLUMNS).reshape(shape) % 23 / 3.0).astype(TYPES[0]);
let b = (rand(shape) * 9).astype(TYPES[1]);
let c = (rand([COLUMNS, ROWS]) * 5).astype(TYPES[2]).T;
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
        "where(X > V, Y, 1)",
        "X.T.copy().T",
        "X.every(-1, 1)",
        "X.copy()",
        "X.reshape([COLUMNS, ROWS]).T",
        "X[order]",
        "roll(X, 2, 1)",
        "{ let t = X; t + t.every(-1, 0) * Y }",
        "(X + Y[2])",
        "(X - Y[[.., 2..3]])",
        "(X - max(Y, #{axis: 1, keepdims: true}))",
        "(X + min(Y, 0))",
        "(X + sum(Y > 2, [0, 1]))",
        "concat([X[2..], Y[..2]])",
        "(clip(X, 0, 99).astype(\"i32\") % 3 + Y)",
        "(X * 3).astype(V.dtype)",
    ];
    variable().prop_recursive(3, 6, 2, |part| filled(FORMS, part)).boxed()
}

fn statement() -> impl Strategy<Value = String> {
    const FORMS: &[&str] = &[
        "V = X;",
        "V = X * Y;",
        "V = X - V;",
        "let V = X + 1;",
        "V += X.astype(V.dtype);",
        "V.T -= X.astype(V.dtype).T;",
        "V[..] = X;",
        "V[1..] = X[..-1];",
        "V[[1.., ..2]] = X[[..-1, -2..]];",
        "V[2][1] = 7;",
        "V[X > 1] = 1;",
        "V[order] = X;",
        "{ let t = X; V[..] = t - Y; }",
        "bump<<<1, 32>>>(V, V.size);",
        "bump<<<1, 32>>>(V[[.., 1..3]], 2 * ROWS);",
        "sneak<<<1, 3>>>(V, 1);",
        "sneak<<<1, 2>>>(pointer(V[[1.., 1..]]), V.strides[0]);",
        "mirror<<<1, 32>>>(V, X.copy(), V.size);",
        "print(X[1][2]);",
        "print(max(X), sum(X > 2));",
    ];
    filled(FORMS, expression())
}

/// Sizes that are evaluated without a kernel on both devices, on a GPU only, and on neither.
fn shape() -> impl Strategy<Value = (usize, usize)> {
    prop_oneof![(3..8usize, 3..8usize), (3..40usize, 3..70usize), (130..140usize, 256..260usize)]
}

fn types() -> impl Strategy<Value = [&'static str; 3]> {
    prop::array::uniform3(select(&["f32", "f32", "f64", "f16", "bf16", "i32", "i64", "i16", "u8"][..]))
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: std::env::var("PROPTEST_CASES").map_or(8, |cases| cases.parse().unwrap()),
        rng_seed: RngSeed::Fixed(6),
        max_shrink_iters: 40,
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn fusing_changes_no_result(
        (rows, columns) in shape(),
        types in types(),
        statements in prop::collection::vec(statement(), 1..16),
    ) {
        let constants = format!("const ROWS = {rows}; const COLUMNS = {columns}; const TYPES = {types:?};");
        let script = format!("{constants}{START}{}\n{END}", statements.join("\n"));
        let [fused, stepwise] = ["1", "0"].map(|fusion| Folder::new().env("RHAI_CUDA_FUSION", fusion).run(&script));
        prop_assert_eq!(&fused.succeeds().stdout, &stepwise.succeeds().stdout);
    }
}
