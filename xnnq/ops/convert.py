"""Quantize, requantize and dequantize."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .. import _kernels
from .._kernels.loops import plan_loops
from .._kernels.scheduler import Step, run_step
from ..arrays import Array
from ..errors import InvalidParameterError
from ..targets import Rules
from ..tensor import DType, TensorType
from ..tensor.qtensor import dequantize_step
from ..tensor.types import broadcast_scales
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
from .rescaling import fixed_point, require_ratio

# No TFLite runtime has a kernel for these, so they go through real values.
_NO_INTEGER_KERNEL = {
    (DType.quint8, DType.qint32),
    (DType.qint16, DType.quint8),
    (DType.qint32, DType.quint8),
    (DType.qint32, DType.qint32),
}


@dataclass(frozen=True)
class Quantize(Operator):
    """From float32, or from other codes."""

    like: TensorType  # the output's type, apart from lengths that are not known yet
    allow_nan: bool = False

    name = "quantize"

    def validate(self, inputs: Sequence[Operand]) -> None:
        if not inputs[0].type.is_quantized:
            require_dtype(self.name, "x", inputs[0].type, DType.fp32)

    def infer(self, inputs: Types) -> Types:
        shape = inputs[0].shape
        return [self.like if shape == self.like.shape else self.like.with_shape(shape)]

    def create(self, inputs: Sequence[Operand], outputs: Types, rules: Rules) -> Lowering:
        source = inputs[0].type
        if not source.is_quantized:
            return lambda _, outputs: [self._from_reals(Input(0), outputs[0], rules)]
        rescaling = _integer_rescaling(source, self.like, rules)

        def lower(inputs: Types, outputs: Types) -> list[Call]:
            x, y = inputs[0], outputs[0]
            if rescaling is None:
                reals = Temporary(TensorType(DType.fp32, x.shape).nbytes)
                return [_to_reals(x, reals), self._from_reals(reals, y, rules)]
            step = _kernels.convert.Requantize(
                plan_loops(x.shape, x.shape), x.storage, y.storage, x.zero_point, y.zero_point,
                *rescaling,
            )  # fmt: skip
            return [Call(step, [Input(0), Output()])]

        return lower

    def _from_reals(self, reals: Place, output: TensorType, rules: Rules) -> Call:
        step, factors = quantize_step(output, rules, self.allow_nan)
        refusal = "quantize: x holds NaN, which no code stands for; allow_nan=True stores it as 0"
        return Call(step, [reals, factors, Output()], refusal)


@dataclass(frozen=True)
class Dequantize(Operator):
    name = "dequantize"

    def validate(self, inputs: Sequence[Operand]) -> None:
        if not inputs[0].type.is_quantized:
            raise InvalidParameterError(
                f"dequantize: q is {inputs[0].type.dtype}, and must be quantized; "
                f"QTensor(codes, scale, zero_point) makes a tensor of integer codes"
            )

    def infer(self, inputs: Types) -> Types:
        return [TensorType(DType.fp32, inputs[0].shape)]

    def create(self, inputs: Sequence[Operand], outputs: Types, rules: Rules) -> Lowering:
        return lambda inputs, _: [_to_reals(inputs[0], Output())]


def quantize_step(output: TensorType, rules: Rules, allow_nan: bool) -> tuple[Step, Array]:
    """The step, and the factors that are its second operand."""
    if output.storage == np.int32:
        form, ties = "offset_first", rules.reference_ties
    else:
        rules = rules if output.axis is None else rules.undelegated
        form, ties = rules.quantize, rules.ties
    factors = broadcast_scales(output)
    if form != "divide":
        with np.errstate(under="ignore"):
            factors = np.asarray(np.float32(1) / factors)
    loops = plan_loops(output.shape, output.shape, factors.shape)
    step = _kernels.convert.Quantize(
        loops, output.storage, form, ties == "away", output.zero_point, allow_nan
    )
    return step, factors


def quantize_now(reals: Array, output: TensorType, rules: Rules) -> Array:
    """The codes of dense float32 values, for operators to derive their own parameters."""
    codes = np.empty(output.shape, output.storage)
    step, factors = quantize_step(output, rules, allow_nan=True)
    run_step(step, [reals, factors], [codes])
    return codes


def _to_reals(source: TensorType, reals: Place) -> Call:
    step, scales = dequantize_step(source)
    return Call(step, [Input(0), scales, reals])


def _integer_rescaling(x: TensorType, y: TensorType, rules: Rules) -> tuple[str, int, int] | None:
    """The rounding, multiplier and shift that requantize x, or None if it goes through reals."""
    if x.axis is not None or y.axis is not None or (x.dtype, y.dtype) in _NO_INTEGER_KERNEL:
        return None
    is_narrow = x.storage.itemsize == y.storage.itemsize == 1
    rule = rules.requantize if is_narrow else rules.requantize_wide
    if rule == "float":
        return None
    ratio = float(x.scale) / float(y.scale)
    if rule == "one_shift":
        if x.dtype == y.dtype and 2**-8 <= ratio <= 2**7:
            return "single", round(256 * float(np.float32(ratio))), 31 - 8
        rule = rules.undelegated.requantize
    require_ratio("quantize", "input scale / output scale", ratio)
    return rule, *fixed_point(ratio)
