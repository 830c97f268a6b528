"""Time and device memory at ten times the size, against ten times those at the usual size."""

import math
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace

import cupy
from arrays import COLUMN_SUMS, MI, OPERATIONS, OUR_INPUTS, SOFTMAX, TRANSPOSED, Case, our_script
from harness import Product, Row

USUAL = 64 * MI
NAMES = {"chain", "sum", "variance", "cumsum", "sort", "argsort", "histogram", "mask", "concat"}
# What noise and the rounding of sizes may add.
ALLOWANCE = 1.15


def free_bytes() -> int:
    return int(cupy.cuda.runtime.memGetInfo()[0])


def time_and_memory(product: Product, script: str) -> tuple[float, int]:
    """Memory is the most that the device lacked at any time."""
    # The last script's worker gives its memory back a moment after the script has ended.
    time.sleep(0.7)
    free = least_free = free_bytes()
    with ThreadPoolExecutor() as threads:
        numbers = threads.submit(product.numbers, script)
        while wait([numbers], timeout=0.005).not_done:
            least_free = min(least_free, free_bytes())
    return numbers.result()[0], free - least_free


def sized(case: Case, size: int) -> Case:
    """A matrix gets more rows, unless it must be square."""
    side = math.isqrt(size) // 64 * 64
    row = case.shape[1:]
    return replace(case, shape=(side, side) if case is TRANSPOSED else (size // math.prod(row), *row))


def rows(product: Product) -> Iterator[Row]:
    cases = [case for case in OPERATIONS if case.name in NAMES] + [COLUMN_SUMS, SOFTMAX, TRANSPOSED]
    for case in (case for case in cases if product.wants(case.name)):
        usual, large = (time_and_memory(product, OUR_INPUTS + our_script(sized(case, n))) for n in (USUAL, 10 * USUAL))
        yield Row(f"{case.name}: time", large[0], {"10 × usual": 10 * usual[0]}, ALLOWANCE)
        yield Row(f"{case.name}: memory", large[1], {"10 × usual": 10 * usual[1]}, ALLOWANCE, show=gibibytes)


def gibibytes(size: float) -> str:
    return f"{size / 2**30:.3g} GiB"
