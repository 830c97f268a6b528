"""Times the emulator and Oclgrind on the same kernels, each on one thread with all its checks on.

    python3 benches/oclgrind/compare.py target/release/rhai-cuda

Exits with status 1 if a ratio misses its target.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
TARGET = 0.01
REPEATS = 7


@dataclass(frozen=True)
class Workload:
    """A kernel that takes `a` full of twos, `b` full of threes, an unwritten `c`, and `n`."""

    title: str
    kernel: str
    n: int
    threads: tuple[int, int]
    block: tuple[int, int]
    expected: int

    @property
    def elements(self) -> int:
        return self.threads[0] * self.threads[1]


WORKLOADS = [
    Workload("Vector add, 1Mi floats", "add", 1 << 20, (1 << 20, 1), (256, 1), 5),
    Workload("Matmul with 16x16 tiles, 128x128", "matmul", 128, (128, 128), (16, 16), 6 * 128),
]


def output_of(command: list[str]) -> str:
    done = subprocess.run(command, cwd=HERE, capture_output=True, text=True, check=False)
    if done.returncode != 0 or done.stderr:
        sys.exit(f"{command[0]} complained:\n{done.stderr}")
    return done.stdout


def time_emulator(binary: Path, work: Workload) -> float:
    """The median seconds from a launch to the end of the wait for it, each time into a new array."""
    grid = [threads // block for threads, block in zip(work.threads, work.block, strict=True)]
    script = f"""
        let k = kernel("kernels.cu", "{work.kernel}");
        let a = full({work.elements}, 2.0).compute();
        let b = full({work.elements}, 3.0).compute();
        let times = [];
        for turn in 0..{REPEATS} {{
            let c = empty({work.elements}).compute();
            let start = timestamp();
            launch(k, {grid}, {list(work.block)}, [a, b, c, {work.n}]);
            times.push(start.elapsed);
            assert_eq(c, full({work.elements}, {work.expected}.0));
        }}
        times.sort();
        print(times[{REPEATS // 2}]);
    """
    return float(output_of([str(binary), "--device", "emulator", "-e", script]))


def time_oclgrind(work: Workload) -> float:
    """The seconds of a run, less those of one that compiles and prints as much but runs only two work-groups."""
    size = 4 * work.elements
    lines = [
        "kernels.cl",
        work.kernel,
        f"{work.threads[0]} {work.threads[1]} 1",
        f"{work.block[0]} {work.block[1]} 1",
        f"<size={size} fill=2>",
        f"<size={size} fill=3>",
        f"<size={size} noinit dump>",
        f"<size=4> {work.n}",
    ]
    with tempfile.NamedTemporaryFile("w", suffix=".sim") as simulation:
        print(*lines, sep="\n", file=simulation, flush=True)

        def run(*options: str) -> tuple[float, str]:
            start = time.perf_counter()
            checks = ["--data-races", "--uninitialized", "--num-threads", "1"]
            output = output_of(["oclgrind-kernel", *checks, *options, simulation.name])
            return time.perf_counter() - start, output

        overhead, _ = run("--quick")
        seconds, output = run()
    if output.count(f" = {work.expected}\n") != work.elements:
        sys.exit(f"Oclgrind's result for {work.kernel} is wrong")
    return seconds - overhead


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", type=Path, help="a release build of rhai-cuda")
    binary = parser.parse_args().binary.resolve()
    print(f"{'workload':34}{'emulator':>10}{'Oclgrind':>10}{'ratio':>9}  target {TARGET}")
    ratios = []
    for work in WORKLOADS:
        ours, theirs = time_emulator(binary, work), time_oclgrind(work)
        ratios.append(ours / theirs)
        verdict = "met" if ratios[-1] <= TARGET else "MISSED"
        print(f"{work.title:34}{ours * 1e3:7.1f} ms{theirs:8.1f} s{ratios[-1]:9.4f}  {verdict}", flush=True)
    return int(max(ratios) > TARGET)


if __name__ == "__main__":
    sys.exit(main())
