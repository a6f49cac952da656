from typing import Any

import numpy as np
from numpy.typing import NDArray

from .scheduler import Step
from .tiling import TiledProduct

UNIT_MULTIPLE: int
RECURRENT_ROWS: int
INPUT_ROWS: int

class Layer:
    def __init__(self, product: TiledProduct, packed: NDArray[np.uint8]) -> None: ...

class Cell:
    def __init__(
        self,
        units: int,
        gates: list[dict[str, Any]],
        peepholes: NDArray[np.int16],
        norms: list[Any],
        settings: dict[str, Any],
    ) -> None: ...

class Sequence(Step):
    def __init__(
        self,
        cell: Cell,
        input: Layer,
        recurrent: Layer,
        projection: Layer | None,
        batch: int,
        steps: int,
        time_major: bool,
    ) -> None: ...
