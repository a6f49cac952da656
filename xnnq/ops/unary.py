"""Activation functions. On codes each is a table, which curves.py fills."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .. import _kernels
from .._kernels.loops import plan_loops
from ..arrays import Array
from ..targets import Rules
from ..tensor import DType, TensorType
from ..tensor.choosing import choose_parameters
from ..tensor.dtypes import ACTIVATIONS, LAYOUTS
from . import curves
from .base import Call, Input, Lowering, Operand, Operator, Output, Types, require_dtype
from .output import OutputOptions, code_bounds

CLAMPS = ("relu", "relu6", "clip")  # whose bounds are the output's
_SQUASHING = ("sigmoid", "tanh")


@dataclass(frozen=True)
class Unary(Operator):
    function: str
    output: OutputOptions
    slope: float = 0.0  # leaky_relu's

    overrides = ("elementwise",)

    @property
    def name(self) -> str:
        return self.function

    def validate(self, inputs: Sequence[Operand]) -> None:
        require_dtype(self.name, "x", inputs[0].type, *ACTIVATIONS)

    def infer(self, inputs: Types) -> Types:
        x, output = inputs[0], self.output
        if x.is_quantized and output.scale is None:
            output = output.with_parameters(*self._default_parameters(x))
        return [output.type(self.name, x.dtype, x.shape)]

    def packed_nbytes(self, inputs: Types) -> int:
        return 2 * 2**16 if inputs[0].dtype == DType.qint16 else 0

    def create(self, inputs: Sequence[Operand], outputs: Types, rules: Rules) -> Lowering:
        x, y = inputs[0].type, outputs[0]
        if x.is_quantized:
            with np.errstate(all="ignore"):
                return table_lowering(self._codes(x, y, rules), y)
        is_clamp = self.function in CLAMPS
        arguments = ("clamp", *self.output.bounds) if is_clamp else (self.function, self.slope, 0.0)

        def lower(inputs: Types, outputs: Types) -> list[Call]:
            loops = plan_loops(inputs[0].shape, inputs[0].shape)
            return [Call(_kernels.unary_real.OnReals(loops, *arguments), [Input(0), Output()])]

        return lower

    def describe(self, inputs: Sequence[str]) -> list[str]:
        options = {"clip": map(str, self.output.bounds), "leaky_relu": [f"alpha={self.slope}"]}
        return [*inputs, *options.get(self.function, ())]

    def fixed_parameters(self, dtype: DType) -> tuple[float, int] | None:
        return curves.usual_parameters(self.name, dtype) if self.function in _SQUASHING else None

    def quantized(self, scale: float, zero_point: int) -> Operator:
        return replace(self, output=self.output.with_parameters(scale, zero_point))

    def _default_parameters(self, x: TensorType) -> tuple[float, int]:
        ends = (np.array(LAYOUTS[x.dtype].codes) - x.zero_point) * float(x.scale)
        if self.function == "leaky_relu" and not 0 <= self.slope <= 1:
            reached = np.array([ends[0] * self.slope, ends[1]])
            return choose_parameters(self.name, x.dtype, reached.min(), reached.max())
        return self.fixed_parameters(x.dtype) or (float(x.scale), x.zero_point)

    def _codes(self, x: TensorType, y: TensorType, rules: Rules) -> Array:
        codes, builtin = curves.every_code(x.storage), rules.undelegated
        centred = codes - x.zero_point
        if self.function == "relu6" and not rules.relu6_rescales and x.dtype != DType.quint8:
            return np.clip(codes, *code_bounds(self.output.bounds, x, rules))
        if self.function in CLAMPS:
            steps = curves.rescaled(
                self.name, centred, float(x.scale) / float(y.scale), rules.rounding
            )
            bounds = code_bounds(self.output.bounds, y, builtin)
            return np.asarray(np.clip(steps + y.zero_point, *bounds))
        if self.function == "leaky_relu":
            steps = curves.leaky_relu(centred, x, y, self.slope, rules)
        elif self.function == "hard_swish":
            steps = curves.hard_swish(centred, x, y)
        else:
            steps = curves.squashed(self.function, centred, x, y, rules)
        return np.asarray(steps.astype(np.int64) + y.zero_point)


def table_lowering(codes: Array, y: TensorType) -> Lowering:
    """`codes` has the result for each of `curves.every_code`, and is saturated here."""
    table = np.clip(codes, *LAYOUTS[y.dtype].codes).astype(y.storage)

    def lower(inputs: Types, outputs: Types) -> list[Call]:
        loops = plan_loops(inputs[0].shape, inputs[0].shape)
        return [Call(_kernels.tables.Table(loops, table), [Input(0), Output()])]

    return lower
