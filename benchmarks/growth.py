"""How time and memory grow with ten times the work, and what starting up costs."""

import subprocess
import sys
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from timeit import timeit
from typing import Any

import xnnq

from .elementwise import random_codes
from .harness import Contender, Race, measure
from .models import MODELS, read_model

Work = Callable[[], Any]
ROUNDS = 5
TIMED_IMPORT = """
import time, numpy
start = time.perf_counter()
import xnnq
print(time.perf_counter() - start)
"""


def chain(layers: int, width: int = 32) -> xnnq.Graph:
    """Residual blocks of two layers."""
    graph = xnnq.Graph("tflite")
    x = graph.input("x", (1, width), "qint8", scale=0.05)
    for seed in range(layers // 2):
        weights = xnnq.QTensor(random_codes(seed, (width, width)), 0.002)
        x = xnnq.add(x, xnnq.fully_connected(x, weights, scale=0.04), scale=0.05)
    graph.output("y", x)
    return graph


def adding(times: int) -> Work:
    a, b = (xnnq.QTensor(random_codes(seed, (times << 25,)), 0.02137) for seed in range(2))
    return partial(xnnq.add, a, b, scale=0.04733)


def running_cases(times: int) -> Work:
    return partial(chain(10).compile().run_many, random_codes(0, (20_000 * times, 1, 32)))


def loading(times: int) -> Work:
    with TemporaryDirectory() as folder:
        xnnq.save(chain(500 * times), Path(folder, "chain.tflite"))
        return partial(xnnq.load, Path(folder, "chain.tflite").read_bytes())


def compiling(times: int) -> Work:
    return chain(500 * times).compile


def running_layers(times: int) -> Work:
    """The smaller model has 128 MB of weights, so that both are past the caches."""
    return partial(chain(1000 * times, 512).compile().run, random_codes(0, (1, 512)))


def peak_nbytes(work: Work) -> int:
    tracemalloc.start()
    work()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


def growth(prepare: Callable[[int], Work]) -> dict[str, float]:
    small, large = prepare(1), prepare(10)
    _, ratios = measure(Race(Contender(small), {"time": Contender(large)}), ROUNDS)
    return ratios | {"memory": peak_nbytes(large) / peak_nbytes(small)}


def start_up_seconds() -> Iterator[tuple[str, float]]:
    command = [sys.executable, "-c", TIMED_IMPORT]
    yield "import, after NumPy", median(float(subprocess.check_output(command)) for _ in range(9))
    if MODELS.is_dir():
        model, _ = read_model("mobilenet_v2")
        times = [timeit(lambda: xnnq.load(model).compile(), number=1) for _ in range(ROUNDS)]
        yield "load and compile mobilenet_v2", median(times)


GROWTH: dict[str, Callable[[int], Work]] = {
    "ten times the elements, add": adding,
    "ten times the cases, run_many": running_cases,
    "ten times the layers, load": loading,
    "ten times the layers, compile": compiling,
    "ten times the layers, run": running_layers,
}
