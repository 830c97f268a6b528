"""Array work in the shapes that models, images and tables have."""

from collections.abc import Iterator
from dataclasses import replace

from arrays import EAGER, MATMUL, MI, SOFTMAX, SORT, Case, measure
from harness import Product, Row

LAST = "#{axis: -1, keepdims: true}"
TOKENS, LOGITS, SCORES = (16384, 768), (4096, 32000), (32, 16, 256, 256)
FEATURES, IMAGES, PIXELS, TABLE = (64, 256, 56, 56), (64, 3, 512, 512), (64, 512, 512, 3), (10**6, 64)

LAYER_NORM = Case(
    "layer norm",
    f"(a - mean(a, {LAST})) * rsqrt(variance(a, {LAST}) + 1e-5) * b[0] + b[1]",
    "(a - mean(a, -1, keepdims=True)) / sqrt(var(a, -1, keepdims=True) + 1e-5) * b[0] + b[1]",
    "nn.functional.layer_norm(a, a.shape[-1:], b[0], b[1])",
)
LAST_SOFTMAX = Case(
    "softmax",
    f"{{ let e = exp(a - max(a, {LAST})); e / sum(e, {LAST}) }}",
    SOFTMAX.theirs.replace("axis=1", "axis=-1"),
    "softmax(a, -1)",
)
ROW_ARGMAX = Case("row argmax", "argmax(a, 1)")
ROW_SORT = replace(SORT, name="row sort")
MATVEC = Case("matrix times vector", "matmul(a, b[0])", peers=EAGER)


def permuted(name: str, *axes: int) -> Case:
    ours, theirs = f"a.transpose({list(axes)}).copy()", f"a.transpose{axes}.copy(order='C')"
    return Case(name, ours, theirs, f"a.permute{axes}.contiguous()", peers=EAGER)


SHAPED: list[tuple[Case, list[tuple[int, ...]]]] = [
    (LAYER_NORM, [TOKENS, (4096, 5120)]),
    (replace(LAYER_NORM, dtype="f16"), [TOKENS, (4096, 5120)]),
    (
        Case("RMS norm", f"a * rsqrt(mean(a * a, {LAST})) * b[0]", "a / sqrt(mean(a * a, -1, keepdims=True)) * b[0]"),
        [TOKENS],
    ),
    (LAST_SOFTMAX, [LOGITS, SCORES, (10**6, 10), (10**5, 197), (8, 128256)]),
    (replace(LAST_SOFTMAX, dtype="f16"), [SCORES]),
    (
        Case(
            "log-sum-exp",
            f"{{ let m = max(a, {LAST}); log(sum(exp(a - m), {LAST})) + m }}",
            "(lambda m: log(sum(exp(a - m), axis=-1, keepdims=True)) + m)(amax(a, -1, keepdims=True))",
        ),
        [LOGITS, (65536, 1000)],
    ),
    (
        Case("SiLU gate", "a * sigmoid(a) * b", "a / (1 + exp(-a)) * b", "nn.functional.silu(a) * b", dtype="f16"),
        [(4096, 11008)],
    ),
    (Case("column variance", "variance(a, 0)", "var(a, 0)", "var(a, 0, correction=0)"), [TABLE]),
    (Case("centred columns", "abs(a - mean(a, 0))"), [TABLE]),
    (Case("channel means", "mean(a, [0, 2, 3])", "mean(a, (0, 2, 3))"), [FEATURES, IMAGES, (256, 2048, 7, 7)]),
    (Case("spatial means", "mean(a, [2, 3])", "mean(a, (2, 3))"), [(256, 2048, 7, 7)]),
    (Case("sums over axis 1", "sum(a, 1)"), [FEATURES, IMAGES, (65536, 100, 7)]),
    (
        Case(
            "2 × 2 pooling", "max(a.reshape([-1, 28, 2, 28, 2]), [2, 4])", "amax(a.reshape(-1, 28, 2, 28, 2), (2, 4))"
        ),
        [FEATURES],
    ),
    (Case("channel scale", "a * b[[0..1, .., 0..1, 0..1]]", "a * b[:1, :, :1, :1]"), [FEATURES, (256, 2048, 7, 7)]),
    (
        Case(
            "pixel scale",
            'a.astype("f32") * b[0][0][0]',
            'a.astype("float32") * b[0, 0, 0]',
            "a.float() * b[0, 0, 0]",
            dtype="u8",
        ),
        [PIXELS],
    ),
    (Case("grey levels", "sum(a * b[0][0][0], -1)", "sum(a * b[0, 0, 0], -1)"), [PIXELS]),
    (permuted("channels to the end", 0, 2, 3, 1), [FEATURES, IMAGES]),
    (permuted("channels to the front", 0, 3, 1, 2), [PIXELS]),
    (replace(permuted("channels to the front", 0, 3, 1, 2), dtype="u8"), [PIXELS]),
    (replace(permuted("heads to the front", 0, 2, 1, 3), dtype="f16"), [(32, 1024, 16, 64)]),
    (ROW_ARGMAX, [LOGITS, (10**6, 10)]),
    (Case("column argmin", "argmin(a, 0)"), [TABLE]),
    (Case("row norms", "norm(a, 1)", "linalg.norm(a, axis=1)"), [TABLE]),
    (ROW_SORT, [(10**6, 8), TABLE, (16384, 1000), (4096, 5000), (256, 32000)]),
    (Case("column sort", "sort(a, 0)", torch="sort(a, 0)[0]"), [(100000, 64), (9, 10**6)]),
    (Case("row argsort", "argsort(a)", torch="argsort(a, stable=True)"), [(16384, 1000)]),
    (Case("cumsum over axis 1", "cumsum(a, 1)"), [FEATURES, TABLE]),
    (MATVEC, [(8192, 8192), TABLE]),
    (Case("vector times matrix", "matmul(b[0], a)", peers=EAGER), [(8192, 8192)]),
    (Case("Gram matrix", "matmul(a.T, a)", peers=EAGER), [TABLE]),
    (MATMUL, [(1024, 64, 64), (10**5, 4, 4)]),
    (replace(MATMUL, dtype="f16"), [(4096, 4096), (64, 512, 512)]),
    (Case("outer product", "a[[.., 0..1]] * b[0]", "a[:, :1] * b[0]"), [(8192, 8192)]),
    (
        Case("pairwise distances", "sum((a.expand_dims(1) - b)**2, 2)", "sum((a[:, None] - b)**2, 2)"),
        [(4096, 3)],
    ),
    (Case("gather of rows", "a[at]"), [(50257, 768), (10**7, 3)]),
    (Case("rows by a mask", "a[a[[.., 0]] < 0.5]", "a[a[:, 0] < 0.5]", peers=EAGER), [TABLE]),
    (Case("concat of columns", "concat([a, b], 1)", "concatenate([a, b], 1)"), [TOKENS, (10**7, 3)]),
    (Case("stack of pairs", "stack([a, b], 1)"), [(16 * MI,)]),
    (Case("reversal", "a.every(-1).copy()", "a[::-1].copy()", "flip(a, [0])"), [(64 * MI,)]),
    (
        Case(
            "3-D stencil",
            "a[[..-2, 1..-1, 1..-1]] + a[[2.., 1..-1, 1..-1]] + a[[1..-1, ..-2, 1..-1]] + a[[1..-1, 2.., 1..-1]]"
            " + a[[1..-1, 1..-1, ..-2]] + a[[1..-1, 1..-1, 2..]]",
            "a[:-2, 1:-1, 1:-1] + a[2:, 1:-1, 1:-1] + a[1:-1, :-2, 1:-1] + a[1:-1, 2:, 1:-1]"
            " + a[1:-1, 1:-1, :-2] + a[1:-1, 1:-1, 2:]",
        ),
        [(384, 384, 384)],
    ),
    (Case("count", "sum(a < b)", reads_back=True), [(64 * MI,)]),
    (Case("remainder", "a % (b + 1)", dtype="i32"), [(64 * MI,)]),
    (Case("log", "log(a + 1)", dtype="f64"), [(32 * MI,)]),
    (
        Case(
            "65536 bins",
            "histogram(a, 65536, 0, 1)",
            "histogram(a, 65536, (0, 1))[0]",
            "histc(a, 65536, 0, 1)",
            peers=EAGER,
        ),
        [(64 * MI,)],
    ),
]


def rows(product: Product) -> Iterator[Row]:
    cases = [
        replace(case, name=f"{case.name}, {' × '.join(map(str, shape))} {case.dtype}", shape=shape)
        for case, shapes in SHAPED
        for shape in shapes
    ]
    return measure(product, cases)
