from .elementwise import Elementwise
from .loops import Loops

class OnReals(Elementwise):
    def __init__(self, loops: Loops, function: str, first: float, second: float) -> None: ...
