"""The matrix product x @ weights.T + bias."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from math import prod

from ..._kernels.gemm.bands import band_costs
from ..._kernels.gemm.windows import matrix
from ..._support.errors import InvalidParameterError
from ...arithmetic import Accumulation, Blocks
from ...tensor import TensorType
from ..base import Call, Cost, Input, Lowering, Operand, Output, Shapes, Types
from .gemm.filters import CHANNEL_NBYTES, Filters
from .weighted import LayerArithmetic, Weighted, weights_place


@dataclass(frozen=True)
class FullyConnected(Weighted):
    flatten: bool = False  # read x as [-1, depth], as .tflite files may

    name = "fully_connected"
    layout = ("out", "in")

    def output_shapes(self, inputs: Types) -> Shapes:
        x = inputs[0]
        channels, depth = inputs[1].shape
        if self.flatten:
            size = None if None in x.shape else prod(x.shape)
            if depth == 0 or (size is not None and size % depth):
                raise InvalidParameterError(
                    f"{self.name}: x has shape {x.shape}, and its size must be a multiple of the "
                    f"weights' depth, {depth}"
                )
            rows = (None if size is None else size // depth,)
        elif not x.shape or x.shape[-1] not in (depth, None):
            raise InvalidParameterError(
                f"{self.name}: x has shape {x.shape}, and its last axis must have length {depth} "
                f"to fit weights of shape {inputs[1].shape}"
            )
        else:
            rows = x.shape[:-1]
        return [(*rows, channels)]

    def cost(self, inputs: Types, outputs: Types) -> Cost:
        (channels, depth), rows = inputs[1].shape, prod(outputs[0].shape[:-1])
        scratch = band_costs(matrix(rows, depth), inputs[0].storage.itemsize)[1]
        return Cost(self.operations(inputs, outputs), CHANNEL_NBYTES * channels, scratch)

    def takes_cases_as_rows(self, arithmetic: object) -> bool:
        if not isinstance(arithmetic, Accumulation):
            return arithmetic is None
        return not isinstance(arithmetic.rounding, Blocks) or arithmetic.rounding.axes == 1

    def lowering(
        self, inputs: Sequence[Operand], y: TensorType, arithmetic: LayerArithmetic
    ) -> Lowering:
        channels, depth = inputs[1].type.shape
        data, storage, zero_point = weights_place(inputs[0].type, inputs[1])
        filters = Filters(data, (channels, 1, 1, depth), storage, zero_point)
        multiply = cache(lambda: self.multiplier(inputs, y, arithmetic)(filters))
        # Weights that are an input can claim any size, so those wait for the planner's checks.
        if inputs[1].data is not None:
            multiply()

        def lower(inputs: Types, outputs: Types) -> list[Call]:
            return multiply()(matrix(prod(outputs[0].shape[:-1]), depth), Input(0), Output())

        return lower
