"""What checked launches and recovery cost."""

import signal
import statistics
import subprocess
import time
from collections.abc import Iterator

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
    ("naive matmul", "products.naive, [n / 16, n / 16], [16, 16], [c, a, b, n]", "assert_close(c[0], sum(a[0] * b.T, 1))", 2.5),
    ("tiled matmul", "products.tiled, [n / 16, n / 16], [16, 16], [c, a, b, n]", "assert_close(c[0], sum(a[0] * b.T, 1))", 2.5),
]  # fmt: skip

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
    yield from (measure(product) for measure in (after_fault, after_interrupt) if product.wants(measure.__name__))
