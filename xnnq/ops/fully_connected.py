"""The matrix product x @ weights.T + bias."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from .. import _kernels
from .._kernels.scheduler import Step, run_step
from ..arrays import aligned_empty
from ..errors import InvalidParameterError
from ..targets import Rules
from ..tensor import DType, TensorType
from ..tensor.dtypes import DYNAMIC
from .base import (
    Call,
    Input,
    Lowering,
    Operand,
    Operator,
    Output,
    Place,
    Temporary,
    Types,
    require_dtype,
)
from .bias import bias_codes, validate_bias
from .output import OutputOptions, code_bounds
from .rescaling import accumulator_ratios, output_stage

ProductOfRows = Callable[[int], Step]


@dataclass(frozen=True)
class FullyConnected(Operator):
    """Inputs: x [..., depth], weights [channels, depth], and optionally bias [channels]."""

    output: OutputOptions
    flatten: bool = False  # read x as [-1, depth], as .tflite files may

    name = "fully_connected"
    prepared_inputs = (1, 2)

    def validate(self, inputs: Sequence[Operand]) -> None:
        op, x, weights = self.name, inputs[0].type, inputs[1].type
        require_dtype(op, "x", x, DType.fp32, DType.qint8, DType.quint8, *DYNAMIC)
        allowed = {
            DType.fp32: [DType.fp32],
            DType.qint8: [DType.qint8, DType.qcint8],
            DType.quint8: [DType.quint8, DType.qint8, DType.qcint8],
        }
        require_dtype(
            op, f"beside a {x.dtype} x, the dtype of weights", weights, *allowed.get(x.dtype, [])
        )
        self.require_matrix(weights)
        if x.is_quantized:
            if self.output.scale is None:
                raise InvalidParameterError(
                    f"{op}: scale is None, and a {x.dtype} x needs the output's scale"
                )
            accumulator_ratios(op, x, weights, self.output.scale)
        if len(inputs) > 2:
            validate_bias(op, inputs[2], x, weights, weights.shape[0])

    def require_matrix(self, weights: TensorType) -> None:
        if len(weights.shape) != 2 or None in weights.shape:
            raise InvalidParameterError(
                f"{self.name}: weights have shape {weights.shape}, and must be [out, in]"
            )
        if weights.axis not in (None, 0):
            raise InvalidParameterError(
                f"{self.name}: weights have their scales along axis {weights.axis}, and must "
                f"have them along the output channels, axis 0"
            )

    def output_dtype(self, x: TensorType) -> DType:
        return x.dtype

    def infer(self, inputs: Types) -> Types:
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
        return [self.output.type(self.name, self.output_dtype(x), (*rows, channels))]

    def create(self, inputs: Sequence[Operand], outputs: Types, rules: Rules) -> Lowering:
        x, weights = inputs[0].type, inputs[1]
        if x.is_quantized:
            pack, product = self._integer_steps(x, weights.type, outputs[0], rules)
        else:
            pack, product = self._float_steps(weights.type)

        bias: Place = Input(2)
        if len(inputs) == 2:
            bias = np.zeros(weights.type.shape[0], np.int32)  # also the bits of 0.0
        elif inputs[2].data is not None:
            bias = bias_codes(self.name, inputs[2].data, x, weights.type)

        packed: Place
        if weights.data is not None and isinstance(bias, np.ndarray):
            packed, packing = aligned_empty((pack.operand_nbytes[2],)), []
            run_step(pack, [weights.data, bias], [packed])
        else:
            packed = Temporary(pack.operand_nbytes[2])
            packing = [Call(pack, [Input(1), bias, packed])]

        def lower(inputs: Types, outputs: Types) -> list[Call]:
            rows = prod(outputs[0].shape[:-1])
            return [*packing, Call(product(rows), [Input(0), packed, Output()])]

        return lower

    def describe(self, inputs: Sequence[str]) -> list[str]:
        return [*inputs, *self.output.describe()]

    def role(self, index: int) -> str:
        return ("activation", "weights", "bias")[index]

    def quantized(self, scale: float, zero_point: int) -> Operator:
        return replace(self, output=self.output.with_parameters(scale, zero_point))

    def _float_steps(self, weights: TensorType) -> tuple[Step, ProductOfRows]:
        channels, depth = weights.shape
        kernels = _kernels.product_float
        return kernels.Pack(channels, depth), lambda rows: kernels.Product(
            rows, depth, channels, *self.output.bounds
        )

    def _integer_steps(
        self, x: TensorType, weights: TensorType, y: TensorType, rules: Rules
    ) -> tuple[Step, ProductOfRows]:
        channels, depth = weights.shape
        if weights.dtype != DType.quint8 and weights.zero_point != 0:
            rules = rules.undelegated  # XNNPACK takes signed weights only if they are symmetric
        rule = rules.fully_connected if x.dtype == DType.qint8 else rules.fully_connected_uint8
        ratios = accumulator_ratios(self.name, x, weights, y.scale, rule)
        bounds = code_bounds(self.output.bounds, y, rules)
        stage = output_stage(rule, ratios, channels, y.zero_point, bounds)
        kernels = _kernels.product_int8
        pack = kernels.Pack(
            channels, depth, x.storage, x.zero_point, weights.storage, weights.zero_point
        )
        return pack, lambda rows: kernels.Product(
            rows, depth, channels, x.storage, weights.storage, weights.zero_point, stage
        )
