"""Recorded outputs of the real runtimes. They are not part of the project, and may be absent."""

import os
from pathlib import Path

CORPUS = Path(os.environ.get("XNNQ_CORPUS") or Path(__file__).resolve().parents[3] / "shared")
