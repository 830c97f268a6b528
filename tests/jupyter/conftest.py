"""Registers the binary that RHAI_CUDA_TEST_BINARY names as a kernel, in a scratch Jupyter folder."""

import os
import subprocess

import pytest
from client import Kernel


@pytest.fixture(scope="session")
def binary():
    return os.path.abspath(os.environ.get("RHAI_CUDA_TEST_BINARY", "target/debug/rhai-cuda"))


@pytest.fixture(scope="session", autouse=True)
def installed_kernel(binary, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for variable in ("JUPYTER_DATA_DIR", "JUPYTER_CONFIG_DIR"):
            patch.setenv(variable, str(tmp_path_factory.mktemp("jupyter")))
        subprocess.run([binary, "jupyter", "install"], check=True)
        subprocess.run([binary, "setup"], check=True)
        yield


@pytest.fixture
def kernel(tmp_path):
    started = Kernel(tmp_path)
    yield started
    started.client.stop_channels()
    started.manager.shutdown_kernel(now=True)
