"""The steps of a depthwise layer."""

from functools import cache, lru_cache
from math import prod
from typing import Any

import numpy as np

from .... import _kernels
from ...._kernels.engine.scheduler import Step
from ...._kernels.gemm.bands import MOST_MERGED, plan_band, plan_planes
from ...._kernels.gemm.tiling import OutputStage
from ...._kernels.gemm.windows import Windows
from ...base import WIDEST_PANEL, Call, Place
from .filters import Bias, Filters, Multiply, StageFor, packed_by, panels_nbytes


def centred_range(filters: Filters) -> tuple[int, int]:
    """Of the codes that depthwise weights have or can have, less their zero point."""
    data, limits = filters.data, np.iinfo(filters.storage)
    ends = data if isinstance(data, np.ndarray) else np.array([limits.min, limits.max])
    centred = ends.astype(np.int16) - np.asarray(filters.zero_point, np.int16)
    return int(centred.min()), int(centred.max())


def int8_depthwise(
    filters: Filters, bias: Place, storage: np.dtype[Any], zero_point: int, stage_for: StageFor
) -> Multiply:
    kernels, (channels, height, width, _) = _kernels.gemm.depthwise, filters.shape
    low, high = centred_range(filters)
    passes = max(-(low // 128), -(-high // 127), 1)  # signed bytes that add up to a weight
    codes = storage, zero_point, filters.storage, filters.zero_point
    most_merged, room = _merging(filters, bias, passes * height * -(-width // 2))

    @cache
    def packed_for(merged: int) -> tuple[Place, list[Call], OutputStage]:
        pack = kernels.PackBytes(channels, merged, height, width, passes, *codes)
        return *packed_by(pack, filters.data, bias, room), stage_for(merged)

    @cache
    def packed_to_slide() -> tuple[Place, list[Call], OutputStage]:
        nothing = np.full((1, channels), filters.zero_point, filters.storage)
        taps = np.concatenate([np.reshape(np.asarray(filters.data), (9, channels)), nothing])
        words = len(kernels.SLIDING_TAPS)
        pack = kernels.PackBytes(channels, 1, words, kernels.WORD_DEPTH, 1, *codes)
        return *packed_by(pack, taps[np.array(kernels.SLIDING_TAPS)], bias, room), stage_for(1)

    @cache
    def for_one_window() -> Step | None:
        if channels < kernels.VECTOR_LANES:
            return None
        if isinstance(filters.data, np.ndarray) and isinstance(bias, np.ndarray):
            centred = filters.data.reshape(-1, channels).astype(np.int32) - filters.zero_point
            step = _kernels.one_row.int8.RowDepthwise
            return step(centred, bias, storage, zero_point, stage_for(1))
        return None

    def multiply(windows: Windows, x: Place, y: Place) -> list[Call]:
        if windows.is_whole_input and (row := for_one_window()):
            return [Call(row, [x, y])]
        if passes == 1 and _can_slide(filters, windows):
            packed, packing, stage = packed_to_slide()
            band = plan_band(windows, 1, 1, zero_point, True)
            return [*packing, Call(kernels.Sliding(band, windows, storage, stage), [x, packed, y])]
        merged = min(_pixels_to_merge(channels, windows.x.outputs), most_merged)
        packed, packing, stage = packed_for(merged)
        band = plan_planes(windows, zero_point, kernels.WORD_DEPTH, merged, passes)
        step = kernels.Depthwise(band, windows, merged * channels, storage, stage)
        return [*packing, Call(step, [x, packed, y])]

    return multiply


def _can_slide(filters: Filters, windows: Windows) -> bool:
    kernels, (channels, height, width, _) = _kernels.gemm.depthwise, filters.shape
    return (
        kernels.SLIDING_IS_FASTER
        and isinstance(filters.data, np.ndarray)
        and (height, width, windows.y.dilation, windows.x.dilation) == (3, 3, 1, 1)
        and windows.x.stride <= 2
        and channels % kernels.VECTOR_LANES == 0
    )


def float_depthwise(filters: Filters, bias: Bias, bounds: tuple[float, float]) -> Multiply:
    channels, taps = filters.shape[0], prod(filters.shape[1:])
    most_merged, room = _merging(filters, bias.data, taps)

    @cache
    def packed_for(merged: int) -> tuple[Place, list[Call]]:
        pack = _kernels.gemm.depthwise.PackFloats(channels, merged, taps)
        return packed_by(pack, filters.data, bias.data, room)

    def multiply(windows: Windows, x: Place, y: Place) -> list[Call]:
        most = most_merged if windows.x.stride == 1 else 1
        merged = min(_pixels_to_merge(channels, windows.x.outputs), most)
        packed, packing = packed_for(merged)
        band = plan_band(windows, 4, 4, 0, False, merged)
        step = _kernels.gemm.float32.Gemm(band, 1, merged * channels, *bounds, 1, True)
        return [*packing, Call(step, [x, packed, y])]

    return multiply


def _merging(filters: Filters, bias: Place, words: int) -> tuple[int, int]:
    """The most pixels that a depthwise layer treats as one, and the room for its panels then.

    Each takes a copy of the weights, which on every run is worth it only for few channels.
    """
    channels = filters.shape[0]
    is_constant = isinstance(filters.data, np.ndarray) and isinstance(bias, np.ndarray)
    most = MOST_MERGED if is_constant or channels < WIDEST_PANEL else 1
    return most, panels_nbytes(most * channels, 4 * words)


def _pixels_to_merge(channels: int, width: int) -> int:
    """A depthwise layer with few channels fills its vectors with several pixels' worth."""
    for count in _best_counts(channels, 2 * _kernels.gemm.depthwise.VECTOR_LANES):
        if width % count == 0:
            return count
    return 1


@lru_cache(maxsize=256)
def _best_counts(channels: int, unit: int) -> list[int]:
    counts = range(1, MOST_MERGED + 1)
    return sorted(counts, key=lambda n: round(-(-n * channels // unit) * unit / (n * channels), 1))
