"""Runs cases in a worker process, so that a crash or a hang is a finding like any other."""

import faulthandler
import multiprocessing
import os
import resource
import signal
import time
import traceback
from typing import Any, NamedTuple

MEMORY_CAP = 2**31  # of address space, beyond what the worker has when it starts
TIME_CAP = 20.0
FINDING = "finding"
_STARTING_SECONDS = 300


class Result(NamedTuple):
    case: Any
    outcome: str
    seconds: float
    details: str = ""


def supervise(cases, time_cap=TIME_CAP):
    """Yields a Result for each case, which is anything with a `run` that can be pickled."""
    worker = None
    try:
        for case in cases:
            worker = worker or _Worker(type(case))
            began = time.perf_counter()
            outcome, details = worker.run(case, time_cap)
            if not worker.process.is_alive():
                worker = None
            yield Result(case, outcome, time.perf_counter() - began, details)
    finally:
        if worker:
            worker.stop()


class _Worker:
    def __init__(self, case_type):
        context = multiprocessing.get_context("spawn")
        self.pipe, other_end = context.Pipe()
        self.process = context.Process(target=_serve, args=(other_end, case_type), daemon=True)
        self.process.start()
        other_end.close()
        if not self.pipe.poll(_STARTING_SECONDS):
            raise TimeoutError(f"the worker has not started after {_STARTING_SECONDS} seconds")
        self.pipe.recv()

    def run(self, case, time_cap):
        self.pipe.send(case)
        if not self.pipe.poll(time_cap):
            self.process.kill()
            self.process.join()
            return FINDING, f"it hung: no answer in {time_cap} seconds"
        try:
            return self.pipe.recv()
        except EOFError:
            self.process.join()
            code = self.process.exitcode
            return FINDING, f"it crashed: {signal.Signals(-code).name if code < 0 else code}"

    def stop(self):
        self.pipe.close()
        self.process.join(5)
        self.process.kill()


def _serve(pipe, case_type):
    """Unpickling `case_type` has done the imports, which the caps should not count."""
    faulthandler.enable()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    _cap_memory()
    pipe.send("ready")
    while True:
        try:
            case = pipe.recv()
        except EOFError:
            return
        try:
            pipe.send((case.run(), ""))
        except Exception:
            pipe.send((FINDING, traceback.format_exc()))


def _cap_memory():
    """Only Linux enforces this. AddressSanitizer's reserve is part of what is there already."""
    if os.path.exists("/proc/self/statm"):
        with open("/proc/self/statm") as file:
            cap = int(file.read().split()[0]) * resource.getpagesize() + MEMORY_CAP
        hard = resource.getrlimit(resource.RLIMIT_AS)[1]
        is_higher = hard == resource.RLIM_INFINITY or hard > cap
        resource.setrlimit(resource.RLIMIT_AS, (cap if is_higher else hard, hard))
