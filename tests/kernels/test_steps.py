"""Every step, with its operands, tables and scratch memory against pages that fault."""

import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import xnnq
from xnnq import _kernels

from ..support.checks import same
from .fences import SIDES, Fences, kernel_classes
from .workloads import WORKLOADS

# Shows that the fences work, with a step that declares one byte less than it touches.
STRAY = """
import resource, numpy as np, pytest
from tests.kernels.fences import Fences
from xnnq._kernels import scheduler
from xnnq._kernels.movement import strided
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
Fences(pytest.MonkeyPatch(), {side!r})
for starts in (0, 0), {starts}:
    step = strided.CopyRows((1,), [(9, start, (0,)) for start in starts], [9])
    scheduler.run_step(step, [np.ones(9, np.uint8)], [np.zeros(9, np.uint8)])
    print("survived", flush=True)
"""


@pytest.fixture(params=xnnq.cpu_variants())
def variant(request):
    usual = _kernels.variant
    _kernels.use_variant(request.param)
    yield
    _kernels.use_variant(usual)


def on_this_variant(classes):
    return {name for name in classes if _kernels.has(name.rpartition(".")[0])}


@pytest.mark.parametrize("workload", WORKLOADS, ids=lambda workload: workload.__name__)
def test_steps_stay_inside_their_memory(variant, workload):
    promised, runs = on_this_variant(WORKLOADS[workload]), []
    if not _kernels.movement.shuffle.VECTOR_NBYTES:
        promised = promised - {"movement.shuffle.Shuffle"}
    if not _kernels.gemm.depthwise.SLIDING_IS_FASTER:
        promised = promised - {"gemm.depthwise.Sliding"}
    if _kernels.variant == "baseline":  # one variant shows that the fences change no result
        runs.append(list(workload(np.random.default_rng(9))))
    for side in SIDES:
        with pytest.MonkeyPatch.context() as monkeypatch:
            fences = Fences(monkeypatch, side)
            runs.append(list(workload(np.random.default_rng(9))))
        assert promised <= fences.used
    for first, *others in zip(*runs, strict=True):
        for other in others:
            same(other, first)


def test_every_kernel_class_has_a_workload():
    classes = kernel_classes()
    reached = [classes[name] for names in WORKLOADS.values() for name in on_this_variant(names)]
    missing = [
        name for name, kind in classes.items() if not any(issubclass(r, kind) for r in reached)
    ]
    assert missing == []


@pytest.mark.parametrize(("side", "starts"), [("end", (1, 0)), ("start", (0, -1))])
def test_straying_by_one_byte_faults(side, starts):
    command = [sys.executable, "-c", STRAY.format(side=side, starts=starts)]
    result = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert result.stdout == "survived\n", result.stderr
    # A sanitizer reports the fault itself.
    assert -result.returncode in (signal.SIGSEGV, signal.SIGBUS) or "SEGV" in result.stderr
