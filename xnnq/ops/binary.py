"""The binary operators, with broadcasting. binary_rules.py picks the kernel for quantized types."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from .. import _kernels
from .._kernels.loops import plan_loops
from ..arrays import Array, as_floats, broadcast_shapes
from ..errors import InvalidParameterError, UnsupportedError
from ..targets import Rules
from ..tensor import DType, TensorType
from ..tensor.choosing import choose_parameters
from ..tensor.dtypes import FLOATS
from .base import Call, Input, Lowering, Operand, Operator, Output, Temporary, Types, require_dtype
from .binary_rules import EXTREMES, Number, Term, number_term, quantized_kernel, result_range
from .output import OutputOptions
from .rescaling import fixed_point
from .shortcuts import Kernel

_REAL = (*FLOATS, DType.qint8, DType.quint8)
_BOTH = (*_REAL, DType.int32)

DTYPES: dict[str, tuple[DType, ...]] = {
    **dict.fromkeys(("add", "subtract", "multiply", "maximum", "minimum"), (*_BOTH, DType.qint16)),
    **dict.fromkeys(("divide", "copysign", "modulus", "pow"), _BOTH),
    **dict.fromkeys(("squared_difference", "prelu"), (*_REAL, DType.qint16)),
    "atan2": _REAL,
    **dict.fromkeys(("bitwise_and", "bitwise_or", "bitwise_xor"), (DType.int32,)),
    **dict.fromkeys(
        ("shift_left", "shift_right_logical", "shift_right_arithmetic"), (DType.int32,)
    ),
}
TFLITE_NAMES = {
    "add": "ADD",
    "subtract": "SUB",
    "multiply": "MUL",
    "maximum": "MAXIMUM",
    "minimum": "MINIMUM",
    "squared_difference": "SQUARED_DIFFERENCE",
    "prelu": "PRELU",
}
_UNBOUNDED = ("divide", "pow")


@dataclass(frozen=True)
class Binary(Operator):
    function: str
    output: OutputOptions
    number: Number | None = None  # there is then only one input
    only_shifts: bool = False  # TFLite's older rule for a sum of qint16, at powers of two

    overrides = ("elementwise", "ties")

    @property
    def name(self) -> str:
        return self.function

    @property
    def shares_parameters(self) -> bool:
        return self.function in EXTREMES

    def validate(self, inputs: Sequence[Operand]) -> None:
        op, a, b = self.function, inputs[0].type, inputs[-1].type
        has_byte_slopes = (op, a.dtype, b.dtype) == ("prelu", DType.qint16, DType.qint8)
        if a.dtype != b.dtype and not has_byte_slopes:
            raise InvalidParameterError(
                f"{op}: a is {a.dtype} and b is {b.dtype}, and they must have the same dtype"
            )
        require_dtype(op, "the dtype", a, *DTYPES[op])
        if (
            a.dtype == DType.qint16
            and op not in EXTREMES
            and (a.zero_point or (b.zero_point and not has_byte_slopes) or self.output.zero_point)
        ):
            zero_points = a.zero_point, b.zero_point, self.output.zero_point or 0
            raise UnsupportedError(f"{op}: the zero points are {zero_points}, and qint16 needs 0")
        if a.is_quantized and self.output.scale is None and op in _UNBOUNDED:
            raise InvalidParameterError(f"{op}: scale is None, and its range is unbounded without")
        low, high = self.output.bounds
        if a.dtype == DType.int32 and np.ceil(low) > np.floor(high):
            raise InvalidParameterError(f"{op}: activation is {(low, high)}, and holds no integer")
        if self.number is not None:
            self._check_number(self.number.value, a)

    def infer(self, inputs: Types) -> Types:
        output, dtype = self.output, inputs[0].dtype
        if dtype == DType.qint16 and output.scale is None and self.function in EXTREMES:
            widest = max(inputs, key=lambda type: type.scale)
            number = abs(self.number.value) / 32767 if self.number else 0
            output = output.with_parameters(max(float(widest.scale), number), widest.zero_point)
        elif inputs[0].is_quantized and output.scale is None:
            sides = tuple(self._sides(inputs, lambda number: number))
            low, high = np.clip(result_range(self.function, sides), *output.bounds)
            if not math.isfinite(low) or not math.isfinite(high):
                raise InvalidParameterError(
                    f"{self.name}: the results span {low} to {high}, and must be finite in float32 "
                    f"for a scale to be chosen"
                )
            output = output.with_parameters(*choose_parameters(self.name, dtype, low, high))
        shape = broadcast_shapes(self.name, *(type.shape for type in inputs))
        return [output.type(self.name, dtype, shape)]

    def create(self, inputs: Sequence[Operand], outputs: Types, rules: Rules) -> Lowering:
        y = outputs[0]
        if (self.function, y.dtype) in rules.unreproduced:
            raise UnsupportedError(
                f"{self.name}: this target has a kernel of its own for {y.dtype}, which xnnq does "
                f"not reproduce; use the target 'reference'"
            )
        if y.is_quantized:
            terms = [Term(Input(i), x.type.scale, x.type.zero_point) for i, x in enumerate(inputs)]
            a, b = self._sides(
                terms, lambda n: number_term(self.function, n.value, inputs[0].type, rules)
            )
            if self.only_shifts and rules.honours_pot_scale:
                rules = rules.undelegated._replace(elementwise="shifts")
            places, kernel = quantized_kernel(self.function, a, b, y, self.output.bounds, rules)
        else:
            sources = [Input(index) for index in range(len(inputs))]
            places = self._sides(sources, lambda number: _stored(number.value, y))
            kernel = self._plain_kernel(y.dtype, rules)

        def lower(inputs: Types, outputs: Types) -> list[Call]:
            shapes = [inputs[p.index].shape if isinstance(p, Input) else () for p in places]
            step = kernel(plan_loops(outputs[0].shape, *shapes))
            if inputs[-1].dtype == y.dtype:
                return [Call(step, [*places, Output()])]
            slopes = Temporary(2 * inputs[1].nbytes)  # of prelu, widened as they are
            widen = _kernels.convert.Requantize(
                plan_loops(shapes[1], shapes[1]), inputs[1].storage, y.storage, 0, 0, "double",
                *fixed_point(1),
            )  # fmt: skip
            return [Call(widen, [Input(1), slopes]), Call(step, [Input(0), slopes, Output()])]

        return lower

    def quantized(self, scale: float, zero_point: int) -> Operator:
        return replace(self, output=self.output.with_parameters(scale, zero_point))

    def describe(self, inputs: Sequence[str]) -> list[str]:
        return [*self._sides(inputs, lambda number: str(number.value)), *self.output.describe()]

    def _sides(self, inputs: Sequence[Any], convert: Callable[[Number], Any]) -> list[Any]:
        sides = list(inputs)
        if self.number is not None:
            sides.insert(self.number.side, convert(self.number))
        return sides

    def _check_number(self, value: float, beside: TensorType) -> None:
        if beside.is_quantized and not np.isfinite(as_floats(self.name, "the number", value)):
            limit = "finite in float32"
        elif beside.dtype == DType.int32 and not (-(2**31) <= value < 2**31 and value % 1 == 0):
            limit = f"a whole number from {-(2**31)} to {2**31 - 1}"
        else:
            return
        raise InvalidParameterError(
            f"{self.name}: the number is {value}, and must be {limit} beside {beside.dtype}"
        )

    def _plain_kernel(self, dtype: DType, rules: Rules) -> Kernel:
        low, high = self.output.bounds
        if dtype == DType.int32:
            least, most = np.clip([np.ceil(low), np.floor(high)], -(2**31), 2**31 - 1).tolist()
            return partial(
                _kernels.binary_int32.OnInt32,
                operation=self.function,
                low=int(least),
                high=int(most),
            )
        format = (
            "bf16_truncated" if dtype == DType.bf16 and rules.bf16 == "truncate" else str(dtype)
        )
        return partial(
            _kernels.binary_real.OnFloats,
            operation=self.function,
            format=format,
            low=low,
            high=high,
        )


def _stored(number: float, type: TensorType) -> Array:
    with np.errstate(over="ignore"):
        return np.array(number, np.float64).astype(type.storage)
