"""Plans a dense target whose rows are put together from strided rows of some sources."""

from collections.abc import Sequence
from math import gcd, prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _kernels
from .scheduler import Step
from .strided import CopyRows

_MOST_SOURCES = 7
_WIDEST_NARROW_ROW = 15  # from 16 bytes on, a row is a vector's worth by itself
_FEWEST_PERIODS = 8
_PIECE_NBYTES = 2**18  # a longer row is cut, so that threads can share it

_Pick = tuple[tuple[int, int], NDArray[np.intp]]


class Source(NamedTuple):
    """All in bytes. There is a stride for each axis of the rows."""

    nbytes: int
    start: int
    strides: tuple[int, ...]
    width: int


class Move(NamedTuple):
    step: Step
    sources: Sequence[int]  # the operands before the target


def plan_copies(lengths: Sequence[int], sources: Sequence[Source]) -> list[Move]:
    """Each row of the target, of which there are `lengths`, is the sources' rows side by side."""
    width = sum(source.width for source in sources)
    strides = tuple(width * prod(lengths[axis + 1 :]) for axis in range(len(lengths)))
    target = Source(width * prod(lengths), 0, strides, width)
    if target.nbytes == 0:
        return []
    moves, done = _shuffled_rows(lengths, sources, target)
    if done == lengths[-1]:
        return moves
    if prod(lengths) == 1:
        return _long_rows(sources, target)
    remaining, column = (*lengths[:-1], lengths[-1] - done), 0
    for first in range(0, len(sources), _MOST_SOURCES):
        group = sources[first : first + _MOST_SOURCES]
        ends, widths = [*group, target._replace(start=column)], [source.width for source in group]
        places = [(end.nbytes, end.start + done * end.strides[-1], end.strides) for end in ends]
        if any(widths):
            moves.append(
                Move(CopyRows(remaining, places, widths), range(first, first + len(group)))
            )
        column += sum(widths)
    return moves


def plan_view(
    nbytes: int, start: int, lengths: Sequence[int], strides: Sequence[int], itemsize: int
) -> list[Move]:
    """Make a strided view dense, with as few axes as possible."""
    axes = [(itemsize, 1)]
    for length, stride in zip(reversed(lengths), reversed(strides), strict=True):
        if length != 1 and stride == axes[0][0] * axes[0][1]:
            axes[0] = (length * axes[0][0], axes[0][1])
        elif length != 1:
            axes.insert(0, (length, stride))
    rows, row_strides = zip(*(axes[:-1] or [(1, 0)]), strict=True)
    return plan_copies(rows, [Source(nbytes, start, row_strides, axes[-1][0])])


def _long_rows(sources: Sequence[Source], target: Source) -> list[Move]:
    moves, column = [], 0
    for index, source in enumerate(sources):
        pieces, rest = divmod(source.width, _PIECE_NBYTES)
        for count, width, skipped in (pieces, _PIECE_NBYTES, 0), (1, rest, source.width - rest):
            ends = (source.nbytes, source.start), (target.nbytes, column)
            places = [(nbytes, start + skipped, (width,)) for nbytes, start in ends]
            if count and width:
                moves.append(Move(CopyRows((count,), places, [width]), [index]))
        column += source.width
    return moves


def _shuffled_rows(
    lengths: Sequence[int], sources: Sequence[Source], target: Source
) -> tuple[list[Move], int]:
    """A move for the first rows along the last axis, if they are narrow, and their number."""
    vector = _kernels.shuffle.VECTOR_NBYTES
    widths = [source.width for source in sources if source.width]
    is_narrow = min(widths) <= _WIDEST_NARROW_ROW and target.width <= 4 * vector
    if not is_narrow or len(sources) > _MOST_SOURCES:
        return [], 0
    period = vector // gcd(vector, target.width)  # in rows
    periods = lengths[-1] // period
    if periods < _FEWEST_PERIODS:
        return [], 0
    picks = _picks(sources, period, vector)
    # A row by itself takes about as long as two picks.
    most = max(map(len, picks))
    if most > _kernels.shuffle.MOST_PICKS or most * len(picks) > 2 * period * len(widths):
        return [], 0
    windows = np.zeros((len(picks), most, 2), np.intp)
    orders = np.full((len(picks), most, vector), -1, np.int8)
    for v, of_vector in enumerate(picks):
        windows[v] = of_vector[0][0]  # a pick that is not needed reads there, and keeps nothing
        for p, (window, order) in enumerate(of_vector):
            windows[v, p], orders[v, p] = window, order

    # A window is a whole vector, and must not pass the end of its source.
    for index, offset in windows.reshape(-1, 2).tolist():
        nbytes, start, (*outer, stride), _ = sources[index]
        farthest = sum(max((n - 1) * s, 0) for n, s in zip(lengths, outer, strict=False))
        room = nbytes - (start + farthest + offset + vector)
        if room < 0:
            return [], 0
        if stride > 0:
            periods = min(periods, room // (stride * period) + 1)
    places = [
        (end.nbytes, end.start, (*end.strides[:-1], period * end.strides[-1]))
        for end in (*sources, target)
    ]
    step = _kernels.shuffle.Shuffle((*lengths[:-1], periods), places, windows, orders)
    return [Move(step, range(len(sources)))], periods * period


def _picks(sources: Sequence[Source], period: int, vector: int) -> list[list[_Pick]]:
    """For each vector of a period, the (source, offset) windows that cover it, and their orders."""
    rows = np.arange(period)[:, None]
    offsets = np.hstack([rows * s.strides[-1] + np.arange(s.width) for s in sources])
    owners = np.hstack([np.full((period, s.width), index) for index, s in enumerate(sources)])
    picks = []
    for offset, owner in zip(offsets.reshape(-1, vector), owners.reshape(-1, vector), strict=True):
        missing = np.ones(vector, bool)
        of_vector: list[_Pick] = []
        while missing.any() and len(of_vector) <= _kernels.shuffle.MOST_PICKS:
            index = int(owner[missing][0])
            start = int(offset[missing & (owner == index)].min())
            taken = missing & (owner == index) & (offset < start + vector)
            of_vector.append(((index, start), np.where(taken, offset - start, -1)))
            missing &= ~taken
        picks.append(of_vector)
    return picks
