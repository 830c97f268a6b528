"""The launches of kernels.cu and kernels.cl, and how the emulator's are timed."""

import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

HERE = Path(__file__).resolve().parent
REPEATS = 9
# Seconds of launches before those that count. A short burst may find its threads all on one core.
WARM_UP = 0.4
MI = 1 << 20

Array = NDArray[Any]
Shape = tuple[int, int]


@dataclass(frozen=True)
class Workload:
    """A kernel that takes `a` and `b`, which are uniform in [0, 1), a zeroed `c`, and `n`."""

    title: str
    kernel: str
    n: int
    threads: Shape
    block: Shape
    inputs: int
    outputs: int
    input_type: str = "f32"
    output_type: str = "f32"
    # The emulator's grid and block, where they differ from PoCL's.
    cuda_shape: tuple[Shape, Shape] | None = None

    def arrays(self) -> tuple[Array, Array, Array]:
        types = {"f16": np.float16, "f32": np.float32, "f64": np.float64, "i32": np.int32}
        a, b = np.random.default_rng(17).random((2, self.inputs), np.float32).astype(types[self.input_type])
        c: Array = np.zeros(self.outputs, types[self.output_type])
        return np.sort(a) if self.kernel == "binary_search" else a, b, c


def line(title: str, kernel: str, n: int, outputs: int | None = None, types: str = "f32 f32") -> Workload:
    input_type, output_type = types.split()
    return Workload(title, kernel, n, (n, 1), (256, 1), n, outputs or n, input_type, output_type)


def square(title: str, kernel: str, n: int, output_type: str = "f32") -> Workload:
    return Workload(title, kernel, n, (n, n), (16, 16), n * n, n * n, "f32", output_type)


MAIN = [
    line("Add, 8Mi", "add", 8 * MI),
    square("Four-neighbour stencil, 2048²", "stencil", 2048),
    square("Naive matmul, 384²", "naive_matmul", 384),
    square("Tiled matmul, 384²", "tiled_matmul", 384),
    line("Tree reduction in shared memory, 4Mi", "tree_sum", 4 * MI, 4 * MI // 256),
    square("Mandelbrot, 1024²", "mandelbrot", 1024, "i32"),
]

OTHERS = [
    line("Collatz steps, 256Ki", "collatz", MI // 4, types="f32 i32"),
    line("Binary search, 512Ki", "binary_search", MI // 2, types="f32 i32"),
    line("Histogram by global atomics, 4Mi", "histogram", 4 * MI, 256, "f32 i32"),
    Workload(
        "Histogram by shared atomics, 4Mi",
        "shared_histogram",
        4 * MI,
        (1 << 16, 1),
        (256, 1),
        4 * MI,
        256,
        "f32",
        "i32",
    ),
    line("Warp sums by shuffles, 4Mi", "warp_sum", 4 * MI, 4 * MI // 32),
    line("Scan in shared memory, 2Mi", "scan", 2 * MI),
    square("Transpose by tiles, 2048²", "transpose", 2048),
    line("Gravity in f64, 4Ki bodies", "gravity", 4096, types="f64 f64"),
    line("Sigmoid, 4Mi", "sigmoid", 4 * MI),
    line("Axpy in f16, 4Mi", "half_axpy", 4 * MI, types="f16 f16"),
    Workload(
        "Matmul by wmma, 384²",
        "tensor_matmul",
        384,
        (384, 384),
        (16, 16),
        384**2,
        384**2,
        "f16",
        "f32",
        ((6, 12), (128, 2)),
    ),
    line("Eight calls, 2Mi", "calls", 2 * MI),
    line("Axpy in place, 8Mi", "in_place", 8 * MI),
]


def time_emulator(binary: Path, work: Workload, checked: bool, cores: int | None = None) -> tuple[float, Array]:
    """The median seconds from a launch to the end of the wait for it, and `c` after the first launch."""
    even = (work.threads[0] // work.block[0], work.threads[1] // work.block[1])
    grid, block = work.cuda_shape or (even, work.block)
    script = f"""
        let k = kernel("{HERE / "kernels.cu"}", "{work.kernel}");
        let a = load("a.npy");
        let b = load("b.npy");
        let c = load("c.npy");
        let timed = || {{
            let start = timestamp();
            launch(k, {list(grid)}, {list(block)}, [a, b, c, {work.n}], #{{check: {str(checked).lower()}}});
            synchronize();
            start.elapsed
        }};
        timed.call();
        save("c.npy", c);
        let warm = 0.0;
        while warm < {WARM_UP} {{ warm += timed.call(); }}
        let times = [];
        for turn in 0..{REPEATS} {{ times.push(timed.call()); }}
        times.sort();
        print(times[{REPEATS // 2}]);
    """
    environment = os.environ | ({"RHAI_CUDA_CORES": str(cores)} if cores else {})
    with tempfile.TemporaryDirectory() as folder:
        for name, array in zip("abc", work.arrays(), strict=True):
            np.save(Path(folder, f"{name}.npy"), array)
        command = [str(binary), "--device", "emulator", "-e", script]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            sys.exit(f"the emulator failed on {work.kernel}:\n{done.stderr}")
        return float(done.stdout), np.load(Path(folder, "c.npy"))
