from ..engine.scheduler import Step
from ..gemm.tiling import OutputStage

class KeepSums(OutputStage):
    def __init__(self, itemsize: int) -> None: ...

class JoinSums(Step):
    def __init__(
        self,
        rows: int,
        channels: int,
        weight: int,
        stage: OutputStage,
        bias_bits: int,
        has_wide_weights: bool = False,
    ) -> None: ...
