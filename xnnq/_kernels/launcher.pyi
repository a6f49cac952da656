from collections.abc import Hashable, Sequence
from typing import Any

from numpy.typing import NDArray

from .scheduler import Program

class Codes: ...

class Launcher:
    def __init__(
        self,
        program: Program,
        inputs: Sequence[Any],
        outputs: Sequence[Any],
        refusals: Sequence[str],
        tensor_class: type[Codes],
        snapshots: dict[int, Any],
    ) -> None: ...
    def launch(
        self,
        tensors: tuple[Any, ...],
        out: object,
        state: list[NDArray[Any]],
        rest: list[NDArray[Any]],
        threads: int,
    ) -> list[Any] | None: ...

def call_key(
    options: tuple[Any, ...], tensors: tuple[Any, ...], option_class: type
) -> Hashable | None: ...
