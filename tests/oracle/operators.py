"""Operators on one element, or one row, at a time."""

import math
from fractions import Fraction
from typing import NamedTuple

from .rounding import TIES, away, clamp, even, f32, multiply, quantize_multiplier, rescale, up

RANGES = {
    "qint8": (-128, 127),
    "quint8": (0, 255),
    "int4": (-8, 7),
    "uint4": (0, 15),
    "qint16": (-32768, 32767),
    "qint32": (-(2**31), 2**31 - 128),
}


class Codes(NamedTuple):
    """A quantized type."""

    dtype: str
    scale: float
    zero_point: int

    def saturate(self, code):
        return clamp(code, *RANGES[self.dtype])


def codes(dtype, scale, zero_point=0):
    return Codes(dtype, f32(scale), int(zero_point))


def dequantize(code, q):
    return f32(f32(code - q.zero_point) * q.scale)


def quantize(x, q, target):
    if math.isnan(x):
        return 0
    if target.startswith("reference") or q.dtype == "qint32":
        real = f32(f32(x * f32(1 / q.scale)) + q.zero_point)
        rounding = TIES["away" if target == "reference_2024" else "even"]
        return q.saturate(rounding(clamp(real, -1e12, 1e12)))
    if target == "xnnpack":
        return q.saturate(even(clamp(f32(x * f32(1 / q.scale)), -1e12, 1e12)) + q.zero_point)
    return q.saturate(away(clamp(f32(x / q.scale), -1e12, 1e12)) + q.zero_point)


def add(a, b, qa, qb, qy, target, rounding="double"):
    if target.startswith("reference"):
        return quantize(f32(dequantize(a, qa) + dequantize(b, qb)), qy, target)
    a, b = a - qa.zero_point, b - qb.zero_point
    alpha, beta = f32(qa.scale / qy.scale), f32(qb.scale / qy.scale)
    if target == "xnnpack" and min(alpha, beta) >= 2**-10 and max(alpha, beta) < 2**8:
        unit = 2 ** (20 - math.floor(math.log2(max(alpha, beta))))
        total = even(alpha * unit) * a + even(beta * unit) * b
        return qy.saturate(qy.zero_point + up(Fraction(total, unit)))
    twice = 2 * max(qa.scale, qb.scale)
    total = sum(
        multiply(x * 2**20, *quantize_multiplier(q.scale / twice), rounding)
        for x, q in ((a, qa), (b, qb))
    )
    scaled = multiply(total, *quantize_multiplier(twice / (2**20 * qy.scale)), rounding)
    return qy.saturate(qy.zero_point + scaled)


def fully_connected(rows, weights, bias, qx, weight_scales, weight_zero_point, qy, rule):
    def output(row, channel):
        pairs = zip(row, weights[channel], strict=True)
        total = bias[channel] + sum((x - qx.zero_point) * (w - weight_zero_point) for x, w in pairs)
        scaled = rescale(total, qx.scale, weight_scales[channel], qy.scale, rule)
        return qy.saturate(scaled + qy.zero_point)

    return [[output(row, channel) for channel in range(len(weights))] for row in rows]


def quantize_row(row, dtype):
    """The codes, the scale and the zero point of one row of a dynamic type."""
    low, high = min([0.0, *row]), max([0.0, *row])
    factor = f32(255 / f32(high - low)) if high > low else 1.0
    factor = factor if math.isfinite(factor) else 1.0
    low, high = f32(low * factor), f32(high * factor)
    if dtype == "qduint8":
        zero_point, ends = even(-low), RANGES["quint8"]
    else:
        point = f32(-128 - low) if f32(-128 + low) + f32(127 + high) > 0 else f32(127 - high)
        zero_point, ends = even(clamp(point, -128, 127)), RANGES["qint8"]
    rounding = away if dtype == "qpint8" else even
    return (
        [clamp(rounding(f32(x * factor)) + zero_point, *ends) for x in row],
        f32(1 / factor),
        zero_point,
    )
