from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..engine.scheduler import Step
from ..gemm.bands import Band
from ..gemm.tiling import IndirectGemm, OutputStage

def packed(weights: NDArray[np.int8], starts: NDArray[np.int32]) -> NDArray[np.uint8] | None: ...

class SmallGemm(IndirectGemm):
    def __init__(
        self,
        band: Band,
        run_length: int,
        channels: int,
        packed_nbytes: int,
        input_dtype: np.dtype[Any],
        stage: OutputStage,
    ) -> None: ...

class SmallRow(Step):
    def __init__(
        self,
        depth: int,
        channels: int,
        packed_nbytes: int,
        input_dtype: np.dtype[Any],
        stage: OutputStage,
    ) -> None: ...
