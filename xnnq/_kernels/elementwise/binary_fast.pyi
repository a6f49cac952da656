from typing import Any

from ..engine.elementwise import Elementwise
from ..engine.loops import Loops
from ..engine.scheduler import Step

class FastAdd(Elementwise):
    def __init__(self, loops: Loops, digits: dict[str, Any], rule: Step | None) -> None: ...

class FastMultiply(Elementwise):
    def __init__(
        self, loops: Loops, ends: tuple[Any, ...], ratio: float, margin: int, push: int, rule: Step
    ) -> None: ...

class ShortAdd(Elementwise):
    def __init__(self, loops: Loops, fields: dict[str, Any], ties_away: bool) -> None: ...

class TiedAdd(Elementwise):
    def __init__(self, loops: Loops, fields: dict[str, Any]) -> None: ...
