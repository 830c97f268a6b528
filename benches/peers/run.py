#!/usr/bin/env python3
"""Times rhai-cuda and its peers side by side on a GPU, and prints the ratios.

Usage: run.py BINARY [GROUP...] [--only TEXT]

It needs CuPy, PyTorch, JAX and pandas; the groups `checks` and `profiler` need compute-sanitizer and ncu.
`programs` and `jobs` need nvcc. `interfaces` and `jobs` need jupyter_client, and the example `run_script` built beside BINARY.
"""

import argparse
import math
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ.setdefault("JAX_ENABLE_X64", "1")

import arrays
import checks
import experiments
import files
import interfaces
import overhead
import programs
import scaling
import whole_jobs
import workloads
from harness import Product, Row

GROUPS: dict[str, Callable[[Product], Iterator[Row]]] = {
    "overhead": overhead.rows,
    "arrays": arrays.headline_rows,
    "checks": checks.rows,
    "tuning": experiments.tuning_rows,
    "profiler": experiments.profiler_rows,
    "programs": programs.rows,
    "wide": arrays.wide_rows,
    "workloads": workloads.rows,
    "files": files.rows,
    "scaling": scaling.rows,
    "interfaces": interfaces.rows,
    "first_runs": whole_jobs.first_run_rows,
    "jobs": whole_jobs.rows,
}


def summarise(rows: list[Row]) -> None:
    """A long group as a whole."""
    small = [row.ratio for row in rows if row.name.endswith(", 1Ki")]
    if small:
        print(f"\nGeometric mean of the {len(small)} 1Ki rows: {math.exp(sum(map(math.log, small)) / len(small)):.2f}")
    print("\nThe ten worst:\n")
    for row in sorted(rows, key=lambda row: -row.ratio)[:10]:
        print(row)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", type=Path)
    parser.add_argument("groups", nargs="*", help=f"any of {', '.join(GROUPS)} (default: all)")
    parser.add_argument("--only", default="", help="a regular expression for the rows' names")
    arguments = parser.parse_args()
    product = Product(arguments.binary.resolve(), arguments.only)
    all_hold = True
    for group in arguments.groups or GROUPS:
        print(f"\n## {group}\n\n{Row.HEADER}")
        rows = []
        try:
            for row in GROUPS[group](product):
                print(row, flush=True)
                rows.append(row)
        except Exception:  # noqa: BLE001 - one group's failure should not cost the others' figures.
            traceback.print_exc()
            all_hold = False
        all_hold &= all(row.holds for row in rows)
        if group in ("wide", "workloads", "jobs"):
            summarise(rows)
    return int(not all_hold)


if __name__ == "__main__":
    sys.exit(main())
