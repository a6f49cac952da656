"""What the layers with weights and a bias have in common."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any, ClassVar

import numpy as np

from ... import _kernels
from ..._kernels.gemm.tiling import OutputStage
from ..._support.arrays import Array
from ..._support.errors import InvalidParameterError, UnsupportedError
from ...arithmetic import Accumulation, Blocks, Pairs, Rounding, RowQuantizing, segments
from ...fixedpoint import quantize_multiplier
from ...tensor import DType, TensorType, tensor_from
from ...tensor.decoding import decode
from ...tensor.dtypes import ACTIVATIONS
from ..base import (
    Call,
    Input,
    Lowering,
    Operand,
    Operator,
    Output,
    Rescaling,
    Temporary,
    Types,
    require_dtype,
    rewired,
)
from ..output import OutputOptions, code_bounds
from ..rescaling import Requantizer, accumulator_ratios, fixed_point, output_stage
from .bias import bias_bits, bias_codes, require_bias_scale, validate_bias
from .gemm.filters import Bias, Filters, Multiply, StageFor, panels_nbytes
from .gemm.products import float_gemm, integer_gemm
from .gemm.saturating import saturating_gemm

SIGNED_WEIGHTS = (DType.qint8, DType.qcint8, DType.qcint4)

# For a quantized x; for a float x beside quantized weights; or for floats alone.
LayerArithmetic = Accumulation | RowQuantizing | None


@dataclass(frozen=True)
class Weighted(Operator):
    """Inputs: x, weights, and optionally a bias with one entry for each output channel."""

    output: OutputOptions
    # The output is then the accumulator, or as fp32 that times input scale * weight scale.
    sums: DType | None = field(default=None, kw_only=True)
    # Its file gives the bias no scale or a wrong rank, which decides some runtimes' kernel.
    has_odd_bias: bool = field(default=False, kw_only=True)
    # The runtimes read a bias as codes, so its file may give one that is computed any scale.
    takes_any_bias_scale: bool = field(default=False, kw_only=True)
    # Beside a float x, its file calls the signed weights UINT8, which decides a runtime's kernel.
    has_unsigned_label: bool = field(default=False, kw_only=True)

    prepared_inputs = (1, 2)
    channel_axis: ClassVar[int] = 0  # of the weights
    layout: ClassVar[tuple[str, ...]]  # the names of the weights' axes
    real_weights: ClassVar[tuple[DType, ...]] = (DType.fp32,)  # what a float x takes

    def validate(self, inputs: Sequence[Operand]) -> None:
        op, x, weights = self.name, inputs[0].type, inputs[1].type
        require_dtype(op, "x", x, *ACTIVATIONS)
        allowed = SIGNED_WEIGHTS if x.is_quantized else self.real_weights
        allowed = (DType.quint8, *allowed) if x.dtype == DType.quint8 else allowed
        if not (x.storage.itemsize == 1 and are_centred_bytes(inputs[1])):
            require_dtype(op, f"beside a {x.dtype} x, the dtype of weights", weights, *allowed)
        self.require_layout(weights)
        if weights.is_packed or (weights.is_quantized and not x.is_quantized):
            require_constant_weights(op, x, inputs[1])
        if x.is_quantized and not self.sums:
            if self.output.scale is None:
                raise InvalidParameterError(
                    f"{op}: scale is None, and a {x.dtype} x needs the output's scale"
                )
            accumulator_ratios(op, x, weights, self.output.scale)
        if len(inputs) > 2:
            validate_bias(op, inputs[2], x, weights, weights.shape[self.channel_axis])
            if inputs[2].type.is_quantized and not self.takes_any_bias_scale:
                require_bias_scale(op, inputs[2].type, x, weights)

    def require_layout(self, weights: TensorType) -> None:
        if len(weights.shape) != len(self.layout) or None in weights.shape:
            raise InvalidParameterError(
                f"{self.name}: weights have shape {weights.shape}, "
                f"and must be [{', '.join(self.layout)}]"
            )
        if weights.axis not in (None, self.channel_axis):
            raise InvalidParameterError(
                f"{self.name}: weights have their scales along axis {weights.axis}, and must "
                f"have them along the output channels, axis {self.channel_axis}"
            )

    def output_dtype(self, x: TensorType) -> DType:
        return x.dtype

    def infer(self, inputs: Types) -> Types:
        (shape,) = self.output_shapes(inputs)
        if self.sums:
            return [TensorType(self.sums, shape)]
        return [self.output.type(self.name, self.output_dtype(inputs[0]), shape)]

    def create(
        self, inputs: Sequence[Operand], outputs: Types, arithmetic: LayerArithmetic
    ) -> Lowering:
        if self.sums or not isinstance(arithmetic, Accumulation):
            return self.lowering(inputs, outputs[0], arithmetic)
        if not isinstance(blocks := arithmetic.rounding, Blocks) or blocks.axes == 1:
            return self.lowering(inputs, outputs[0], arithmetic)
        # An output stage knows its channels and not its elements, so the sums are kept first.
        y, int32 = outputs[0], TensorType(DType.int32, outputs[0].shape)
        accumulate = replace(self, sums=int32.dtype).lowering(inputs, int32, arithmetic)
        ratio = self._ratios([operand.type for operand in inputs], arithmetic, blocks.full).item()
        bounds = code_bounds(self.output.bounds, y, arithmetic.bounds)
        requantizer = Requantizer(blocks, fixed_point(ratio), (0, y.zero_point), bounds)

        def lower(inputs: Types, outputs: Types) -> list[Call]:
            type = int32.with_shape(outputs[0].shape)
            sums = Temporary(type.nbytes)
            calls = rewired(accumulate(inputs, [type]), Input(0), sums)
            return calls + requantizer.calls(sums, int32.storage, Output(), outputs[0])

        return lower

    @abstractmethod
    def lowering(
        self, inputs: Sequence[Operand], y: TensorType, arithmetic: LayerArithmetic
    ) -> Lowering:
        """`create`, for an arithmetic that treats all pixels alike."""

    def rescaling(
        self, inputs: Types, outputs: Types, arithmetic: LayerArithmetic
    ) -> Rescaling | None:
        if not isinstance(arithmetic, Accumulation):
            return None
        rounding = arithmetic.rounding
        rule = rounding.full if isinstance(rounding, Blocks) else rounding
        ratios = self._ratios(inputs, arithmetic, rule)
        pair = map(np.asarray, quantize_multiplier(ratios))
        return Rescaling(replace(self, sums=DType.int64), str(arithmetic), *pair)

    def multiplier(
        self, inputs: Sequence[Operand], y: TensorType, arithmetic: LayerArithmetic
    ) -> Callable[[Filters], Multiply]:
        """For this layer's filters, or for any part of their taps."""
        (x, weights), channels = (
            (o.type for o in inputs[:2]),
            inputs[1].type.shape[self.channel_axis],
        )
        codes: Array | Input = Input(2)
        if len(inputs) == 2:
            codes = np.zeros(channels, np.int32)  # also the bits of 0.0
        elif inputs[2].data is not None:
            codes = bias_codes(self.name, inputs[2].data, x, weights)
            if isinstance(arithmetic, Accumulation) and codes.dtype == np.int32 and not self.sums:
                codes = self._without_dead_biases(codes, [x, weights], arithmetic)
        storage = inputs[2].type.storage if isinstance(codes, Input) else codes.dtype
        bias = Bias(codes, bias_bits(x) if storage == np.int64 else 31)
        if not isinstance(arithmetic, Accumulation):
            return lambda filters: float_gemm(filters, bias, self.output.bounds)
        stage_for = self._stages([operand.type for operand in inputs], y, arithmetic)
        if arithmetic.pairs is Pairs.SATURATE and isinstance(codes, np.ndarray):
            return saturating_gemm(codes, x.storage, x.zero_point, stage_for)
        return lambda filters: integer_gemm(
            self.name, filters, bias, x.storage, x.zero_point, stage_for
        )

    def _without_dead_biases(self, bias: Array, inputs: Types, arithmetic: Accumulation) -> Array:
        """Converters give a dead channel the largest bias, which would take slow 64-bit sums.

        Where every sum rounds to 0, it does so without the bias too.
        """
        sizes, (x, weights) = np.abs(bias, dtype=np.float64), inputs
        if sizes.max(initial=0) < 2**30:
            return bias
        products = 256.0 ** (1 + x.storage.itemsize) * prod(weights.shape) / len(bias)
        is_dead = (sizes + products) * self._ratios(inputs, arithmetic, Rounding.DOUBLE) < 0.25
        return np.where(is_dead, np.int32(0), bias)

    def _stages(self, inputs: Types, y: TensorType, arithmetic: Accumulation) -> StageFor:
        kernels, channels = _kernels.output_stage, inputs[1].shape[self.channel_axis]
        if self.sums:
            return lambda _: kernels.sums.KeepSums(y.storage.itemsize)
        bounds = code_bounds(self.output.bounds, y, arithmetic.bounds)
        parts = segments(arithmetic.rounding, channels)
        ratios = [
            np.broadcast_to(self._ratios(inputs, arithmetic, rule), channels)
            for rule, _, _ in parts
        ]

        def stage_for(pixels: int) -> OutputStage:
            full, *rest = (
                output_stage(rule, np.tile(own, pixels), y, bounds)
                for (rule, _, _), own in zip(parts, ratios, strict=True)
            )
            if not rest:
                return full
            is_rest = np.arange(channels) >= parts[1][1]
            return kernels.rescale.ByChannel(full, rest[0], np.tile(is_rest, pixels))

        return stage_for

    def operations(self, inputs: Types, outputs: Types) -> int:
        weights = inputs[1].shape
        return 2 * prod(outputs[0].shape) * prod(weights) // max(weights[self.channel_axis], 1)

    def packed_nbytes(self, inputs: Types) -> int:
        channels = inputs[1].shape[self.channel_axis]
        return packed_size(inputs[0], channels, prod(inputs[1].shape) // max(channels, 1))

    def describe(self, inputs: Sequence[str]) -> list[str]:
        return [*inputs, *self.output.describe()]

    def quantized(self, scale: float, zero_point: int) -> Operator:
        output = self.output.with_parameters(scale, zero_point)
        return replace(self, output=output, has_unsigned_label=False)

    def _ratios(self, inputs: Types, arithmetic: Accumulation, rule: Rounding) -> Array:
        scale, precision = self.output.scale or 1, arithmetic.scale_product
        return accumulator_ratios(self.name, inputs[0], inputs[1], scale, rule, precision)


def require_constant_weights(op: str, x: TensorType, weights: Operand) -> None:
    if weights.data is None:
        raise UnsupportedError(
            f"{op}: beside a {x.dtype} x, {weights.type.dtype} weights must be constants; "
            f"computed ones must be floats beside floats, or 8-bit codes beside codes"
        )


def packed_size(x: TensorType, channels: int, depth: int) -> int:
    """Roughly, of weights in whole panels. Beside qint16 they are packed once for each byte."""
    return panels_nbytes(channels, depth * x.storage.itemsize)


def _channel_ends(codes: Array, axis: int) -> tuple[Array, Array]:
    others = tuple(k for k in range(codes.ndim) if k != axis)
    return codes.min(others, keepdims=True, initial=0), codes.max(others, keepdims=True, initial=0)


def are_centred_bytes(weights: Operand) -> bool:
    """A type has one zero point, so bytes with one a channel are held less it, as qcint32."""
    type, data = weights
    if type.dtype != DType.qcint32 or type.axis is None or data is None:
        return False
    low, high = _channel_ends(data, type.axis)
    return bool((high.astype(np.int64) - low <= 255).all())


def uncentred_bytes(weights: Operand) -> tuple[Array, Array]:
    """Of qcint32 weights: uint8 codes, and the zero point of each channel."""
    codes = np.asarray(weights.data)
    low, _ = _channel_ends(codes, weights.type.axis or 0)
    return (codes - low).astype(np.uint8), -low.ravel()


def weights_place(
    x: TensorType, weights: Operand
) -> tuple[Array | Input, np.dtype[Any], int | Array]:
    """Their elements or where a run has them, with the storage and the zero point of those."""
    if weights.data is None:
        return Input(1), weights.type.storage, weights.type.zero_point or 0
    is_centred = weights.type.dtype == DType.qcint32 and x.is_quantized
    codes, zero_point = uncentred_bytes(weights) if is_centred else weight_codes(x, weights)
    return codes, codes.dtype, zero_point


def weight_codes(x: TensorType, weights: Operand) -> tuple[Array, int]:
    """Constant weights as kernels read them, and their zero point. A float x takes real values."""
    if not x.is_quantized:
        return np.asarray(tensor_from(np.asarray(weights.data), weights.type), np.float32), 0
    return stored_codes(weights)


def stored_codes(weights: Operand) -> tuple[Array, int]:
    """A byte for each of these constant weights, and their zero point."""
    type, data = weights.type, np.asarray(weights.data)
    if type.is_packed:
        return decode(data, type)[0].view(np.int8) - np.int8(type.zero_point), 0
    return data, type.zero_point
