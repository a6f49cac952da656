from typing import Any

from .elementwise import Elementwise
from .loops import Loops

class OnCodes(Elementwise):
    def __init__(
        self,
        loops: Loops,
        formula: str,
        ends: tuple[Any, ...],
        parameters: dict[str, Any],
        rule: str,
    ) -> None: ...
