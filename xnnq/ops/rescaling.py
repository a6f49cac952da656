"""From ratios of scales to the multipliers that kernels take."""

from math import prod
from typing import Any, NamedTuple

import numpy as np

from .. import _kernels
from .._kernels.engine.loops import Loops
from .._kernels.gemm.tiling import OutputStage
from .._support.arrays import Array
from .._support.errors import InvalidParameterError
from ..arithmetic import Blocks, Precision, Rounding
from ..fixedpoint import quantize_multiplier
from ..fixedpoint.arguments import MAX_SHIFT
from ..fixedpoint.multipliers import largest_shift, round_to_15_bits
from ..tensor import TensorType
from .base import Call, Part, Place
from .leftovers import with_leftovers

_ANY_CODE = (-(2**31), 2**31 - 1)
WITH_FLOAT32_RATIO = (Rounding.FLOAT32, Rounding.SINGLE32, Rounding.HALF)


def require_ratio(op: str, what: str, ratios: Any, bits: int = MAX_SHIFT) -> None:
    # A ratio within a rounding of the limit would get the multiplier of the limit itself.
    largest = ratios if isinstance(ratios, float) else float(np.asarray(ratios).max(initial=0))
    if not largest < 2.0**bits * (1 - 2.0**-32):
        raise InvalidParameterError(
            f"{op}: {what} is {largest:.9g}, and must be below 2**{bits}; "
            f"check the scales, or widen the output's range"
        )


def fixed_point(ratio: float) -> tuple[int, int]:
    multiplier, shift = quantize_multiplier(ratio)
    return int(multiplier), int(shift)


def saturated_fixed_point(ratio: float) -> tuple[int, int]:
    """For elementwise layers. Any larger ratio, too, saturates every result that is not zero."""
    return fixed_point(min(ratio, 2.0**MAX_SHIFT - 1))


def scale_product(input_scale: Any, weight_scales: Any, precision: Precision) -> Array:
    """As float64, whichever precision it was rounded to."""
    if precision is Precision.FLOAT64:
        return np.asarray(float(input_scale) * np.asarray(weight_scales, np.float64))
    with np.errstate(all="ignore"):
        return np.asarray(np.float32(input_scale) * np.float32(weight_scales), np.float64)


def accumulator_ratios(
    op: str,
    x: TensorType,
    weights: TensorType,
    output_scale: float,
    rounding: Rounding = Rounding.DOUBLE,
    precision: Precision = Precision.FLOAT64,
) -> Array:
    """Input scale * weight scale / output scale, in the precision that the rule derives it in."""
    if rounding in WITH_FLOAT32_RATIO:
        with np.errstate(all="ignore"):
            ratios = x.scale * weights.scale / np.float32(output_scale)
    else:
        ratios = scale_product(x.scale, weights.scale, precision) / output_scale
    limit = largest_shift(rounding.value)
    require_ratio(op, "input scale * weight scale / output scale", ratios, limit)
    return np.asarray(ratios, np.float64)


def output_stage(
    rounding: Rounding, ratios: Array, y: TensorType, bounds: tuple[int, int]
) -> OutputStage:
    """`ratios` has one for each channel."""
    kernels = _kernels.output_stage.rescale
    scales = np.concatenate([ratios, np.zeros(kernels.PANEL_WIDTH)])
    multipliers, shifts = quantize_multiplier(scales)
    if rounding is Rounding.Q15:
        rounding, multipliers = Rounding.SINGLE, round_to_15_bits(multipliers) << 16
    elif rounding is Rounding.SINGLE32:
        rounding = Rounding.SINGLE
    elif rounding is Rounding.HALF:  # a multiplier that rounds up to 1 is halved
        factors = (multipliers >> 15) + 1 >> 1
        carries = factors >> 15
        multipliers, shifts = factors >> carries << 16, shifts + carries
    return kernels.Rescale(
        rounding.value, multipliers, shifts, scales, y.storage, y.zero_point, *bounds
    )


class Requantizer(NamedTuple):
    """One fixed-point multiplier for a whole tensor of codes or of sums."""

    rounding: Rounding | Blocks[Rounding]
    multiplier: tuple[int, int]
    zero_points: tuple[int, int]  # that is taken from the source, and that is added to the result
    bounds: tuple[int, int] = _ANY_CODE

    def calls(
        self, source: Place, storage: np.dtype[Any], result: Place, y: TensorType
    ) -> list[Call]:
        def tail(rule: Rounding, first: int, destination: Place) -> list[Call]:
            size = (prod(y.shape) - first,)
            step = _kernels.quantize.convert.Requantize(
                Loops(size, size), storage, y.storage, *self.zero_points, rule.value,
                *self.multiplier, self.bounds,
            )  # fmt: skip
            return [Call(step, [Part(source, first * storage.itemsize), destination])]

        if not isinstance(self.rounding, Blocks):
            return tail(self.rounding, 0, result)
        return with_leftovers(self.rounding, y, result, lambda r, place: tail(r, 0, place), tail)
