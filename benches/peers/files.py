"""Saving and loading, between a file in the page cache and the GPU."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import cupy
import numpy
import pandas
from harness import Product, Row
from overhead import median_of, our_median, synchronize

# Each with its number of runs. A small file's time is the file system's, which varies severalfold from run to run.
SHAPES = {"1Ki": ((256, 4), 102), "1Mi": ((1 << 18, 4), 4)}


def peers_of(path: Path, array: cupy.ndarray) -> dict[str, dict[str, Callable[[], object]]]:
    if path.suffix == ".npy":
        return {
            "save": {"CuPy": lambda: cupy.save(path, array)},
            "load": {"CuPy": lambda: synchronize(cupy.load(path))},
        }
    return {
        "save": {"CuPy": lambda: cupy.savetxt(path, array, delimiter=",")},
        "load": {
            "CuPy": lambda: synchronize(cupy.loadtxt(path, delimiter=",")),
            "pandas": lambda: synchronize(cupy.asarray(pandas.read_csv(path, header=None).to_numpy())),
        },
    }


def rows(product: Product) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        for label, (shape, runs) in SHAPES.items():
            source = Path(folder, "source.npy")
            numpy.save(source, numpy.random.default_rng(0).standard_normal(shape))
            for path in (Path(folder, "a.npy"), Path(folder, "a.csv")):
                setup = f'let a = load("{source}"); save("{path}", a); assert_eq(load("{path}"), a);'
                ours = {"save": f'save("{path}", a)', "load": f'load("{path}")'}
                for action, peers in peers_of(path, cupy.load(source)).items():
                    seconds = our_median(product, setup, [ours[action]] * runs)
                    theirs = {peer: median_of(work, runs) for peer, work in peers.items()}
                    yield Row(f"{action} {path.suffix}, {label} f64", seconds, theirs, 1.5)
