from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..gemm.tiling import OutputStage

PANEL_WIDTH: int

class Rescale(OutputStage):
    def __init__(
        self,
        rule: str,
        multipliers: NDArray[Any],
        shifts: NDArray[Any],
        scales: NDArray[Any],
        dtype: np.dtype[Any],
        zero_point: int,
        low: int,
        high: int,
    ) -> None: ...

class ByChannel(OutputStage):
    def __init__(self, full: OutputStage, rest: OutputStage, is_rest: NDArray[Any]) -> None: ...
