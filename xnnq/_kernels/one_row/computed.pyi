from collections.abc import Sequence

from ..engine.scheduler import Step
from ..gemm.tiling import OutputStage

class FloatsByColumns(Step):
    def __init__(self, depth: int, columns: int) -> None: ...

class BytesByRows(Step):
    def __init__(
        self,
        depth: int,
        columns: int,
        are_signed: Sequence[bool],
        zero_points: Sequence[int],
        stage: OutputStage,
    ) -> None: ...
