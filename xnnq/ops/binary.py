"""Addition, with broadcasting."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .. import _kernels
from .._kernels.loops import plan_loops
from ..arrays import Array, broadcast_shapes
from ..errors import InvalidParameterError
from ..targets import Rules
from ..tensor import DType, TensorType
from ..tensor.choosing import choose_parameters
from ..tensor.dtypes import LAYOUTS
from .base import Call, Input, Lowering, Operand, Operator, Output, Types, require_dtype
from .convert import quantize_now
from .linear import Kernel, with_shortcut
from .output import OutputOptions, code_bounds
from .rescaling import fixed_point, require_ratio


@dataclass(frozen=True)
class Term:
    """One side of a quantized sum."""

    place: Input | Array
    scale: np.float32
    zero_point: int


@dataclass(frozen=True)
class Add(Operator):
    output: OutputOptions
    number: float | None = None  # stands in for the second input, beside a quantized first one

    name = "add"
    roles = ("activation", "activation")

    def validate(self, inputs: Sequence[Operand]) -> None:
        a, b = inputs[0].type, inputs[-1].type
        if a.dtype != b.dtype:
            raise InvalidParameterError(
                f"add: a is {a.dtype} and b is {b.dtype}, and they must have the same dtype"
            )
        require_dtype(self.name, "a", a, DType.fp32, DType.qint8, DType.quint8)
        if self.number is not None and not math.isfinite(self.number):
            raise InvalidParameterError(
                f"add: the number is {self.number}, and must be finite beside a quantized tensor"
            )

    def infer(self, inputs: Types) -> Types:
        output, dtype = self.output, inputs[0].dtype
        if inputs[0].is_quantized and output.scale is None:
            ends = sum(map(_real_range, inputs)) + np.float64(self.number or 0)
            low, high = np.clip(ends, *output.bounds)
            output = output.with_parameters(*choose_parameters(self.name, dtype, low, high))
        shape = broadcast_shapes(self.name, *(type.shape for type in inputs))
        return [output.type(self.name, dtype, shape)]

    def create(self, inputs: Sequence[Operand], outputs: Types, rules: Rules) -> Lowering:
        places: list[Input | Array] = [Input(0), Input(1)]
        kernel: Kernel
        if outputs[0].is_quantized:
            terms = [
                Term(Input(i), operand.type.scale, operand.type.zero_point)
                for i, operand in enumerate(inputs)
            ]
            if self.number is not None:
                terms.append(_number_term(self.number, outputs[0].dtype, rules))
            terms.sort(key=lambda term: term.scale, reverse=True)
            places = [term.place for term in terms]
            kernel = _quantized_sum(terms[0], terms[1], outputs[0], self.output.bounds, rules)
        else:
            low, high = self.output.bounds
            kernel = partial(_kernels.binary.AddFloat, low=low, high=high)

        def lower(inputs: Types, outputs: Types) -> list[Call]:
            shapes = [inputs[p.index].shape if isinstance(p, Input) else () for p in places]
            return [Call(kernel(plan_loops(outputs[0].shape, *shapes)), [*places, Output()])]

        return lower

    def quantized(self, scale: float, zero_point: int) -> Operator:
        return replace(self, output=self.output.with_parameters(scale, zero_point))


def _real_range(type: TensorType) -> Array:
    return np.array([(c - type.zero_point) * float(type.scale) for c in LAYOUTS[type.dtype].codes])


def _number_term(number: float, dtype: DType, rules: Rules) -> Term:
    if rules.elementwise == "float":  # the code 1 at this scale dequantizes to the number itself
        return Term(np.ones((), LAYOUTS[dtype].storage), np.float32(number), 0)
    type = TensorType(dtype, (), *choose_parameters("add", dtype, number, number))
    code = quantize_now(np.array(number, np.float32), type, rules)
    return Term(code, type.scale, type.zero_point)


def _quantized_sum(
    a: Term, b: Term, y: TensorType, bounds: tuple[float, float], rules: Rules
) -> Kernel:
    """`a` has the larger scale."""
    with np.errstate(all="ignore"):
        ratios = [float(a.scale / y.scale), float(b.scale / y.scale)]
        reciprocal = np.float32(1) / y.scale
    if rules.elementwise == "one_shift" and not (ratios[1] >= 2**-10 and ratios[0] < 2**8):
        rules = rules.undelegated
    codes = code_bounds(bounds, y, rules)
    common = (y.storage, (a.zero_point, b.zero_point, y.zero_point), *codes)
    kernels, rule = _kernels.binary, rules.elementwise
    kernel: Kernel

    if rule == "float":
        factors, ties_away = (a.scale, b.scale, reciprocal), rules.ties == "away"
        kernel = lambda loops: kernels.AddThroughFloat(loops, *common, factors, ties_away)  # noqa: E731
        if max(abs(a.scale), abs(b.scale)) > 2.0**119:  # the real values may be infinite
            return kernel
        ratios = [float(term.scale) * float(reciprocal) for term in (a, b)]
        # Two products of codes up to 255, then three results that matter only below 256.
        error = 2**-24 * (256 * sum(map(abs, ratios)) + 257 + 128 + 128)
    elif rule == "one_shift":
        shift = 21 - math.frexp(ratios[0])[1]
        scaled = [round(math.ldexp(ratio, shift)) for ratio in ratios]
        kernel = lambda loops: kernels.AddWithOneShift(loops, *common, scaled, shift)  # noqa: E731
        ratios, error = [math.ldexp(multiplier, -shift) for multiplier in scaled], 0
    else:
        ratios = [float(term.scale) / float(y.scale) for term in (a, b)]
        require_ratio("add", "the larger input scale / output scale", ratios[0], 19)
        twice = 2 * float(a.scale)
        reals = 0.5, float(b.scale) / twice, twice / (2**20 * float(y.scale))
        multipliers, shifts = zip(*map(fixed_point, reals), strict=True)
        kernel = lambda loops: kernels.AddRescaled(loops, *common, multipliers, shifts, rule)  # noqa: E731
        # One unit of the wide sum from each of two roundings, and one for the multipliers' own.
        error = 3 * reals[2]
    return with_shortcut(kernel, ratios, error, (a.zero_point, b.zero_point), y, codes)
