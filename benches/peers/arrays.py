"""Array work, each row written once for us and once for all the peers, on the same inputs."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import cupy
import jax
import numpy
import torch
from harness import Product, Row, per_call, timed_loop

KI, MI = 1 << 10, 1 << 20
SIZES = {"1Ki": KI, "1Mi": MI, "64Mi": 64 * MI}
LONG, SQUARE = (64 * MI,), (8 * KI, 8 * KI)
NUMPY_TYPES = {"u8": "uint8", "i32": "int32", "i64": "int64", "f16": "float16", "f32": "float32", "f64": "float64"}

# Scrambled values that both sides can compute exactly: floats in [0, 1), and whole numbers below 16.
PRIME = 16777213
SCRAMBLE = f"((i + seed) * (i + seed) % {PRIME} * 7919 + i * 104729) % {PRIME}"
OUR_INPUTS = f"""
fn scrambled(n, seed) {{ let i = arange(n, "i64"); {SCRAMBLE} }}
fn input(shape, dtype, seed) {{
    let whole = scrambled(shape.reduce(|n, side| n * side, 1), seed).reshape(shape);
    (if dtype.starts_with("f") {{ whole.astype("f32") / 16777216.0 }} else {{ whole % 16 }}).astype(dtype).compute()
}}
fn checksum(x) {{
    if type_of(x) == "bool" {{ if x {{ 1 }} else {{ 0 }} }}
    else if type_of(x) == "i64" || type_of(x) == "f64" {{ x }}
    else if type_of(x) == "array" {{ checksum(gpu(x, "f64")) }}
    else {{ let flat = x.flatten().astype("f64"); sum(flat * (1 + arange(flat.size, "i64") % 7)) }}
}}
"""


@dataclass(frozen=True)
class Case:
    """`ours` and `theirs` are expressions of the arrays `a` and `b`, the indices `at`, the list `numbers` and `n`."""

    name: str
    ours: str
    theirs: str = ""
    torch: str = ""
    shape: tuple[int, ...] = LONG
    dtype: str = "f32"
    target: float = 1.15
    peers: tuple[str, ...] = ("CuPy", "PyTorch", "JAX")
    reads_back: bool = False
    is_random: bool = False


ALL_PEERS = ("CuPy", "PyTorch", "torch.compile", "JAX")
EAGER = ("CuPy", "PyTorch")
ADD = Case("a + b", "a + b", peers=ALL_PEERS)
CHAIN = Case("chain", "sqrt(a*a + b*b)*0.5 + exp(-a)*sin(b)", peers=ALL_PEERS)
SUM = Case("sum", "sum(a)", reads_back=True)
SQUARES = Case("sum((a - b)**2)", "sum((a - b)**2)", peers=ALL_PEERS, reads_back=True)
SOFTMAX = Case(
    "row softmax",
    "{ let e = exp(a - max(a, #{axis: 1, keepdims: true})); e / sum(e, #{axis: 1, keepdims: true}) }",
    "(lambda e: e / sum(e, axis=1, keepdims=True))(exp(a - amax(a, axis=1, keepdims=True)))",
    shape=SQUARE,
)
STENCIL = Case(
    "stencil",
    "0.25 * (a[[..-2, 1..-1]] + a[[2.., 1..-1]] + a[[1..-1, ..-2]] + a[[1..-1, 2..]])",
    "0.25 * (a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:])",
    shape=SQUARE,
    peers=ALL_PEERS,
)
COLUMN_SUMS = Case("column sums", "sum(a, 0)", shape=SQUARE)
ROW_SUMS = Case("row sums", "sum(a, 1)")
TRANSPOSED = Case("m + m.T", "a + a.T", shape=SQUARE, peers=ALL_PEERS)
CUMSUM = Case("cumsum", "cumsum(a)", "cumsum(a, 0)")
SORT = Case("sort", "sort(a)", torch="sort(a)[0]")
MATMUL = Case("matmul", "matmul(a, b)", shape=SQUARE, peers=EAGER)
BLUR = Case(
    "7 × 7 blur as a sum of 49 slices, 2048²",
    "{ let t = 0; for y in 0..7 { for x in 0..7 { t = t + a[[y..y + 2042, x..x + 2042]]; } } t / 49 }",
    f"({' + '.join(f'a[{y}:{y + 2042}, {x}:{x + 2042}]' for y in range(7) for x in range(7))}) / 49",
    shape=(2048, 2048),
    target=1.0,
    peers=ALL_PEERS,
)
ATTENTION = Case(
    "attention from array operations, 32 × 1024 × 64 f16",
    "matmul(softmax(matmul(a, b.transpose(1, 2)) / 8), b)",
    "(lambda s: (lambda e: e / sum(e, axis=2, keepdims=True))(exp(s - amax(s, axis=2, keepdims=True))))"
    "(a @ swapaxes(b, 1, 2) / 8) @ b",
    "softmax(a @ b.mT / 8, -1) @ b",
    shape=(32, 1024, 64),
    dtype="f16",
    target=1.0,
    peers=ALL_PEERS,
)

HEADLINE = [
    replace(ADD, name="a + b, 1Ki", shape=(KI,), target=0.55),
    replace(CHAIN, name="chain, 1Ki", shape=(KI,), target=0.25),
    replace(SUM, name="sum, 1Ki", shape=(KI,), target=0.5),
    replace(ADD, name="a + b, 64Mi", target=1.02),
    replace(CHAIN, name="chain, 64Mi", target=1.05),
    replace(SUM, name="sum, 64Mi", target=1.05),
    replace(SQUARES, name="sum((a - b)**2), 64Mi", target=1.05),
    replace(SOFTMAX, name="row softmax, 8Ki², against eager", peers=EAGER, target=0.5),
    replace(SOFTMAX, name="row softmax, 8Ki², against compiled", peers=("torch.compile", "JAX"), target=1.0),
    replace(STENCIL, name="stencil from slices, 8Ki²", target=1.1),
    replace(COLUMN_SUMS, name="column sums, 8Ki²", target=1.1),
    replace(TRANSPOSED, name="m + m.T, 8Ki²", target=1.1),
    replace(CUMSUM, name="cumsum, 64Mi", target=1.15),
    replace(SORT, name="sort, 64Mi", target=1.0),
    replace(SORT, name="sort, 64Mi f64", dtype="f64", target=1.0),
    replace(SORT, name="row sort, 16384 × 1000", shape=(16384, 1000), target=1.0),
    replace(MATMUL, name="matmul, 8Ki²", target=1.02),
    Case("16,384 rows gathered from 50,000 × 768", "a[at[..16384]]", "a[at[:16384]]", shape=(50000, 768), target=1.0),
    BLUR,
    ATTENTION,
]

OPERATIONS = [
    *(replace(case, peers=Case.peers) for case in (ADD, CHAIN, SUM, SQUARES)),
    CUMSUM,
    SORT,
    Case("a * 2.5", "a * 2.5"),
    Case("a / b", "a / (b + 1)"),
    Case("a ** b", "a ** b"),
    Case("a < b", "a < b"),
    Case("exp", "exp(a)"),
    Case("tanh", "tanh(a)"),
    Case("where", "where(a < b, a, b)"),
    Case("clip", "clip(a, 0.25, 0.75)"),
    Case("astype", 'a.astype("f16")', 'a.astype("float16")', "a.half()"),
    Case("copy", "a.copy()", torch="a.clone()"),
    Case("zeros", "zeros(n)", "zeros_like(a)"),
    Case("rand", "rand(n)", 'random.random(n, dtype="float32")', 'rand(n, device="cuda")', peers=EAGER, is_random=True),
    Case(
        "randn", "randn(n)", 'random.randn(n, dtype="float32")', 'randn(n, device="cuda")', peers=EAGER, is_random=True
    ),
    Case("max", "max(a)", reads_back=True),
    Case("argmax", "argmax(a)", reads_back=True),
    Case("mean", "mean(a)", reads_back=True),
    Case("variance", "variance(a)", "var(a)", "var(a, correction=0)", reads_back=True),
    Case("dot", "dot(a, b)", reads_back=True),
    Case("any", "any(a > 2)", reads_back=True),
    Case("argsort", "argsort(a)", torch="argsort(a, stable=True)"),
    Case("histogram", "histogram(a, 64, 0, 1)", "histogram(a, 64, (0, 1))[0]", "histc(a, 64, 0, 1)", peers=EAGER),
    Case("concat", "concat([a, b])", "concatenate([a, b])"),
    Case("gather", "a[at]"),
    Case("mask", "a[a < b]", peers=EAGER),
    Case("one element", "a[5]", peers=EAGER, reads_back=True),
]
HOST_OPERATIONS = [
    Case("list in", "gpu(numbers)", 'array(numbers, "float32")', 'tensor(numbers, device="cuda")', peers=EAGER),
    Case("list out", "a.to_array()", "a.tolist()", peers=EAGER, reads_back=True),
    Case("printing", "a.to_string().len()", "len(str(a))", peers=EAGER, reads_back=True, is_random=True),
]
VIEWS = [
    Case("misaligned a + b", "a[1..] + b[..-1]", "a[1:] + b[:-1]"),
    Case("misaligned sum", "sum(a[1..])", "sum(a[1:])", reads_back=True),
    Case("strided a + b", "a[[0.., 0]] + b[[0.., 1]]", "a[:, 0] + b[:, 1]", shape=(32 * MI, 2)),
    Case("strided sum", "sum(a[[0.., 0]])", "sum(a[:, 0])", shape=(32 * MI, 2), reads_back=True),
]
MATRIX_OPERATIONS = [
    COLUMN_SUMS,
    ROW_SUMS,
    SOFTMAX,
    Case("row max", "max(a, 1)", "amax(a, 1)"),
    Case("broadcast row", "a + b[0]"),
    Case("transposed copy", "a.T.copy()", "a.T.copy(order='C')", "a.T.contiguous()", peers=EAGER),
    Case("cumsum down", "cumsum(a, 0)", peers=EAGER),
    Case("cumsum along", "cumsum(a, 1)", peers=EAGER),
]
SHAPES = {"3 × 10⁷": (3, 10**7), "10⁷ × 3": (10**7, 3), "1001 × 999": (1001, 999), "2000 × 50257": (2000, 50257)}


def wide_cases() -> Iterator[Case]:
    for label, size in SIZES.items():
        on_host = HOST_OPERATIONS if size <= MI else HOST_OPERATIONS[2:]
        yield from (replace(case, name=f"{case.name}, {label}", shape=(size,)) for case in OPERATIONS + on_host)
        side = math.isqrt(size)
        yield replace(MATMUL, name=f"matmul, {label}", shape=(side, side))
    basics = [OPERATIONS[0], SUM, CUMSUM, SORT]
    yield from (replace(case, name=f"{case.name}, 10000019", shape=(10000019,)) for case in basics)
    yield from VIEWS
    for label, shape in SHAPES.items():
        yield from (replace(case, name=f"{case.name}, {label}", shape=shape) for case in MATRIX_OPERATIONS)
    for dtype in ("u8", "f16", "i64", "f64"):
        # Sums in f16 overflow, so it gets a maximum instead.
        typed = [basics[0], SORT, Case("max", "max(a)", reads_back=True)] + [SUM, CUMSUM] * (dtype != "f16")
        yield from (replace(case, name=f"{case.name}, 64Mi {dtype}", dtype=dtype) for case in typed)


def our_script(case: Case) -> str:
    size = math.prod(case.shape)
    inputs = {
        "a": f'input({list(case.shape)}, "{case.dtype}", 1)',
        "b": f'input({list(case.shape)}, "{case.dtype}", 2)',
        "at": "(scrambled(a.len, 3) % a.len).compute()" if "[at" in case.ours else "()",
        "numbers": "a.to_array()" if "numbers" in case.ours else "()",
    }
    setup = "".join(f"let {name} = {value};" for name, value in inputs.items())
    work = case.ours if case.reads_back else f"({case.ours}).compute()"
    return f"{{ let n = {size}; {setup} print({timed_loop(work)}); print(checksum({case.ours})); }}\n"


def their_inputs(case: Case) -> dict[str, Any]:
    def scrambled(size: int, seed: int) -> Any:
        return eval(SCRAMBLE, {"i": cupy.arange(size, dtype="int64"), "seed": seed})

    def values(seed: int) -> Any:
        whole = scrambled(math.prod(case.shape), seed).reshape(case.shape)
        return (whole.astype("float32") / 16777216 if "f" in case.dtype else whole % 16).astype(NUMPY_TYPES[case.dtype])

    length = case.shape[0] if "[at" in case.ours else 1
    return {"a": values(1), "b": values(2), "at": scrambled(length, 3) % length}


def checksum(result: Any) -> float:
    flat = cupy.from_dlpack(result) if hasattr(result, "__dlpack__") else cupy.asarray(result)
    flat = flat.ravel().astype("float64")
    return float((flat * (1 + cupy.arange(flat.size) % 7)).sum())


def peer_work(peer: str, case: Case, inputs: dict[str, Any]) -> tuple[Callable[[], Any], Callable[[Any], object]]:
    """The peer's work, and how to wait for it."""
    library: Any = {"CuPy": cupy, "JAX": jax.numpy}.get(peer, torch)
    expression = (case.torch if library is torch else "") or case.theirs or case.ours
    names = {
        name: getattr(library, name) for name in re.findall(r"(?<![\w.])\w+", expression) if hasattr(library, name)
    }
    names |= {"n": math.prod(case.shape), "numbers": inputs["a"].tolist() if "numbers" in expression else None}
    function = eval(f"lambda a, b, at: {expression}", names)
    if peer == "torch.compile":
        torch.compiler.reset()
        function = torch.compile(function, dynamic=False)
    elif peer == "JAX":
        function = jax.jit(function)
    a, b, at = (library.from_dlpack(array) for array in inputs.values())
    if case.reads_back and hasattr(function(a, b, at), "item"):
        return lambda: function(a, b, at).item(), lambda _: None
    return lambda: function(a, b, at), jax.block_until_ready if peer == "JAX" else lambda _: torch.cuda.synchronize()


def measure(product: Product, cases: list[Case]) -> Iterator[Row]:
    cases = [case for case in cases if product.wants(case.name)]
    figures = product.numbers(OUR_INPUTS + "".join(map(our_script, cases)))
    for case, ours, got in zip(cases, figures[::2], figures[1::2], strict=True):
        inputs, peers = their_inputs(case), {}
        torch.cuda.synchronize()
        for peer in case.peers:
            work, wait = peer_work(peer, case, inputs)
            peers[peer] = per_call(work, wait)
            if peer == "PyTorch" and not case.is_random:
                want = checksum(work())
                assert numpy.isclose(got, want, rtol=1e-3), f"{case.name}: our checksum is {got}, and PyTorch's {want}"
        yield Row(case.name, ours, peers, case.target)


def headline_rows(product: Product) -> Iterator[Row]:
    return measure(product, HEADLINE)


def wide_rows(product: Product) -> Iterator[Row]:
    return measure(product, list(wide_cases()))
