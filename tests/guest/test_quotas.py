"""The CPU limits of containers, from mock control groups."""

import os

import pytest

from xnnq._kernels.host import cpu_quota

from .hosting import needs_linux, needs_openmp, printed_by

V1 = "33 27 0:30 {root} {mount} rw,nosuid shared:9 - cgroup cgroup rw,cpu,cpuacct"
V2 = "29 23 0:26 {root} {mount} rw,nosuid - cgroup2 cgroup2 rw,nsdelegate"
OTHERS = "21 1 8:1 / / rw - ext4 /dev/sda1 rw\n35 27 0:32 / /none rw - cgroup cgroup rw,cpuset\n"


def mock(folder, system, group, limits, root="/"):
    """`limits` maps a group under the mount to its "quota period". Returns the mock /proc/self."""
    mount = folder / "control groups"
    for path, limit in limits.items():
        (mount / path).mkdir(parents=True, exist_ok=True)
        if system is V2:
            (mount / path / "cpu.max").write_text(f"{limit}\n")
            continue
        for name, number in zip(("quota", "period"), limit.split(), strict=True):
            (mount / path / f"cpu.cfs_{name}_us").write_text(f"{number}\n")
    line = system.format(root=root, mount=str(mount).replace(" ", r"\040"))
    (folder / "mountinfo").write_text(f"{OTHERS}{line}\n")
    groups = f"0::{group}" if system is V2 else f"4:cpu,cpuacct:{group}\n3:cpuset:/other\n0::/"
    (folder / "cgroup").write_text(f"{groups}\n")
    return str(folder)


@pytest.mark.parametrize("system", [V1, V2], ids=["v1", "v2"])
@pytest.mark.parametrize(
    ("group", "root", "limits", "expected"),
    [
        ("/", "/", {"": "200000 100000"}, 2),
        ("/", "/", {"": "250000 100000"}, 3),
        ("/", "/", {"": "1000 100000"}, 1),
        ("/", "/", {"": "200000 50000"}, 4),
        ("/", "/", {"": "none 100000"}, 0),
        ("/pod/a:b", "/", {"pod": "900000 100000", "pod/a:b": "500000 100000"}, 5),
        ("/pod/box", "/", {"pod": "300000 100000", "pod/box": "none 100000"}, 3),
        ("/pod/box", "/", {"pod": "300000 100000", "pod/box": "500000 100000"}, 3),
        ("/pod", "/", {"other": "100000 100000", "pod/inner": "100000 100000"}, 0),
        ("/docker/id", "/docker/id", {"": "200000 100000", "docker/id": "100000 100000"}, 2),
        ("/docker/id/job", "/docker/id", {"": "400000 100000", "job": "200000 100000"}, 2),
        ("/as/the/host/sees/it", "/", {"": "200000 100000"}, 2),
    ],
)
def test_the_tightest_quota_around_the_process(tmp_path, system, group, root, limits, expected):
    unlimited = "max" if system is V2 else "-1"
    limits = {path: limit.replace("none", unlimited) for path, limit in limits.items()}
    assert cpu_quota(mock(tmp_path, system, group, limits, root)) == expected


@pytest.mark.parametrize("limit", ["", "100000", "100000 0", "a b c", "1e5 1e5"])
def test_a_limit_that_makes_no_sense_is_none(tmp_path, limit):
    assert cpu_quota(mock(tmp_path, V2, "/", {"": limit})) == 0


@pytest.mark.parametrize("name", ["cgroup", "mountinfo"])
def test_files_that_are_damaged_or_absent_give_no_limit(tmp_path, name):
    process = mock(tmp_path, V1, "/", {"": "100000 100000"})
    (tmp_path / name).write_bytes(b"\xff - cgroup2 ?\n")
    assert cpu_quota(process) == 0
    assert cpu_quota(str(tmp_path / "absent")) == 0


@needs_linux
@needs_openmp
@pytest.mark.parametrize(
    ("environment", "expected"), [({}, "1 1 5"), ({"OMP_NUM_THREADS": "3"}, "3 1000 5")]
)
def test_the_quota_caps_the_default_but_not_a_choice(tmp_path, environment, expected):
    if len(os.sched_getaffinity(0)) == 1:
        pytest.skip("one CPU gives one thread with any quota")
    process = mock(tmp_path, V2, "/", {"": "50000 100000"})
    program = f"""
from unittest.mock import patch
import numpy
from threadpoolctl import threadpool_limits
real = open
redirected = lambda path, *a, **k: real(str(path).replace("/proc/self", {process!r}), *a, **k)
with patch("builtins.open", redirected):
    import xnnq
print(xnnq.get_num_threads())
with threadpool_limits(1000, "openmp"):  # PyTorch too raises OpenMP's count
    print(xnnq.get_num_threads())
xnnq.set_num_threads(5)
print(xnnq.get_num_threads())
"""
    assert printed_by(program, **environment) == expected.split()
