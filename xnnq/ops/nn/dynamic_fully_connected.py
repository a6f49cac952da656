"""fully_connected from float or dynamically quantized rows, with quantized weights, to float32."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from math import gcd, prod
from typing import NamedTuple

import numpy as np

from ... import _kernels
from ..._kernels.engine.loops import Loops
from ..._kernels.gemm.windows import matrix
from ..._support.arrays import Array, aligned_empty, bfloat16
from ..._support.errors import InvalidParameterError, UnsupportedError
from ...arithmetic import RowQuantizing
from ...fixedpoint.gemm import row_sum_accumulate
from ...tensor import DType, TensorType
from ...tensor.decoding import decode, to_reals, unpacking
from ...tensor.dtypes import DYNAMIC, DYNAMIC_UNTILED, FLOATS, FOUR_BIT
from ...tensor.types import has_fp16_scales
from ..base import (
    Call,
    Input,
    Lowering,
    Operand,
    Operator,
    Output,
    Place,
    Temporary,
    Types,
    require_dtype,
    rewired,
)
from ..math.convert import chain, quantize_rows
from ..output import OutputOptions
from .bias import require_bias_shape
from .fully_connected import FullyConnected
from .gemm.filters import Filters
from .gemm.products import byte_gemm
from .weighted import LayerArithmetic, are_centred_bytes, require_constant_weights, weights_place

WEIGHTS = (DType.qcint8, *FOUR_BIT, DType.qint8)
BLOCK_MULTIPLE = 32
MAX_INT8_DEPTH = 65536  # so that a sum of products fits int32

# From the number of rows, how many share their parameters, and the rows' place.
_Product = Callable[[int, int, Place], list[Call]]


def is_dynamic_layer(x: DType, weights: DType) -> bool:
    return x in DYNAMIC or (x in FLOATS and weights in WEIGHTS)


@dataclass(frozen=True)
class DynamicFullyConnected(FullyConnected):
    is_symmetric: bool = False  # a file's option for a float x, which a target may heed
    keeps_floats: bool = False  # another: that beside 4-bit weights x is not quantized at all

    def takes_cases_as_rows(self, arithmetic: object) -> bool:
        return False  # rows may share their scale

    def validate(self, inputs: Sequence[Operand]) -> None:
        op, x, weights = self.name, inputs[0].type, inputs[1].type
        if not (self.output.stored and are_centred_bytes(inputs[1])):
            require_dtype(op, f"beside a {x.dtype} x, the dtype of weights", weights, *WEIGHTS)
        self.require_layout(weights)
        require_constant_weights(op, x, inputs[1])
        is_symmetric = weights.zero_point in ((0, 8) if weights.dtype in FOUR_BIT else (0,))
        if not (is_symmetric or self.output.stored):  # an ONNX file's may have any zero points
            raise UnsupportedError(
                f"{op}: the weights have zero point {weights.zero_point}, and must be symmetric"
            )
        if has_fp16_scales(weights):
            require_dtype(op, "beside weights with fp16 scales, x", x, DType.fp32)
        elif (weights.block_size or 0) % BLOCK_MULTIPLE:
            raise UnsupportedError(
                f"{op}: block_size is {weights.block_size}, "
                f"and must be a multiple of {BLOCK_MULTIPLE}"
            )
        if weights.dtype not in FOUR_BIT and weights.shape[1] > MAX_INT8_DEPTH:
            raise UnsupportedError(
                f"{op}: the depth is {weights.shape[1]}, and the limit is {MAX_INT8_DEPTH}"
            )
        if x.dtype in DYNAMIC_UNTILED and x.num_nonbatch_dims == 0:
            raise InvalidParameterError(f"{op}: x has num_nonbatch_dims 0, and needs at least 1")
        if len(inputs) > 2:
            bias = inputs[2].type
            dtypes = (DType.fp32,) if inputs[2].data is None else FLOATS
            require_dtype(op, f"beside a {x.dtype} x, bias", bias, *dtypes)
            require_bias_shape(op, bias, weights.shape[0])

    def output_dtype(self, x: TensorType) -> DType:
        return DType.fp32

    def lowering(
        self, inputs: Sequence[Operand], y: TensorType, arithmetic: LayerArithmetic
    ) -> Lowering:
        if arithmetic in (None, RowQuantizing.BY_BLOCK):
            reals = super().lowering(inputs, y, None)
            return _by_blocks(reals, nbits_block_size(inputs[1].type)) if arithmetic else reals
        assert isinstance(arithmetic, RowQuantizing)
        if not _fits_int4_gemm(inputs[1].type, arithmetic):
            return self._in_floats(inputs, y, arithmetic)
        if len(inputs) > 2 and inputs[2].data is None:
            plain = replace(self, output=OutputOptions()).lowering(inputs[:2], y, arithmetic)
            return self._with_computed_bias(plain)
        dtype, (weights, data) = inputs[0].type.dtype, inputs[1]
        channels, depth = weights.shape
        bias = np.zeros(channels) if len(inputs) == 2 else np.asarray(inputs[2].data)
        make = self._int4_gemm if weights.dtype in FOUR_BIT else self._int8_gemm
        is_whole = arithmetic is RowQuantizing.WHOLE_TENSOR
        is_unsigned = is_whole or dtype == DType.qduint8
        product = make(weights, np.asarray(data), bias.astype(np.float32), is_unsigned)

        def lower(inputs: Types, outputs: Types) -> list[Call]:
            x, rows = inputs[0], prod(outputs[0].shape[:-1])
            if rows == 0:
                return []
            if dtype in DYNAMIC_UNTILED:
                return product(
                    rows, max(prod(x.shape[-(x.num_nonbatch_dims or 1) : -1]), 1), Input(0)
                )
            plain = TensorType(DType.qdint8, (rows, depth))
            if is_whole:
                plain = TensorType(DType.qduint8, (1, rows * depth))
            codes = Temporary(plain.buffer_nbytes)
            if dtype == DType.qpint8:
                return chain(unpacking(x), Input(0), codes) + product(rows, 1, codes)
            calls = quantize_rows(self.name, Input(0), dtype, plain, codes, arithmetic)
            return calls + product(rows, rows if is_whole else 1, codes)

        return lower

    def _in_floats(self, inputs: Sequence[Operand], y: TensorType, rule: RowQuantizing) -> Lowering:
        """The rows are rounded alike, and multiplied by the weights' real values."""
        product, depth = super().lowering(inputs, y, None), inputs[1].type.shape[1]

        def lower(inputs: Types, outputs: Types) -> list[Call]:
            plain = TensorType(DType.qdint8, (prod(outputs[0].shape[:-1]), depth))
            codes, reals = Temporary(plain.buffer_nbytes), Temporary(inputs[0].nbytes)
            return [
                *quantize_rows(self.name, Input(0), DType.fp32, plain, codes, rule),
                *chain(to_reals(plain), codes, reals),
                *rewired(product(inputs, outputs), reals, Output()),
            ]

        return lower

    def _with_computed_bias(self, product: Lowering) -> Lowering:
        def lower(inputs: Types, outputs: Types) -> list[Call]:
            shape, sums = outputs[0].shape, Temporary(outputs[0].nbytes)
            add = _kernels.elementwise.binary_float.OnFloats(
                Loops(shape, shape, shape[-1:]), "add", "fp32", *self.output.bounds
            )
            calls = rewired(product(inputs, outputs), Input(0), sums)
            return [*calls, Call(add, [sums, Input(2), Output()])]

        return lower

    def _int8_gemm(
        self, weights: TensorType, codes: Array, bias: Array, is_unsigned: bool
    ) -> _Product:
        channels, depth = weights.shape
        like = TensorType(DType.quint8 if is_unsigned else DType.qint8, (), 1.0)
        data, storage, zero_point = weights_place(like, Operand(weights, codes))
        multiply = byte_gemm(
            Filters(data, (channels, 1, 1, depth), storage, zero_point),
            np.zeros(channels, np.int32), like.storage, 0,
            lambda _: _kernels.output_stage.sums.KeepSums(4),
        )  # fmt: skip
        columns = finishing_columns(codes, weights.scale, bias, weights.zero_point)

        def product(rows: int, rows_alike: int, x: Place) -> list[Call]:
            sums = Temporary(4 * rows * channels)
            finish = _kernels.gemm.dynamic.FinishSums(
                rows, depth, channels, rows_alike, *self.output.bounds
            )
            calls = multiply(matrix(rows, depth), x, sums)
            return [*calls, Call(finish, [sums, x, columns, Output()])]

        return product

    def _int4_gemm(
        self, weights: TensorType, buffer: Array, bias: Array, is_unsigned: bool
    ) -> _Product:
        (channels, depth), packed = weights.shape, _pack_nibbles(weights, buffer, bias)

        def product(rows: int, rows_alike: int, x: Place) -> list[Call]:
            step = _kernels.gemm.dynamic.Int4Gemm(
                rows, depth, channels, is_unsigned, rows_alike, *self.output.bounds
            )
            return [Call(step, [x, packed, Output()])]

        return product


class NBits(NamedTuple):
    """Weights as ONNX Runtime's MatMulNBits holds them. Each part has a row for each channel."""

    codes: Array  # packed into bytes, the low bits first
    scales: Array
    zero_points: Array  # one for each block, not packed
    bits: int
    block_size: int

    def reals(self, depth: int) -> Array:
        codes = unpacked(self.codes, self.bits).reshape(*self.scales.shape, self.block_size)
        blocks = (codes - self.zero_points[..., None].astype(np.float32)) * self.scales[..., None]
        return np.ascontiguousarray(blocks.reshape(len(blocks), -1)[:, :depth])


@dataclass(frozen=True)
class NBitsFullyConnected(FullyConnected):
    """Its weights are the real values of blocks that qbint4 cannot hold, which it keeps to save."""

    blocks: NBits = field(kw_only=True, compare=False, repr=False)
    block_size: int = field(kw_only=True)
    keeps_floats: bool = field(kw_only=True)

    def lowering(
        self, inputs: Sequence[Operand], y: TensorType, arithmetic: LayerArithmetic
    ) -> Lowering:
        product = super().lowering(inputs, y, None)
        return _by_blocks(product, self.block_size) if arithmetic else product

    def quantized(self, scale: float, zero_point: int) -> Operator:
        return FullyConnected(self.output).quantized(scale, zero_point)


def unpacked(codes: Array, bits: int) -> Array:
    """Along the last axis."""
    parts = codes[..., None] >> np.arange(0, 8, bits, dtype=np.uint8) & np.uint8(2**bits - 1)
    return np.asarray(parts.reshape(*codes.shape[:-1], -1))


def nbits_block_size(weights: TensorType) -> int:
    """With which a file holds these 4-bit weights: a power of two, and at most 256."""
    return gcd(weights.block_size or BLOCK_MULTIPLE, 256)


def _by_blocks(product: Lowering, block_size: int) -> Lowering:
    refusal = "fully_connected: x holds NaN or infinity; it must not"

    def lower(inputs: Types, outputs: Types) -> list[Call]:
        rounded, depth = Temporary(inputs[0].nbytes), inputs[1].shape[1]
        step = _kernels.quantize.dynamic.RoundBlocks(prod(outputs[0].shape[:-1]), depth, block_size)
        calls = rewired(product(inputs, outputs), rounded, Output())
        return [Call(step, [Input(0), rounded], refusal), *calls]

    return lower


def _fits_int4_gemm(weights: TensorType, rule: RowQuantizing) -> bool:
    """Its blocks have bf16 scales."""
    if not has_fp16_scales(weights):
        return True
    is_narrow = rule is RowQuantizing.XNNPACK or np.array_equal(
        weights.scale.astype(bfloat16()).astype(np.float32), weights.scale
    )
    return is_narrow and not (weights.block_size or 0) % BLOCK_MULTIPLE


def finishing_columns(codes: Array, scales: Array, bias: Array, zero_point: int = 0) -> Array:
    """What FinishSums needs to know of each channel of 8-bit weights [..., channels, depth]."""
    *stack, channels, depth = codes.shape
    rows = codes.reshape(prod(stack) * channels, depth)
    sums = row_sum_accumulate(None, rows, 1) if rows.itemsize == 1 else rows.sum(1, np.int32)
    totals = (sums - np.int32(depth * zero_point)).view(np.float32).reshape(*stack, channels)
    padded = channels + -channels % _kernels.gemm.dynamic.PANEL_WIDTH
    columns = np.zeros((*stack, 3, padded), np.float32)
    for row, values in enumerate((bias, scales, totals)):
        columns[..., row, :channels] = values
    return columns


def _padded(by_channel: Array) -> Array:
    missing = -len(by_channel) % _kernels.gemm.dynamic.PANEL_WIDTH
    return np.pad(by_channel, [(0, missing)] + [(0, 0)] * (by_channel.ndim - 1))


def _pack_nibbles(weights: TensorType, buffer: Array, bias: Array) -> Array:
    """The panels that _kernels/gemm/dynamic.pyx describes."""
    width, block = _kernels.gemm.dynamic.PANEL_WIDTH, _kernels.gemm.dynamic.BLOCK_DEPTH
    channels, depth = weights.shape
    blocks, panels = -(-depth // block), -(-channels // width)
    centred = np.zeros((panels * width, blocks * block), np.int8)
    centred[:channels, :depth] = decode(buffer, weights)[0].view(np.int8) - np.int8(
        weights.zero_point
    )
    if weights.block_size:
        column_scales = np.ones(channels, np.float32)
        narrow = weights.scale.astype(bfloat16(), copy=False)
        scales = _padded(np.repeat(narrow.view(np.uint16), weights.block_size // block, 1))
    else:
        column_scales = np.broadcast_to(weights.scale, channels)
        scales = np.ones((panels * width, blocks), bfloat16()).view(np.uint16)
    block_sums = centred.reshape(len(centred), blocks, block).sum(2, dtype=np.int16)
    facts = scales.astype(np.uint32) << 16 | block_sums.view(np.uint16)

    nibbles = (centred + np.int8(8)).view(np.uint32).reshape(panels, width, blocks, 4, 2)
    words = (nibbles[..., 0] | nibbles[..., 1] << 4).transpose(0, 2, 3, 1)
    body = np.concatenate([facts.reshape(panels, width, blocks, 1).transpose(0, 2, 3, 1), words], 2)
    header = np.stack([_padded(bias), _padded(column_scales)]).reshape(2, panels, width)
    result = aligned_empty((panels, (2 + 5 * blocks) * width), np.uint32)
    result[:, : 2 * width] = header.transpose(1, 0, 2).reshape(panels, 2 * width).view(np.uint32)
    result[:, 2 * width :] = body.reshape(panels, 5 * blocks * width)
    return result
