from typing import Any

from .elementwise import Elementwise
from .loops import Loops
from .scheduler import Step

class LinearSum(Elementwise):
    def __init__(self, loops: Loops, digits: dict[str, Any], rule: Step | None) -> None: ...
