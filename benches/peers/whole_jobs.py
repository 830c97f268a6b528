"""The jobs in `jobs/`, cold and warm, beside their twins in `twins.py`.

Cold is the first run in a new process with empty caches, once the device is open and has the inputs.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy
import programs
import twins
from harness import Product, Row, numbers_in, timed_loop
from interfaces import other_ways

SOURCES = Path(__file__).resolve().parent / "jobs"
SINGLE_STEPS = ("sort", "mask", "attention")
FIRST_RUN_SECONDS = 0.15
WARM_TARGET = 1.15


@contextmanager
def empty_caches() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        with mock.patch.dict(os.environ, XDG_CACHE_HOME=folder, CUDA_CACHE_PATH=folder):
            yield Path(folder)


def after_twins(product: Product, names: list[str]) -> Iterator[Path]:
    """The folder that each wanted job's twin has filled."""
    names = list(filter(product.wants, names))
    with tempfile.TemporaryDirectory() as folder:
        with empty_caches():
            subprocess.run([sys.executable, twins.__file__, folder, *names], check=True)
        yield from (Path(folder, name) for name in names)


def twin(folder: Path, what: str) -> numpy.ndarray:
    return numpy.asarray(numpy.load(folder / "twin.npz")[what])


def cold_and_warm(folder: Path, run: Callable[[str], str]) -> list[float]:
    """Our two times, once the result has been compared with the twin's."""
    inputs = sorted(folder.glob("input*.npy"))
    loads = "".join(f'let {path.stem} = load("{path}");\n' for path in inputs)
    work = f"job.call({', '.join(path.stem for path in inputs)}).compute()"
    with empty_caches() as scratch:
        output = run(
            f"{loads}let cold_start = timestamp();\n{(SOURCES / f'{folder.name}.rhai').read_text()}"
            f"let cold = {work};\nprint(cold_start.elapsed);\nprint({timed_loop(work, 3)});\n"
            f'save("{scratch}/results.npz", #{{cold: cold, warm: {work}}});\n'
        )
        want = twin(folder, "result")
        error = twins.JOBS[folder.name].tolerance * abs(want).max() if want.dtype.kind == "f" else 0
        for when, got in numpy.load(scratch / "results.npz").items():
            assert got.shape == want.shape, f"{folder.name} has the shape {got.shape}, and its twin {want.shape}"
            numpy.testing.assert_allclose(got, want, rtol=0, atol=error, err_msg=f"{folder.name}, {when}")
    return numbers_in(output)


def script_rows(product: Product, folder: Path) -> Iterator[Row]:
    ways: dict[str, Callable[[str], str]] = {"in a script": product.run, **other_ways(product)}
    for way, run in ways.items():
        cold, warm = cold_and_warm(folder, run)
        yield Row(f"{folder.name}, cold, {way}", cold, {"PyTorch": float(twin(folder, "cold"))}, None)
        yield Row(f"{folder.name}, warm, {way}", warm, {"PyTorch": float(twin(folder, "warm"))}, WARM_TARGET)


def program_rows(product: Product, folder: Path) -> Iterator[Row]:
    """The peer is nvcc, and the twin only says what to print. Another size makes another program."""
    name, want = folder.name, f"{twin(folder, 'result')}\n"

    def source(smaller: int) -> str:
        return f"#define SIZE {twins.JOBS[name].size - smaller}\n{(SOURCES / f'{name}.cu').read_text()}"

    with empty_caches() as scratch:
        yield programs.compare(product, f"{name}, cold", source, rebuilds=True, target=0.6, repeats=1)
        yield programs.compare(product, f"{name}, warm", lambda _: source(0), rebuilds=False, target=1.5, repeats=1)
        (scratch / "program.cu").write_text(source(0))
        got = subprocess.check_output(product.command("program.cu"), cwd=scratch, text=True)
    assert got == want, f"{name} printed {got!r}, and its twin gives {want!r}"


def rows(product: Product) -> Iterator[Row]:
    for folder in after_twins(product, [name for name in twins.JOBS if name not in SINGLE_STEPS]):
        yield from (program_rows if (SOURCES / f"{folder.name}.cu").exists() else script_rows)(product, folder)


def first_run_rows(product: Product) -> Iterator[Row]:
    for folder in after_twins(product, [*SINGLE_STEPS, "jacobi"]):
        cold, _ = cold_and_warm(folder, product.run)
        yield Row(f"First run of {folder.name}, with an empty cache", cold, {"allowed": FIRST_RUN_SECONDS}, 1)
