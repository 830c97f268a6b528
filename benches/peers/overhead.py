"""Rows that overhead rules: starting, compiling, launching, loading."""

import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import cupy
import jax
import numpy
import torch
from harness import KERNELS, REPEATS, Product, Row, once, per_call, timed_loop, unique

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


def launch_loop(product: Product) -> Row:
    [ours] = product.numbers(f"{LAUNCH_SETUP} print({timed_loop(LAUNCH)}); assert_eq(c, a + b);")
    return Row("Launch in a loop", ours, {"CuPy": per_call(cupy_launch(), synchronize)}, 0.65)


def launch_from_closure(product: Product) -> Row:
    [ours] = product.numbers(
        f"{LAUNCH_SETUP} let f = || {LAUNCH}; print({timed_loop('f.call()')}); assert_eq(c, a + b);"
    )
    return Row("Launch from a closure", ours, {"CuPy": per_call(cupy_launch(), synchronize)}, 0.4)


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
    measures = (process_start, new_kernel, launch_loop, launch_from_closure, single_elements, replay, load_npy)
    yield from (measure(product) for measure in measures if product.wants(measure.__name__))
    for group in (new_expressions, heavy_headers):
        if product.wants(group.__name__):
            yield from group(product)
