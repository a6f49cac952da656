from collections.abc import Sequence
from typing import Any

from ..engine.scheduler import Step
from ..gemm.tiling import OutputStage

LEAST_LENGTH: int

class FloatsByColumns(Step):
    def __init__(self, depth: int, columns: int) -> None: ...

class BytesByRows(Step):
    def __init__(
        self, depth: int, columns: int, codes: Sequence[tuple[Any, int]], stage: OutputStage
    ) -> None: ...
