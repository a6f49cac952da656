"""The transposed convolution of NHWC images."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from math import prod

import numpy as np

from ..._kernels.engine.scheduler import Fill
from ..._kernels.gemm.bands import band_costs
from ..._kernels.gemm.windows import Axis, Windows
from ..._kernels.movement.copies import plan_view
from ..._kernels.movement.strided import CopyRows
from ..._support.arrays import Shape
from ..._support.errors import InvalidParameterError, UnsupportedError
from ...tensor import DType, TensorType
from ...tensor.types import Lengths, shapes_fit
from ..base import (
    WIDEST_PANEL,
    Call,
    Cost,
    Lowering,
    Operand,
    Operator,
    Output,
    Shapes,
    Temporary,
    Types,
    copying,
    require_dtype,
)
from .convolution import Conv2d
from .gemm.filters import Filters, Multiply
from .padding import Pair
from .weighted import LayerArithmetic, packed_size, weights_place

_LONGEST_DILATED = 256
_MOST_PHASES = 2**14
_PHASE_NBYTES = 2**14  # generous, as each also takes a while to prepare


@dataclass(frozen=True)
class TransposeConv2d(Conv2d):
    """The gradient of the convolution that would take the output to x.

    A fourth input, after the bias, may give the output's shape as int32 [4] on each run.
    Padding in numbers is cropped from the output, and one that is negative extends it.
    """

    size: Pair | None = None  # the output's height and width
    given: Lengths | None = None  # what the fourth input holds, once that is known

    name = "transpose_conv2d"
    shape_input = 3

    def validate(self, inputs: Sequence[Operand]) -> None:
        super().validate(inputs)
        spans = _spans(inputs[1].type.shape, self.dilation)
        if self.dilation != (1, 1) and max(spans) > _LONGEST_DILATED:
            raise UnsupportedError(
                f"{self.name}: the dilated window is {spans}, and the limit is {_LONGEST_DILATED}"
            )
        if (phases := self._phases(inputs[1].type.shape)[0]) > _MOST_PHASES:
            raise UnsupportedError(
                f"{self.name}: a window of {spans} at stride {self.stride} takes {phases} plain "
                f"convolutions, and the limit is {_MOST_PHASES}"
            )
        if len(inputs) > 3:
            require_dtype(self.name, "output_shape", inputs[3].type, DType.int32)
            if inputs[3].type.shape != (4,):
                raise InvalidParameterError(
                    f"{self.name}: output_shape has shape {inputs[3].type.shape}, and must be [4]"
                )

    def groups(self, channels: int | None, weights: Shape) -> int:
        if channels not in (None, weights[3]):
            raise InvalidParameterError(
                f"{self.name}: x has {channels} channels, and must have {weights[3]} to fit "
                f"weights of shape {weights}"
            )
        return 1

    def with_shape(self, shape: Lengths) -> Operator:
        return self if None in shape else replace(self, size=(shape[1], shape[2]), given=shape)

    def output_shapes(self, inputs: Types) -> Shapes:
        x, weights = inputs[:2]
        self.groups(x.shape[3], weights.shape)
        lengths: list[int | None] = list(self.size or (None, None))
        for k, length in enumerate(x.shape[1:3]):
            if length is None or (self.size is None and len(inputs) > 3):
                continue
            extra = (
                0
                if self.padding == "same"
                else (weights.shape[1 + k] - 1) * self.dilation[k] + 1 - self.stride[k]
            )
            extra -= 0 if isinstance(self.padding, str) else sum(self.padding[k])
            size = lengths[k] = self.size[k] if self.size else length * self.stride[k] + extra
            if size < 1 or self.axis(k, (0, size, size), weights.shape).outputs != length:
                raise InvalidParameterError(
                    f"{self.name}: the output's {('height', 'width')[k]} is {size}, and must be "
                    f"one that a convolution with these options takes to x's {length}"
                )
        shape = (x.shape[0], *lengths, weights.shape[0])
        if self.given is not None and not shapes_fit(self.given, shape):
            raise InvalidParameterError(
                f"{self.name}: the output's shape is given as {self.given}, and must be {shape}"
            )
        return [shape]

    def operations(self, inputs: Types, outputs: Types) -> int:
        return 2 * prod(inputs[0].shape) * prod(inputs[1].shape[:3])

    def packed_nbytes(self, inputs: Types) -> int:
        x, (channels, _, _, depth) = inputs[0], inputs[1].shape
        phases, taps = self._phases(inputs[1].shape)
        return phases * (packed_size(x, channels, prod(taps) * depth) + _PHASE_NBYTES)

    def cost(self, inputs: Types, outputs: Types) -> Cost:
        x, y = inputs[0].shape, outputs[0].shape
        phases, taps = self._phases(inputs[1].shape)
        down, across = (Axis(x[1 + k], -(-y[1 + k] // self.stride[k]), taps[k]) for k in (0, 1))
        pixels = x[0] * down.outputs * across.outputs
        work = 2 * pixels * prod(taps) * x[3] * max(y[3], WIDEST_PANEL)
        windows = Windows(x[0], down, across, x[3])
        tables, scratch, _, _ = band_costs(windows, inputs[0].storage.itemsize)
        return Cost(phases * work, phases * tables + self.tables_nbytes(inputs[1]), scratch)

    def _phases(self, weights: Shape) -> tuple[int, list[int]]:
        """How many plain convolutions it takes, and the largest window among them."""
        spans = _spans(weights, self.dilation)
        taps = [-(-span // stride) for span, stride in zip(spans, self.stride, strict=True)]
        return prod(map(min, spans, self.stride)), taps

    def lowering(
        self, inputs: Sequence[Operand], y: TensorType, arithmetic: LayerArithmetic
    ) -> Lowering:
        data, storage, zero_point = weights_place(inputs[0].type, inputs[1])
        weights = Filters(data, inputs[1].type.shape, storage, zero_point)
        down, across = self.stride

        @cache
        def prepared() -> tuple[list[Call], dict[Pair, tuple[Multiply, Filters]], Multiply | None]:
            calls, spread = _with_gaps(weights, self.dilation)
            make, phases = self.multiplier(inputs, y, arithmetic), {}
            # Outputs that are a stride apart use the same taps, and form a plain convolution.
            for i, j in product(*map(range, map(min, self.stride, spread.shape[1:3]))):
                picking, taps = _taps_of_phase(spread, (i, j), self.stride)
                calls += picking
                phases[i, j] = make(taps), taps
            if len(phases) == down * across:
                return calls, phases, None
            zeros = np.full((weights.shape[0], 1, 1, 1), zero_point, storage)
            return calls, phases, make(Filters(zeros, zeros.shape, storage, zero_point))

        # Weights that are an input can claim any size, so those wait for the planner's checks.
        if inputs[1].data is not None:
            prepared()

        def lower(inputs: Types, outputs: Types) -> list[Call]:
            x, y = inputs[0].shape, outputs[0]
            calls, source = self.rounded_input(inputs[0], arithmetic)
            arranging, phases, only_bias = prepared()
            calls += arranging
            pixel = y.shape[3] * y.storage.itemsize
            if only_bias:
                beyond, one = Axis(0, 1), Temporary(pixel)
                calls += only_bias(Windows(1, beyond, beyond, 1), source, one)
                moves = plan_view(pixel, 0, [prod(y.shape[:3])], [0], pixel)
                calls += copying(moves, one, Output())
            for phase, (multiply, taps) in phases.items():
                (top, rows), (left, columns) = (
                    self._phase_axis(k, phase[k], taps.shape[1 + k], inputs, y.shape)
                    for k in (0, 1)
                )
                windows, lengths = (
                    Windows(x[0], rows, columns, x[3]),
                    (x[0], rows.outputs, columns.outputs),
                )
                if self.stride == (1, 1):
                    calls += multiply(windows, source, Output())
                elif 0 not in lengths:
                    part, line = Temporary(prod(lengths) * pixel), y.shape[2] * pixel
                    places = [
                        (part.nbytes, 0, (prod(lengths[1:]) * pixel, lengths[2] * pixel, pixel)),
                        (
                            y.nbytes,
                            top * line + left * pixel,
                            (y.shape[1] * line, down * line, across * pixel),
                        ),
                    ]
                    calls += multiply(windows, source, part)
                    calls.append(Call(CopyRows(lengths, places, [pixel]), [part, Output()]))
            return calls

        return lower

    def _phase_axis(
        self, k: int, phase: int, taps: int, inputs: Types, y: Shape
    ) -> tuple[int, Axis]:
        """A phase's first output along an axis, and its windows."""
        stride, before = self.stride[k], self.axis(k, y, inputs[1].shape).before
        first = (phase - before) % stride
        last_input = (first + before - phase) // stride
        outputs = len(range(first, y[1 + k], stride))
        return first, Axis(inputs[0].shape[1 + k], outputs, taps, before=taps - 1 - last_input)


def _spans(weights: Shape, dilation: Pair) -> list[int]:
    return [(taps - 1) * step + 1 for taps, step in zip(weights[1:3], dilation, strict=True)]


def _with_gaps(weights: Filters, dilation: Pair) -> tuple[list[Call], Filters]:
    """With real zeros between the taps."""
    if dilation == (1, 1):
        return [], weights
    (height, width), data = _spans(weights.shape, dilation), weights.data
    spread = weights._replace(shape=(weights.shape[0], height, width, weights.shape[3]))
    if isinstance(data, np.ndarray):
        codes = np.full(
            spread.shape, np.reshape(weights.zero_point, (-1, 1, 1, 1)), weights.storage
        )
        codes[:, :: dilation[0], :: dilation[1]] = data
        return [], spread._replace(data=codes)
    (source_nbytes, *own), (nbytes, channel, line, pixel) = map(_sizes, (weights, spread))
    places = [
        (source_nbytes, 0, own),
        (nbytes, 0, (channel, dilation[0] * line, dilation[1] * pixel)),
    ]
    result = Temporary(nbytes)
    return [
        Call(Fill(nbytes, int(weights.zero_point)), [result]),
        Call(CopyRows(weights.shape[:3], places, [pixel]), [data, result]),
    ], spread._replace(data=result)


def _taps_of_phase(weights: Filters, phase: Pair, stride: Pair) -> tuple[list[Call], Filters]:
    """Those that are a stride apart from `phase` on, backwards."""
    rows, columns = (range(phase[k], weights.shape[1 + k], stride[k]) for k in (0, 1))
    taps = weights._replace(shape=(weights.shape[0], len(rows), len(columns), weights.shape[3]))
    if isinstance(data := weights.data, np.ndarray):
        picked = data[:, rows[-1] :: -stride[0], columns[-1] :: -stride[1]]
        return [], taps._replace(data=picked)
    (nbytes, channel, line, pixel), result = _sizes(weights), Temporary(_sizes(taps)[0])
    start, strides = rows[-1] * line + columns[-1] * pixel, (-stride[0] * line, -stride[1] * pixel)
    moves = plan_view(nbytes, start, taps.shape[:3], (channel, *strides), pixel)
    return copying(moves, data, result), taps._replace(data=result)


def _sizes(weights: Filters) -> list[int]:
    """In bytes: of all the weights, a channel, a line and a tap."""
    return [prod(weights.shape[k:]) * weights.storage.itemsize for k in range(4)]
