"""JupyterLab in headless Chromium. With SCREENSHOT set to a path, the finished notebook's picture is saved there."""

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


@pytest.fixture
def lab(tmp_path):
    """The address of a notebook that holds CELLS."""
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code) for code in CELLS])
    notebook.metadata.kernelspec = {"name": "rhai-cuda", "display_name": "Rhai CUDA", "language": "rhai"}
    nbformat.write(notebook, tmp_path / "wave.ipynb")
    settings = Path(os.environ["JUPYTER_CONFIG_DIR"], "lab/user-settings/@jupyterlab/apputils-extension")
    settings.mkdir(parents=True)
    (settings / "notification.jupyterlab-settings").write_text(json.dumps(QUIET_SETTINGS))
    token = secrets.token_hex()
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--LabApp.extension_manager=readonly"]
    environment = os.environ | {"JUPYTER_TOKEN": token, "JUPYTER_RUNTIME_DIR": str(tmp_path / "runtime")}
    with subprocess.Popen([sys.executable, "-m", "jupyterlab", *options], cwd=tmp_path, env=environment) as server:
        try:
            # The server writes this page once it has settled on a port.
            while not (tmp_path / f"runtime/jpserver-{server.pid}-open.html").exists():
                assert server.poll() is None
                time.sleep(0.2)
            address = json.loads((tmp_path / f"runtime/jpserver-{server.pid}.json").read_text())["url"]
            yield f"{address}doc/tree/wave.ipynb?token={token}"
        finally:
            server.terminate()


def test_a_cuda_cell_a_launch_a_plot_and_an_interrupt(lab):
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
        page = playwright.chromium.launch(executable_path=chromium).new_page(viewport={"width": 1000, "height": 1450})
        page.set_default_timeout(PATIENCE_MS)
        page.goto(lab)
        # A cell that runs before there is a kernel is dropped. The toolbar says "idle" even then; this does not.
        page.get_by_role("button", name="Rhai CUDA | Idle").wait_for()

        def run(index):
            cell = page.locator(".jp-Notebook .jp-CodeCell").nth(index)
            cell.locator(".cm-content").click()
            page.get_by_role("button", name="Run this cell and advance").click()
            return cell.locator(".jp-OutputArea")

        expect(run(0)).to_contain_text("wave(float* y, int n)")
        expect(run(1).locator("img")).to_be_visible()
        spinning = run(2)
        expect(spinning).to_contain_text("spinning")
        page.wait_for_timeout(1000)
        page.get_by_role("button", name="Interrupt the kernel").click()
        expect(spinning).to_contain_text("error: interrupted")
        expect(run(3).locator("table")).to_contain_text("0.9899")
        if path := os.environ.get("SCREENSHOT"):
            page.screenshot(path=path)
