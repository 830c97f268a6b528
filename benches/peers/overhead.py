"""Rows that overhead rules: starting, compiling, launching, loading."""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import cupy
import jax
import numpy
import torch
from harness import KERNELS, REPEATS, Product, Prompt, Row, once, per_call, timed_loop, unique

VEC_ADD = KERNELS / "vec_add.cu"
LAUNCH_SETUP = f'let k = kernel("{VEC_ADD}"); let a = ones(1024); let b = ones(1024); let c = zeros(1024);'
LAUNCH = "k<<<4, 256>>>(a, b, c, 1024)"
GRAPH_LAUNCHES = 1000


def synchronize(_: object = None) -> None:
    cupy.cuda.Device().synchronize()


def median_of(work: Callable[[], object], runs: int = REPEATS + 1) -> float:
    """The first run warms up."""
    return statistics.median([once(work) for _ in range(runs)][1:])


def our_median(product: Product, setup: str, works: list[str]) -> float:
    timed = "".join(f"{{ let start = timestamp(); {work}; print(start.elapsed); }}\n" for work in works)
    return statistics.median(product.numbers(setup + timed)[1:])


def process_start(product: Product) -> Row:
    def run(command: list[str]) -> None:
        assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "499500\n"

    ours = product.command("-e", "print(sum(arange(1000)))")
    peer = [sys.executable, "-c", "import cupy; print(cupy.arange(1000).sum())"]
    times = [median_of(partial(run, command)) for command in (ours, peer)]
    return Row("Process start to a printed sum", times[0], {"CuPy": times[1]}, 0.3)


def new_kernel(product: Product) -> Row:
    def source(number: int) -> str:
        return f'extern "C" __global__ void put(int* x) {{ x[threadIdx.x] = {number}; }}'

    def with_cupy() -> None:
        number = unique()
        cupy.RawKernel(source(number), "put")((1,), (32,), (cupy_out,))
        assert cupy_out[0].item() == number

    def with_torch() -> None:
        number = unique()
        torch.cuda._compile_kernel(source(number), "put")((1, 1, 1), (32, 1, 1), [torch_out])
        assert torch_out[0].item() == number

    cupy_out, torch_out = cupy.zeros(32, "int32"), torch.zeros(32, dtype=torch.int32, device="cuda")
    numbers = [unique() for _ in range(REPEATS + 1)]
    works = [f"launch(kernel(`{source(number)}`), 1, 32, [x]); assert(x[0] == {number})" for number in numbers]
    ours = our_median(product, 'let x = zeros(32, "i32");', works)
    return Row("New tiny kernel", ours, {"CuPy": median_of(with_cupy), "PyTorch": median_of(with_torch)}, 0.9)


def heavy_headers(product: Product) -> Iterator[Row]:
    uses = {
        "cub/cub.cuh": "*x = cub::BlockReduce<int, 32>().Sum(*x)",
        "cooperative_groups.h": "*x = cooperative_groups::this_thread_block().thread_rank()",
        "curand_kernel.h": "curandState state; curand_init(0, 0, 0, &state); *x = curand(&state)",
    }
    for header, use in uses.items():
        sources = [f"#include <{header}>\n__global__ void k(int* x) {{ {use} + {unique()}; }}" for _ in range(4)]
        timed = "".join(f"let start = timestamp(); kernel(`{source}`); print(start.elapsed);" for source in sources)
        first, *again = product.numbers(f"device_name(); {timed}")
        yield Row(f"Recompile with {header}", statistics.median(again), {"first compile": first}, 0.5)


def cupy_launch() -> Callable[[], object]:
    kernel = cupy.RawKernel(f'extern "C" {{\n{VEC_ADD.read_text()}}}', "vec_add")
    arguments = (cupy.ones(1024, "float32"), cupy.ones(1024, "float32"), cupy.zeros(1024, "float32"), numpy.int32(1024))
    return partial(kernel, (4,), (256,), arguments)


def launch_loops(product: Product) -> Iterator[Row]:
    setup = f"{LAUNCH_SETUP} let f = || {LAUNCH}; fn add_into(k, a, b, c) {{ {LAUNCH} }}"
    forms = {
        "in a loop": LAUNCH,
        "by `launch`": "launch(k, 4, 256, [a, b, c, 1024])",
        "from a closure": "f.call()",
        "from a `fn`": "add_into(k, a, b, c)",
    }
    for form, work in forms.items():
        [ours] = product.numbers(f"{setup} print({timed_loop(work)}); assert_eq(c, a + b);")
        yield Row(f"Launch {form}", ours, {"CuPy": per_call(cupy_launch(), synchronize)}, 0.4)


def add_from_closure(product: Product) -> Row:
    setup = "let a = ones(1024); let b = ones(1024); let f = || (a + b).compute();"
    [ours] = product.numbers(f"{setup} print({timed_loop('f.call()')}); assert_eq(f.call(), 2);")
    a, b = torch.ones(2, 1024, device="cuda")
    return Row("a + b, 1Ki, from a closure", ours, {"PyTorch": per_call(lambda: a + b, synchronize)}, 0.35)


def edited_matmul() -> str:
    """The register-tiled matmul as a plain kernel, in a version that no cache has seen."""
    head, body = (KERNELS / "matmul.cu").read_text().split("template <int EACH, int DEPTH> ")[1].split("\n", 1)
    body = body.replace("= sums[i][j];", f"= n < 0 ? {unique()} : sums[i][j];")
    return f'extern "C" {head}\n    constexpr int SIDE = 16, EACH = 8, DEPTH = 8;\n{body}'


def edit_loop(product: Product) -> Iterator[Row]:
    def with_cupy() -> None:
        cupy.RawKernel(edited_matmul(), "register_tiled")((2, 2), (16, 16), (c, a, a, numpy.int32(256)))
        assert c[0, 0].item() == 256

    def waits(edit: Callable[[Prompt], object], kernel: str, pause: int) -> float:
        """From the edit to the launch's result, without the pause between them."""
        launch = f"{kernel}<<<[2, 2], [16, 16]>>>(c, a, a, 256); assert(c[0][0] == 256);"
        times = []
        with product.prompt() as enter:
            enter(f'let a = ones([256, 256]); let c = zeros([256, 256]); let saved = kernel("{file.name}");')
            for _ in range(4):
                editing = once(lambda: edit(enter))
                time.sleep(pause)
                times.append(editing + once(lambda: enter(launch)))
        return statistics.median(times[1:])

    def type_in(enter: Prompt) -> None:
        enter(edited_matmul())

    def save(_: Prompt) -> None:
        Path(file.name).write_text(edited_matmul())

    a, c = cupy.ones((2, 256, 256), "float32")
    peer = {"CuPy": median_of(with_cupy)}
    with tempfile.NamedTemporaryFile("w", suffix=".cu") as file:
        file.write(edited_matmul())
        file.flush()
        yield Row("Edit a matmul, then launch at once", waits(type_in, "register_tiled", 0), peer, 1.0)
        yield Row("Its waits, with a second after the entry", waits(type_in, "register_tiled", 1), peer, 0.1)
        yield Row("Its waits, with a second after the save", waits(save, "saved", 1), peer, 0.1)


def single_elements(product: Product) -> Row:
    work = "x[0] = 0; let total = 0; for i in 0..1000 { total += x[i]; } assert(total == 499500)"
    [ours] = product.numbers(f"let x = arange(1000).compute(); print({timed_loop(work)});")
    x = torch.arange(1000, device="cuda")
    peer = median_of(lambda: sum(x[i].item() for i in range(1000)))
    return Row("Read 1,000 elements one by one", ours, {"PyTorch": peer}, 0.1)


def replay(product: Product) -> Row:
    record = f"let graph = record(|| {{ for i in 0..{GRAPH_LAUNCHES} {{ {LAUNCH}; }} }});"
    [ours] = product.numbers(f"{LAUNCH_SETUP} {record} print({timed_loop('graph.replay()')}); assert_eq(c, a + b);")
    launch = cupy_launch()
    launch()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        for _ in range(GRAPH_LAUNCHES):
            launch()
        bare = per_call(stream.end_capture().launch, synchronize)
    return Row("Launch, recorded and replayed", ours / GRAPH_LAUNCHES, {"bare graph": bare / GRAPH_LAUNCHES}, 1.1)


def new_expression(product: Product, size: int, runs: int, name: str, target: float) -> Row:
    def fresh() -> str:
        """Three terms in a random form: a new constant alone would not make us compile."""
        terms = ["a", "b", "sqrt(a)", "sqrt(b)", "exp(a)", "exp(b)", "abs(a)", "abs(b)", "floor(a)", "ceil(b)"]
        first, second, third, fourth = (terms[unique() % len(terms)] for _ in range(4))
        one, two, three = ("+-*"[unique() % 3] for _ in range(3))
        return f"({first} {one} {second}) {two} ({third} {three} {fourth})"

    def with_jax() -> None:
        function: Any = eval(f"lambda a, b: {next(pending)}", vars(jax.numpy))
        compiled = jax.jit(function)
        for _ in range(runs):
            compiled(a, a).block_until_ready()

    expressions = [fresh() for _ in range(REPEATS + 1)]
    pending, a = iter(expressions), jax.numpy.ones(size, "float32")
    works = [f"for run in 0..{runs} {{ ({expression}).compute(); }}" for expression in expressions]
    ours = our_median(product, f"let a = rand({size}); let b = rand({size});", works)
    return Row(name, ours, {"JAX": median_of(with_jax)}, target)


def new_expressions(product: Product) -> Iterator[Row]:
    for size, spelled in ((1 << 10, "1Ki"), (1 << 20, "1Mi"), (1 << 26, "64Mi")):
        yield new_expression(product, size, 1, f"First run of a new expression, {spelled}", 0.5)
    yield new_expression(product, 1 << 20, 2, "First two runs, with the compile, 1Mi", 1.5)


def load_npy(product: Product) -> Row:
    with tempfile.NamedTemporaryFile(suffix=".npy") as file:
        numpy.save(file.name, numpy.arange(1 << 28, dtype="int32"))
        works = [f'let a = load("{file.name}"); assert(a[-1] == (1 << 28) - 1)'] * (REPEATS + 1)
        peers = {
            "CuPy": median_of(lambda: synchronize(cupy.load(file.name))),
            "PyTorch": median_of(lambda: synchronize(torch.from_numpy(numpy.load(file.name)).cuda())),
        }
        return Row("Load a 1 GiB .npy", our_median(product, "", works), peers, 0.25)


def rows(product: Product) -> Iterator[Row]:
    measures = (process_start, new_kernel, add_from_closure, single_elements, replay, load_npy)
    yield from (measure(product) for measure in measures if product.wants(measure.__name__))
    for group in (launch_loops, edit_loop, new_expressions, heavy_headers):
        if product.wants(group.__name__):
            yield from group(product)
