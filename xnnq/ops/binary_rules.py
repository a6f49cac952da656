"""The kernel of a quantized binary operator, by each runtime's rule."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from .. import _kernels
from .._kernels.lookup import Lookup
from .._kernels.loops import Loops, plan_loops
from .._kernels.scheduler import Step, run_step
from ..arrays import Array
from ..errors import UnsupportedError
from ..targets import Rules
from ..tensor import DType, TensorType
from ..tensor.checks import MIN_SCALE
from ..tensor.choosing import choose_parameters
from ..tensor.dtypes import LAYOUTS
from .base import Input
from .convert import quantize_now
from .output import code_bounds
from .rescaling import fixed_point, require_ratio
from .shortcuts import Kernel, with_product_shortcut, with_shortcut

_SUMS = ("add", "subtract")
EXTREMES = ("maximum", "minimum")
_COSTLY = ("modulus", "atan2", "pow")
_SMALLEST_FOR_A_TABLE = 2**17


class Number(NamedTuple):
    """A Python number as one side of an operator."""

    side: int
    value: float
    is_negative: bool  # tells the two zeros apart


@dataclass(frozen=True)
class Term:
    """One side of the operator."""

    place: Input | Array
    scale: np.float32
    zero_point: int


class _Job(NamedTuple):
    function: str
    a: Term
    b: Term
    y: TensorType
    codes: tuple[int, int]  # the result's bounds
    signs: tuple[int, int]  # of the terms of a sum

    @property
    def ends(self) -> tuple[Any, ...]:
        return (
            self.y.storage,
            (self.a.zero_point, self.b.zero_point, self.y.zero_point),
            *self.codes,
        )

    def on_codes(self, formula: str, rule: str = "double", **parameters: Any) -> Kernel:
        return lambda loops: _kernels.binary_codes.OnCodes(
            loops, formula, self.ends, parameters, rule
        )

    def with_product_shortcut(self, kernel: Kernel, ratio: float, error: float) -> Kernel:
        return with_product_shortcut(kernel, ratio, error, self.ends)

    def with_shortcut(self, kernel: Kernel, ratios: Sequence[float], error: float) -> Kernel:
        signed = [sign * ratio for sign, ratio in zip(self.signs, ratios, strict=True)]
        zero_points = self.a.zero_point, self.b.zero_point
        return with_shortcut(kernel, signed, error, zero_points, self.y, self.codes)


def number_term(function: str, number: float, beside: TensorType, rules: Rules) -> Term:
    dtype = beside.dtype
    if _rule_for(function, dtype, rules) == "float":
        # The code 1 at this scale dequantizes to the number itself.
        return Term(np.ones((), LAYOUTS[dtype].storage), np.float32(number), 0)
    if np.float32(number) == 0:  # any scale holds it, and the other side's costs no precision
        return Term(np.zeros((), beside.storage), beside.scale, 0)
    type = TensorType(dtype, (), *choose_parameters(function, dtype, number, number))
    return Term(
        quantize_now(np.array(number, np.float32), type, rules), type.scale, type.zero_point
    )


def quantized_kernel(
    function: str, a: Term, b: Term, y: TensorType, bounds: tuple[float, float], rules: Rules
) -> tuple[list[Input | Array], Kernel]:
    """The kernel, and its two inputs in the order that it takes them."""
    if function in EXTREMES:
        sides = (a.scale, a.zero_point), (b.scale, b.zero_point)
        if y.dtype == DType.qint16 or sides == ((y.scale, y.zero_point),) * 2:
            return _extreme(function, a, b, y, bounds, rules)
    has_integer_rule = _rule_for(function, y.dtype, rules) != "float"
    if (
        rules.elementwise == "one_shift"
        and has_integer_rule
        and not _xnnpack_takes(function, a, b, y)
    ):
        rules = rules.undelegated
    if not has_integer_rule and rules.elementwise != "float":  # the runtime has no kernel at all
        rules = rules._replace(quantize="offset_first", ties=rules.reference_ties)
    rule, signs = _rule_for(function, y.dtype, rules), (1, -1 if function == "subtract" else 1)
    if function in _SUMS and rule != "float" and a.scale < b.scale:
        a, b, signs = b, a, (signs[1], signs[0])
    job = _Job(function, a, b, y, code_bounds(bounds, y, rules), signs)
    if rule == "float":
        kernel = _through_float(job, rules.ties == "away")
    elif rule == "one_shift":
        kernel = _xnnpack_sum(job) if function in _SUMS else _xnnpack_product(job)
    elif rules.elementwise == "shifts":
        kernel = _shifted_sum(job)
    elif function in _SUMS:
        is_merged = rules.merges_int16_headroom and function == "add" and y.dtype == DType.qint16
        kernel = _tflite_sum(job, rule, is_merged)
    else:
        kernel = _TFLITE_RULES[function](job, rule)
    return [a.place, b.place], kernel


@lru_cache(maxsize=256)
def result_range(function: str, sides: tuple[TensorType | Number, ...]) -> tuple[float, float]:
    """Over every pair of values. For 16 bits a sample will do, as only their ends matter."""
    a, b = map(_real_values, sides)
    results = np.empty((a.size, b.size), np.float32)
    loops = plan_loops(results.shape, (a.size, 1), b.shape)
    run_step(
        _kernels.binary_real.OnFloats(loops, function, "fp32", -np.inf, np.inf), [a, b], [results]
    )
    return float(results.min()), float(results.max())


def _real_values(side: TensorType | Number) -> Array:
    if not isinstance(side, TensorType):
        return np.array([side.value], np.float32)
    codes = np.linspace(*LAYOUTS[side.dtype].codes, 256, dtype=np.float32)
    with np.errstate(over="ignore"):
        return np.asarray((codes - np.float32(side.zero_point)) * side.scale)


def _rule_for(function: str, dtype: DType, rules: Rules) -> str:
    if dtype == DType.qint16:  # only TFLite has such kernels
        return rules.rounding
    if function in (*_SUMS, "multiply"):
        return rules.elementwise
    if function == "prelu" or (function, dtype) == ("squared_difference", DType.qint8):
        return rules.undelegated.elementwise
    return "float"


def _xnnpack_ratios(function: str, a: Term, b: Term, y: TensorType) -> list[float]:
    with np.errstate(all="ignore"):
        scales = [a.scale, b.scale] if function in _SUMS else [a.scale * b.scale]
        return [float(scale / y.scale) for scale in scales]


def _xnnpack_takes(function: str, a: Term, b: Term, y: TensorType) -> bool:
    least = 2**-10 if function in _SUMS else 2**-16
    is_delegated = function in (*_SUMS, "multiply") and y.dtype != DType.qint16
    return is_delegated and all(least <= r < 2**8 for r in _xnnpack_ratios(function, a, b, y))


def _through_float(job: _Job, ties_away: bool) -> Kernel:
    with np.errstate(under="ignore"):
        reciprocal = np.float32(1) / job.y.scale
    factors = job.a.scale, job.b.scale, reciprocal
    reach = 255 * (abs(float(job.a.scale)) + abs(float(job.b.scale)))
    largest = max(reach, reach**2) if job.function not in _SUMS else reach
    is_guarded = job.function in ("divide", "pow") or not (
        largest < 1e38 and max(largest, math.pi) * float(reciprocal) < 1e9
    )

    def kernel(loops: Loops) -> Step:
        return _kernels.binary_real.ThroughFloat(
            loops, job.function, job.ends, factors, ties_away, is_guarded
        )

    if job.function in _COSTLY:
        return _tabulated_when_large(kernel)
    if is_guarded or job.function not in (*_SUMS, "multiply"):
        return kernel
    if job.function == "multiply":
        ratio = float(job.a.scale) * float(job.b.scale) * float(reciprocal)
        is_normal = abs(float(job.a.scale) * float(job.b.scale)) >= MIN_SCALE
        # Three roundings of any size, and two of results that matter only below 256.
        return job.with_product_shortcut(kernel, ratio, 2**-14) if is_normal else kernel
    ratios = [float(term.scale) * float(reciprocal) for term in (job.a, job.b)]
    # Each rounding is within 2**-24 of its value: the two real values; their sum and its product,
    # which matter only within the output's range; and the code, which is below 256.
    a, b, y = (_largest_step(job.y.dtype, end.zero_point) for end in (job.a, job.b, job.y))
    error = 2**-24 * (a * abs(ratios[0]) + b * abs(ratios[1]) + y + min(y, 128) + 128)
    return job.with_shortcut(kernel, ratios, error)


def _largest_step(dtype: DType, zero_point: int) -> int:
    return 1 + max(abs(code - zero_point) for code in LAYOUTS[dtype].codes)


def _tabulated_when_large(kernel: Kernel) -> Kernel:
    @cache
    def table() -> Array:
        every_byte, results = np.arange(256, dtype=np.uint8), np.empty((256, 256), np.uint8)
        run_step(kernel(plan_loops((256, 256), (256, 1), (256,))), [every_byte] * 2, [results])
        return results

    return lambda loops: (
        kernel(loops) if loops.size < _SMALLEST_FOR_A_TABLE else Lookup(loops, table())
    )


def _xnnpack_sum(job: _Job) -> Kernel:
    ratios = _xnnpack_ratios(job.function, job.a, job.b, job.y)
    shift = 21 - math.frexp(ratios[0])[1]
    sizes = [round(math.ldexp(ratio, shift)) for ratio in ratios]
    signed = [sign * size for sign, size in zip(job.signs, sizes, strict=True)]
    kernel = job.on_codes("one_shift_sum", multipliers=[*signed, 0], shifts=[0, 0, shift])
    return job.with_shortcut(kernel, [math.ldexp(size, -shift) for size in sizes], 0)


def _xnnpack_product(job: _Job) -> Kernel:
    (ratio,) = _xnnpack_ratios("multiply", job.a, job.b, job.y)
    return job.with_product_shortcut(job.on_codes("float_product", ratio=ratio), ratio, 2**-17)


def _fixed_points(job: _Job, *reals: float) -> dict[str, Any]:
    require_ratio(job.function, "a ratio of the input scales to the output scale", reals)
    multipliers, shifts = zip(*map(fixed_point, reals), strict=True)
    return {"multipliers": list(multipliers), "shifts": list(shifts)}


def _scales(job: _Job) -> tuple[float, float, float]:
    return float(job.a.scale), float(job.b.scale), float(job.y.scale)


def _tflite_sum(job: _Job, rule: str, is_merged: bool) -> Kernel:
    """a has the larger scale. When merged, b's right shift comes before its multiplier."""
    a, b, y = _scales(job)
    is_wide = job.y.dtype == DType.qint16
    bits = 15 if is_wide else 20
    require_ratio(job.function, "the larger input scale / output scale", a / y, bits - 1)
    unit = 2 * a / (2**bits * y)
    parameters = _fixed_points(job, 0.5, b / (2 * a), unit)
    headroom = [bits, bits]
    if is_merged:
        merged = parameters["shifts"][1] + bits
        headroom[1], parameters["dropped_bits"] = max(merged, 0), max(-merged, 0)
        parameters["shifts"][1] = 0
    negations = [min(sign, 0) for sign in job.signs]
    kernel = job.on_codes("sum", rule, headroom=headroom, negations=negations, **parameters)
    # One unit of the wide sum from each of two roundings, and one for the multipliers' own.
    return kernel if is_wide else job.with_shortcut(kernel, (a / y, b / y), 3 * unit)


def _shifted_sum(job: _Job) -> Kernel:
    """a has the output's scale, and b is only shifted to it, ties away from zero."""
    shift = max(round(math.log2(job.b.scale / job.y.scale)), -31)
    return job.on_codes(
        "sum",
        headroom=[1, 1],
        negations=[min(sign, 0) for sign in job.signs],
        multipliers=[2**30] * 3,
        shifts=[0, shift, 1],
    )


def _extreme(
    function: str, a: Term, b: Term, y: TensorType, bounds: tuple[float, float], rules: Rules
) -> tuple[list[Input | Array], Kernel]:
    """On the codes themselves, as TFLite does."""
    places: list[Input | Array] = []
    for term in (a, b):
        if isinstance(term.place, np.ndarray):
            real = (term.place - np.float32(term.zero_point)) * term.scale
            places.append(quantize_now(np.asarray(real, np.float32), y.with_shape(()), rules))
        elif (term.scale, term.zero_point) == (y.scale, y.zero_point):
            places.append(term.place)
        else:
            raise UnsupportedError(
                f"{function}: an input has scale {term.scale!s} and zero point {term.zero_point}, "
                f"and for qint16 must have the output's, {y.scale!s} and {y.zero_point}"
            )
    low, high = code_bounds(bounds, y, rules.undelegated)
    return places, lambda loops: _kernels.tables.Extreme(
        loops, y.storage, function == "maximum", low, high
    )


def _tflite_product(job: _Job, rule: str) -> Kernel:
    a, b, y = _scales(job)
    return job.on_codes("product", rule, **_fixed_points(job, 0, 0, a * b / y))


def _tflite_squared_difference(job: _Job, rule: str) -> Kernel:
    a, b, y = _scales(job)
    twice = 2 * max(a, b)
    bits = 0 if job.y.dtype == DType.qint16 else 7
    parameters = _fixed_points(job, a / twice, b / twice, twice**2 / (4**bits * y))
    return job.on_codes("squared_difference", rule, headroom=[bits, bits], **parameters)


def _tflite_prelu(job: _Job, rule: str) -> Kernel:
    a, b, y = _scales(job)
    return job.on_codes("prelu", rule, **_fixed_points(job, a / y, a * b / y, 0))


_TFLITE_RULES: dict[str, Callable[[_Job, str], Kernel]] = {
    "multiply": _tflite_product,
    "squared_difference": _tflite_squared_difference,
    "prelu": _tflite_prelu,
}
