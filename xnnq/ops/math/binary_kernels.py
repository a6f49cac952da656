"""The kernel of a quantized binary operator, by each rule for combining codes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from ... import _kernels
from ..._kernels.elementwise.lookup import Lookup
from ..._kernels.engine.elementwise import Elementwise
from ..._kernels.engine.loops import Loops
from ..._kernels.engine.scheduler import run_step
from ..._support.arrays import Array
from ..._support.errors import UnsupportedError
from ...arithmetic import (
    BinaryArithmetic,
    Combining,
    Overflow,
    Precision,
    Rounding,
    Ties,
    assert_never,
)
from ...tensor import DType, TensorType
from ...tensor.checks import MIN_SCALE
from ...tensor.choosing import choose_parameters
from ...tensor.dtypes import LAYOUTS
from ..base import Input
from ..output import code_bounds
from ..rescaling import require_ratio, saturated_fixed_point
from .binary_fast import (
    ForTies,
    Kernel,
    all_results,
    made_once,
    with_product_shortcut,
    with_shortcut,
)
from .binary_ties import tied_sum
from .convert import quantize_now
from .quotients import code_quotients, quotient_multiplier

_SUMS = ("add", "subtract")
EXTREMES = ("maximum", "minimum")
_COSTLY = ("modulus", "atan2", "pow")
_SMALLEST_FOR_A_TABLE = 2**17
_WRAPPING_LIMITS = {Overflow.SATURATE: 0, Overflow.WRAP: 2**31 - 1, Overflow.WRAP_CODE: 2**15 - 1}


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
    overflow: Overflow
    ratios: Precision

    @property
    def ends(self) -> tuple[Any, ...]:
        return (
            self.y.storage,
            (self.a.zero_point, self.b.zero_point, self.y.zero_point),
            *self.codes,
        )

    def on_codes(
        self, formula: str, rounding: Rounding = Rounding.DOUBLE, **parameters: Any
    ) -> Kernel:
        parameters["wrapping_limit"] = _WRAPPING_LIMITS[self.overflow]
        return lambda loops: _kernels.elementwise.binary_codes.OnCodes(
            loops, formula, self.ends, parameters, rounding.value
        )

    def with_product_shortcut(self, kernel: Kernel, ratio: float, error: float) -> Kernel:
        return with_product_shortcut(kernel, ratio, error, self.ends)

    def with_shortcut(
        self, kernel: Kernel, ratios: Sequence[float], error: float, for_ties: ForTies | None = None
    ) -> Kernel:
        signed = [sign * ratio for sign, ratio in zip(self.signs, ratios, strict=True)]
        zero_points = self.a.zero_point, self.b.zero_point
        return with_shortcut(kernel, signed, error, zero_points, self.y, self.codes, for_ties)


def number_scale(function: str, number: float, beside: TensorType) -> np.float32:
    return np.float32(_number_type(function, number, beside).scale)


def number_term(
    function: str, number: float, beside: TensorType, arithmetic: BinaryArithmetic
) -> Term:
    if arithmetic.rule is Combining.FLOAT:
        # The code 1 at this scale dequantizes to the number itself.
        return Term(np.ones((), beside.storage), np.float32(number), 0)
    type = _number_type(function, number, beside)
    code = quantize_now(np.array(number, np.float32), type, arithmetic.reals)
    return Term(code, type.scale, type.zero_point)


def _number_type(function: str, number: float, beside: TensorType) -> TensorType:
    if np.float32(number) == 0:  # any scale holds it, and the other side's costs no precision
        return TensorType(beside.dtype, (), beside.scale, 0)
    return TensorType(beside.dtype, (), *choose_parameters(function, beside.dtype, number, number))


def quantized_kernel(
    function: str,
    a: Term,
    b: Term,
    y: TensorType,
    bounds: tuple[float, float],
    arithmetic: BinaryArithmetic,
) -> tuple[list[Input | Array], Kernel]:
    """The kernel of one rule, and its two inputs in the order that it takes them."""
    rule, signs = arithmetic.rule, (1, -1 if function == "subtract" else 1)
    larger_first = function in _SUMS and rule not in (Combining.FLOAT, Combining.FUSED)
    if rule is Combining.FUSED_SWAPPED or (larger_first and a.scale < b.scale):
        a, b, signs = b, a, (signs[1], signs[0])
    codes = code_bounds(bounds, y, arithmetic.bounds)
    job = _Job(function, a, b, y, codes, signs, arithmetic.overflow, arithmetic.ratios)
    match rule:
        case Combining.CODES:
            return _extreme(job, arithmetic)
        case Combining.FLOAT:
            kernel = _through_float(job, arithmetic.reals.ties is Ties.AWAY)
        case Combining.FIXED_POINT:
            kernel = _IN_FIXED_POINT[function](job, arithmetic.rounding)
        case Combining.MERGED | Combining.TRUNCATED:
            kernel = _rescaled_sum(job, arithmetic.rounding, rule)
        case Combining.SHIFTS:
            kernel = _shifted_sum(job)
        case Combining.ONE_SHIFT:
            kernel = _one_shift_sum(job)
        case Combining.FLOAT32:
            kernel = _float32_product(job)
        case Combining.FUSED | Combining.FUSED_SWAPPED | Combining.UNSIGNED_PRODUCT:
            kernel = _on_unsigned_codes(job)
        case _:
            assert_never(rule)
    return [a.place, b.place], kernel if function in _COSTLY else made_once(kernel)


def float32_ratios(function: str, a: np.float32, b: np.float32, y: np.float32) -> list[float]:
    """From the scales: each input's to the output's for a sum, and else their product's."""
    with np.errstate(all="ignore"):
        return [float(scale / y) for scale in ([a, b] if function in _SUMS else [a * b])]


def output_ratio(function: str, a: float, b: float, y: TensorType) -> float:
    """The last multiplier of the rule FIXED_POINT, from the inputs' scales."""
    if function in ("multiply", "prelu"):
        return a * b / float(y.scale)
    power = 1 if function in _SUMS else 2
    return math.ldexp(2 * max(a, b), -_headroom(function, y)) ** power / float(y.scale)


def _headroom(function: str, y: TensorType) -> int:
    """The bits by which the inputs of a sum or a squared difference are first shifted left."""
    narrow, wide = (20, 15) if function in _SUMS else (7, 0)
    return wide if y.dtype == DType.qint16 else narrow


@lru_cache(maxsize=256)
def result_range(function: str, sides: tuple[TensorType | Number, ...]) -> tuple[float, float]:
    """Over every pair of values. For 16 bits a sample will do, as only their ends matter."""
    a, b = map(_real_values, sides)
    results = np.empty((a.size, b.size), np.float32)
    loops = Loops(results.shape, (a.size, 1), b.shape)
    run_step(
        _kernels.elementwise.binary_float.OnFloats(loops, function, "fp32", -np.inf, np.inf),
        [a, b],
        [results],
    )
    return float(results.min()), float(results.max())


def _real_values(side: TensorType | Number) -> Array:
    if not isinstance(side, TensorType):
        return np.array([side.value], np.float32)
    codes = np.linspace(*LAYOUTS[side.dtype].codes, 256, dtype=np.float32)
    with np.errstate(over="ignore"):
        return np.asarray((codes - np.float32(side.zero_point)) * side.scale)


def _through_float(job: _Job, ties_away: bool) -> Kernel:
    with np.errstate(under="ignore"):
        reciprocal = np.float32(1) / job.y.scale
    factors = job.a.scale, job.b.scale, reciprocal
    reach = 255 * (abs(float(job.a.scale)) + abs(float(job.b.scale)))
    largest = max(reach, reach**2) if job.function not in _SUMS else reach
    is_guarded = job.function in ("divide", "pow") or not (
        largest < 1e38 and max(largest, math.pi) * float(reciprocal) < 1e9
    )

    def kernel(loops: Loops) -> Elementwise:
        return _kernels.elementwise.binary_float.ThroughFloat(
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
    signed = job.a.scale, np.float32(job.signs[1]) * job.b.scale, reciprocal
    every_block = partial(
        _kernels.elementwise.binary_codes.FloatAdd,
        ends=job.ends,
        factors=signed,
        ties_away=ties_away,
    )
    return job.with_shortcut(kernel, ratios, error, lambda _: every_block)


def _largest_step(dtype: DType, zero_point: int) -> int:
    return 1 + max(abs(code - zero_point) for code in LAYOUTS[dtype].codes)


def _tabulated_when_large(kernel: Kernel) -> Kernel:
    table = cache(lambda: all_results(kernel))
    return lambda loops: (
        kernel(loops) if loops.size < _SMALLEST_FOR_A_TABLE else Lookup(loops, table())
    )


def _one_shift_sum(job: _Job) -> Kernel:
    ratios = float32_ratios(job.function, job.a.scale, job.b.scale, job.y.scale)
    shift = 21 - math.frexp(ratios[0])[1]
    sizes = [round(math.ldexp(ratio, shift)) for ratio in ratios]
    signed = [sign * size for sign, size in zip(job.signs, sizes, strict=True)]
    kernel = job.on_codes("one_shift_sum", multipliers=[*signed, 0], shifts=[0, 0, shift])
    return job.with_shortcut(kernel, [math.ldexp(size, -shift) for size in sizes], 0)


def _float32_product(job: _Job) -> Kernel:
    (ratio,) = float32_ratios(job.function, job.a.scale, job.b.scale, job.y.scale)
    return job.with_product_shortcut(job.on_codes("float_product", ratio=ratio), ratio, 2**-17)


def _on_unsigned_codes(job: _Job) -> Kernel:
    ratios = float32_ratios(job.function, job.a.scale, job.b.scale, job.y.scale)

    def kernel(loops: Loops) -> Elementwise:
        return _kernels.fused.unsigned_codes.UnsignedCodes(loops, job.ends, ratios)

    if job.function == "multiply":  # two roundings of results that matter only below 256
        return job.with_product_shortcut(kernel, ratios[0], 2**-16)
    if not math.isfinite(sum(ratios)):
        return kernel
    # Five roundings, each within 2**-24 of its value: three in the offset, and two multiply-adds.
    least = LAYOUTS[job.y.dtype].codes[0]
    a, b = ((end.zero_point - least) * r for end, r in zip((job.a, job.b), ratios, strict=True))
    offset = abs(job.y.zero_point - least - a - b)
    largest = b + (a + b) + offset + (offset + 255 * ratios[1]) + 256
    return job.with_shortcut(kernel, ratios, 2**-24 * largest)


def _fixed_points(*reals: float) -> dict[str, Any]:
    multipliers, shifts = zip(*map(saturated_fixed_point, reals), strict=True)
    return {"multipliers": list(multipliers), "shifts": list(shifts)}


def _scales(job: _Job) -> tuple[float, float, float]:
    return float(job.a.scale), float(job.b.scale), float(job.y.scale)


def _rescaled_sum(job: _Job, rule: Rounding, variety: Combining = Combining.FIXED_POINT) -> Kernel:
    """a has the larger scale, so the varieties differ only in what they do with b's shift."""
    a, b, y = _scales(job)
    is_wide = job.y.dtype == DType.qint16
    bits = _headroom(job.function, job.y)
    if job.function == "add":  # which no runtime takes beyond this
        require_ratio(job.function, "the larger input scale / output scale", a / y, bits - 1)
    share, unit = b / (2 * a), output_ratio(job.function, a, b, job.y)
    ratios = a / y, b / y
    if job.ratios is Precision.FLOAT32:
        with np.errstate(all="ignore"):
            share, unit = float(np.float32(share)), float(np.float32(unit))
        ratios = math.ldexp(unit / 2, bits), math.ldexp(unit * share, bits)
    parameters = _fixed_points(0.5, share, unit)
    headroom = [bits, bits]
    if variety is Combining.MERGED:
        merged = parameters["shifts"][1] + bits
        headroom[1], parameters["dropped_bits"] = max(merged, 0), max(-merged, 0)
        parameters["shifts"][1] = 0
    elif variety is Combining.TRUNCATED:
        parameters["truncated_bits"], parameters["shifts"][1] = -parameters["shifts"][1], 0
    negations = [min(sign, 0) for sign in job.signs]
    kernel = job.on_codes("sum", rule, headroom=headroom, negations=negations, **parameters)
    if is_wide or unit >= 1 or job.overflow is not Overflow.SATURATE:
        return kernel
    # One unit of the wide sum from each of two roundings, and one for the multipliers' own. A shift
    # that rounds down adds another.
    units = 3 if variety is Combining.FIXED_POINT else 4
    for_ties = partial(tied_sum, kernel, parameters, headroom, rule, job.signs[1])
    return job.with_shortcut(kernel, ratios, units * unit, for_ties)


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


def _extreme(job: _Job, arithmetic: BinaryArithmetic) -> tuple[list[Input | Array], Kernel]:
    function, y = job.function, job.y
    places: list[Input | Array] = []
    for term in (job.a, job.b):
        if isinstance(term.place, np.ndarray):
            real = (term.place - np.float32(term.zero_point)) * term.scale
            number = np.asarray(real, np.float32)
            places.append(quantize_now(number, y.with_shape(()), arithmetic.reals))
        elif (term.scale, term.zero_point) == (y.scale, y.zero_point):
            places.append(term.place)
        else:
            raise UnsupportedError(
                f"{function}: an input has scale {term.scale!s} and zero point {term.zero_point}, "
                f"and for qint16 must have the output's, {y.scale!s} and {y.zero_point}"
            )
    return places, lambda loops: _kernels.elementwise.tables.Extreme(
        loops, y.storage, function == "maximum", *job.codes
    )


def _rescaled_product(job: _Job, rule: Rounding) -> Kernel:
    if rule is Rounding.SINGLE32:
        (ratio,) = float32_ratios(job.function, job.a.scale, job.b.scale, job.y.scale)
        kernel = job.on_codes("product", Rounding.SINGLE, **_fixed_points(0, 0, ratio))
        return job.with_product_shortcut(kernel, ratio, 2**-17)
    a, b, _ = _scales(job)
    ratio = output_ratio(job.function, a, b, job.y)
    parameters = _fixed_points(0, 0, ratio)
    kernel, shift = job.on_codes("product", rule, **parameters), parameters["shifts"][2]
    is_usual = job.y.dtype != DType.qint16 and job.overflow is Overflow.SATURATE
    if rule is not Rounding.DOUBLE or shift >= 0 or not is_usual:
        return kernel
    # The first rounding adds half of its own step to the size. Below 2**-16, that is an error.
    return with_product_shortcut(kernel, ratio, 2**-16, job.ends, 2**15 >> -shift)


def _rescaled_squared_difference(job: _Job, rule: Rounding) -> Kernel:
    a, b, _ = _scales(job)
    twice, bits = 2 * max(a, b), _headroom(job.function, job.y)
    parameters = _fixed_points(a / twice, b / twice, output_ratio(job.function, a, b, job.y))
    return job.on_codes("squared_difference", rule, headroom=[bits, bits], **parameters)


def _rescaled_prelu(job: _Job, rule: Rounding) -> Kernel:
    a, b, y = _scales(job)
    ratio = output_ratio(job.function, a, b, job.y)
    return job.on_codes("prelu", rule, **_fixed_points(a / y, ratio, 0))


def _rescaled_quotient(job: _Job, rule: Rounding) -> Kernel:
    multiplier = quotient_multiplier(job.a.scale, job.b.scale, job.y.scale)
    return code_quotients(job.ends, multiplier, job.overflow is Overflow.WRAP)


_IN_FIXED_POINT: dict[str, Callable[[_Job, Rounding], Kernel]] = {
    **dict.fromkeys(_SUMS, _rescaled_sum),
    "multiply": _rescaled_product,
    "divide": _rescaled_quotient,
    "squared_difference": _rescaled_squared_difference,
    "prelu": _rescaled_prelu,
}
