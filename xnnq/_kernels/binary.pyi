from collections.abc import Sequence
from typing import Any

import numpy as np

from .elementwise import Elementwise
from .loops import Loops

class AddFloat(Elementwise):
    def __init__(self, loops: Loops, low: float, high: float) -> None: ...

class AddThroughFloat(Elementwise):
    def __init__(
        self,
        loops: Loops,
        dtype: np.dtype[Any],
        zero_points: Sequence[int],
        low: int,
        high: int,
        factors: Sequence[np.float32],
        ties_away: bool,
    ) -> None: ...

class AddWithOneShift(Elementwise):
    def __init__(
        self,
        loops: Loops,
        dtype: np.dtype[Any],
        zero_points: Sequence[int],
        low: int,
        high: int,
        multipliers: Sequence[int],
        shift: int,
    ) -> None: ...

class AddRescaled(Elementwise):
    def __init__(
        self,
        loops: Loops,
        dtype: np.dtype[Any],
        zero_points: Sequence[int],
        low: int,
        high: int,
        multipliers: Sequence[int],
        shifts: Sequence[int],
        rule: str,
    ) -> None: ...
