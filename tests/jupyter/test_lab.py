"""JupyterLab in headless Chromium. With SCREENSHOT set to a path, the first notebook's picture is saved there."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from pathlib import Path

import nbformat
import pytest
from playwright.sync_api import expect, sync_playwright

PATIENCE_MS = 120_000
KERNELS = """__global__ void wave(float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = expf(-i / 150.0f) * cosf(i / 12.0f);
}
__global__ void spin(volatile int* flag) { while (!*flag) {} }"""
CELLS = [
    KERNELS,
    "let y = empty(500);\nwave<<<cdiv(500, 128), 128>>>(y, 500);\nplot(y)",
    'print("spinning");\nspin<<<1, 1>>>(zeros(1, "i32"))',
    "y[0..6]",
]
QUIET_SETTINGS = {"fetchNews": "false", "checkForUpdates": False}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """JupyterLab's folder, address and token."""
    folder = tmp_path_factory.mktemp("lab")
    settings = Path(os.environ["JUPYTER_CONFIG_DIR"], "lab/user-settings/@jupyterlab/apputils-extension")
    settings.mkdir(parents=True)
    (settings / "notification.jupyterlab-settings").write_text(json.dumps(QUIET_SETTINGS))
    token = secrets.token_hex()
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--LabApp.extension_manager=readonly"]
    environment = os.environ | {"JUPYTER_TOKEN": token, "JUPYTER_RUNTIME_DIR": str(folder / "runtime")}
    with subprocess.Popen([sys.executable, "-m", "jupyterlab", *options], cwd=folder, env=environment) as server:
        try:
            # The server writes this page once it has settled on a port.
            while not (folder / f"runtime/jpserver-{server.pid}-open.html").exists():
                assert server.poll() is None
                time.sleep(0.2)
            yield folder, json.loads((folder / f"runtime/jpserver-{server.pid}.json").read_text())["url"], token
        finally:
            server.terminate()


class Notebook:
    def __init__(self, page, lab):
        self.page, (self.folder, self.address, self.token) = page, lab

    def open(self, name, cells):
        notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code) for code in cells])
        notebook.metadata.kernelspec = {"name": "rhai-cuda", "display_name": "Rhai CUDA", "language": "rhai"}
        nbformat.write(notebook, self.folder / name)
        self.page.goto(f"{self.address}doc/tree/{name}?token={self.token}")
        # A cell that runs before there is a kernel is dropped. The toolbar says "idle" even then; this does not.
        self.page.get_by_role("button", name="Rhai CUDA | Idle").wait_for()

    def cell(self, index):
        return self.page.locator(".jp-Notebook:visible .jp-CodeCell").nth(index)

    def type(self, index, code):
        self.cell(index).locator(".cm-content").fill(code)

    def run(self, index):
        self.cell(index).locator(".cm-content").click()
        self.page.get_by_role("button", name="Run this cell and advance").click()
        return self.cell(index).locator(".jp-OutputArea")

    def interrupt(self):
        self.page.get_by_role("button", name="Interrupt the kernel").click()


@pytest.fixture
def notebook(lab):
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
        page = playwright.chromium.launch(executable_path=chromium).new_page(viewport={"width": 1000, "height": 1450})
        page.set_default_timeout(PATIENCE_MS)
        yield Notebook(page, lab)


def test_a_cuda_cell_a_launch_a_plot_and_an_interrupt(notebook):
    notebook.open("wave.ipynb", CELLS)
    expect(notebook.run(0)).to_contain_text("wave(float* y, int n)")
    expect(notebook.run(1).locator("img")).to_be_visible()
    spinning = notebook.run(2)
    expect(spinning).to_contain_text("spinning")
    notebook.page.wait_for_timeout(1000)
    notebook.interrupt()
    expect(spinning).to_contain_text("error: interrupted")
    expect(notebook.run(3).locator("table")).to_contain_text("0.9899")
    if path := os.environ.get("SCREENSHOT"):
        notebook.page.screenshot(path=path)


def test_editing_cuda_with_colours_completion_and_help(notebook):
    kernel = "__global__ void k(int* x) {\n#ifdef ON\n*x = 11;\n#else\n*x = 22;\n#endif\n}"
    launch = 'let m = #{name: "add"};\nlet x = zeros(1, "i32"); k<<<1, 1>>>(x); x[0]'
    notebook.open("editing.ipynb", ["#define ON", kernel, launch, ""])
    expect(notebook.run(0)).to_contain_text("kept ON")
    expect(notebook.run(1)).to_contain_text("k(int* x)")
    expect(notebook.run(2)).to_contain_text("11")
    notebook.type(0, "// #define ON")
    expect(notebook.run(0)).to_contain_text("k will be compiled again")
    expect(notebook.run(2)).to_contain_text("22")

    def colour(cell, text):
        token = notebook.cell(cell).locator(".cm-line").get_by_text(text).last
        return token.evaluate("token => getComputedStyle(token).color")

    plain, string = colour(2, "zeros"), colour(2, '"add"')
    assert string != plain and {colour(1, "__global__"), colour(1, "void")}.isdisjoint({plain, string})

    notebook.type(3, "k<<<1, 8>>>(")
    notebook.page.keyboard.press("Shift+Tab")
    expect(notebook.page.locator(".jp-Tooltip")).to_contain_text("k(int* x)")
    notebook.page.keyboard.press("Escape")
    notebook.type(3, "__global__ void j() { __sync")
    notebook.page.keyboard.press("Tab")
    expect(notebook.page.locator(".jp-Completer:visible")).to_contain_text("__syncwarp")
    for code, offered in (
        ("__global__ void j() { threadIdx.", ["x", "y", "z"]),
        ("plot(x, #{log_", ["log_x", "log_y"]),
        ('zeros(1, "u', ["u8", "u16"]),
    ):
        notebook.page.keyboard.press("Escape")
        notebook.type(3, code)
        notebook.page.keyboard.press("Tab")
        for name in offered:
            expect(notebook.page.locator(f'.jp-Completer:visible [data-value="{name}"]')).to_be_visible()
        expect(notebook.page.locator('.jp-Completer:visible [data-value="zeros"]')).to_have_count(0)


def test_help_knows_cuda_and_opens_with_a_short_page(notebook):
    words = {"__syncthreads": "waits until all", "race": "race", "coalescing": "sector", "cudaMalloc": "bytes"}
    notebook.open("help.ipynb", [f'help("{word}")' for word in words] + ["help()"])
    for index, text in enumerate(words.values()):
        output = notebook.run(index)
        expect(output).to_contain_text(text)
        expect(output).not_to_contain_text("error:")
    overview = notebook.run(len(words))
    expect(overview).to_contain_text("Explaining")
    assert len(overview.inner_text().splitlines()) < 40


def test_a_trace_shows_tables_and_pictures(notebook):
    kernel = "__global__ void k(float* y, float* x) {\nif (threadIdx.x % 2)\ny[threadIdx.x] = x[2 * threadIdx.x];\n}"
    work = 'let t = trace(|| k<<<1, 32>>>(zeros(32), ones(64)));\nt.why("y", 3)'
    notebook.open("trace.ipynb", [kernel, work, "t.steps(0, 3)", "plot(t.accesses())", "plot(t.branches)"])
    expect(notebook.run(0)).to_contain_text("k(float* y")
    expect(notebook.run(1)).to_contain_text("from x[6] (line 3)")
    expect(notebook.run(2).locator("table")).to_contain_text("y[3] = 1.0")
    for index in (3, 4):
        expect(notebook.run(index).locator("img")).to_be_visible()


def test_a_stopped_tuning_skips_the_queue_and_exit_ends_the_kernel(notebook):
    tuning = 'tune(#{n: 0..10000}, |c| { if c.n == 0 { eprint("trying") } sleep(0.05) });'
    notebook.open("stop.ipynb", [tuning, "let ran = true;", 'is_def_var("ran")', "exit()"])
    output = notebook.run(0)
    notebook.page.get_by_role("button", name="Run this cell and advance").click()
    expect(output).to_contain_text("trying")
    notebook.interrupt()
    expect(notebook.cell(1).locator(".jp-InputPrompt")).to_have_text("[ ]:")
    expect(notebook.run(2)).to_contain_text("false")
    expect(notebook.run(3)).to_contain_text("the kernel has ended")


def test_a_cell_behind_an_error_gets_no_number(notebook):
    notebook.open("error.ipynb", ["sleep(2); nope", "1"])
    output = notebook.run(0)
    notebook.page.get_by_role("button", name="Run this cell and advance").click()
    expect(output).to_contain_text("error:")
    expect(notebook.cell(1).locator(".jp-InputPrompt")).to_have_text("[ ]:")


def test_tables_keep_their_text_on_the_page_and_in_the_export(notebook):
    notebook.open("tables.ipynb", ['[#{price: "$5 and $6", lines: "one\\ntwo"}]', "arange(6).reshape([2, 3])"])
    table = notebook.run(0).locator("table")
    expect(table).to_contain_text("$5 and $6")
    expect(notebook.run(1)).to_contain_text("i32")
    notebook.page.wait_for_timeout(1000)
    assert "one\ntwo" in table.inner_text() and table.locator("mjx-container").count() == 0
    notebook.page.keyboard.press("Control+s")
    while "i32" not in (notebook.folder / "tables.ipynb").read_text():
        notebook.page.wait_for_timeout(100)
    address = f"{notebook.address}nbconvert/html/tables.ipynb?sanitize_html=true&token={notebook.token}"
    export = notebook.page.request.get(address).text()
    assert "<td><b>price</b></td>" in export and "&lt;t" not in export and "&lt;caption" not in export


def test_an_endless_printf_is_capped_and_stops_and_the_queue_gets_no_numbers(notebook):
    flood = '__global__ void say() { printf("%d: a line of some length\\n", threadIdx.x); }'
    notebook.open("flood.ipynb", [flood, "loop { say<<<4, 256>>>(); synchronize(); }", "1"])
    expect(notebook.run(0)).to_contain_text("say()")
    output = notebook.run(1)
    notebook.page.get_by_role("button", name="Run this cell and advance").click()
    expect(output.locator(".jp-OutputArea-child").last).to_contain_text("drops the rest")
    notebook.interrupt()
    expect(output.locator(".jp-OutputArea-child").last).to_contain_text("error: interrupted")
    notebook.cell(1).locator(".jp-OutputCollapser").click()
    expect(notebook.cell(2).locator(".jp-InputPrompt")).to_have_text("[ ]:")
