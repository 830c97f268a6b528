"""A cell runs the code that it shows."""

import pytest

LAUNCH = 'let x = zeros(1, "i32"); k<<<1, 1>>>(x); x[0]'
SCALE = "__global__ void scale(float* x, float by) { x[threadIdx.x] *= by; }"

with_and_without_ids = pytest.mark.parametrize("cell", ["first", None])


def storing(value, before=""):
    return f"{before}\n__global__ void k(int* x) {{ *x = {value}; }}"


def stored(kernel, code, cell):
    kernel.value(code, cell=cell)
    return int(kernel.value(LAUNCH))


@with_and_without_ids
def test_an_edited_cell_replaces_its_macros_and_helpers(kernel, cell):
    for scale in (2, 5):
        assert stored(kernel, storing("SCALE", f"#ifndef SCALE\n#define SCALE {scale}\n#endif"), cell) == scale
    choice = "\n#ifdef FAST\nconst int V = 1;\n#else\nconst int V = 2;\n#endif"
    assert stored(kernel, storing("V", "#define FAST" + choice), cell) == 1
    assert stored(kernel, storing("V", "// #define FAST" + choice), cell) == 2
    assert stored(kernel, storing("f(7)", "__device__ int f(int n) { return n / 2 * 2; }"), cell) == 6
    assert stored(kernel, storing("f(7)", "__device__ int f(float n) { return n / 2 * 2; }"), cell) == 7


@with_and_without_ids
def test_a_kernel_follows_its_helper_s_cell(kernel, cell):
    kernel.value("__device__ int f(int) { return 1; }", cell=cell)
    assert stored(kernel, storing("f(0)"), cell and "second") == 1
    assert stored(kernel, "__device__ int f(int) { return 2; }", cell) == 2
    assert stored(kernel, "__device__ int f(float) { return 3; }", cell) == 3


def test_a_cell_with_the_same_kernel_may_use_another_s_helpers(kernel):
    assert stored(kernel, storing("f()", "__device__ int f() { return 4; }"), "naive") == 4
    assert stored(kernel, storing("2 * f()"), "tuned") == 8


@pytest.mark.parametrize("magic", ["", "%%cuda\n"])
def test_a_launch_after_a_kernel_runs_or_fails(kernel, magic):
    kernel.run("let x = ones(2);")
    assert "suffix" in kernel.error(f"{magic}{SCALE}\nscale<<<1,2>>>(x, 3.0f);")
    assert kernel.value(f"{magic}{SCALE}\nscale<<<1,2>>>(x, 3.0);\nx[1]") == "3.0"


def test_lines_count_from_their_own_cell(kernel):
    kernel.run("#include <cstdio>\n#include <cstdint>\n#include <cuda_fp16.h>")
    kernel.run("__global__ void k(int* x) {\n  x[9] = 1;\n}")
    error = kernel.error(LAUNCH)
    assert "--> cell [2], line 2" in error and "2 |   x[9] = 1;" in error and "launched at cell [3], line 1" in error


@with_and_without_ids
def test_enums_and_namespaces_can_be_edited(kernel, cell):
    for values, number, expected in (("A, B", 10, 11), ("A, C, B", 20, 22)):
        kernel.value(f"enum Op {{ {values} }};\nnamespace n {{ const int V = {number}; }}", cell=cell)
        assert stored(kernel, storing("B + n::V"), cell and "second") == expected


def test_an_earlier_macro_does_not_break_a_parameter(kernel):
    kernel.value("#define N 8\n__global__ void first(int* x) { *x = N; }")
    assert kernel.value("__global__ void second(int N) {}") == "second(int N)"
    assert "M is a macro from cell [3], line 1" in kernel.error("#define M 8\n__global__ void third(int M) {}")
