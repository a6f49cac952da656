"""From ratios of scales to the multipliers that kernels take."""

from typing import Any

import numpy as np

from .. import _kernels
from .._kernels.tiling import OutputStage
from ..arrays import Array
from ..errors import InvalidParameterError
from ..fixedpoint import quantize_multiplier
from ..fixedpoint.arguments import MAX_SHIFT
from ..fixedpoint.multipliers import largest_shift, round_to_15_bits
from ..tensor import TensorType


def require_ratio(op: str, what: str, ratios: Any, bits: int = MAX_SHIFT) -> None:
    # A ratio within a rounding of the limit would get the multiplier of the limit itself.
    largest = float(np.max(ratios, initial=0))
    if not largest < 2.0**bits * (1 - 2.0**-32):
        raise InvalidParameterError(
            f"{op}: {what} is {largest:.9g}, and must be below 2**{bits}; "
            f"check the scales, or widen the output's range"
        )


def fixed_point(ratio: float) -> tuple[int, int]:
    multiplier, shift = quantize_multiplier(ratio)
    return int(multiplier), int(shift)


def accumulator_ratios(
    op: str, x: TensorType, weights: TensorType, output_scale: float, rule: str = "double"
) -> Array:
    """Input scale * weight scale / output scale, in the precision that `rule` derives it in."""
    precision: Any = np.float32 if rule == "float32" else np.float64
    with np.errstate(all="ignore"):
        ratios = precision(x.scale) * np.asarray(weights.scale, precision) / precision(output_scale)
    require_ratio(op, "input scale * weight scale / output scale", ratios, largest_shift(rule))
    return np.asarray(ratios, np.float64)


def output_stage(rule: str, ratios: Array, y: TensorType, bounds: tuple[int, int]) -> OutputStage:
    """`ratios` has one for each channel."""
    kernels = _kernels.output_stage
    scales = np.concatenate([ratios, np.zeros(kernels.PANEL_WIDTH)])
    multipliers, shifts = quantize_multiplier(scales)
    if rule == "q15":
        rule, multipliers = "single", round_to_15_bits(multipliers) << 16
    return kernels.Rescale(rule, multipliers, shifts, scales, y.storage, y.zero_point, *bounds)
