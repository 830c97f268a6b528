"""Running our side and timing the peers', the same way for every row."""

import os
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

KERNELS = Path(__file__).resolve().parents[2] / "kernels"
REPEATS = 7
SAMPLE_SECONDS = 0.01

# Gives an entry to a running prompt, and returns when that is done with it.
Prompt = Callable[[str], None]

# The Rhai twin of `per_call`. It is pasted in rather than called, since a closure call would be timed too.
TIMED_LOOP = """{
    let turns = 1;
    let times = [];
    for sample in 0..%(repeats)d + 2 {
        let start = timestamp();
        for turn in 0..turns { %(work)s; }
        times.push(start.elapsed / turns);
        if sample == 1 { turns = max(1, min(2000, to_int(%(seconds)f / times[1]))); }
    }
    times = times.extract(2);
    times.sort();
    times[%(repeats)d / 2]
}"""


def timed_loop(work: str, repeats: int = REPEATS) -> str:
    """A Rhai expression for the median seconds that one turn of `work` takes."""
    return TIMED_LOOP % {"work": work, "repeats": repeats, "seconds": SAMPLE_SECONDS}


def per_call(work: Callable[[], object], wait: Callable[[object], object]) -> float:
    """The median seconds of one call in a loop, which ends by waiting for the last call's result."""

    def sample(turns: int) -> float:
        start = time.perf_counter()
        for _ in range(turns):
            result = work()
        wait(result)
        return (time.perf_counter() - start) / turns

    sample(1)
    turns = max(1, min(2000, int(SAMPLE_SECONDS / sample(1))))
    return statistics.median(sample(turns) for _ in range(REPEATS))


def once(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def spell(seconds: float) -> str:
    scale, unit = next((s, u) for s, u in ((1, "s"), (1e-3, "ms"), (0, "µs")) if seconds >= s)
    return f"{seconds / (scale or 1e-6):.3g} {unit}"


@dataclass
class Row:
    """Our figure against the least of the peers'."""

    HEADER: ClassVar[str] = "| Workload | rhai-cuda | Best peer | Ratio | Target |\n|---|---|---|---|---|"

    name: str
    ours: float
    peers: dict[str, float]
    target: float | None
    least: float = 0.0
    show: Callable[[float], str] = spell

    @property
    def ratio(self) -> float:
        return self.ours / min(self.peers.values())

    @property
    def holds(self) -> bool:
        return self.target is None or self.least <= self.ratio <= self.target

    def __str__(self) -> str:
        peer, best = min(self.peers.items(), key=lambda entry: entry[1])
        most = "" if self.target is None else f"{self.target:g}"
        target = f"{self.least:g} to {most}" if self.least else most
        cells = [self.name, self.show(self.ours), f"{peer} {self.show(best)}", f"{self.ratio:.3g}", target]
        return f"| {' | '.join(cells)}{'' if self.holds else ' MISSED'} |"


@dataclass
class Product:
    """Our binary, with default settings, on GPU 0."""

    binary: Path
    only: str

    def wants(self, name: str) -> bool:
        return re.search(self.only, name) is not None

    def command(self, *arguments: str) -> list[str]:
        return [str(self.binary), "--device", "gpu", *arguments]

    def run(self, script: str, under: Sequence[str] = ()) -> str:
        with tempfile.NamedTemporaryFile("w", suffix=".rhai") as file:
            file.write(script)
            file.flush()
            done = subprocess.run([*under, *self.command(file.name)], capture_output=True, text=True, check=False)
        if done.returncode:
            raise RuntimeError(f"the script failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
        return done.stdout

    def at_the_prompt(self, entries: str) -> str:
        return subprocess.check_output(self.command("repl"), input=entries, text=True)

    @contextmanager
    def prompt(self) -> Iterator[Prompt]:
        with subprocess.Popen(self.command("repl"), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as repl:

            def enter(entry: str) -> None:
                assert repl.stdin and repl.stdout
                print(f'{entry}\nprint("entered");', file=repl.stdin, flush=True)
                assert "entered\n" in repl.stdout

            yield enter
        if repl.returncode:
            raise RuntimeError("an entry failed")

    def numbers(self, script: str, under: Sequence[str] = ()) -> list[float]:
        return numbers_in(self.run(script, under))


def numbers_in(output: str) -> list[float]:
    """The numbers that stand alone on a line."""
    return [float(line) for line in output.splitlines() if re.fullmatch(r"[-+.\de]+", line)]


def unique() -> int:
    """A number that no cache has seen."""
    return int.from_bytes(os.urandom(3))
