"""Quantize, requantize and dequantize."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .. import _kernels
from .._kernels.loops import plan_loops
from .._kernels.scheduler import Step, run_step
from .._kernels.strided import CopyRows
from ..arrays import Array
from ..errors import InvalidParameterError
from ..targets import Rules
from ..tensor import DType, TensorType
from ..tensor.decoding import Stage, repacking, rows_of, to_reals
from ..tensor.dtypes import DYNAMIC, FLOATS, FOUR_BIT, code_storage
from ..tensor.types import broadcast_scales, scaled_shape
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
NO_INTEGER_KERNEL = {
    (DType.quint8, DType.qint32),
    (DType.qint16, DType.quint8),
    (DType.qint32, DType.quint8),
    (DType.qint32, DType.qint32),
}


@dataclass(frozen=True)
class Quantize(Operator):
    """From floats of any width, or from other codes."""

    like: TensorType  # the output's type, apart from lengths that are not known yet
    allow_nan: bool = False
    is_narrow: bool = False  # leaves out the least code, which has no positive twin

    name = "quantize"
    overrides = ("elementwise", "ties")

    def validate(self, inputs: Sequence[Operand]) -> None:
        if self.allow_nan and self.like.dtype in DYNAMIC:
            raise InvalidParameterError(
                f"quantize: allow_nan is True, and {self.like.dtype} needs finite data"
            )
        if not inputs[0].type.is_quantized:
            require_dtype(self.name, "x", inputs[0].type, *FLOATS)

    def infer(self, inputs: Types) -> Types:
        shape = inputs[0].shape
        return [self.like if shape == self.like.shape else self.like.with_shape(shape)]

    def create(self, inputs: Sequence[Operand], outputs: Types, rules: Rules) -> Lowering:
        source = inputs[0].type
        if not source.is_quantized:
            return lambda _, outputs: self._from_reals(Input(0), source.dtype, outputs[0], rules)
        rescaling = _integer_rescaling(source, self.like, rules)

        def lower(inputs: Types, outputs: Types) -> list[Call]:
            x, y = inputs[0], outputs[0]
            if rescaling is None:
                reals = Temporary(TensorType(DType.fp32, x.shape).nbytes)
                return chain(to_reals(x), Input(0), reals) + self._from_reals(
                    reals, DType.fp32, y, rules
                )
            step = _kernels.convert.Requantize(
                plan_loops(x.shape, x.shape), x.storage, y.storage, x.zero_point, y.zero_point,
                *rescaling,
            )  # fmt: skip
            return [Call(step, [Input(0), Output()])]

        return lower

    def _from_reals(self, reals: Place, source: DType, y: TensorType, rules: Rules) -> list[Call]:
        if y.dtype in DYNAMIC:
            return quantize_rows(self.name, reals, source, y, Output())
        step, factors = quantize_step(source, y, rules, self.allow_nan, self.is_narrow)
        refusal = "quantize: x holds NaN, which no code stands for; allow_nan=True stores it as 0"
        if y.dtype not in FOUR_BIT:
            return [Call(step, [reals, factors, Output()], refusal)]
        codes, size = Temporary(2 * y.nbytes), step.operand_nbytes[-1]
        calls = [Call(step, [reals, factors, codes], refusal)]
        if size % 2:  # the last byte's high nibble is zero
            places = [(1, 0, (0,)), (size + 1, size, (0,))]
            calls.append(Call(CopyRows((1,), places, [1]), [np.zeros(1, np.uint8), codes]))
        return [*calls, Call(repacking(y, True), [codes, Output()])]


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
        return lambda inputs, _: chain(to_reals(inputs[0]), Input(0), Output())


def quantize_step(
    source: DType, output: TensorType, rules: Rules, allow_nan: bool, is_narrow: bool = False
) -> tuple[Step, Array]:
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
    shape, storage = scaled_shape(output), code_storage(output.dtype, output.zero_point)
    loops = plan_loops(shape, shape, factors.shape)
    step = _kernels.convert.Quantize(
        loops, str(source), storage, form, ties == "away", output.zero_point, allow_nan, is_narrow
    )
    return step, factors


def quantize_now(reals: Array, output: TensorType, rules: Rules) -> Array:
    """The codes of dense float32 values, for operators to derive their own parameters."""
    codes = np.empty(output.shape, output.storage)
    step, factors = quantize_step(DType.fp32, output, rules, allow_nan=True)
    run_step(step, [reals, factors], [codes])
    return codes


def quantize_rows(
    op: str, reals: Place, source: DType, y: TensorType, result: Place, choice: str = "xnnpack"
) -> list[Call]:
    is_interleaved = y.dtype == DType.qpint8  # whose ties go away from zero
    storage = code_storage(y.dtype, None)
    ties_away = is_interleaved or choice != "xnnpack"
    stages = [
        Stage(_kernels.dynamic.QuantizeRows(*rows_of(y), storage, str(source), ties_away, choice))
    ]
    stages += [Stage(repacking(y, True))] if is_interleaved else []
    refusal = f"{op}: a row of x holds NaN or infinity, or its range passes float32's; it must not"
    return [call._replace(refusal=refusal) for call in chain(stages, reals, result)]


def chain(stages: Sequence[Stage], source: Place, result: Place) -> list[Call]:
    calls = []
    for stage in stages:
        output = result if stage is stages[-1] else Temporary(stage.step.operand_nbytes[-1])
        calls.append(Call(stage.step, [source, *stage.constants, output]))
        source = output
    return calls


def _integer_rescaling(x: TensorType, y: TensorType, rules: Rules) -> tuple[str, int, int] | None:
    """The rounding, multiplier and shift that requantize x, or None if it goes through reals."""
    has_one_scale = all(type.axis is None and not type.is_packed for type in (x, y))
    if not has_one_scale or (x.dtype, y.dtype) in NO_INTEGER_KERNEL:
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
