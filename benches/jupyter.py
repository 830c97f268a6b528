"""Times a trivial cell's round trip in our Jupyter kernel and in ipykernel, turn by turn.

Usage: python benches/jupyter.py   (after `rhai-cuda jupyter install`; needs jupyter_client and ipykernel)

Exits with 1 if ours takes more than half of ipykernel's time.
"""

import statistics
import sys
import time

from jupyter_client.blocking.client import BlockingKernelClient
from jupyter_client.manager import start_new_kernel

KERNELS = ("rhai-cuda", "python3")
WARM_UP = 50
SAMPLES = 500
TARGET = 0.5


def round_trip(client: BlockingKernelClient) -> float:
    """Seconds from sending `1 + 1` to having its value, its reply and the idle status."""
    start = time.perf_counter()
    request = client.execute("1 + 1")
    value = None
    while True:
        message = client.iopub_channel.get_msg(timeout=30)
        content = message["content"] if message["parent_header"].get("msg_id") == request else {}
        value = content.get("data", {}).get("text/plain", value)
        if content.get("execution_state") == "idle":
            break
    while client.shell_channel.get_msg(timeout=30)["parent_header"]["msg_id"] != request:
        pass
    seconds = time.perf_counter() - start
    if value != "2":
        raise RuntimeError(f"1 + 1 gave {value}")
    return seconds


def main() -> int:
    kernels = [start_new_kernel(kernel_name=name) for name in KERNELS]
    try:
        turns = [[round_trip(client) for _, client in kernels] for _ in range(WARM_UP + SAMPLES)]
    finally:
        for manager, client in kernels:
            client.stop_channels()
            manager.shutdown_kernel()
    ours, theirs = (statistics.median(times) for times in zip(*turns[WARM_UP:], strict=True))
    print(f"rhai-cuda {ours * 1e3:.2f} ms, ipykernel {theirs * 1e3:.2f} ms: {ours / theirs:.2f}x (target {TARGET}x)")
    return int(ours / theirs > TARGET)


if __name__ == "__main__":
    sys.exit(main())
