"""Convolutions of NHWC images: plain, grouped and depthwise."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from math import prod
from typing import NamedTuple

import numpy as np

from ..._kernels.gemm.bands import band_costs
from ..._kernels.gemm.windows import Axis, Windows
from ..._kernels.movement.copies import plan_transposition, plan_view
from ..._support.arrays import Shape
from ..._support.errors import InvalidParameterError
from ...arithmetic import RowQuantizing
from ...tensor import DType, TensorType
from ...tensor.decoding import to_reals
from ..base import (
    WIDEST_PANEL,
    Call,
    Cost,
    Input,
    Lowering,
    Operand,
    Output,
    Place,
    Shapes,
    Temporary,
    Types,
    copying,
    require_image,
)
from ..math.convert import chain, quantize_rows
from .dynamic_convolution import dynamic_gemm
from .dynamic_fully_connected import MAX_INT8_DEPTH, DynamicFullyConnected
from .gemm.filters import CHANNEL_NBYTES, Filters, Multiply
from .padding import Padding, Pair, placed
from .weighted import (
    SIGNED_WEIGHTS,
    LayerArithmetic,
    Weighted,
    packed_size,
    stored_codes,
    weights_place,
)

_WORK_OF_A_BYTE = 16  # copying one takes about as long as this many multiplications


class Spelling(NamedTuple):
    """What a file says of a layer beyond its meaning. A runtime may pick its kernel by these."""

    scale_axis: int = 0  # as it is stated for unsigned weights, which have only one scale
    depth_multiplier: int | None = None  # as it is stated, whatever the shapes are


@dataclass(frozen=True)
class Conv2d(Weighted):
    """It is grouped where x has a multiple of the weights' input channels."""

    stride: Pair = (1, 1)
    padding: Padding = "valid"
    dilation: Pair = (1, 1)
    spelling: Spelling = field(default=Spelling(), kw_only=True)

    name = "conv2d"
    layout = ("out", "height", "width", "in")
    real_weights = (DType.fp32, *SIGNED_WEIGHTS)

    def validate(self, inputs: Sequence[Operand]) -> None:
        op, x, weights = self.name, inputs[0].type, inputs[1].type
        super().validate(inputs[:3])
        if 0 in weights.shape:
            raise InvalidParameterError(
                f"{op}: weights have shape {weights.shape}, and every length must be at least 1"
            )
        require_image(op, x)
        self.groups(x.shape[3], weights.shape)

    def groups(self, channels: int | None, weights: Shape) -> int:
        groups = 1 if channels is None else channels // weights[3]
        if not groups or (channels or 0) % weights[3] or weights[0] % groups:
            raise InvalidParameterError(
                f"{self.name}: x has {channels} channels, and for weights of shape {weights} must "
                f"have {weights[3]}, or that times a number of groups that divides {weights[0]}"
            )
        return groups

    def output_shapes(self, inputs: Types) -> Shapes:
        x, weights = inputs[0].shape, inputs[1].shape
        self.groups(x[3], weights)
        height = None if x[1] is None else self.axis(0, x, weights).outputs
        width = None if x[2] is None else self.axis(1, x, weights).outputs
        return [(x[0], height, width, weights[self.channel_axis])]

    def axis(self, k: int, x: Shape, weights: Shape) -> Axis:
        padding = self.padding if isinstance(self.padding, str) else self.padding[k]
        return placed(
            self.name, x[1 + k], weights[1 + k], self.stride[k], self.dilation[k], padding
        )

    def packed_nbytes(self, inputs: Types) -> int:
        x, weights = inputs[:2]
        channels, groups = weights.shape[self.channel_axis], self.groups(x.shape[3], weights.shape)
        depth = prod(weights.shape) // channels
        if groups > 1 and depth == prod(weights.shape[1:3]):  # depthwise, which needs no panel each
            return packed_size(x, channels, 4 * depth)
        if groups == 1 and weights.shape[1:3] == (3, 3) and x.is_quantized:
            depth += 32 * weights.shape[3]  # some CPUs also keep Winograd's 16 terms of two bytes
        return groups * packed_size(x, channels // groups, depth)

    def cost(self, inputs: Types, outputs: Types) -> Cost:
        x, weights = inputs[0].shape, inputs[1].shape
        itemsize, outs = inputs[0].storage.itemsize, weights[self.channel_axis]
        # A depth multiplier repeats x's channels before they are padded.
        is_depthwise = self.groups(x[3], weights) == x[3] > 1
        channels = outs if is_depthwise else x[3]
        windows = Windows(x[0], self.axis(0, x, weights), self.axis(1, x, weights), channels)
        tables, scratch, padding, pixels = band_costs(windows, itemsize, is_depthwise)
        work = self.operations(inputs, outputs) * -(-WIDEST_PANEL // outs)
        work += _WORK_OF_A_BYTE * pixels * channels * itemsize
        return Cost(work, tables + self.tables_nbytes(inputs[1]), max(padding, scratch))

    def tables_nbytes(self, weights: TensorType) -> int:
        """Of the channels' multipliers, and of the ones that sum a window for a zero point."""
        channels = weights.shape[self.channel_axis]
        ones = prod(weights.shape) // channels * bool(weights.zero_point)
        return int(CHANNEL_NBYTES * (channels + ones))

    def lowering(
        self, inputs: Sequence[Operand], y: TensorType, arithmetic: LayerArithmetic
    ) -> Lowering:
        is_product = arithmetic is RowQuantizing.BY_PIXEL and isinstance(self.padding, str)
        if is_product and inputs[1].type.shape[3] <= MAX_INT8_DEPTH:
            return self._over_pixels(inputs, y)
        if isinstance(arithmetic, RowQuantizing) and self._sums_integers(inputs, arithmetic):
            return self._over_images(inputs, arithmetic)
        data, storage, zero_point = weights_place(inputs[0].type, inputs[1])
        weights = Filters(data, inputs[1].type.shape, storage, zero_point)

        @cache
        def packed_for(channels: int) -> tuple[list[Call], Multiply, int]:
            """x's channels, which the graph may not know yet. Also those that windows hold."""
            calls, filters = self.filters(weights, channels)
            multiply = self.multiplier(inputs[:3], y, arithmetic)(filters)
            return calls, multiply, filters.shape[0] if filters.is_depthwise else channels

        def lower(inputs: Types, outputs: Types) -> list[Call]:
            x, weights = inputs[0].shape, inputs[1].shape
            arranging, multiply, channels = packed_for(x[3])
            calls, source = self.rounded_input(inputs[0], arithmetic)
            if channels != x[3]:  # a depth multiplier, met by repeating each channel
                size, itemsize = prod(x), inputs[0].storage.itemsize
                lengths, repeated = (
                    [size, channels // x[3]],
                    Temporary(size * itemsize * channels // x[3]),
                )
                moves = plan_view(size * itemsize, 0, lengths, [itemsize, 0], itemsize)
                calls, source = calls + copying(moves, source, repeated), repeated
            windows = Windows(x[0], self.axis(0, x, weights), self.axis(1, x, weights), channels)
            return calls + arranging + multiply(windows, source, Output())

        return lower

    def _sums_integers(self, inputs: Sequence[Operand], rule: RowQuantizing) -> bool:
        """Other layers with a float x and quantized weights multiply the real values of both."""
        x, weights = inputs[0].type, inputs[1].type
        if rule is RowQuantizing.BY_PIXEL or any(operand.data is None for operand in inputs[1:]):
            return False
        is_plain = self.channel_axis == 0 and (x.shape[3] == 1 or weights.shape[3] > 1)
        is_symmetric = weights.is_packed or not weights.zero_point
        return is_plain and is_symmetric and prod(weights.shape[1:]) <= MAX_INT8_DEPTH

    def _over_images(self, operands: Sequence[Operand], rule: RowQuantizing) -> Lowering:
        codes, weights = stored_codes(operands[1])[0], operands[1].type.shape

        @cache
        def packed_for(channels: int) -> Multiply:
            _, filters = self.filters(Filters(codes, weights, codes.dtype), channels)
            return dynamic_gemm(self.name, operands, filters, rule, self.output.bounds)

        def lower(inputs: Types, outputs: Types) -> list[Call]:
            x = inputs[0].shape
            windows = Windows(x[0], self.axis(0, x, weights), self.axis(1, x, weights), x[3])
            return packed_for(x[3])(windows, Input(0), Output())

        return lower

    def _over_pixels(self, inputs: Sequence[Operand], y: TensorType) -> Lowering:
        """A window of one pixel makes it a fully_connected, whose rows are the pixels."""
        x, (type, codes), *bias = inputs
        shape = type.shape[0], type.shape[3]
        matrix = TensorType(type.dtype, shape, type.scale, axis=type.axis)
        operands = [x, Operand(matrix, np.asarray(codes).reshape(shape)), *bias]
        return DynamicFullyConnected(self.output).lowering(operands, y, RowQuantizing.XNNPACK)

    def filters(self, weights: Filters, channels: int) -> tuple[list[Call], Filters]:
        """As the kernels take them, after any calls that reorder computed weights."""
        groups, (outs, height, width, depth) = self.groups(channels, weights.shape), weights.shape
        joins_taps = groups == 1 and self.dilation[1] == 1
        filters = weights._replace(groups=groups, joins_taps=joins_taps)
        if depth > 1 or groups == 1:
            return [], filters
        return _transposed(filters._replace(is_depthwise=True), (outs, height, width), (1, 2, 0))

    def rounded_input(self, x: TensorType, arithmetic: LayerArithmetic) -> tuple[list[Call], Place]:
        """Beside quantized weights, each float image or pixel is quantized by its own range."""
        if not isinstance(arithmetic, RowQuantizing):
            return [], Input(0)
        axes = 3
        if arithmetic is RowQuantizing.BY_PIXEL:
            arithmetic, axes = RowQuantizing.XNNPACK, 1
        type = TensorType(DType.qdint8, x.shape, num_nonbatch_dims=axes)
        codes, reals = Temporary(type.buffer_nbytes), Temporary(x.nbytes)
        calls = quantize_rows(self.name, Input(0), x.dtype, type, codes, arithmetic)
        return calls + chain(to_reals(type), codes, reals), reals

    def describe(self, inputs: Sequence[str]) -> list[str]:
        options = {"stride": self.stride, "padding": self.padding, "dilation": self.dilation}
        shown = [f"{name}={value!r}" for name, value in options.items() if value != (1, 1)]
        return super().describe([*inputs, *shown])


@dataclass(frozen=True)
class DepthwiseConv2d(Conv2d):
    name = "depthwise_conv2d"
    layout = ("1", "height", "width", "out")
    channel_axis = 3

    def groups(self, channels: int | None, weights: Shape) -> int:
        if weights[0] != 1 or channels == 0 or weights[3] % (channels or 1):
            raise InvalidParameterError(
                f"{self.name}: weights have shape {weights}, and must be [1, height, width, out], "
                f"where out is a multiple of x's {channels} channels"
            )
        return channels or 1

    def filters(self, weights: Filters, channels: int) -> tuple[list[Call], Filters]:
        # This is a grouped convolution with one input channel in each group.
        _, height, width, outs = weights.shape
        filters = weights._replace(shape=(outs, height, width, 1), joins_taps=self.dilation[1] == 1)
        if channels == 1:
            return _transposed(filters, (height, width, outs), (2, 0, 1))
        data = weights.data[0] if isinstance(weights.data, np.ndarray) else weights.data
        return [], filters._replace(data=data, is_depthwise=True)


def _transposed(filters: Filters, shape: Shape, order: Shape) -> tuple[list[Call], Filters]:
    data, itemsize = filters.data, filters.storage.itemsize
    if isinstance(data, np.ndarray):
        return [], filters._replace(data=data.reshape(shape).transpose(order))
    result = Temporary(prod(shape) * itemsize)
    calls = copying(plan_transposition(shape, order, itemsize), data, result)
    return calls, filters._replace(data=result)
