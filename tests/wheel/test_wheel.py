"""The installed wheel, as `tests/wheel/run` sets it up."""

import shutil
import subprocess
import sys
from pathlib import Path

import nbclient
import nbformat
import pytest
from jupyter_client.manager import start_new_kernel

PATIENCE = 300
TWICE = "__global__ void twice(int* x) { x[threadIdx.x] *= 2; }"
HELLO = r"""#include <stdio.h>
__global__ void hello() { printf("thread %d of %d\n", threadIdx.x, COUNT); }
int main() { hello<<<1, COUNT>>>(); cudaDeviceSynchronize(); }"""


def command(folder, *arguments):
    return subprocess.run(["rhai-cuda", *arguments], cwd=folder, stdout=subprocess.PIPE, text=True, check=True).stdout


def outputs(kernel, folder, *cells):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code) for code in cells])
    options = {"kernel_name": kernel, "timeout": PATIENCE, "allow_errors": True}
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": folder}}, **options).execute()
    return [cell.outputs for cell in notebook.cells]


def text(shown):
    return "".join(it.get("text") or "\n".join(it.get("traceback", [])) or it["data"]["text/plain"] for it in shown)


def test_the_command_is_the_executable_itself_and_needs_no_rust():
    installed = Path(shutil.which("rhai-cuda"))
    assert installed.parent == Path(sys.executable).parent
    assert installed.read_bytes().startswith(b"\x7fELF")
    assert not shutil.which("cargo") and not shutil.which("rustc")


def test_a_script_runs(tmp_path):
    (tmp_path / "twice.cu").write_text(TWICE)
    (tmp_path / "s.rhai").write_text('let x = arange(4); kernel("twice.cu")<<<1, 4>>>(x); print(sum(sort(x + 1)));')
    assert command(tmp_path, "s.rhai") == "16\n"


def test_a_program_runs(tmp_path):
    (tmp_path / "hello.cu").write_text(f"#define COUNT 2\n{HELLO}")
    assert command(tmp_path, "hello.cu") == "thread 0 of 2\nthread 1 of 2\n"


def test_the_kernel_is_registered_and_starts_without_the_environment_on_the_path(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    shown = outputs("rhai-cuda", tmp_path, TWICE, "let x = arange(3); twice<<<1, 3>>>(x); print(x.to_array());")
    assert text(shown[1]) == "[0, 2, 4]\n"


def test_a_python_notebook_passes_cells_to_the_kernel(tmp_path):
    cells = {
        "%load_ext rhai_cuda": "",
        f"%%cuda\n{TWICE}": "twice(int* x)",
        "%%rhai\nlet x = arange(3);\ntwice<<<1, 3>>>(x);\nx": "[0, 2, 4]",
        "%%rhai\ntwice<<<1, 4>>>(x)": "error: twice read x[3], but x has 3 elements",
        "%%rhai\nlet y = 1;\nnothing(y)": "3 | nothing(y)",
        f'%%cuda -c "-DCOUNT=2"\n{HELLO}': "thread 0 of 2\nthread 1 of 2\n",
        "%%rhai\n:vars": "i32[3]",
        "%%rhai\nexit()": "variables are gone",
        "%%rhai\nprint(6 * 7);": "42\n",
        "%%rhai\nimshow(ones([2, 2]))": "",
    }
    shown = outputs("python3", tmp_path, *cells)
    for (code, expected), output in zip(cells.items(), shown, strict=True):
        assert expected in text(output), code
    assert [index for index, output in enumerate(shown) if any(it.output_type == "error" for it in output)] == [3, 4]
    assert "magics.py" not in text(shown[3])
    assert any(form.startswith("image/") for form in shown[-1][0]["data"])


@pytest.fixture
def python(tmp_path):
    manager, client = start_new_kernel(kernel_name="python3", cwd=tmp_path)
    client.execute_interactive("%load_ext rhai_cuda", timeout=PATIENCE)
    yield manager, client
    client.stop_channels()
    manager.shutdown_kernel()


def printed(client, code, **options):
    messages = []
    client.execute_interactive(code, timeout=PATIENCE, output_hook=messages.append, **options)
    return "".join(message["content"].get("text", "") for message in messages)


def test_an_interrupt_stops_the_cell_and_keeps_the_variables(python):
    manager, client = python
    client.execute('%%rhai\nlet kept = 5; print("looping"); loop {}', stop_on_error=False)
    while "looping" not in client.get_iopub_msg(timeout=PATIENCE)["content"].get("text", ""):
        pass
    manager.interrupt_kernel()
    assert "interrupted" in client.get_shell_msg(timeout=PATIENCE)["content"]["evalue"]
    assert printed(client, "%%rhai\nprint(kept);") == "5\n"


def test_a_program_asks_the_notebook_for_its_input(python):
    _, client = python
    code = '%%cuda\n#include <cstdio>\nint main() { int n = 0; scanf("%d", &n); printf("got %d", n); }'
    assert printed(client, code, allow_stdin=True, stdin_hook=lambda _: client.input("41")) == "got 41"
    assert printed(client, code, allow_stdin=False) == "got 0"
