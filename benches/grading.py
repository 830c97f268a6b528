"""Times the grading of 200 submissions on the emulator, with one task and with several.

    python3 benches/grading.py target/release/rhai-cuda 16

The submissions are the lone kernels of kernels/submissions in turn, each made different so that none comes from the
compiler's cache. One in twelve hangs until the time limit, so the result depends much on that.
Exits with status 1 if the verdicts differ, or the speed-up is below five eighths of the tasks.
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PROJECT = Path(__file__).resolve().parent.parent
ASSIGNMENT = f"""import "{PROJECT}/scripts/assignments/square" as square;
export let assignment = square::assignment;
"""


def hand_in(folder: Path, numbers: range, with_hangs: bool) -> None:
    paths = [path for path in sorted(PROJECT.glob("kernels/submissions/*.cu")) if with_hangs or path.stem != "hangs"]
    kernels = [text for text in map(Path.read_text, paths) if "main(" not in text]
    folder.mkdir()
    for number, text in zip(numbers, itertools.cycle(kernels)):
        (folder / f"{number:04}.cu").write_text(f"static_assert({number} >= 0);\n{text}")


def grade(binary: Path, folder: Path, name: str, tasks: int) -> tuple[float, str]:
    """The seconds from start to exit, and the table. Each number of tasks has a cache of its own."""
    options = ["--device=emulator", f"--jobs={tasks}"]
    command = [str(binary), *options, str(PROJECT / "scripts/grade.rhai"), name, "--assignment", "task.rhai"]
    environment = os.environ | {"XDG_CACHE_HOME": str(folder / f"cache-{tasks}")}
    start = time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=environment, check=True, stdout=subprocess.PIPE, text=True)
    return time.perf_counter() - start, done.stdout


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", type=Path, help="a release build of rhai-cuda")
    parser.add_argument("tasks", type=int)
    parser.add_argument("--submissions", type=int, default=200)
    parser.add_argument("--limit", type=float, default=0.5, help="seconds for each trial")
    parser.add_argument("--no-hangs", action="store_true", help="leave out the submission that hangs")
    arguments = parser.parse_args()
    binary, runs = arguments.binary.resolve(), []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "task.rhai").write_text(f"{ASSIGNMENT}assignment.problem.timeout = {arguments.limit};")
        hand_in(folder / "class", range(arguments.submissions), not arguments.no_hangs)
        hand_in(folder / "warm", range(9000, 9002), with_hangs=False)
        for tasks in (arguments.tasks, 1):
            # This compiles the array operations, which any earlier use would have left in the cache.
            grade(binary, folder, "warm", tasks)
            runs.append(grade(binary, folder, "class", tasks))
            print(f"--jobs {tasks}: {runs[-1][0]:.2f} s", file=sys.stderr, flush=True)
    (together, table), (alone, expected) = runs
    if table != expected:
        sys.exit("the verdicts depend on the number of tasks")
    print(f"| Submissions | 1 task | {arguments.tasks} tasks | Speed-up |\n|---|---|---|---|")
    print(f"| {arguments.submissions} | {alone:.1f} s | {together:.2f} s | {alone / together:.1f} |")
    return int(alone / together < arguments.tasks * 5 / 8)


if __name__ == "__main__":
    sys.exit(main())
