"""From a layer's weights to the steps that multiply windows by them, for every element type."""

from math import prod
from typing import Any

import numpy as np

from .... import _kernels
from ...._kernels.engine.scheduler import Step
from ...._kernels.gemm.bands import plan_band
from ...._kernels.gemm.tiling import OutputStage
from ...._kernels.gemm.windows import Windows
from ...._kernels.movement.copies import plan_view
from ...._support.errors import UnsupportedError
from ...base import Call, Input, Place, Temporary, copying
from .depthwise import centred_range, float_depthwise, int8_depthwise
from .filters import Bias, Codes, Filters, Multiply, StageFor, packed_by, panels_nbytes
from .shortcuts import ConstantLayer, by_small_weights, winograd_or

_INT32_MAX = 2**31 - 1
MAX_BYTE_DEPTH = 32768  # this many products of centred bytes fit int32


def float_gemm(filters: Filters, bias: Bias, bounds: tuple[float, float]) -> Multiply:
    if filters.is_depthwise:
        return float_depthwise(filters, bias, bounds)
    channels, (runs, length), kernels = filters.shape[0], filters.runs, _kernels.gemm.float32
    groups, own_bias = filters.groups, []
    pack = kernels.Pack(channels, runs * length, groups)
    if _has_only_a_computed_bias(filters, bias):
        packed, _ = packed_by(pack, filters.data, np.zeros(channels, np.float32), 0)
        room, nothing = groups * panels_nbytes(channels // groups, 0), np.empty(0, np.float32)
        place, packing = packed_by(kernels.Pack(channels, 0, groups), nothing, bias.data, room)
        own_bias.append(place)
    else:
        packed, packing = packed_by(pack, filters.data, bias.data, filters.room)

    def multiply(windows: Windows, x: Place, y: Place) -> list[Call]:
        band = plan_band(windows, 4, 4, 0, filters.joins_taps)
        step = kernels.Gemm(band, length, channels, *bounds, groups, has_bias=bool(own_bias))
        return [*packing, Call(step, [x, packed, y, *own_bias])]

    return multiply


def integer_gemm(
    op: str,
    filters: Filters,
    bias: Bias,
    storage: np.dtype[Any],
    zero_point: int,
    stage_for: StageFor,
) -> Multiply:
    """For inputs of this storage and zero point."""
    make = int8_depthwise if filters.is_depthwise else byte_gemm
    channels, depth = filters.shape[0], prod(filters.shape[1:])
    if storage.itemsize == 1 and not _adds_bias_last(filters, bias):
        return make(filters, bias.data, storage, zero_point, stage_for)
    if depth > MAX_BYTE_DEPTH:
        raise UnsupportedError(
            f"{op}: an output has {depth} weights, and the limit for this type is {MAX_BYTE_DEPTH}"
        )
    parts = byte_planes(storage, zero_point)
    no_bias, kernels = np.zeros(channels, np.int32), _kernels.output_stage.sums
    products = [make(filters, no_bias, *part, lambda _: kernels.KeepSums(4)) for part in parts]
    stage, refusal = stage_for(1), ""
    if isinstance(bias.data, Input) and bias.bits > 31:
        refusal = f"{op}: bias holds a code that is too large; it must be below 2**{bias.bits}"

    def multiply(windows: Windows, x: Place, y: Place) -> list[Call]:
        size = windows.images * windows.y.length * windows.x.length * windows.channels
        rows = windows.images * windows.y.outputs * windows.x.outputs
        sums, calls = [Temporary(4 * rows * channels) for _ in parts], list[Call]()
        for byte, product in enumerate(products):
            plane = x if len(parts) == 1 else byte_plane(calls, x, size, byte)
            calls += product(windows, plane, sums[byte])
        join = kernels.JoinSums(rows, channels, 256 * (len(parts) - 1), stage, bias.bits)
        return [*calls, Call(join, [sums[-1], sums[0], bias.data, y], refusal)]

    return multiply


def byte_planes(storage: np.dtype[Any], zero_point: int) -> list[tuple[np.dtype[Any], int]]:
    """The storage and the zero point of each byte of a code, the low one first."""
    if storage.itemsize == 1:
        return [(storage, zero_point)]
    return [(np.dtype(np.uint8), zero_point & 255), (np.dtype(np.int8), zero_point >> 8)]


def byte_plane(calls: list[Call], codes: Place, size: int, byte: int) -> Place:
    """Adds the calls that copy one byte of each 16-bit code to the place that is returned."""
    plane = Temporary(size)
    calls += copying(plan_view(2 * size, byte, [size], [2], 1), codes, plane)
    return plane


def _has_only_a_computed_bias(filters: Filters, bias: Bias) -> bool:
    """It is then kept out of the panels, so that the weights are packed once."""
    return isinstance(filters.data, np.ndarray) and isinstance(bias.data, Input)


def _adds_bias_last(filters: Filters, bias: Bias) -> bool:
    """In 64 bits. The depthwise kernel takes a bias only if no sum can then pass int32."""
    depth = prod(filters.shape[1:])
    if not filters.is_depthwise:
        return _has_only_a_computed_bias(filters, bias) and depth <= MAX_BYTE_DEPTH
    if isinstance(bias.data, Input):
        return True
    sizes: Any = depth * max(map(abs, centred_range(filters)))
    if isinstance(filters.data, np.ndarray):
        centred = filters.data.astype(np.int16) - np.asarray(filters.zero_point, np.int16)
        sizes = np.abs(centred).sum((0, 1), dtype=np.int64)
    return bool((np.abs(bias.data.astype(np.int64)) + 255 * sizes > _INT32_MAX).any())


def byte_gemm(
    filters: Filters,
    bias: Place,
    storage: np.dtype[Any],
    zero_point: int,
    stage_for: StageFor,
    fill: int | None = None,
) -> Multiply:
    """Images are padded with `fill`, by default their zero point."""
    codes = Codes(storage, zero_point, zero_point if fill is None else fill)
    stage = stage_for(1)
    if filters.groups > 1 or not all(isinstance(x, np.ndarray) for x in (filters.data, bias)):
        return _by_dot_products(filters, bias, codes, stage)
    layer = ConstantLayer(filters, np.asarray(bias).ravel(), codes, stage)
    return winograd_or(by_small_weights(layer) or _by_dot_products(*layer), layer)


def _by_dot_products(filters: Filters, bias: Place, codes: Codes, stage: OutputStage) -> Multiply:
    channels, (runs, length), kernels = filters.shape[0], filters.runs, _kernels.gemm.int8
    weights, (storage, zero_point, padding) = (filters.storage, filters.zero_point), codes
    pack = kernels.Pack(channels, length, storage, zero_point, *weights, runs, filters.groups)
    packed, packing = packed_by(pack, filters.data, bias, filters.room)
    is_plain = filters.is_one_run and filters.storage == np.int8 and not np.any(filters.zero_point)

    def multiply(windows: Windows, x: Place, y: Place) -> list[Call]:
        band = plan_band(windows, 1, kernels.INPUT_READ_SIZE, padding, filters.joins_taps)
        step: Step = kernels.Gemm(band, length, channels, storage, *weights, stage, filters.groups)
        if is_plain and windows.is_whole_input:
            step = _kernels.one_row.int8.RowGemm(step, runs * length, channels, storage, stage)
        return [*packing, Call(step, [x, packed, y])]

    return multiply
