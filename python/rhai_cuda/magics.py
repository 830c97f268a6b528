"""Passes cells to the rhai-cuda kernel, and shows what it answers."""

from __future__ import annotations

import atexit
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from queue import Empty
from typing import Any

from IPython.display import publish_display_data
from jupyter_client.manager import start_new_kernel

POLL_SECONDS = 0.05

Message = dict[str, Any]


class CellError(Exception):
    """The kernel's report, which IPython shows in place of a Python traceback."""

    def _render_traceback_(self) -> list[str]:
        return str(self).splitlines()


@contextmanager
def on_interrupt(handler: Callable[..., Any]) -> Iterator[None]:
    before = signal.signal(signal.SIGINT, handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


class Kernel:
    def __init__(self) -> None:
        self.manager, self.client = start_new_kernel(kernel_name="rhai-cuda")
        self.has_exited = False
        self.is_interrupted = False
        atexit.register(self.close)

    def close(self) -> None:
        atexit.unregister(self.close)
        self.client.stop_channels()
        self.manager.shutdown_kernel(now=True)

    def is_alive(self) -> bool:
        return not self.has_exited and self.manager.is_alive()

    def run(self, code: str, cell_id: str | None, may_ask: bool) -> None:
        self.client.session.metadata = {"cellId": cell_id}
        # The notebook itself drops the cells behind a failed one.
        request = self.client.execute(code, allow_stdin=may_ask, stop_on_error=False)
        # An exception in the middle of a receive could lose a message.
        with on_interrupt(lambda *_: setattr(self, "is_interrupted", True)):
            self.show_output(request)
            reply = self.receive(self.client.get_shell_msg, request)["content"]
        self.is_interrupted = False
        self.has_exited = any(payload["source"] == "ask_exit" for payload in reply.get("payload", []))
        if reply["status"] == "error":
            raise CellError("\n".join(reply["traceback"]))

    def show_output(self, request: str) -> None:
        while True:
            message = self.receive(self.client.get_iopub_msg, request)
            content = message["content"]
            if message["msg_type"] == "stream":
                print(content["text"], end="", file=getattr(sys, content["name"]), flush=True)
            elif message["msg_type"] in ("display_data", "execute_result"):
                publish_display_data(content["data"], content["metadata"])
            elif content.get("execution_state") == "idle":
                return

    def receive(self, get: Callable[..., Message], request: str) -> Message:
        """The next message about `request`. Meanwhile it passes on interrupts, and a program's questions."""
        while True:
            if self.is_interrupted:
                self.is_interrupted = False
                self.manager.interrupt_kernel()
            try:
                message = get(timeout=POLL_SECONDS)
                if message["parent_header"].get("msg_id") == request:
                    return message
            except Empty:
                if not self.manager.is_alive():
                    raise CellError("the rhai-cuda kernel has ended, and its variables are gone") from None
                self.answer_question()

    def answer_question(self) -> None:
        with suppress(Empty):
            question = self.client.get_stdin_msg(timeout=0)
            try:
                with on_interrupt(signal.default_int_handler):
                    line = input(question["content"]["prompt"])
            except (KeyboardInterrupt, EOFError):
                self.manager.interrupt_kernel()
            else:
                self.client.input(line)


class Magics:
    """One kernel serves all cells. It starts with the first, and again after it has ended."""

    def __init__(self, shell: Any) -> None:
        self.shell = shell
        self.kernel: Kernel | None = None

    def rhai(self, line: str, cell: str) -> None:
        """Runs the cell in rhai-cuda: Rhai, CUDA C++ or a command such as `:vars`."""
        self.run(f"{line}\n{cell}")

    def cuda(self, line: str, cell: str) -> None:
        """Defines the cell's kernels, and runs its `main` if it has one. `-c "FLAGS"` gives nvcc's flags."""
        self.run(f"%%cuda {line}\n{cell}")

    def run(self, code: str) -> None:
        if self.kernel and not self.kernel.is_alive():
            self.kernel.close()
            self.kernel = None
        self.kernel = self.kernel or Kernel()
        request = getattr(self.shell, "parent_header", {})
        metadata = request.get("metadata", {})
        cell_id = metadata.get("cellId") or metadata.get("colab", {}).get("cell_id")
        self.kernel.run(code, cell_id, may_ask=request.get("content", {}).get("allow_stdin", True))
