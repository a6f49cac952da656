"""Parameters for TiedAdd, in _kernels/elementwise/binary_fast.pyx.

The fixed-point rule compares a * 2**19 + round(b * slope) with a limit for each result, and those
limits lie on one line for positive sums and another for negative ones. Take the short fractions
away from both sides, and what is left at a tie is a few units: a multiple of b, less the fraction
that its rounding drops, against a multiple of the sum. The kernel has those in 16 bits. The heights
of the two lines are read off the rule's own results, and all 65,536 are then checked.
"""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ... import _kernels
from ..._support.arrays import Array
from ...arithmetic import Rounding
from .binary_fast import Kernel, ShortRatios, all_results

_ONE = 2**16  # of a dropped fraction
_MOST = 2**15 - 1
_TRIES = 8


class _Rescaling(NamedTuple):
    """Takes n to floor(n * slope + start), where a negative n starts lower by `drop`."""

    slope: float
    start: float
    drop: float


def tied_sum(
    rule: Kernel,
    parameters: dict[str, Any],
    headroom: Sequence[int],
    rounding: Rounding,
    sign: int,
    short: ShortRatios,
) -> Kernel | None:
    """For a `rule` that is the "sum" of OnCodes with these arguments. `sign` is that of b."""
    fields = _fractions(short)
    if fields is None:
        return None
    expected = all_results(rule)
    downs, ups = (all_results(_kernel(fields, limits=[end, 0])) for end in (_MOST, ~_MOST))
    ties = np.flatnonzero(downs != ups)
    goes_up = (expected == ups).ravel()[ties]
    a = (ties >> 8 ^ fields["flip"][0]).astype(np.int8).astype(np.int32)
    b = (ties ^ fields["flip"][1]).astype(np.int8).astype(np.int32)
    b_weight, a_weight = divmod(fields["weights"], 256)
    totals = a * a_weight + b * b_weight + fields["offset"]

    # In units of the wide sum, for a step of the total and for one of b.
    b_rescaling = _b_rescaling(parameters, headroom[1], rounding, sign)
    share = 2 ** (headroom[0] - 1) / a_weight
    unit = math.ldexp(parameters["multipliers"][2], parameters["shifts"][2] - 31)
    total_slope = 1 / (unit * short.denominator * a_weight / short.weights[0]) - share
    b_slope = b_rescaling.slope - share * b_weight
    for rest in _remainders(b_rescaling, short.centres[1], b_slope, total_slope):
        if limits := _limits(fields | rest, b, totals, goes_up):
            kernel = _kernel(fields | rest, limits=limits)
            if np.array_equal(all_results(kernel), expected):
                return kernel
    return None


def _kernel(fields: dict[str, Any], limits: list[int]) -> Kernel:
    return partial(_kernels.elementwise.binary_fast.TiedAdd, fields=fields | {"limits": limits})


def _fractions(short: ShortRatios) -> dict[str, Any] | None:
    """The fields that give all but the ties. The total is as large as fits, for precision."""
    zero = short.denominator * short.zero_point
    offset = zero - int(np.dot(short.weights, short.centres))
    sizes = 2 * short.weights[1], sum(short.weights), short.denominator, abs(offset) // 128 + 1
    if not (times := 255 // max(sizes)):
        return None
    shift = (times * short.denominator).bit_length() - 1
    reciprocal = min(round(2 ** (15 + shift) / (times * short.denominator)), _MOST)
    return {
        "weights": times * (short.weights[0] | short.weights[1] << 8),
        "offset": times * offset,
        "reciprocals": [reciprocal, 2**15 >> shift],
        "zero": times * zero,
        "centre": short.centres[1],
        **dict.fromkeys(("mark", "step", "phase"), 0),
        **dict.fromkeys(("marked_weights", "fraction_weight", "total_weight"), 0),
        **short.ends,
    }


def _b_rescaling(
    parameters: dict[str, Any], headroom: int, rounding: Rounding, sign: int
) -> _Rescaling:
    """From b's distance to its centre, after any flip, to its term of the wide sum."""
    rounded, truncated = -parameters["shifts"][1], parameters.get("truncated_bits", 0)
    slope = math.ldexp(parameters["multipliers"][1], headroom - 31 - rounded - truncated)
    start, drop = 0.5 / 2**truncated, 0.0
    if rounded and rounding is not Rounding.SINGLE:
        start += 0.5 / 2**rounded
        drop = 1 / 2**rounded if rounding is Rounding.DOUBLE else 0
    return _Rescaling(slope, start if sign > 0 else 1 - start + drop - 1 / _ONE, drop)


def _remainders(
    b: _Rescaling, centre: int, b_slope: float, total_slope: float
) -> Iterator[dict[str, int]]:
    """The other fields but the limits, for several sizes of a unit, the most precise first."""
    # A mark must lower the fraction by `drop`. If no mark can, the step has so many low zeros that
    # a small nudge of it carries into none of the bits that matter.
    step, drop = round(b.slope * _ONE), round(b.drop * _ONE)
    for nudge in (0, 1, 2, 4, 8):
        marks = np.flatnonzero((np.arange(128) * 256 * ((step + nudge) % 256) + drop) % _ONE == 0)
        if marks.size:
            break
    else:
        return
    lowest_bit = math.gcd(step, drop, _ONE)
    phase = round(b.start * _ONE) // lowest_bit * lowest_bit - (centre + 128) * step + _ONE // 2
    b_slope += nudge / _ONE
    largest = 1 / max(abs(b_slope) / 100, abs(total_slope) * 1.01, b.drop / 6000, 2**-14)
    units = np.linspace(largest / 2, largest, 64)
    if (weights := np.trunc(units * b_slope)).all():  # b's weight is then exact
        units = np.unique(weights) / b_slope
    drops, column = units * b.drop, marks[:, None]
    mark_weights = np.minimum(np.rint(drops / np.maximum(column, 1)), 128)
    errors = (np.abs(mark_weights * column - drops) + 1) / units
    for best in np.argsort(errors, axis=None, kind="stable")[:_TRIES]:
        mark, unit = int(marks[best // units.size]), float(units[best % units.size])
        pair = np.array([round(unit * b_slope), -mark_weights.flat[best]] * 2, np.int8)
        yield {
            "mark": mark,
            "step": (step + nudge) % _ONE,
            "phase": phase % _ONE,
            "marked_weights": int(pair.view(np.int32)[0]),
            "fraction_weight": round(unit / 2),
            "total_weight": round(unit * total_slope * 2**15),
        }


def _limits(fields: dict[str, Any], b: Array, totals: Array, goes_up: Array) -> list[int] | None:
    """Those that part the ties which go up from the others, for both signs of the sum."""
    weights = np.array([fields["marked_weights"]], np.int32).view(np.int8).tolist()
    marks = (b < fields["centre"]) * np.int32(fields["mark"])
    fractions = ((b + 128 + 256 * marks) * fields["step"] + fields["phase"]).astype(np.int16)
    excess = (b + 128) * weights[0] + marks * weights[1]
    excess -= (fractions.astype(np.int32) * fields["fraction_weight"] + 2**14) >> 15
    excess -= (totals * fields["total_weight"] + 2**14) >> 15
    limits = []
    for is_on_side in (totals >= fields["zero"], totals < fields["zero"]):
        least_up = int(excess[is_on_side & goes_up].min(initial=_MOST))
        if excess[is_on_side & ~goes_up].max(initial=-(2**20)) >= least_up:
            return None
        limits.append(least_up)
    return [limits[0], limits[1] - limits[0]]
