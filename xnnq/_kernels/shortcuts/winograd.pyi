from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..gemm.bands import Band
from ..gemm.tiling import IndirectGemm, OutputStage

INPUT_READ_SIZE: int
LEAST_DEPTH: int
MOST_DEPTH: int

def packed(weights: NDArray[Any], starts: NDArray[Any]) -> NDArray[np.int32]: ...

class Winograd(IndirectGemm):
    def __init__(
        self,
        band: Band,
        height: int,
        width: int,
        depth: int,
        channels: int,
        input_dtype: np.dtype[Any],
        stage: OutputStage,
    ) -> None: ...
