"""The mean over some axes, and the place of the maximum along one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from .. import _kernels
from .._kernels.copies import plan_transposition
from .._kernels.loops import plan_loops
from ..errors import InvalidParameterError, UnsupportedError
from ..targets import Rules
from ..tensor import DType, TensorType
from ..tensor.checks import checked_axis
from ..tensor.dtypes import ACTIVATIONS
from .base import (
    Call,
    Input,
    Lowering,
    Operand,
    Operator,
    Output,
    Place,
    Rescaling,
    Temporary,
    Types,
    copying,
    require_dtype,
)
from .output import OutputOptions
from .rescaling import fixed_point, require_ratio
from .reshaping import distinct_axes


@dataclass(frozen=True)
class Mean(Operator):
    axes: tuple[int, ...]
    keepdims: bool
    output: OutputOptions  # without a scale, the input's parameters
    keeps_sums: bool = False  # the output is the int32 sum, less the zero points

    name = "mean"
    overrides = ("elementwise",)

    def validate(self, inputs: Sequence[Operand]) -> None:
        x = inputs[0].type
        require_dtype(self.name, "x", x, *ACTIVATIONS)
        if x.is_quantized and self.output.scale is not None:
            require_ratio(
                self.name, "input scale / output scale", float(x.scale) / self.output.scale
            )

    def infer(self, inputs: Types) -> Types:
        x = inputs[0]
        axes = distinct_axes(self.name, self.axes, len(x.shape))
        _require_elements(self.name, x, axes)
        kept = (axis for axis in range(len(x.shape)) if self.keepdims or axis not in axes)
        shape = tuple(1 if axis in axes else x.shape[axis] for axis in kept)
        if self.keeps_sums:
            return [TensorType(DType.int32, shape)]
        if self.output.scale is None:
            return [x.with_shape(shape)]
        return [self.output.type(self.name, x.dtype, shape)]

    def create(self, inputs: Sequence[Operand], outputs: Types, rules: Rules) -> Lowering:
        def lower(inputs: Types, outputs: Types) -> list[Call]:
            x, y = inputs[0], outputs[0]
            if 0 in y.shape:
                return []
            require_summable(self.name, x, self._count(x))
            if not x.is_quantized:
                return self._sum(x, Output())
            sums = Temporary(4 * prod(y.shape))
            return self._sum(x, sums) + self._rescale(sums, x, y, rules)

        return lower

    def rescaling(self, inputs: Types, outputs: Types, rules: Rules) -> Rescaling | None:
        x, y = inputs[0], outputs[0]
        if not x.is_quantized:
            return None
        rule, pair = rules.rounding, self._multiplier(x, y)
        if self._is_in_float(x, rules):
            rule, pair = "float32", fixed_point(float(self._factor(x, y)))
        multiplier, shift = np.array(pair, np.int32)
        return Rescaling(replace(self, keeps_sums=True), rule, multiplier, shift)

    def describe(self, inputs: Sequence[str]) -> list[str]:
        return [*inputs, f"axis={self.axes}", f"keepdims={self.keepdims}"]

    def quantized(self, scale: float, zero_point: int) -> Operator:
        return replace(self, output=self.output.with_parameters(scale, zero_point))

    def _count(self, x: TensorType) -> int:
        return prod(x.shape[axis] for axis in self.axes)

    def _sum(self, x: TensorType, result: Place) -> list[Call]:
        axes = sorted(axis % len(x.shape) for axis in self.axes)
        last = axes[-1] if axes else -1
        outer = [axis for axis in range(last) if axis not in axes]
        order, source, calls = [*outer, *axes, *range(last + 1, len(x.shape))], Input(0), []
        if order != sorted(order):  # the axes are brought together first
            moved = Temporary(x.nbytes)
            calls = copying(plan_transposition(x.shape, order, x.storage.itemsize), source, moved)
        lengths = prod(x.shape[axis] for axis in outer), self._count(x), prod(x.shape[last + 1 :])
        step = _kernels.reduction.Reduce(*lengths, x.storage, False)
        return [*calls, Call(step, [moved if calls else source, result])]

    def _rescale(self, sums: Place, x: TensorType, y: TensorType, rules: Rules) -> list[Call]:
        kernels, int32 = _kernels.convert, np.dtype(np.int32)
        offset, size = self._count(x) * x.zero_point, (prod(y.shape),)
        if self.keeps_sums or not self._is_in_float(x, rules):
            pair = fixed_point(1) if self.keeps_sums else self._multiplier(x, y)
            step = kernels.Requantize(
                plan_loops(size, size), int32, y.storage, offset, y.zero_point or 0,
                "single" if self.keeps_sums else rules.rounding, *pair,
            )  # fmt: skip
            return [Call(step, [sums, Output()])]
        # XNNPACK folds both zero points into one float32, and adds it to the scaled sum.
        loops, factor = plan_loops(size, size, ()), self._factor(x, y)
        start = np.array(np.float32(y.zero_point) - np.float32(offset) * factor)
        scaled, moved = Temporary(4 * size[0]), Temporary(4 * size[0])
        add = _kernels.binary_real.OnFloats(loops, "add", "fp32", -np.inf, np.inf)
        finish = kernels.Quantize(loops, "fp32", y.storage, "reciprocal", False, 0, True, False)
        return [
            Call(kernels.Dequantize(loops, int32, 0), [sums, np.array(factor), scaled]),
            Call(add, [scaled, start, moved]),
            Call(finish, [moved, np.ones(1, np.float32), Output()]),
        ]

    def _is_in_float(self, x: TensorType, rules: Rules) -> bool:
        return rules.mean == "float32" and x.dtype != DType.qint16 and bool(self.axes)

    def _factor(self, x: TensorType, y: TensorType) -> np.float32:
        with np.errstate(under="ignore"):
            return np.float32(x.scale / y.scale * (np.float32(1) / np.float32(self._count(x))))

    def _multiplier(self, x: TensorType, y: TensorType) -> tuple[int, int]:
        (multiplier, shift), count = fixed_point(float(x.scale) / float(y.scale)), self._count(x)
        bits = min(count.bit_length() - 1, 31 + shift)
        return (multiplier << bits) // count, shift - bits


@dataclass(frozen=True)
class ArgMax(Operator):
    axis: int
    dtype: DType = DType.int64
    keepdims: bool = False

    name = "argmax"

    def validate(self, inputs: Sequence[Operand]) -> None:
        require_dtype(self.name, "x", inputs[0].type, *ACTIVATIONS, DType.int32)

    def infer(self, inputs: Types) -> Types:
        shape = inputs[0].shape
        axis = checked_axis(self.name, self.axis, shape)
        _require_elements(self.name, inputs[0], [axis])
        return [TensorType(self.dtype, (*shape[:axis], *[1] * self.keepdims, *shape[axis + 1 :]))]

    def create(self, inputs: Sequence[Operand], outputs: Types, rules: Rules) -> Lowering:
        def lower(inputs: Types, outputs: Types) -> list[Call]:
            x, axis = inputs[0], self.axis % len(inputs[0].shape)
            _require_count(self.name, x, x.shape[axis], 2**31 - 64)
            lengths = prod(x.shape[:axis]), x.shape[axis], prod(x.shape[axis + 1 :])
            step = _kernels.reduction.Reduce(*lengths, x.storage, True, outputs[0].storage.itemsize)
            return [Call(step, [Input(0), Output()])]

        return lower

    def describe(self, inputs: Sequence[str]) -> list[str]:
        return [*inputs, f"axis={self.axis}"]

    def quantized(self, scale: float, zero_point: int) -> Operator:
        return self


def require_summable(op: str, x: TensorType, count: int) -> None:
    """A sum of codes, less their zero points or with a half added, must fit int32."""
    widest = 255 if x.storage.itemsize == 1 else 32769 + abs(x.zero_point or 0)
    _require_count(op, x, count, (2**31 - 64) // (widest + 1 if x.is_quantized else 1))


def _require_count(op: str, x: TensorType, count: int, limit: int) -> None:
    if count > limit:
        raise UnsupportedError(
            f"{op}: a result takes {count} elements, and the limit for {x.dtype} is {limit}"
        )


def _require_elements(op: str, x: TensorType, axes: Sequence[int]) -> None:
    if any(x.shape[axis] == 0 for axis in axes):
        raise InvalidParameterError(
            f"{op}: x has shape {x.shape}, and the axes {tuple(axes)} must have at least 1 element"
        )
