from typing import Any

from numpy.typing import NDArray

from .scheduler import Program, Step

class Cases(Step):
    def __init__(
        self,
        program: Program,
        buffers: list[tuple[NDArray[Any], bool] | None],
        first: int,
        tiles: int,
        together: int,
    ) -> None: ...
