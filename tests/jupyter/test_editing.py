"""Tab and Shift-Tab."""

from client import PATIENCE

SAXPY = "__global__ void saxpy(float a, float* y) { y[threadIdx.x] *= a; }"
OPEN = "__global__ void k(float* output) {\n  "


def test_completion_knows_which_language_the_cursor_is_in(kernel):
    kernel.run("#define TILE 16")
    for code, matches in (
        (OPEN + "int i = threadIdx.", ["x", "y", "z"]),
        (OPEN + "__syncw", ["__syncwarp"]),
        (OPEN + "atomicA", ["atomicAdd", "atomicAnd"]),
        (OPEN + "outp", ["output"]),
        (OPEN + "int n = TI", ["TILE"]),
        (OPEN + "zer", []),
        ("%%cuda\n__glo", ["__global__"]),
        ("kernel(`__global__ void k() { blockD", ["blockDim"]),
        (OPEN + "}\nlet x = zeros_", ["zeros_like"]),
        ('kernels("a.cu", #{de', ["debug", "define"]),
        ("launch(k, 1, [2, 3], [x], #{smem: 4, ch", ["check"]),
        ("assert_close(a, b, #{rt", ["rtol"]),
        ("plot(x, #{log_", ["log_x", "log_y"]),
        ('zeros([2, 3], "bf', ["bf16"]),
        ('ones(2).astype("i1', ["i16"]),
        ('help("coal', ["coalescing"]),
    ):
        assert kernel.client.complete(code, reply=True, timeout=PATIENCE)["content"]["matches"] == matches, code


def test_inspection_describes_kernels_and_cuda_s_names(kernel):
    kernel.run(SAXPY)
    kernel.run("let all = #{first: saxpy};")
    for code, text in (
        ("saxpy<<<1, 8>>>(2, ", "saxpy(float a, float* y)"),
        ("all.first<<<cdiv(9, 8), [8, 1]>>>(f(1), [2, ", "saxpy(float a, float* y)"),
        ("saxpy<<<1, ", "launch(kernel, grid, block"),
        ("saxpy<<<cdiv(", "cdiv("),
        (OPEN + "__syncthreads", "waits until all threads"),
        (OPEN + "atomicAdd(output, ", "returns the old value"),
        (OPEN + "int i = threadIdx.x", "which thread"),
    ):
        data = kernel.client.inspect(code, reply=True, timeout=PATIENCE)["content"]["data"]
        assert text in data.get("text/plain", ""), code
