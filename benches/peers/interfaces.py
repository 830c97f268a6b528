"""The same small work through the prompt, Jupyter and a host program, against a script file."""

import code
import contextlib
import io
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import cupy
import torch
from arrays import CHAIN
from harness import Product, Row, numbers_in, once, per_call, timed_loop
from overhead import LAUNCH, LAUNCH_SETUP

WORK = {"launch": LAUNCH, "a + b": "(a + b).compute()", "chain": f"({CHAIN.ours}).compute()", "sum": "sum(a)"}
SCRIPT = LAUNCH_SETUP + "".join(f"\nprint({timed_loop(work)});" for work in WORK.values()) + "\n"
ENTRIES = 20_000


def in_jupyter(product: Product, cell: str) -> str:
    from jupyter_client.manager import run_kernel

    texts: list[str] = []

    def collect(message: dict[str, Any]) -> None:
        texts.append(message["content"].get("text", ""))

    with tempfile.TemporaryDirectory() as folder:
        os.environ["JUPYTER_DATA_DIR"] = folder
        subprocess.run([product.binary, "jupyter", "install"], capture_output=True, check=True)
        with run_kernel(kernel_name="rhai-cuda") as client:
            reply = client.execute_interactive(cell, output_hook=collect, timeout=60)["content"]
    if reply["status"] != "ok":
        raise RuntimeError("the cell failed:\n" + "\n".join(reply["traceback"]))
    return "".join(texts)


def in_a_host(product: Product, script: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "work.rhai")
        path.write_text(script)
        host = product.binary.parent / "examples" / "run_script"
        return subprocess.check_output([host, path], text=True)


def one_entry(product: Product) -> Row:
    """Parsing, running and showing `sum(a)`, beside Python's own prompt."""

    def ours(entries: int) -> float:
        return once(lambda: product.at_the_prompt("let a = ones(1024);\n" + "sum(a)\n" * entries))

    def theirs(array: object) -> float:
        console = code.InteractiveConsole({"a": array})
        with contextlib.redirect_stdout(io.StringIO()):
            return per_call(lambda: console.push("a.sum().item()"), lambda _: None)

    ours(1)
    peers = {"CuPy": theirs(cupy.ones(1024, "float32")), "PyTorch": theirs(torch.ones(1024, device="cuda"))}
    return Row("sum(a) as an entry at the prompt", (ours(ENTRIES + 1) - ours(1)) / ENTRIES, peers, 1.5)


def other_ways(product: Product) -> dict[str, Callable[[str], str]]:
    """Each runs a script and gives what it printed."""
    return {
        "at the prompt": product.at_the_prompt,
        "in Jupyter": partial(in_jupyter, product),
        "in a host": partial(in_a_host, product),
    }


def rows(product: Product) -> Iterator[Row]:
    yield one_entry(product)
    in_a_script = product.numbers(SCRIPT)
    for way, run in other_ways(product).items():
        for name, ours, usual in zip(WORK, numbers_in(run(SCRIPT)), in_a_script, strict=True):
            yield Row(f"{name}, 1Ki, {way}", ours, {"script": usual}, 1.5)
