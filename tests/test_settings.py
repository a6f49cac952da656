import os
import subprocess
import sys

import pytest
from threadpoolctl import threadpool_limits

import xnnq
from xnnq._kernels.threads import HAS_OPENMP

from .support.checks import refused

needs_openmp = pytest.mark.skipif(not HAS_OPENMP, reason="built without OpenMP")


def python(program, **environment):
    clean = {k: v for k, v in os.environ.items() if k not in ("OMP_NUM_THREADS", "XNNQ_CPU")}
    command = [sys.executable, "-c", program]
    return subprocess.run(
        command, env=clean | environment, capture_output=True, text=True, timeout=60
    )


@pytest.mark.parametrize("variant", xnnq.cpu_variants())
def test_the_environment_picks_a_variant(variant):
    result = python("import xnnq; print(xnnq._kernels.gemm.int8.__name__)", XNNQ_CPU=variant)
    assert result.stdout.strip() == f"xnnq._kernels.{variant}.gemm.int8"


def test_a_variant_takes_the_kernels_that_it_lacks_from_the_one_that_it_extends():
    built = xnnq.cpu_variants()[-1]
    result = python(
        f"from xnnq import _kernels as k; k.variant, k.EXTENDS['new'] = 'new', {built!r}\n"
        "print(k.reduce.softmax.__name__, k.reduce.detection.__name__)"
    )
    assert result.stdout.split() == [
        f"xnnq._kernels.{built}.reduce.softmax",
        "xnnq._kernels.reduce.detection",
    ]


@pytest.mark.parametrize(
    "variant", sorted({"sse9", "avx512", "avx512bw", "avx_vnni", "avx2"} - set(xnnq.cpu_variants()))
)
def test_a_variant_that_cannot_run_is_refused(variant):
    result = python("import xnnq", XNNQ_CPU=variant)
    assert result.returncode == 1
    assert f"the variant is '{variant}'" in result.stderr


@needs_openmp
def test_the_thread_count_follows_its_setters():
    default = xnnq.get_num_threads()
    xnnq.set_num_threads(5)
    try:
        assert xnnq.get_num_threads() == 5
        with threadpool_limits(default + 1 if default == 1 else 1, "openmp"):
            assert xnnq.get_num_threads() == (2 if default == 1 else 1)
    finally:
        xnnq.set_num_threads(None)
    assert xnnq.get_num_threads() == default
    assert python("import xnnq; print(xnnq.get_num_threads())", OMP_NUM_THREADS="7").stdout == "7\n"


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="no CPU affinity here")
def test_affinity_limits_the_threads():
    pin = "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])"
    assert python(f"import os, xnnq; {pin}; print(xnnq.get_num_threads())").stdout == "1\n"


@pytest.mark.parametrize("count", [0, -1, 10**6, 1.5, "2", True])
def test_a_bad_thread_count_is_refused(count):
    with refused(repr(count), "must be"):
        xnnq.set_num_threads(count)


def test_a_child_forked_after_parallel_work_does_not_hang():
    program = """
import os, signal, numpy as np, xnnq
xnnq.set_num_threads(3)
x = np.ones(2**22, np.float32)
xnnq.add(x, x)
if os.fork() == 0:
    signal.alarm(20)
    os._exit(int(xnnq.add(x, x)[-1]))
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert python(program).stdout == "2\n"
