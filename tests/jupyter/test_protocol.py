"""Jupyter's own conformance tests, and the tutorial."""

from pathlib import Path

import jupyter_kernel_test
import nbclient
import nbformat

TUTORIAL = Path(__file__).parents[2] / "examples/tutorial.ipynb"


class TestConformance(jupyter_kernel_test.KernelTests):
    kernel_name = "rhai-cuda"
    language_name = "rhai"
    file_extension = ".rhai"
    code_hello_world = 'print("hello, world")'
    code_stderr = 'eprint("oops")'
    code_generate_error = 'throw "oops"'
    code_inspect_sample = "zeros"
    completion_samples = ({"text": "gpu_ad", "matches": {"gpu_add"}},)
    complete_code_samples = ("1", "fn f() { }", "__global__ void k() { }", ":vars")
    incomplete_code_samples = ("fn f() {", "[1,", "1 +", "`text", "__global__ void k()", "%%cuda")
    invalid_code_samples = ("let = 1", "1)")
    code_execute_result = ({"code": "1 + 2", "result": "3"}, {"code": "gpu([1])", "result": "[1]  i32[1]"})
    code_display_data = ({"code": "print(imshow(eye(2)))", "mime": "image/png"},)


def test_the_tutorial_runs():
    notebook = nbformat.read(TUTORIAL, as_version=4)
    nbclient.NotebookClient(notebook, timeout=300).execute()
    nbformat.validate(notebook)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    printed = "".join(output.get("text", "") for output in outputs)
    assert "x[1000], but x has 1000 elements" in printed
    assert "mended" in printed
    assert "squares" in printed and "6 squared is 36" in printed
    forms = {form for output in outputs for form in output.get("data", {})}
    assert {"text/html", "image/png"} <= forms
