"""Whole programs, against `nvcc program.cu && ./a.out`. Each time is that of the whole command."""

import statistics
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from harness import REPEATS, Product, Row, once, unique

# `addend` is in the kernel, and `label` in the host code.
SMALL = """#include <cstdio>

__global__ void add(float* x, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;%(comments)s
    if (i < n) x[i] += %(addend)d;
}

int main() {
    const int n = 1000;
    float h[n], *d;
    for (int i = 0; i < n; i++) h[i] = i;
    cudaMalloc(&d, sizeof h);
    cudaMemcpy(d, h, sizeof h, cudaMemcpyHostToDevice);
    add<<<(n + 255) / 256, 256>>>(d, n);
    cudaMemcpy(h, d, sizeof h, cudaMemcpyDeviceToHost);
    printf("%(label)d: %%.0f\\n", h[n - 1]);
    cudaFree(d);
}
"""

LAUNCHES = """#include <cstdio>

__global__ void add(int* x) { x[threadIdx.x] += threadIdx.x; }

int main() {
    int h[256] = {}, *d;
    cudaMalloc(&d, sizeof h);
    for (int i = 0; i < 10000; i++) {
        cudaMemcpy(d, h, sizeof h, cudaMemcpyHostToDevice);
        add<<<1, 256>>>(d);
        cudaMemcpy(h, d, sizeof h, cudaMemcpyDeviceToHost);
    }
    printf("%d\\n", h[255]);
}
"""

COPIES = """#include <cstdio>
#include <cstdlib>
#include <cstring>

__global__ void add(int* x) { x[blockIdx.x * blockDim.x + threadIdx.x] += 1; }

int main() {
    const size_t bytes = 512 << 20, n = bytes / sizeof(int);
    int *h = (int*)malloc(bytes), *d;
    memset(h, 1, bytes);
    cudaMalloc(&d, bytes);
    cudaMemcpy(d, h, bytes, cudaMemcpyHostToDevice);
    add<<<n / 256, 256>>>(d);
    cudaMemcpy(h, d, bytes, cudaMemcpyDeviceToHost);
    printf("%d %d\\n", h[0], h[n - 1]);
}
"""


def small(label: int, addend: int, more_lines: int = 0) -> str:
    return SMALL % {"label": label, "addend": addend, "comments": "\n    // Edited." * more_lines}


def compare(
    product: Product, name: str, source: Callable[[int], str], *, rebuilds: bool, target: float, repeats: int = REPEATS
) -> Row:
    """Both sides run `source(turn)` in turns, and must print the same. The first turn only warms up."""
    query = ["nvidia-smi", "--id=0", "--query-gpu=compute_cap", "--format=csv,noheader"]
    architecture = subprocess.check_output(query, text=True).strip().replace(".", "")
    build = ["nvcc", f"-arch=sm_{architecture}", "program.cu"]
    with tempfile.TemporaryDirectory() as folder:
        outputs: list[bytes] = []

        def seconds(command: list[str]) -> float:
            return once(lambda: outputs.append(subprocess.check_output(command, cwd=folder)))

        ours, theirs = [], []
        for turn in range(repeats + 1):
            Path(folder, "program.cu").write_text(source(turn))
            theirs.append((seconds(build) if rebuilds or turn == 0 else 0) + seconds(["./a.out"]))
            ours.append(seconds(product.command("program.cu")))
            if outputs[-1] != outputs[-2]:
                raise RuntimeError(f"{name}: we printed {outputs[-1]!r}, and nvcc's program {outputs[-2]!r}")
    peer = "nvcc && ./a.out" if rebuilds else "./a.out"
    return Row(name, statistics.median(ours[1:]), {peer: statistics.median(theirs[1:])}, target)


def rows(product: Product) -> Iterator[Row]:
    label = unique()
    workloads: list[tuple[str, Callable[[int], str], bool, float]] = [
        ("A new small program", lambda _: small(unique(), unique()), True, 0.6),
        ("After an edit inside its kernel", lambda turn: small(label, unique(), turn), True, 0.35),
        ("Unchanged", lambda _: small(label, 1), False, 1),
        ("10,000 small launches with copies, built", lambda _: LAUNCHES, False, 1.5),
        ("1 GiB of copies, built", lambda _: COPIES, False, 1.5),
    ]
    for name, source, rebuilds, target in workloads:
        if product.wants(name):
            yield compare(product, name, source, rebuilds=rebuilds, target=target)
