"""The binary operators on one pair of values."""

import math

from .fixedpoint import wrap
from .operators import dequantize, quantize
from .rounding import even, f32, multiply, quantize_multiplier


def _divide(a, b):
    if b != 0:
        return a / b
    return math.nan if a == 0 or math.isnan(a) else math.copysign(math.inf, a) * math.copysign(1, b)


def _modulus(a, b):
    return 0.0 if b == 0 else math.nan if math.isinf(a) else math.fmod(a, b)


def _pow(a, b):
    is_odd = math.isfinite(b) and b % 2 == 1
    if a < 0 and math.isfinite(a) and math.isfinite(b) and b % 1:
        return math.nan
    try:
        return math.pow(a, b)
    except (OverflowError, ValueError):  # too large, or zero to a negative power
        return math.copysign(math.inf, a) if is_odd else math.inf


REAL = {
    "add": lambda a, b: a + b,
    "subtract": lambda a, b: a - b,
    "multiply": lambda a, b: a * b,
    "divide": _divide,
    "maximum": lambda a, b: a if a > b else b,
    "minimum": lambda a, b: a if a < b else b,
    "copysign": math.copysign,
    "squared_difference": lambda a, b: f32(a - b) * f32(a - b),
    "prelu": lambda a, b: a * b if a < 0 else a,
    "modulus": _modulus,
    "atan2": math.atan2,
    "pow": _pow,
}

_INT32 = {
    **{name: REAL[name] for name in ("add", "subtract", "multiply", "maximum", "minimum")},
    "divide": lambda a, b: (a - a % abs(b)) // b if b else 0,
    "modulus": lambda a, b: a % abs(b) if b else 0,
    "copysign": lambda a, b: -abs(a) if b < 0 else abs(a),
    "pow": lambda a, b: 0 if b < 0 else pow(a, b, 2**32),
    "bitwise_and": lambda a, b: a & b,
    "bitwise_or": lambda a, b: a | b,
    "bitwise_xor": lambda a, b: a ^ b,
    "shift_left": lambda a, b: a * 2 ** (b % 32),
    "shift_right_logical": lambda a, b: a % 2**32 // 2 ** (b % 32),
    "shift_right_arithmetic": lambda a, b: a // 2 ** (b % 32),
}
INT32 = tuple(_INT32)


def on_floats(name, a, b):
    return f32(REAL[name](a, b))


def on_int32(name, a, b):
    return wrap(_INT32[name](a, b), 32)


def through_float(name, a, b, qa, qb, qy, target):
    return quantize(on_floats(name, dequantize(a, qa), dequantize(b, qb)), qy, target)


def xnnpack_product(a, b, qa, qb, qy):
    ratio = f32(f32(qa.scale * qb.scale) / qy.scale)
    return qy.saturate(qy.zero_point + even(f32((a - qa.zero_point) * (b - qb.zero_point) * ratio)))


def tflite(name, a, b, qa, qb, qy, rounding):
    def rescale(x, real):
        return multiply(x, *quantize_multiplier(real), rounding)

    a, b = a - qa.zero_point, b - qb.zero_point
    if name == "multiply":
        return qy.saturate(qy.zero_point + rescale(a * b, qa.scale * qb.scale / qy.scale))
    twice, room = 2 * max(qa.scale, qb.scale), 2 ** (15 if qy.dtype == "qint16" else 20)
    total = REAL[name](rescale(a * room, qa.scale / twice), rescale(b * room, qb.scale / twice))
    return qy.saturate(qy.zero_point + rescale(total, twice / (room * qy.scale)))
