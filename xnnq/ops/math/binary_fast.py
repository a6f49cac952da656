"""Parameters for the fast 8-bit add and multiply. See _kernels/elementwise/binary_fast.pyx."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ... import _kernels
from ..._kernels.engine.elementwise import Elementwise, Looped
from ..._kernels.engine.loops import Loops
from ..._kernels.engine.scheduler import run_step
from ..._support.arrays import Array
from ...tensor import TensorType

Kernel = Callable[[Loops], Elementwise]

_DIGIT = 7
_BITS = 3 * _DIGIT
_LARGEST_DOUBT = 2**-9  # beyond this, too many blocks would go to the rule's own kernel
_DENOMINATORS = np.arange(2, 1025, 2)  # an odd one makes no ties, and a larger one few


class ShortRatios(NamedTuple):
    """A sum whose ratios are nearly `weights` over an even `denominator`, so that it often ties."""

    weights: tuple[int, ...]
    denominator: int
    centres: tuple[int, ...]  # the inputs' zero points, after the flips of `ends`
    zero_point: int  # the output's, likewise
    ends: dict[str, Any]


ForTies = Callable[[ShortRatios], Kernel | None]


def made_once(kernel: Kernel) -> Kernel:
    """So that a new shape does not set its parameters up again."""
    return partial(Looped, kernel(Loops((), (), ())))


def with_shortcut(
    rule: Kernel,
    ratios: Sequence[float],
    error: float,
    zero_points: Sequence[int],
    output: TensorType,
    bounds: Sequence[int],
    for_ties: ForTies | None = None,
) -> Kernel:
    """A kernel with the results of `rule`, which is quicker where the parameters allow.

    What `rule` rounds must be within `error` of sum(ratio * (code - zero point)). An error of 0
    also promises that ties go up. `for_ties` may have a kernel for ratios that defeat an estimate.
    """
    largest = max(map(abs, ratios))
    if not 2**-8 <= largest < 2**7:
        return rule
    to_signed = 128 if output.storage == np.uint8 else 0
    ends = _ends(ratios, to_signed, bounds)
    if error and (fractions := _short_fractions(ratios)):
        centres = [(z - to_signed) ^ -(r < 0) for r, z in zip(ratios, zero_points, strict=True)]
        short = ShortRatios(*fractions, tuple(centres), output.zero_point - to_signed, ends)
        if kernel := _short_sum(rule, short):
            return kernel
        can_tie = any(weight % 2 for weight in short.weights)
        if can_tie and for_ties and (kernel := for_ties(short)):
            return kernel
    shift = _BITS - math.frexp(largest)[1]
    multipliers = []
    offset = (output.zero_point - to_signed + Fraction(1, 2)) * 2**shift
    distance = Fraction(error) * 2**shift  # in units of the last digit, like the offset
    for ratio, zero_point in zip(ratios, zero_points, strict=True):
        size, centre = abs(Fraction(ratio)) * 2**shift, zero_point - to_signed
        multipliers.append(min(round(size), 2**_BITS - 1))
        offset -= size * (~centre if ratio < 0 else centre)
        distance += 128 * abs(size - multipliers[-1])

    is_exact = distance == 0
    # The offset moves the doubtful sums from both sides of a tie to just above it.
    least_margin = 0 if is_exact else math.ceil(distance) + 1
    margin = 0 if is_exact else least_margin + -(round(offset) + least_margin) % 2**_DIGIT
    doubtful_bits = (margin + least_margin - 1).bit_length()
    whole, fraction = divmod(round(offset) + margin, 2**shift)
    first = sum(multiplier >> 2 * _DIGIT for multiplier in multipliers)
    if 128 * first + 256 + abs((round(offset) + margin) >> 2 * _DIGIT) < 2**15:  # it saves an add
        whole, fraction = 0, round(offset) + margin
    fits = 127 * first + 255 + (fraction >> 2 * _DIGIT) < 2**15
    if not fits or 2.0 ** (doubtful_bits - shift) > _LARGEST_DOUBT or shift < 2 * _DIGIT + 2:
        return rule

    fraction_bits = 2**shift - 2**doubtful_bits
    digits = {
        "weights": [a | b << 8 for a, b in zip(*map(_digits, multipliers), strict=True)],
        "offset": _digits(fraction),
        "whole": whole,
        "shift": shift - 2 * _DIGIT,
        "doubt": _digits(fraction_bits)[:2],
        **ends,
    }
    return lambda loops: _kernels.elementwise.binary_fast.FastAdd(
        loops, digits, None if is_exact else rule(loops)
    )


def all_results(kernel: Kernel) -> Array:
    """For each byte of a, and each byte of b."""
    every_byte, results = np.arange(256, dtype=np.uint8), np.empty((256, 256), np.uint8)
    run_step(kernel(Loops((256, 256), (256, 1), (256,))), [every_byte] * 2, [results])
    return results


def _short_fractions(ratios: Sequence[float]) -> tuple[tuple[int, ...], int] | None:
    sizes = np.abs(ratios)[:, None] * _DENOMINATORS
    is_near = (np.abs(sizes - np.rint(sizes)) <= 2**-20 * sizes.max(0)).all(0)
    if not is_near.any():
        return None
    first = is_near.argmax()
    return tuple(round(size) for size in sizes[:, first].tolist()), int(_DENOMINATORS[first])


def _short_sum(rule: Kernel, short: ShortRatios) -> Kernel | None:
    """For a power of two, if a simple rule for ties gives all 65,536 results of `rule`."""
    if short.denominator.bit_count() > 1 or max(short.weights) > 127:
        return None
    fields = {
        "weights": short.weights[0] | short.weights[1] << 8,
        "offset": -int(np.dot(short.weights, short.centres)),
        "shift": short.denominator.bit_length() - 1,
        "zero_point": short.zero_point,
        **short.ends,
    }
    expected, kernels = all_results(rule), _kernels.elementwise.binary_fast
    for ties_away in (True, False):
        kernel = partial(kernels.ShortAdd, fields=fields, ties_away=ties_away)
        if np.array_equal(all_results(kernel), expected):
            return kernel
    return None


def _ends(ratios: Sequence[float], to_signed: int, bounds: Sequence[int]) -> dict[str, Any]:
    # Weights cannot be negative, so such a term takes the complement of its code.
    flips = [to_signed ^ (255 if ratio < 0 else 0) for ratio in ratios]
    low, high = (bound - to_signed for bound in bounds)
    return {"flip": [*flips, to_signed], "low": low, "high": high}


def with_product_shortcut(
    rule: Kernel, ratio: float, error: float, ends: tuple[Any, ...], push: int = 0
) -> Kernel:
    """The same for a rule that rounds within `error` of ratio * the product of centred codes.

    That value is first moved away from zero by `push` units of 2**-16.
    """
    if not abs(ratio) < 0.49:  # the estimate's whole part has 16 bits
        return rule
    # In units of 2**-16: one for rounding the ratio, and a half for each of three later steps.
    margin = math.ceil(error * 2**16 + 2.5)
    return lambda loops: _kernels.elementwise.binary_fast.FastMultiply(
        loops, ends, ratio, margin, push, rule(loops)
    )


def _digits(number: int) -> list[int]:
    return [number >> 2 * _DIGIT, number >> _DIGIT & 127, number & 127]
