import re
import subprocess
import sys
from pathlib import Path

import xnnq
from xnnq.cli import main


def test_demo_keeps_its_accuracy(kernels, capsys):
    assert main(["demo"]) == 0
    output = capsys.readouterr().out
    accuracy = dict(re.findall(r"^(float32|int8) +([\d.]+)%", output, re.MULTILINE))
    assert float(accuracy["float32"]) > 95
    assert abs(float(accuracy["float32"]) - float(accuracy["int8"])) <= 1
    assert "block1_sum" in output
    assert f"CPU variant: {xnnq._kernels.variant}" in output


def test_demo_data_is_small():
    files = list(Path(xnnq.__file__).parent.glob("demo/*.npz"))
    assert 0 < sum(file.stat().st_size for file in files) < 300_000


def test_info_runs_as_a_module():
    output = subprocess.check_output([sys.executable, "-m", "xnnq", "info"], text=True)
    assert ", ".join(xnnq.cpu_variants()) in output
