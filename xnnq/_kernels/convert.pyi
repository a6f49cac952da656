from typing import Any

import numpy as np

from .elementwise import Elementwise
from .loops import Loops

class Quantize(Elementwise):
    def __init__(
        self,
        loops: Loops,
        format: str,
        dtype: np.dtype[Any],
        form: str,
        ties_away: bool,
        zero_point: int,
        allow_nan: bool,
        is_narrow: bool,
    ) -> None: ...

class Dequantize(Elementwise):
    def __init__(self, loops: Loops, dtype: np.dtype[Any], zero_point: int) -> None: ...

class Requantize(Elementwise):
    def __init__(
        self,
        loops: Loops,
        source: np.dtype[Any],
        destination: np.dtype[Any],
        source_zero_point: int,
        zero_point: int,
        rule: str,
        multiplier: int,
        shift: int,
    ) -> None: ...
