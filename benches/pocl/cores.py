"""Times the emulator's matmuls at 1024², with checks, on one core and on several.

    python3 benches/pocl/cores.py target/release/rhai-cuda 16

Exits with status 1 if the results differ, or the speed-up is below five eighths of the cores.
"""

import argparse
import sys
from pathlib import Path

from launches import square, time_emulator


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", type=Path, help="a release build of rhai-cuda")
    parser.add_argument("cores", type=int)
    arguments = parser.parse_args()
    print(f"| Kernel | 1 core | {arguments.cores} cores | Speed-up |\n|---|---|---|---|")
    has_missed = False
    for work in [
        square("Naive matmul, 1024²", "naive_matmul", 1024),
        square("Tiled matmul, 1024²", "tiled_matmul", 1024),
    ]:
        (alone, expected), (together, result) = (
            time_emulator(arguments.binary.resolve(), work, True, cores) for cores in (1, arguments.cores)
        )
        if result.tobytes() != expected.tobytes():
            sys.exit(f"the results of {work.kernel} depend on the cores")
        print(f"| {work.title} | {alone * 1e3:.0f} ms | {together * 1e3:.1f} ms | {alone / together:.1f} |", flush=True)
        has_missed |= alone / together < arguments.cores * 5 / 8
    return int(has_missed)


if __name__ == "__main__":
    sys.exit(main())
