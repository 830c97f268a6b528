"""Cells with a main, as notebooks for nvcc4jupyter have them."""

import nbclient
import nbformat
from client import PATIENCE

HELLO = r"""#include <stdio.h>
__global__ void hello() { printf("thread %d of %d\n", threadIdx.x, COUNT); }
int main() {
    hello<<<1, COUNT>>>();
    cudaDeviceSynchronize();
}"""
ADDER = r"""#include <iostream>
int main() {
    int a, b;
    printf("first: ");
    scanf("%d", &a);
    std::cin >> b;
    std::cout << "sum " << a + b << std::endl;
}"""


def test_a_notebook_for_nvcc4jupyter_runs_unchanged(tmp_path):
    cells = {
        "# Set up\n!nvcc --version\n!pip install nvcc4jupyter\n%load_ext nvcc4jupyter": "is not needed",
        "!nvidia-smi": "devices()",
        f'%%cuda -c "-DCOUNT=2 -O3 -arch=sm_75 -lm"\n{HELLO}': "thread 0 of 2\nthread 1 of 2\n",
        "hello<<<1, 1>>>()": "thread 0 of 2\n",
        f"%%cuda --profile\n#define COUNT 1\n{HELLO}": "calls",
        f"%%writefile hello.cu\n{HELLO}": "wrote 6 lines to hello.cu",
        "!nvcc -arch=sm_75 -D COUNT=3 hello.cu -o hello\n!./hello": "thread 2 of 3\n",
        "%%shell\nnvprof ./hello": "calls",
        '%%cuda_group_save --name "count.h" --group "shared"\n#define COUNT 4': "count.h",
        f'%%cuda_group_save -n main.cu -g demo\n#include "count.h"\n{HELLO}': "main.cu",
        "%cuda_group_run --group demo": "thread 3 of 4\n",
        f'%%cuda\n#include "count.h"\n{HELLO}': "thread 3 of 4\n",
        "%cuda_group_delete --group demo": "deleted",
    }
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code) for code in cells])
    nbclient.NotebookClient(notebook, kernel_name="rhai-cuda", resources={"metadata": {"path": tmp_path}}).execute()
    for cell, expected in zip(notebook.cells, cells.values(), strict=True):
        shown = "".join(output.get("text") or output["data"]["text/plain"] for output in cell.outputs)
        assert expected in shown, cell.source


def test_a_program_asks_for_its_input(kernel):
    lines = iter(["40", "2"])
    _, outputs = kernel.run(ADDER, allow_stdin=True, stdin_hook=lambda _: kernel.client.input(next(lines)))
    assert "".join(it["text"] for it in outputs["stream"] if it["name"] == "stdout") == "first: sum 42\n"


def test_a_wait_for_input_can_be_interrupted_and_needs_a_client_that_answers(kernel):
    kernel.client.execute(ADDER, allow_stdin=True)
    kernel.client.get_stdin_msg(timeout=PATIENCE)
    kernel.manager.interrupt_kernel()
    assert kernel.reply()["ename"] == "interrupted"
    _, outputs = kernel.run('#include <cstdio>\nint main() { printf("%d", getchar()); }', allow_stdin=False)
    assert outputs["stream"][-1]["text"] == "-1"


def test_a_program_s_fault_names_its_cells_and_fails_the_cell(kernel):
    kernel.run("// The kernel\n__global__ void set(int* x) { x[threadIdx.x] = 1; }")
    reply, outputs = kernel.run("int main() {\n  int* d;\n  cudaMalloc(&d, 8);\n  set<<<1, 3>>>(d);\n}")
    report = "".join(it["text"] for it in outputs["stream"])
    assert "cell [1], line 2" in report and "cell [2], line 4" in report
    assert reply["ename"] == "out_of_bounds"
    assert kernel.value("last_run.arrays.d") == "[1, 1]  i32[2]"
