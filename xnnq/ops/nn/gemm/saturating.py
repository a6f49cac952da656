"""The 8-bit product of a CPU that clamps each two neighbouring products to int16."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from .... import _kernels
from ...._kernels.gemm.bands import plan_band
from ...._kernels.gemm.windows import Windows
from ...._support.arrays import Array
from ...base import Call, Place
from .filters import Filters, Multiply, StageFor

_LARGEST_PAIR = 128  # of weights with one sign, whose products with 255 still fit int16


def saturating_gemm(
    bias: Array, storage: np.dtype[Any], zero_point: int, stage_for: StageFor
) -> Callable[[Filters], Multiply]:
    """For constant signed weights, and inputs of this storage and zero point."""

    def for_filters(filters: Filters) -> Multiply:
        kernels, channels, data = _kernels.gemm.saturating, filters.shape[0], filters.data
        assert isinstance(data, np.ndarray)
        weight_zero_point = int(filters.zero_point)
        if filters.is_depthwise:  # each channel is then a group
            data = np.moveaxis(data, -1, 0)
            filters = filters._replace(groups=channels, joins_taps=False)
        rows = data.reshape(channels, prod(filters.shape[1:]))
        unsigned_zero_point = zero_point - int(np.iinfo(storage).min)
        centred = rows.sum(1, dtype=np.int64) - rows.shape[1] * weight_zero_point
        starts = (bias - unsigned_zero_point * centred).astype(np.int32)
        packed, stage = _panels(starts, rows, filters.groups, kernels.PANEL_WIDTH), stage_for(1)

        def multiply(windows: Windows, x: Place, y: Place) -> list[Call]:
            band = plan_band(windows, 1, 1, zero_point, filters.joins_taps)
            step = kernels.SaturatingGemm(
                band, filters.runs[1], channels, storage, weight_zero_point, stage, filters.groups
            )
            return [Call(step, [x, packed, y])]

        return multiply

    return for_filters


def saturating_share(rows: Array) -> float:
    """Of the pairs in these int8 weights [channels, depth], those that some inputs saturate."""
    pairs = _in_pairs(rows)
    sums = pairs[..., 0] + pairs[..., 1]
    return np.count_nonzero(np.abs(sums) > _LARGEST_PAIR) / max(sums.size, 1)


def _in_pairs(rows: Array) -> Array:
    padded = np.pad(rows.astype(np.int16, order="C"), ((0, 0), (0, rows.shape[1] % 2)))
    return padded.reshape(len(rows), padded.shape[1] // 2, 2)


def _panels(starts: Array, rows: Array, groups: int, width: int) -> Array:
    words = np.concatenate([starts[:, None], _in_pairs(rows).view(np.int32)[..., 0]], 1)
    words = words.reshape(groups, -1, words.shape[1])
    words = np.pad(words, ((0, 0), (0, -words.shape[1] % width), (0, 0)))
    return np.ascontiguousarray(words.reshape(-1, width, words.shape[2]).swapaxes(1, 2))
