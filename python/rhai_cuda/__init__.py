"""`%load_ext rhai_cuda` gives a Python notebook the cell magics `%%rhai` and `%%cuda`."""

from __future__ import annotations

from typing import Any


def load_ipython_extension(shell: Any) -> None:
    # Only a notebook has IPython and Jupyter's client, so the package does not depend on them.
    from rhai_cuda.magics import Magics

    magics = Magics(shell)
    shell.register_magic_function(magics.rhai, "cell")
    shell.register_magic_function(magics.cuda, "cell")
