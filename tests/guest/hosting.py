"""Fresh processes for xnnq to be a guest in, and a job to give it there."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from xnnq._kernels.threads import HAS_OPENMP

needs_openmp = pytest.mark.skipif(not HAS_OPENMP, reason="built without OpenMP")
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")

# Source, so that a program can decide when xnnq is imported.
JOB = """
def job():
    import hashlib, numpy as np, xnnq
    x = np.random.default_rng(0).standard_normal((1024, 512), np.float32)
    q = xnnq.quantize(x)
    y = xnnq.fully_connected(xnnq.add(q, q), xnnq.quantize(x[:96]), scale=2.0)
    return hashlib.sha256(y.tobytes()).hexdigest()
"""


def usual_answer():
    exec(JOB, namespace := {})
    return namespace["job"]()


def printed_by(program, **environment):
    """The words that a program prints. It may call `job`, and must succeed."""
    clean = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    result = subprocess.run(
        [sys.executable, "-c", JOB + program],
        env=clean | environment,
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.split()
