"""The inputs of each job in `jobs/`, and the same job in PyTorch.

Usage: twins.py FOLDER NAME...

For each name, it leaves the inputs, the result and the times in FOLDER/NAME.
"""

import math
import multiprocessing
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy
import torch
from harness import once, per_call
from torch import Tensor
from torch.nn import functional

Twin = Callable[..., Tensor]


@dataclass
class Job:
    size: int
    inputs: Callable[[int], list[Tensor]]
    twin: Twin
    # As a share of the largest element. Integers must be equal.
    tolerance: float


JOBS: dict[str, Job] = {}


def job(size: int, inputs: Callable[[int], list[Tensor]], tolerance: float = 1e-3) -> Callable[[Twin], Twin]:
    return lambda twin: JOBS.setdefault(twin.__name__, Job(size, inputs, twin, tolerance)).twin


def square(n: int) -> list[Tensor]:
    return [torch.rand(n, n)]


def picture(n: int) -> list[Tensor]:
    return [(torch.rand(n, n, 3) ** 2 * 256).byte()]


def below(n: int, *shape: int) -> Tensor:
    return torch.randint(n, shape, dtype=torch.int32)


def around(u: Tensor) -> Tensor:
    return u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]


# Solvers


@job(1024, square)
def jacobi(f: Tensor) -> Tensor:
    u = torch.zeros_like(f)
    for _ in range(100):
        u[1:-1, 1:-1] = 0.25 * (around(u) + f[1:-1, 1:-1])
    return u


@job(1024, square)
def conjugate_gradients(b: Tensor) -> Tensor:
    x, r, p = torch.zeros_like(b), b.clone(), b.clone()
    squares = r.flatten() @ r.flatten()
    goal = 1e-10 * squares
    while squares > goal:
        q = 4.05 * p - around(functional.pad(p, (1, 1, 1, 1)))
        alpha = squares / (p.flatten() @ q.flatten())
        x += alpha * p
        r -= alpha * q
        before, squares = squares, r.flatten() @ r.flatten()
        p = r + squares / before * p
    return x


@job(1024, square)
def wave(height: Tensor) -> Tensor:
    old, now = height, height
    for _ in range(200):
        old, now = now, now - old + 0.25 * (now.roll(1, 0) + now.roll(-1, 0) + now.roll(1, 1) + now.roll(-1, 1))
    return now


@job(4096, lambda n: [torch.randn(n, 3)])
def n_body(start: Tensor) -> Tensor:
    at, velocity = start.clone(), torch.zeros_like(start)
    for _ in range(20):
        apart = at - at[:, None]
        velocity += 0.05 * (apart * ((apart**2).sum(2, keepdim=True) + 0.01).rsqrt() ** 3).mean(1)
        at += 0.05 * velocity
    return at


@job(100_000, lambda n: [torch.randn(n, 252)])
def asian_options(noise: Tensor) -> Tensor:
    dt = 1 / noise.shape[1]
    prices = 100 * (0.03 * dt + 0.2 * math.sqrt(dt) * noise).cumsum(1).exp()
    return math.exp(-0.05) * (prices.mean(1) - torch.linspace(80, 120, 9, device=noise.device)[:, None]).relu().mean(1)


# Graphs


@job(1_000_000, lambda n: [below(n, 8 * n)])
def pagerank(to: Tensor) -> Tensor:
    n = len(to) // 8
    source = torch.arange(len(to), device=to.device) // 8
    degree, rank = source.bincount(), torch.full((n,), 1 / n, device=to.device)
    for _ in range(30):
        rank = 0.15 / n + 0.85 * torch.zeros_like(rank).index_add_(0, to, (rank / degree)[source])
    return rank


@job(1_000_000, lambda n: [below(n, n, 4)])
def breadth_first(neighbours: Tensor) -> Tensor:
    distance = torch.full_like(neighbours[:, 0], -1)
    distance[0] = 0
    frontier, level = torch.tensor([0], device=distance.device), 0
    while len(frontier):
        level += 1
        reached = neighbours[frontier].flatten()
        distance[reached[distance[reached] < 0]] = level
        frontier = (distance == level).nonzero()[:, 0]
    return distance


@job(1_000_000, lambda n: [below(2 * n, n)])
def components(to: Tensor) -> Tensor:
    label = torch.arange(2 * len(to), device=to.device)
    while True:
        a, b = label[::2], label[to]
        hooked = label.scatter_reduce(0, a.maximum(b), a.minimum(b), "amin")
        before, label = label, hooked[hooked]
        if label.equal(before):
            return label


@job(1024, square)
def floyd_warshall(d: Tensor) -> Tensor:
    for k in range(len(d)):
        d = d.minimum(d[:, k : k + 1] + d[k])
    return d


# Images


@job(2048, picture)
def edges(picture: Tensor) -> Tensor:
    def correlate(image: Tensor, mask: Tensor) -> Tensor:
        return functional.conv2d(image[None], mask[None, None], padding="same")[0]

    grey = (picture * torch.tensor([0.299, 0.587, 0.114], device=picture.device)).sum(-1) / 255
    bell = grey.new_tensor([1, 4, 6, 4, 1]) / 16
    smooth, sobel = correlate(grey, bell[:, None] * bell), grey.new_tensor([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]])
    return correlate(smooth, sobel).hypot(correlate(smooth, sobel.T))


@job(2048, picture)
def equalise(picture: Tensor) -> Tensor:
    def equalised(levels: Tensor) -> Tensor:
        return (levels.flatten().bincount(minlength=256).cumsum(0) * 255 // levels.numel()).byte()[levels.int()]

    return torch.stack([equalised(levels) for levels in picture.unbind(-1)], -1)


@job(2048, square)
def life(soup: Tensor) -> Tensor:
    alive = (soup < 0.3).byte()
    for _ in range(50):
        rows = alive + alive.roll(1, 0) + alive.roll(-1, 0)
        block = rows + rows.roll(1, 1) + rows.roll(-1, 1)
        alive = ((block == 3) | (block - alive == 3)).byte()
    return alive


@job(2048, square)
def median_filter(picture: Tensor) -> Tensor:
    return picture.unfold(0, 3, 1).unfold(1, 3, 1).flatten(2).median(-1).values


# Small models


# A point that is as near to two centres may go to either.
@job(200_000, lambda n: [torch.randn(n, 8) + 4 * torch.randn(16, 8)[torch.arange(n) % 16]], 1e-2)
def k_means(points: Tensor) -> Tensor:
    centres = points[:16]
    for _ in range(10):
        nearest = torch.cdist(points, centres).argmin(1)
        counts = nearest.bincount(minlength=16)
        centres = torch.zeros_like(centres).index_add_(0, nearest, points) / counts.clamp(min=1)[:, None]
    return centres


@job(8192, lambda n: [torch.randn(n, 64), below(10, n), torch.randn(64, 128), torch.randn(128, 10)])
def perceptron(x: Tensor, labels: Tensor, first: Tensor, second: Tensor) -> Tensor:
    w1, w2, bias = first * 0.1, second * 0.1, torch.zeros_like(first[0])
    wanted = torch.eye(w2.shape[1], device=x.device)[labels]
    for _ in range(20):
        hidden = torch.addmm(bias, x, w1).tanh()
        p = (hidden @ w2).softmax(-1)
        error = (p - wanted) / len(x)
        back = error @ w2.T * (1 - hidden**2)
        w2 -= 0.5 * hidden.T @ error
        w1 -= 0.5 * x.T @ back
        bias -= 0.5 * back.sum(0)
    return -p[torch.arange(len(x), device=x.device), labels].log()


@job(2048, lambda n: [torch.randn(n, n // 4), torch.randn(2, 6, n // 4, n // 4)])
def transformer(x: Tensor, weights: Tensor) -> Tensor:
    for w in weights / math.sqrt(x.shape[1]):
        h = functional.layer_norm(x, x.shape[1:])
        q, k, v = ((h @ part).view(1, len(x), 4, -1).transpose(1, 2) for part in w[:3])
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + mixed.transpose(1, 2).reshape(x.shape) @ w[3]
        x = x + functional.silu(functional.layer_norm(x, x.shape[1:]) @ w[4]) @ w[5]
    return x


def points_without_ties(n: int) -> list[Tensor]:
    """Whole numbers keep the distances exact, and a last coordinate of its own for each point sets them apart."""
    points, queries = below(8, n, 16).double(), below(8, n // 16, 16).double()
    points[:, -1], queries[:, -1] = torch.arange(n) / 2**16, 0
    return [points, torch.rand(n), queries]


@job(16384, points_without_ties)
def nearest_neighbours(points: Tensor, values: Tensor, queries: Tensor) -> Tensor:
    return values[(2 * queries @ points.T - (points**2).sum(1)).topk(5).indices].mean(1)


# Programs, which make their own inputs and print one number


def positions(n: int) -> list[Tensor]:
    return [torch.arange(n)]


@job(1 << 24, positions)
def sieve(numbers: Tensor) -> Tensor:
    is_prime = numbers >= 2
    for factor in range(2, math.isqrt(len(numbers)) + 1):
        is_prime[factor * factor :: factor] = False
    return is_prime.sum()


@job(4000, positions)
def edit_distance(i: Tensor) -> Tensor:
    a, b = i * i % 1009 % 4, (i + len(i)) ** 2 % 1009 % 4
    row = columns = torch.arange(len(i) + 1, device=i.device)
    for letter in a:
        kept = torch.cat([row[:1] + 1, (row[1:] + 1).minimum(row[:-1] + (b != letter))])
        row = (kept - columns).cummin(0).values + columns
    return row[-1]


@job(4_000_000, positions)
def bitonic(i: Tensor) -> Tensor:
    return (i * i % 1000003).sort().values[len(i) // 2]


# Single steps, whose first run has a limit


@job(1 << 20, lambda n: [torch.rand(n)])
def sort(x: Tensor) -> Tensor:
    return x.sort().values


@job(1 << 20, lambda n: [torch.rand(n)])
def mask(x: Tensor) -> Tensor:
    return x[x < 0.5]


@job(1024, lambda n: [torch.randn(32, n, 64).half() for _ in range(3)], 1e-2)
def attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return (q @ k.mT / 8).softmax(-1) @ v


def run_twin(folder: Path) -> None:
    torch.manual_seed(0)
    torch.backends.cudnn.allow_tf32 = False
    job = JOBS[folder.name]
    inputs = job.inputs(job.size)
    folder.mkdir()
    for number, tensor in enumerate(inputs):
        numpy.save(folder / f"input{number}.npy", tensor.numpy())
    inputs = [tensor.cuda() for tensor in inputs]
    torch.cuda.synchronize()
    cold = once(lambda: (job.twin(*inputs), torch.cuda.synchronize()))
    warm = per_call(lambda: job.twin(*inputs), lambda _: torch.cuda.synchronize())
    numpy.savez(folder / "twin.npz", cold=cold, warm=warm, result=job.twin(*inputs).cpu().numpy())


if __name__ == "__main__":
    # A first run needs a new process, and a fork of this one has PyTorch imported already.
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        pool.map(run_twin, [Path(sys.argv[1], name) for name in sys.argv[2:]], chunksize=1)
