from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..engine.scheduler import Step
from .bands import Band
from .tiling import IndirectGemm, OutputStage
from .windows import Windows

WORD_DEPTH: int
VECTOR_LANES: int
SLIDING_IS_FASTER: bool
SLIDING_TAPS: tuple[tuple[int, ...], ...]

class PackFloats(Step):
    def __init__(self, channels: int, repeats: int, taps: int) -> None: ...

class PackBytes(PackFloats):
    def __init__(
        self,
        channels: int,
        repeats: int,
        height: int,
        width: int,
        passes: int,
        input_dtype: np.dtype[Any],
        input_zero_point: int,
        weight_dtype: np.dtype[Any],
        weight_zero_point: int | NDArray[Any],
    ) -> None: ...

class Depthwise(IndirectGemm):
    def __init__(
        self,
        band: Band,
        windows: Windows,
        columns: int,
        input_dtype: np.dtype[Any],
        stage: OutputStage,
    ) -> None: ...

class Sliding(IndirectGemm):
    def __init__(
        self, band: Band, windows: Windows, input_dtype: np.dtype[Any], stage: OutputStage
    ) -> None: ...
