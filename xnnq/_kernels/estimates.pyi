from typing import Any

from .elementwise import Elementwise
from .loops import Loops
from .scheduler import Step

class Sum(Elementwise):
    def __init__(self, loops: Loops, digits: dict[str, Any], rule: Step | None) -> None: ...

class Product(Elementwise):
    def __init__(
        self, loops: Loops, ends: tuple[Any, ...], ratio: float, margin: int, rule: Step
    ) -> None: ...
