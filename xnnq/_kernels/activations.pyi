from .elementwise import Elementwise
from .loops import Loops

class Activation(Elementwise):
    def __init__(self, loops: Loops, curve: str, integer_bits: int) -> None: ...
