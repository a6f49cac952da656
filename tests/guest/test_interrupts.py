"""Ctrl-C stops work that would take many seconds."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest

import xnnq

from ..support.checks import refused, same

pytestmark = pytest.mark.measures_resources


def slow_graph(images):
    """Each image takes some milliseconds, in one step for them all."""
    graph = xnnq.Graph()
    x = graph.input("x", (1,))
    pixels = xnnq.add(xnnq.add(x, np.zeros((images, 1, 1, 1))), np.zeros((16, 16, 32)))
    y = xnnq.conv2d(pixels, np.ones((32, 31, 31, 32), np.float32), padding="same")
    graph.output("y", xnnq.max_pool2d(y, 16))
    return graph


@contextmanager
def signalled(handler, after=0.15):
    """Yields a list that gets the time at which SIGINT was sent."""
    sent = []

    def send():
        sent.append(time.monotonic())
        os.kill(os.getpid(), signal.SIGINT)

    usual, timer = signal.signal(signal.SIGINT, handler), threading.Timer(after, send)
    timer.start()
    try:
        yield sent
    finally:
        timer.cancel()
        timer.join()
        signal.signal(signal.SIGINT, usual)


def seconds_to_stop(work):
    with signalled(signal.default_int_handler) as sent:
        with pytest.raises(KeyboardInterrupt):
            work()
        return time.monotonic() - sent[0]


def ones(cases):
    return np.ones((cases, 1), np.float32)


@pytest.mark.parametrize(("images", "cases", "threads"), [(1, 9000, 2), (3000, 1, 1), (3000, 4, 2)])
def test_run_many_stops_however_long_a_case_is(images, cases, threads):
    runtime = slow_graph(images).compile(threads=threads)
    assert seconds_to_stop(lambda: runtime.run_many(ones(cases))) < 1


def test_a_run_stops_and_leaves_the_state_and_the_lock():
    graph = xnnq.Graph()
    count = graph.state("count", np.float32([0]))
    graph.update(count, xnnq.add(count, 1.0))
    graph.output("before", count)
    pixels = xnnq.add(graph.input("x", (None, 1, 1, 1)), np.zeros((16, 16, 32)))
    graph.output("y", xnnq.conv2d(pixels, np.ones((32, 31, 31, 32)), padding="same"))
    runtime = graph.compile(threads=2)
    assert seconds_to_stop(lambda: runtime.run(np.ones((4000, 1, 1, 1)))) < 1
    results = runtime.run(np.ones((1, 1, 1, 1)))
    same(results["before"], [0])
    same(results["y"], np.full((1, 16, 16, 32), 16 * 16 * 32))


@pytest.mark.parametrize(("images", "cases"), [(1, 9000), (3000, 4)])
def test_calibration_stops(images, cases):
    graph = slow_graph(images)
    assert seconds_to_stop(lambda: xnnq.calibrate(graph, ones(cases))) < 1


def test_calibration_stops_and_so_do_its_workers():
    graph = slow_graph(20)

    def work():
        with ThreadPoolExecutor(1) as pool:  # leaving it waits for the task that is running
            xnnq.calibrate(graph, ones(900), executor=pool)

    assert seconds_to_stop(work) < 1


def test_tasks_that_run_out_of_time_lose_no_case(monkeypatch):
    monkeypatch.setattr("xnnq.quantization.observing._TASK_SECONDS", 1e-6)
    graph = xnnq.Graph()
    graph.output("y", xnnq.relu(graph.input("x", (1, 3))))
    x = np.random.default_rng(0).standard_normal((70, 3))
    with ThreadPoolExecutor(2) as pool:
        assert xnnq.calibrate(graph, x, executor=pool) == xnnq.calibrate(graph, x)


def test_a_handler_that_returns_lets_the_run_finish():
    runtime, other = slow_graph(60).compile(threads=2), slow_graph(2).compile(threads=2)
    inner = []
    with signalled(lambda *_: inner.append(other.run([2.0])["y"]), after=0.02):
        outer = runtime.run([1.0])["y"]
        while not inner:
            time.sleep(0.01)
    same(outer, np.full((60, 1, 1, 32), 16 * 16 * 32))
    same(inner[0], np.full((2, 1, 1, 32), 2 * 16 * 16 * 32))


def test_a_run_that_fails_does_not_fix_the_next_ones_shape():
    graph = xnnq.Graph()
    x, shape = graph.input("x", (1, 2, 2, 1)), graph.input("shape", (4,), "int32")
    y = xnnq.transpose_conv2d(x, np.ones((1, 2, 2, 1)), [0.0], stride=2, output_shape=shape)
    graph.output("y", xnnq.quantize(y, scale=1.0))
    runtime, x = graph.compile(), np.ones((1, 2, 2, 1), np.float32)
    with refused("NaN"):
        runtime.run(x * np.float32("nan"), np.int32([1, 4, 4, 1]))
    assert runtime.run(x, np.int32([1, 5, 5, 1]))["y"].shape == (1, 5, 5, 1)


@pytest.mark.parametrize("method", ["run", "run_many"])
def test_an_endless_loop_stops_and_the_runtime_goes_on(method):
    graph = xnnq.Graph()
    again, count = graph.input("again", (), "bool"), graph.state("count", np.float32(0))

    def spin(x):
        return xnnq.while_loop(lambda x: again, lambda x: xnnq.add(x, 1.0), [x])[0]

    graph.update(count, xnnq.add(xnnq.cond(True, spin, lambda x: x, [count]), 1.0))
    graph.output("before", count)
    runtime = graph.compile(threads=2)
    flags = True if method == "run" else [False, True]  # the second is another thread's share
    assert seconds_to_stop(lambda: getattr(runtime, method)(flags)) < 1
    assert [runtime.run(False)["before"] for _ in range(2)] == [0, 1]


def test_compile_does_not_run_a_loop_on_constants():
    graph = xnnq.Graph()
    graph.output("y", xnnq.while_loop(lambda x: True, xnnq.relu, [graph.constant([1.0])])[0])
    assert seconds_to_stop(graph.compile().run) < 1


def test_a_run_that_waits_for_its_turn_stops():
    graph = xnnq.Graph()
    graph.output("y", xnnq.relu(graph.input("x", (1, 1))))
    runtime = graph.compile()
    with runtime._lock:  # as another thread's run would hold it
        assert seconds_to_stop(lambda: runtime.run(ones(1))) < 1
    same(runtime.run(ones(1))["y"], ones(1))
