"""Two threads beside one, on an idle machine and on a busy one."""

import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from time import perf_counter

import numpy as np

import xnnq

from .elementwise import random_codes
from .gemm import CHANNELS, DEPTH, ROWS
from .harness import Contender, Race
from .models import MODELS, THE_FIVE, one_case, read_model
from .peers import litert_end_to_end


def beside_one_thread(graph: xnnq.Graph, x: np.ndarray) -> Race:
    two, one = (one_case(graph.compile(threads=threads), x) for threads in (2, 1))
    return Race(two, {"one thread": one})


def product() -> Race:
    graph = xnnq.Graph("tflite")
    x = graph.input("x", (ROWS, DEPTH), "qint8", scale=0.02)
    weights = xnnq.QTensor(random_codes(1, (CHANNELS, DEPTH)), 0.003)
    graph.output("y", xnnq.fully_connected(x, weights, scale=0.3))
    return beside_one_thread(graph, random_codes(0, (ROWS, DEPTH)))


def model(name: str) -> Race:
    content, cases = read_model(name)
    return beside_one_thread(xnnq.load(content), cases[0])


def beside_xnnpack(name: str) -> Race:
    """A race of its own, since XNNPACK's second thread spins on into the next contender's turn."""
    content, cases = read_model(name)
    peer = partial(litert_end_to_end, "xnnpack", content, cases[0], None)
    return Race(
        one_case(xnnq.load(content).compile(threads=2), cases[0]),
        {"XNNPACK on two": peer(2), "XNNPACK on one": peer(1)},
    )


def many_cases(model: str, threads: int, target: str = "xnnpack") -> Race:
    content, cases = read_model(model)
    graph = xnnq.load(content)
    runtime, (name,) = graph.compile(target, threads=threads), graph.outputs
    loop = litert_end_to_end("xnnpack", content, cases[0], 0).run
    tolerance = 0 if target == "xnnpack" else None
    return Race(
        Contender(lambda: runtime.run_many(cases)[name]),
        {"XNNPACK": Contender(lambda: [loop(case) for case in cases], tolerance=tolerance)},
    )


def on_a_busy_machine(rounds: int = 4, seconds: float = 1.0) -> tuple[float, float]:
    """mobilenet_v2's mean time with the default threads, and that of one thread over it.

    Three busy processes run for each CPU. A median would hide the stalls that matter here.
    """
    content, cases = read_model("mobilenet_v2")
    xnnq.set_num_threads(None)
    cpus = xnnq.get_num_threads()
    xnnq.set_num_threads(1)
    runs = [one_case(xnnq.load(content).compile(threads=n), cases[0]).run for n in (cpus, 1)]
    elapsed, calls = np.zeros(2), np.zeros(2)
    # They end by themselves too, should this process be killed.
    busy = f"import time\nwhile time.process_time() < {4 * rounds * seconds}: sum(range(9999))"
    with ExitStack() as stack:
        for _ in range(3 * cpus):
            process = stack.enter_context(subprocess.Popen([sys.executable, "-c", busy]))
            stack.callback(process.kill)
        for turn in [0, 1] * rounds:
            began = perf_counter()
            while perf_counter() < began + seconds:
                runs[turn]()
                calls[turn] += 1
            elapsed[turn] += perf_counter() - began
    default, one = elapsed / calls
    return default, one / default


RACES: dict[str, Callable[[], Race]] = {"two threads, int8 product": product}
if MODELS.is_dir():
    RACES |= {f"two threads, {name}": partial(model, name) for name in (*THE_FIVE, "dtln")}
    RACES |= {f"two threads each, {name}": partial(beside_xnnpack, name) for name in THE_FIVE}
    RACES["two threads, run_many on resnet8"] = partial(many_cases, "resnet8", 2)
    RACES["run_many on anomaly_autoencoder"] = partial(many_cases, "anomaly_autoencoder", 1)
    RACES["run_many on anomaly_autoencoder, tflite"] = partial(
        many_cases, "anomaly_autoencoder", 1, "tflite"
    )
