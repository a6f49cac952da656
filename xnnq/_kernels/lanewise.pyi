from collections.abc import Sequence
from typing import Any

import numpy as np

from .elementwise import Elementwise
from .loops import Loops

FORMULAS: tuple[str, ...]

class Lanewise(Elementwise):
    def __init__(self, loops: Loops, formula: str, dtypes: Sequence[np.dtype[Any]]) -> None: ...
