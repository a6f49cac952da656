"""A layer's weights as its kernels take them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...._kernels.engine.scheduler import Step, run_step
from ...._kernels.gemm.tiling import OutputStage
from ...._kernels.gemm.windows import Windows
from ...._support.arrays import Array, aligned_empty, dense
from ...base import WIDEST_PANEL, Call, Input, Place, Temporary

# From windows with at least one output, the input's place and the output's.
Multiply = Callable[[Windows, Place, Place], list[Call]]
# From the number of pixels whose channels lie side by side in a row of sums.
StageFor = Callable[[int], OutputStage]

CHANNEL_NBYTES = 64  # roughly, of a bias and a multiplier in all their forms


class Filters(NamedTuple):
    """Weights [channels, height, width, depth], as an array or as the place where a run has them.

    If depthwise, the depth is 1, and `data` is laid out [height, width, channels].
    """

    data: Place
    shape: tuple[int, int, int, int]
    storage: np.dtype[Any]
    zero_point: int | Array = 0  # one for all channels, or one for each
    groups: int = 1
    joins_taps: bool = True  # a line of a window is dense in the input
    is_depthwise: bool = False

    @property
    def runs(self) -> tuple[int, int]:
        """How many dense runs a window has, and their length."""
        _, height, width, depth = self.shape
        return (height, width * depth) if self.joins_taps else (height * width, depth)

    @property
    def is_one_run(self) -> bool:
        """Whether a window that is the whole input can be read as one, in any variant's panels."""
        runs, length = self.runs
        return self.groups == 1 and (runs == 1 or length % 4 == 0)

    @property
    def room(self) -> int:
        """For any variant's panels, so that the workspace is the same on every CPU."""
        (runs, length), channels = self.runs, self.shape[0] // self.groups
        nbytes = length * self.storage.itemsize
        return self.groups * panels_nbytes(channels, runs * (nbytes + -nbytes % 4))


class Bias(NamedTuple):
    data: Array | Input
    bits: int = 31  # beside the sign, of integers. With more they are int64


class Codes(NamedTuple):
    """Of a layer's input."""

    storage: np.dtype[Any]
    zero_point: int
    padding: int


def panels_nbytes(channels: int, row_nbytes: int) -> int:
    """At least what packed weights take, with their biases, on any CPU variant."""
    return (channels + -channels % WIDEST_PANEL) * (row_nbytes + CHANNEL_NBYTES)


def packed_by(pack: Step, weights: Place, bias: Place, room: int) -> tuple[Place, list[Call]]:
    """Constants are packed now, and anything else on each run, into `room` bytes."""
    if isinstance(weights, np.ndarray):
        weights = dense(weights)
    if isinstance(weights, np.ndarray) and isinstance(bias, np.ndarray):
        packed = aligned_empty((pack.operand_nbytes[2],))
        run_step(pack, [weights, bias], [packed])
        return packed, []
    temporary = Temporary(room)
    return temporary, [Call(pack, [weights, bias, temporary])]
