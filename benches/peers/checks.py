"""What checked launches and recovery cost."""

import signal
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from harness import KERNELS, REPEATS, Product, Row, timed_loop

SETUP = f"""
let n = 2048;
let long = 1 << 24;
let a = rand([n, n]); let b = rand([n, n]); let c = zeros([n, n]);
let x = rand(long); let y = rand(long); let z = zeros(long);
let add = kernel("{KERNELS}/vec_add.cu");
let stencil = kernel("{KERNELS}/stencil.cu");
let products = kernels("{KERNELS}/matmul.cu");
"""

# A name, the arguments of `launch`, a check of the result, and the most that guards may cost.
LAUNCHES = [
    ("add", "add, long / 256, 256, [x, y, z, long]", "assert_eq(z, x + y)", 1.2),
    ("stencil", "stencil, [128, 512], [32, 8], [z, x, 4096]", "assert_close(z[4097], (x[1] + x[4096] + x[4098] + x[8193]) / 4)", 1.2),
    ("tiled matmul", "products.tiled, [n / 16, n / 16], [16, 16], [c, a, b, n]", "assert_close(c[0], sum(a[0] * b.T, 1))", 1.3),
]  # fmt: skip

# A first launch is timed once in each of this many.
PROCESSES = 3

TUNED_SETUP = f"""
fn tuned(name) {{ kernel("{Path(__file__).resolve().parents[1]}/kernels/" + name + ".cu") }}
fn assert_near(got, want) {{ assert(max(abs(got.astype("f32") - want)) <= 0.005 * max(abs(want))); }}
let m = 4000; let n = 4096;
"""

# A name, the set-up, the arguments of `launch` and its options, and a check of the result. Each result is `c`.
TUNED = [
    (
        "naive matmul",
        f"""let k = kernels("{KERNELS}/matmul.cu").naive; let a = randn([2048, 2048]); let c = zeros([2048, 2048]);""",
        "k, [128, 128], [16, 16], [c, a, a, 2048], #{",
        "assert_near(c[-1], sum(a[-1] * a.T, 1))",
    ),
    (
        "register-tiled matmul",
        f"""let k = kernels("{KERNELS}/matmul.cu").register_tiled.instance(8, 8); let a = randn([n, n]); let c = zeros([n, n]);""",
        "k, [n / 128, n / 128], [16, 16], [c, a, a, n], #{",
        "assert_near(c[-1], sum(a[-1] * a.T, 1))",
    ),
    (
        "flash attention",
        """let k = tuned("attention"); let c = zeros([32, m, 64], "f16"); let x = randn([3, 32, m, 64]).astype("f16");""",
        "k, [cdiv(m, 64), 32], 128, [c, x[0], x[1], x[2], m], #{",
        """let head = x.astype("f32"); let weights = exp(sum(head[0][31][-1] * head[1][31], 1) / 8);
        assert_near(c[31][-1], sum(weights * head[2][31].T, 1) / sum(weights))""",
    ),
    (
        "int4 matmul",
        """let k = tuned("int4_matmul"); let c = zeros([m, n], "f16"); let a = randn([m, n]).astype("f16"); let scales = rand(n);
        let low = (rand([n, n / 2]) * 16).astype("u8"); let high = (rand([n, n / 2]) * 16).astype("u8"); let w = high * 16 + low;""",
        "k, [n / 128, cdiv(m, 64)], 128, [c, a, w, scales, m, n, n], #{",
        """let row = a[-1].astype("f32");
        assert_near(c[-1], scales * sum(row.every(2) * (low.astype("f32") - 8) + row[1..].every(2) * (high.astype("f32") - 8), 1))""",
    ),
    (
        "wgmma matmul",
        """let k = tuned("wgmma_matmul"); let c = zeros([m, n], "f16"); let b = randn([n, n]).astype("f16");""",
        "k, [n / 128, cdiv(m, 128)], 256, [c, b[..m], b, m, n, n], #{smem: 97 * 1024, ",
        """assert_near(c[-1], sum(b[m - 1].astype("f32") * b.astype("f32"), 1))""",
    ),
    (
        "10,000 strided accesses",
        """let k = tuned("strided"); let c = zeros(32); let x = rand([10000, 32]);""",
        "k, 1, 32, [c, x, 32], #{",
        "assert_near(c, sum(x, 0))",
    ),
]

RECOVERY_SETUP = """let kept = arange(1 << 28); let flag = zeros(1, "i32");
let wild = kernel("__global__ void wild(int* p) { p[1LL << 40] = 1; }");
let spin = kernel("__global__ void spin(volatile int* flag) { while (!*flag) {} }");
fn works(kept) { assert(sum(kept[-2..] + 1) == (1 << 29) - 1); }
works(kept);
"""


def guards(product: Product) -> Iterator[Row]:
    def times(check: str) -> list[float]:
        loops = [(timed_loop(f"launch({launch}, #{{check: {check}}})"), verify) for _, launch, verify, _ in LAUNCHES]
        return product.numbers(SETUP + "".join(f"print({loop}); {verify};" for loop, verify in loops))

    # Once to load the kernel, and once for the clock: the sanitizer is too slow for more.
    runs = [f"launch({launch}, #{{check: false}});" for _, launch, _, _ in LAUNCHES]
    script = "".join(f"{run} let start = timestamp(); {run} print(start.elapsed);" for run in runs)
    sanitized = product.numbers(SETUP + script, under=["compute-sanitizer", "--tool", "memcheck"])
    for (name, _, _, most), checked, plain, slow in zip(
        LAUNCHES, times("true"), times("false"), sanitized, strict=True
    ):
        yield Row(f"Checked {name}", checked, {"plain": plain}, most)
        yield Row(f"Checked {name}", checked, {"compute-sanitizer": slow}, 1 / 25)


def tuned_kernels(product: Product) -> Iterator[Row]:
    """The first launch is nearly all the driver's compile, with our proof. Its arrays are ready, and NVRTC has run."""

    def times(setup: str, launch: str, verify: str, check: str) -> list[float]:
        run = f"launch({launch}check: {check}}})"
        script = f"""{TUNED_SETUP} {setup} k.params;
            for other in [0, 1] {{ kernel(`__global__ void k(int* x) {{ *x = ${{other}}; }}`)<<<1, 1>>>(gpu([0])); }}
            let start = timestamp(); {run}; print(start.elapsed);
            print({timed_loop(run)}); {verify};"""
        samples = [product.numbers(script, under=["env", "CUDA_CACHE_DISABLE=1"]) for _ in range(PROCESSES)]
        return [statistics.median(column) for column in zip(*samples, strict=True)]

    for name, setup, launch, verify in TUNED:
        if product.wants(f"tuned {name}"):
            checked, plain = (times(setup, launch, verify, check) for check in ("true", "false"))
            yield Row(f"Checked {name}", checked[1], {"plain": plain[1]}, 1.3)
            yield Row(
                f"First checked launch of {name}", checked[0], {"plain": plain[0]}, 1.5 if "strided" in name else 1.3
            )


def after_fault(product: Product) -> Row:
    crash = """try { launch(wild, 1, 1, [flag], #{check: false}); synchronize(); throw "no fault"; }
        catch (e) { assert_eq(e.kind, "device_fault"); }"""
    script = f"for i in 0..{REPEATS} {{ let start = timestamp(); {crash} works(kept); print(start.elapsed); }}"
    seconds = statistics.median(product.numbers(RECOVERY_SETUP + script))
    return Row("Fault to a working device, 1 GiB live", seconds, {"allowed": 0.5}, 1)


def after_interrupt(product: Product) -> Row:
    pipe = subprocess.PIPE
    command = product.command("--timeout", "10", "repl")
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True, bufsize=1) as prompt:
        assert prompt.stdin and prompt.stdout
        prompt.stdin.write(RECOVERY_SETUP)
        times = []
        for _ in range(REPEATS):
            prompt.stdin.write('{ print("spinning"); spin<<<1, 1>>>(flag); }\n{ works(kept); print("works"); }\n')
            assert prompt.stdout.readline() == "spinning\n"
            time.sleep(0.2)
            start = time.perf_counter()
            prompt.send_signal(signal.SIGINT)
            assert prompt.stdout.readline() == "works\n"
            times.append(time.perf_counter() - start)
    return Row("Ctrl-C to a working device, 1 GiB live", statistics.median(times), {"allowed": 0.5}, 1)


def rows(product: Product) -> Iterator[Row]:
    if product.wants("guards"):
        yield from guards(product)
    yield from tuned_kernels(product)
    yield from (measure(product) for measure in (after_fault, after_interrupt) if product.wants(measure.__name__))
