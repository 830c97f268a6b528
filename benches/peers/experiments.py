"""`tune` against a CuPy loop, and `bench` and `traffic` against Nsight Compute."""

import csv
import itertools
import statistics
from collections.abc import Iterator

import cupy
import numpy
from cupyx.profiler import benchmark
from harness import KERNELS, Product, Row, once, unique

SAXPY = """extern "C" __global__ void saxpy(float* out, const float* x, const float* y, int n) {
    int first = blockIdx.x * BLOCK * EACH + threadIdx.x;
    constexpr int unroll = UNROLL;
    #pragma unroll unroll
    for (int i = 0; i < EACH; i++) {
        int at = first + i * BLOCK;
        if (at < n + SALT * (n < 0)) out[at] = 2 * x[at] + y[at];
    }
}"""
SPACE = {"BLOCK": [64, 128, 256, 512, 1024], "EACH": [1, 2, 4, 8], "UNROLL": [1, 2, 8]}
LENGTH = 1 << 24


def tuning_rows(product: Product) -> Iterator[Row]:
    """Both sides compile, verify and time the same 60 configurations. A salt keeps every cache cold."""
    space = ", ".join(f"{name}: {values}" for name, values in SPACE.items())
    [ours] = product.numbers(f"""
        let n = {LENGTH}; let x = rand(n); let y = rand(n); let out = zeros(n); let want = 2 * x + y;
        assert_close(want, want);
        let start = timestamp();
        let search = tune(#{{{space}, SALT: [{unique()}]}},
            |c| launch(kernel(`{SAXPY}`, #{{define: c}}), cdiv(n, c.BLOCK * c.EACH), c.BLOCK, [out, x, y, n]),
            #{{verify: |c| assert_close(out, want)}});
        print(start.elapsed);
        assert_eq(search.rows.filter(|row| row.status == "ok").len(), 60);""")

    def with_cupy() -> None:
        for block, each, unroll in itertools.product(*SPACE.values()):
            defines = (f"-DBLOCK={block}", f"-DEACH={each}", f"-DUNROLL={unroll}", f"-DSALT={salt}")
            kernel = cupy.RawKernel(SAXPY, "saxpy", options=defines)
            launch = ((-(-LENGTH // (block * each)),), (block,), (out, x, y, numpy.int32(LENGTH)))
            out.fill(0)
            kernel(*launch)
            assert cupy.allclose(out, want)
            benchmark(kernel, launch, n_repeat=20, n_warmup=1)

    x, y = (cupy.random.random(LENGTH, dtype="float32") for _ in range(2))
    out, want, salt = cupy.zeros_like(x), 2 * x + y, unique()
    assert cupy.allclose(want, want)
    yield Row("Tune 60 configurations", ours, {"CuPy loop": once(with_cupy)}, 0.5)


PROFILED_SETUP = f"""
let transposes = kernels("{KERNELS}/transpose.cu"); let products = kernels("{KERNELS}/matmul.cu");
let add = kernel("{KERNELS}/vec_add.cu");
let long = 14 << 20; let x = rand(long); let y = rand(long); let z = zeros(long);
let a = rand([1024, 1024]); let c = zeros([1024, 1024]); let m = rand([8192, 8192]); let t = zeros([8192, 8192]);
"""
TIMED = {
    "vec_add": "launch(add, long / 256, 256, [x, y, z, long])",
    "padded transpose": "launch(transposes.tiled.instance(1), [256, 256], [32, 8], [t, m, 8192])",
    "tiled matmul": "launch(products.tiled, [64, 64], [16, 16], [c, a, a, 1024])",
}
TRANSPOSES = {
    "naive": "transposes.naive",
    "tiled": "transposes.tiled.instance(0)",
    "padded": "transposes.tiled.instance(1)",
}
COUNTERS = {
    "load sectors": ("l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum", 'row.op == "load"', "sectors"),
    "store sectors": ("l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum", 'row.op == "store"', "sectors"),
    "bank conflicts of loads": (
        "l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_ld.sum",
        'row.op == "load"',
        "bank_conflicts",
    ),
}


def profile(product: Product, launches: list[str], metrics: list[str]) -> dict[str, list[float]]:
    """Each metric's value for each launch, unchecked, with the clocks left alone."""
    ncu = ["ncu", "--csv", "--print-units", "base", "--clock-control", "none", "--metrics", ",".join(metrics)]
    ncu += ["--kernel-name", "regex:^(vec_add|tiled|naive)$"]
    script = PROFILED_SETUP + "".join(f"{launch[:-1]}, #{{check: false}});" for launch in launches)
    lines = [line for line in product.run(script, under=ncu).splitlines() if line.startswith('"')]
    table = list(csv.DictReader(lines))
    return {
        metric: [float(row["Metric Value"].replace(",", "")) for row in table if row["Metric Name"] == metric]
        for metric in metrics
    }


def profiler_rows(product: Product) -> Iterator[Row]:
    ours = product.numbers(PROFILED_SETUP + "".join(f"print(bench(|| {launch}).median);" for launch in TIMED.values()))
    [durations] = profile(product, list(TIMED.values()) * 3, ["gpu__time_duration.sum"]).values()
    for index, (name, seconds) in enumerate(zip(TIMED, ours, strict=True)):
        duration = statistics.median(durations[index :: len(TIMED)]) / 1e9
        yield Row(f"bench of {name}", seconds, {"ncu": duration}, 1.05, least=0.95)

    launches = [f"launch({kernel}, [32, 32], [32, 8], [c, a, 1024])" for kernel in TRANSPOSES.values()]
    theirs = profile(product, launches, [metric for metric, _, _ in COUNTERS.values()])
    for index, (name, launch) in enumerate(zip(TRANSPOSES, launches, strict=True)):
        sums = (
            f"rows.filter(|row| {kept}).reduce(|sum, row| sum + row.{column}, 0)"
            for _, kept, column in COUNTERS.values()
        )
        counts = product.numbers(
            f"{PROFILED_SETUP} let rows = traffic(|| {launch});" + "".join(f"print({it});" for it in sums)
        )
        for (counter, (metric, _, _)), count in zip(COUNTERS.items(), counts, strict=True):
            # One is added to both, so that two zeros agree.
            peer = {"ncu": theirs[metric][index] + 1}
            yield Row(f"traffic of {name}: {counter}", count + 1, peer, 1.05, least=0.95, show=lambda n: f"{n - 1:.0f}")
