from typing import Any

import numpy as np
from numpy.typing import NDArray

from .scheduler import Step
from .tiling import TiledProduct

PANEL_WIDTH: int

class Pack(Step):
    def __init__(
        self,
        channels: int,
        depth: int,
        input_dtype: np.dtype[Any],
        input_zero_point: int,
        weight_dtype: np.dtype[Any],
        weight_zero_point: int,
    ) -> None: ...

class OutputStage:
    def __init__(
        self,
        rule: str,
        multipliers: NDArray[np.int32],
        shifts: NDArray[np.int32],
        scales: NDArray[np.float64],
        zero_point: int,
        low: int,
        high: int,
    ) -> None: ...

class Product(TiledProduct):
    def __init__(
        self,
        rows: int,
        depth: int,
        channels: int,
        input_dtype: np.dtype[Any],
        weight_dtype: np.dtype[Any],
        weight_zero_point: int,
        stage: OutputStage | None,
    ) -> None: ...

class RowSums(Step):
    def __init__(self, rows: int, depth: int) -> None: ...
