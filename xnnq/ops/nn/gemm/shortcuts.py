"""Chooses a quicker way to an 8-bit layer's sums, on a CPU with no exact dot product of bytes."""

from functools import cache
from math import prod
from typing import NamedTuple

import numpy as np

from .... import _kernels
from ...._kernels.gemm.bands import plan_band
from ...._kernels.gemm.tiling import OutputStage
from ...._kernels.gemm.windows import Windows
from ...._support.arrays import Array, aligned_empty
from ...base import WIDEST_PANEL, Call, Place
from .filters import Codes, Filters, Multiply

# Winograd's transforms pay from this many output channels and 2x2 tiles on, and while the
# transformed lines of this many codes stay in the cache.
_WINOGRAD_CHANNELS, _WINOGRAD_TILES, _WINOGRAD_LINE = 12, 9, 2**15


class ConstantLayer(NamedTuple):
    """Of one group, with weights and a bias that are known."""

    filters: Filters
    bias: Array
    codes: Codes
    stage: OutputStage

    @property
    def fits_int32(self) -> bool:
        largest_bias = int(np.abs(self.bias, dtype=np.int64).max(initial=0))
        return largest_bias + 255 * 255 * prod(self.filters.shape[1:]) < 2**31

    def centred(self, channels: int | None = None) -> Array:
        """The first channels' weights, less their zero points."""
        weights = np.asarray(self.filters.data).reshape(self.filters.shape)[:channels]
        if weights.dtype == np.int8 and not np.any(self.filters.zero_point):
            return weights
        zero_points = np.asarray(self.filters.zero_point, np.int16).reshape(-1, 1, 1, 1)
        return np.asarray(weights - zero_points[:channels])

    def starts(self, centred: Array, zero_point: int) -> Array:
        """What each sum starts from, for inputs with this zero point."""
        totals = centred.sum((1, 2, 3), dtype=np.int32)
        return np.asarray(self.bias[: len(centred)] - zero_point * totals, np.int32)


def by_small_weights(layer: ConstantLayer) -> Multiply | None:
    filters, _, (storage, zero_point, padding), stage = layer
    if not _kernels.has("shortcuts.small_weights") or 0 in filters.shape or not layer.fits_int32:
        return None
    kernels = _kernels.shortcuts.small_weights
    channels, (runs, length) = filters.shape[0], filters.runs

    def pack(count: int) -> Array | None:
        weights = layer.centred(count)
        if weights.itemsize > 1 and not -128 <= weights.min() <= weights.max() <= 127:
            return None
        starts = layer.starts(weights, zero_point + 128 * (storage == np.int8))
        return kernels.packed(weights.astype(np.int8, copy=False).reshape(-1, runs, length), starts)

    # The first channels usually tell, and save most layers a pass over all their weights.
    if channels > WIDEST_PANEL and pack(WIDEST_PANEL) is None:
        return None
    if (packed := pack(channels)) is None:
        return None

    def multiply(windows: Windows, x: Place, y: Place) -> list[Call]:
        rest = channels, packed.nbytes, storage, stage
        if filters.is_one_run and windows.is_whole_input:
            return [Call(kernels.SmallRow(runs * length, *rest), [x, packed, y])]
        band = plan_band(windows, 1, 1, padding, filters.joins_taps)
        return [Call(kernels.SmallGemm(band, length, *rest), [x, packed, y])]

    return multiply


def winograd_or(direct: Multiply, layer: ConstantLayer) -> Multiply:
    filters, _, (storage, zero_point, padding), stage = layer
    channels, height, width, depth = filters.shape
    is_suited = (height, width) == (3, 3) and depth % 2 == 0 and channels >= _WINOGRAD_CHANNELS
    if not (is_suited and _kernels.has("shortcuts.winograd") and layer.fits_int32):
        return direct
    kernels = _kernels.shortcuts.winograd
    if not kernels.LEAST_DEPTH <= depth <= kernels.MOST_DEPTH:
        return direct

    @cache
    def packed() -> Array:
        weights = layer.centred().astype(np.int16)
        panels = kernels.packed(weights, layer.starts(weights, zero_point))
        aligned = aligned_empty((panels.nbytes,))
        aligned[:] = panels.reshape(-1).view(np.uint8)
        return aligned

    def multiply(windows: Windows, x: Place, y: Place) -> list[Call]:
        axes = windows.y, windows.x
        down, across = (a._replace(outputs=-(-a.outputs // 2), taps=4, stride=2) for a in axes)
        if (
            any(axis.stride != 1 or axis.dilation != 1 or axis.outputs < 3 for axis in axes)
            or down.outputs * across.outputs < _WINOGRAD_TILES
            or windows.x.outputs * depth > _WINOGRAD_LINE
        ):
            return direct(windows, x, y)
        tiles = windows._replace(y=down, x=across)
        band = plan_band(tiles, 1, kernels.INPUT_READ_SIZE, padding, True)
        size = windows.y.outputs, windows.x.outputs
        step = kernels.Winograd(band, *size, depth, channels, storage, stage)
        return [Call(step, [x, packed(), y])]

    return multiply
