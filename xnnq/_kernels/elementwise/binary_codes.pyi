from typing import Any

from ..engine.elementwise import Elementwise
from ..engine.loops import Loops

class OnCodes(Elementwise):
    def __init__(
        self,
        loops: Loops,
        formula: str,
        ends: tuple[Any, ...],
        parameters: dict[str, Any],
        rule: str,
    ) -> None: ...

class FloatAdd(Elementwise):
    def __init__(
        self, loops: Loops, ends: tuple[Any, ...], factors: tuple[Any, ...], ties_away: bool
    ) -> None: ...
