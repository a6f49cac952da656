from .scheduler import Step
from .tiling import TiledProduct

class Pack(Step):
    def __init__(self, channels: int, depth: int) -> None: ...

class Product(TiledProduct):
    def __init__(self, rows: int, depth: int, channels: int, low: float, high: float) -> None: ...
