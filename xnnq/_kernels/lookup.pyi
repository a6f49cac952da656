import numpy as np
from numpy.typing import NDArray

from .elementwise import Elementwise
from .loops import Loops

class Lookup(Elementwise):
    def __init__(self, loops: Loops, table: NDArray[np.uint8]) -> None: ...
