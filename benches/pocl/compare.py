"""Times the emulator beside PoCL, which runs the same kernels as native code and checks nothing. Both use all cores.

    apt-get install pocl-opencl-icd python3-pyopencl
    /usr/bin/python3 benches/pocl/compare.py target/release/rhai-cuda

Exits with status 1 if a mean misses its target.
"""

import argparse
import statistics
import sys
import time
from pathlib import Path

import numpy as np
import pyopencl as cl
from launches import HERE, MAIN, OTHERS, REPEATS, WARM_UP, Array, Workload, time_emulator

# For each set of kernels, the highest geometric means of our time over PoCL's: checked, and unchecked.
SETS = [(MAIN, (3.0, 1.5)), (OTHERS, (4.5, 2.25))]


def time_pocl(program: cl.Program, work: Workload) -> tuple[float, Array]:
    """As `time_emulator`."""
    queue, arrays = cl.CommandQueue(program.context), work.arrays()
    buffers = [cl.Buffer(program.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=array) for array in arrays]
    kernel = cl.Kernel(program, work.kernel)
    kernel.set_args(*buffers, np.int32(work.n))

    def timed() -> float:
        start = time.perf_counter()
        cl.enqueue_nd_range_kernel(queue, kernel, work.threads, work.block).wait()
        return time.perf_counter() - start

    timed()
    cl.enqueue_copy(queue, arrays[2], buffers[2])
    warm = 0.0
    while warm < WARM_UP:
        warm += timed()
    return statistics.median(timed() for _ in range(REPEATS)), arrays[2]


def verify(work: Workload, ours: Array, theirs: Array) -> None:
    # The two compilers fuse different multiplies and adds, which changes a few of Mandelbrot's points.
    allowed = 0.002 if work.kernel == "mandelbrot" else 0
    tolerance = {"i32": 0, "f16": 1e-3, "f32": 1e-5, "f64": 1e-9}[work.output_type]
    if not theirs.any() or np.mean(~np.isclose(ours, theirs, tolerance, tolerance)) > allowed:
        sys.exit(f"the results of {work.kernel} differ")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", type=Path, help="a release build of rhai-cuda")
    binary = parser.parse_args().binary.resolve()
    platform = next(found for found in cl.get_platforms() if "Portable" in found.name)
    program = cl.Program(cl.Context(platform.get_devices()), (HERE / "kernels.cl").read_text()).build()
    has_missed = False
    for workloads, targets in SETS:
        print("\n| Kernel | PoCL | Checked | Ratio | Unchecked | Ratio |\n|---|---|---|---|---|---|")
        ratios = []
        for work in workloads:
            peer, expected = time_pocl(program, work)
            runs = [time_emulator(binary, work, checked) for checked in (True, False)]
            for _, result in runs:
                verify(work, result, expected)
            ratios.append([seconds / peer for seconds, _ in runs])
            cells = [f"{seconds * 1e3:.1f} ms | {seconds / peer:.2f}" for seconds, _ in runs]
            print(f"| {work.title} | {peer * 1e3:.1f} ms | {' | '.join(cells)} |", flush=True)
        means = [statistics.geometric_mean(column) for column in zip(*ratios, strict=True)]
        cells = [f" | {mean:.2f} (at most {target})" for mean, target in zip(means, targets, strict=True)]
        print(f"| Geometric mean | | {' | '.join(cells)} |")
        has_missed |= any(mean > target for mean, target in zip(means, targets, strict=True))
    return int(has_missed)


if __name__ == "__main__":
    sys.exit(main())
