"""ONNX Runtime's CPU provider on x86-64, in a session that fuses every group and sums exactly.

That is a default session on the file with 128 added to everything int8. A layer for which it has
no integer kernel is a dequantize, the float operator, and a quantize.
"""

from dataclasses import dataclass, replace
from itertools import zip_longest

import numpy as np

from ..arithmetic import (
    Accumulation,
    Approximation,
    Arithmetic,
    Averaging,
    BinaryArithmetic,
    Combining,
    Conversion,
    Counting,
    Exponentials,
    Interpolation,
    MeanArithmetic,
    NaNs,
    Pairs,
    Quantizing,
    Rounding,
    RowQuantizing,
    Scaling,
    SoftmaxArithmetic,
    ThroughReals,
)
from ..ops.base import Operand
from ..ops.math.binary import Binary
from ..ops.math.binary_kernels import EXTREMES
from ..ops.math.convert import Quantize
from ..ops.math.quotients import FLOORED
from ..ops.math.reduction import Mean, Product, Summation
from ..ops.nn.activation import HardSwish, LeakyRelu, Sigmoid, Squashing, Unary
from ..ops.nn.convolution import Conv2d, DepthwiseConv2d
from ..ops.nn.dynamic_fully_connected import DynamicFullyConnected, NBitsFullyConnected
from ..ops.nn.gemm.saturating import saturating_share
from ..ops.nn.matmul import MatMul
from ..ops.nn.normalizing import Normalizing
from ..ops.nn.pooling import Pool
from ..ops.nn.resize import Resize
from ..ops.nn.softmax import Softmax
from ..ops.nn.transposed_convolution import TransposeConv2d
from ..ops.nn.weighted import Weighted
from ..ops.output import UNBOUNDED, stored_group
from ..ops.reals import float_form, real_type
from ..tensor import DType, TensorType
from .base import Layer
from .reference import Reference, has_bytes, has_one_scale

_SIGNED_WEIGHTS = DType.qint8, DType.qcint8, DType.qcint32  # the last less their zero points
_BRANCHES = (
    "on x86, ONNX Runtime runs it in float, because it reads or writes an int8 tensor that has "
    "several readers; it fuses every layer of a file with uint8 activations, as xnnq saves it"
)


@dataclass(frozen=True)
class ONNXRuntime(Reference):
    conv: Rounding = Rounding.FLOAT32
    fully_connected: Rounding = Rounding.FLOAT32
    batched_fully_connected: Rounding = Rounding.FLOAT32
    pairs: Pairs = Pairs.EXACT  # type: ignore[misc]

    suffix = ".onnx"
    has_real_products = True
    scaling = Scaling.DIVIDE

    def arithmetic(self, layer: Layer) -> Arithmetic:
        operator = layer.operator
        if layer.x.dtype == DType.fp32 and isinstance(operator, Squashing | HardSwish):
            return Approximation.RATIONAL
        if layer.x.dtype == DType.fp32 and isinstance(operator, Weighted | MatMul):
            return _beside_floats(operator, layer.weights)
        if layer.x.dtype == DType.fp32 and operator.name in EXTREMES:
            return NaNs.PROPAGATE
        if not _computes_on_codes(layer):
            return super().arithmetic(layer)
        if isinstance(operator, Resize) and operator.truncation and has_bytes(layer.x):
            return operator.truncation
        if isinstance(operator, Weighted) and any(x.data is None for x in layer.inputs[2:3]):
            return super().arithmetic(layer)  # a computed bias is codes, whatever its type says
        is_fused = not _why_unfused(layer)
        if isinstance(operator, Summation):
            rule = Averaging.CENTRED_FLOAT32 if is_fused else Averaging.DIVIDED
            return MeanArithmetic(rule, Rounding.FLOAT32)
        if is_fused and isinstance(operator, Pool):
            if operator.covers(layer.x.shape) and operator.output.bounds == UNBOUNDED:
                return MeanArithmetic(Averaging.CENTRED_FLOAT32, Rounding.FLOAT32)
            result = replace(self.quantizing(layer.y), scaling=Scaling.DIVIDE_OFFSET_FIRST)
            return ThroughReals(Counting.WHOLE_WINDOW, result)
        if is_fused and isinstance(operator, Softmax):
            return SoftmaxArithmetic(Exponentials.SCALED, Rounding.FLOAT32, False)
        if is_fused and not isinstance(operator, Unary):  # whose kernels are tables of the same
            return super().arithmetic(layer)
        return self._through_reals(layer)

    def slowness(self, layer: Layer) -> str:
        stored = stored_group(layer.operator)
        if stored and stored.unfused:
            return f"ONNX Runtime runs it in float, because {stored.unfused}"
        if _computes_on_codes(layer) and (reason := _why_unfused(layer)):
            return f"ONNX Runtime runs it in float, because {reason}"
        return _BRANCHES if stored and stored.branches_in_int8 else ""

    def kernel(self, layer: Layer) -> str:
        return "float" if self.slowness(layer) else super().kernel(layer)

    def distortion(self, layer: Layer, arithmetic: Arithmetic) -> str:
        """Only of weights that a file holds as int8, since xnnq would save them as uint8."""
        operator, stored = layer.operator, stored_group(layer.operator)
        has_sums = isinstance(arithmetic, Accumulation) or arithmetic is RowQuantizing.WHOLE_TENSOR
        if not (stored and has_sums and _has_pairs(layer)):
            return ""
        assert isinstance(operator, Weighted)
        channels = np.moveaxis(np.asarray(layer.inputs[1].data), operator.channel_axis, 0)
        rows = channels.reshape(len(channels), -1)
        if layer.weights.dtype == DType.qcint32:
            if len(stored.zero_points) != len(rows):
                return ""
            rows = rows + np.array(stored.zero_points)[:, None]
        share = saturating_share(rows)
        return (
            f"on x86 without VNNI, ONNX Runtime's {operator.name} can saturate: it clamps each two "
            f"products to int16, and {100 * share:.2g}% of its pairs of int8 weights can pass "
            f"that; uint8 weights, as xnnq saves them, cannot"
        ) * bool(share)

    def depends_on_shapes(self, layer: Layer) -> bool:
        is_open = any(None in type.shape for type in layer.input_types)
        looks = isinstance(layer.operator, Pool | Binary) and layer.x.is_quantized
        return (looks and is_open) or super().depends_on_shapes(layer)

    @property
    def stand_in(self) -> Quantizing:
        return self.bounds

    def quantizing(self, y: TensorType) -> Quantizing:
        return Quantizing(self.scaling, self.ties, nan_is_lowest=True)

    def conversion(self, layer: Layer) -> Conversion:
        is_on_host = isinstance(layer.operator, Quantize) and layer.operator.is_on_host
        return self.bounds if is_on_host and not layer.x.is_quantized else super().conversion(layer)

    def accumulation(self, layer: Layer) -> Accumulation:
        usual = super().accumulation(layer)
        is_clamped = self.pairs is Pairs.SATURATE and layer.weights.dtype != DType.qcint32
        return replace(usual, pairs=self.pairs) if is_clamped and _has_pairs(layer) else usual

    def binary(self, operator: Binary, layer: Layer) -> BinaryArithmetic:
        if isinstance(self.elementwise, Rounding):
            return super().binary(operator, layer)
        rule = Combining.UNSIGNED_PRODUCT
        if operator.name == "add":
            rule = Combining.FUSED_SWAPPED if _repeats_first(layer) else Combining.FUSED
        return BinaryArithmetic(rule, self.rounding, self.bounds, self.bounds)

    def interpolation(self, x: TensorType) -> Interpolation:
        return Interpolation.DISTANCES

    def _through_reals(self, layer: Layer) -> ThroughReals:
        inputs = [Operand(real_type(type), None) for type in layer.input_types]
        inner = self.arithmetic(Layer(float_form(layer.operator), inputs, [real_type(layer.y)]))
        return ThroughReals(inner, self.quantizing(layer.y))


def _beside_floats(operator: Weighted | MatMul, weights: TensorType) -> RowQuantizing | None:
    """Only a fully_connected quantizes a float x. Other layers dequantize their weights."""
    if not isinstance(operator, DynamicFullyConnected | NBitsFullyConnected):
        return None
    if weights.is_quantized and not weights.is_packed:
        return RowQuantizing.WHOLE_TENSOR
    return None if operator.keeps_floats else RowQuantizing.BY_BLOCK


def _computes_on_codes(layer: Layer) -> bool:
    """Whether it takes codes to codes, and does more than move or compare them."""
    if not (has_one_scale(layer.x) and has_one_scale(layer.y)):
        return False
    match operator := layer.operator:
        case Pool():
            return not operator.is_max
        case Resize():
            return operator.is_bilinear
        case Binary():
            return operator.name not in FLOORED
    return isinstance(
        operator, Weighted | MatMul | Unary | Softmax | Normalizing | Summation | Product
    )


def _why_unfused(layer: Layer) -> str:
    """For a layer that computes on codes: the end of a sentence, if no integer kernel runs it."""
    operator, stored = layer.operator, stored_group(layer.operator)
    if stored and stored.unfused:
        return stored.unfused
    if not (has_bytes(layer.x) and has_bytes(layer.y)):
        return "its integer kernels take only 8 bits"
    match operator:
        case TransposeConv2d():
            pass
        case Weighted() | MatMul() | Pool() | Sigmoid() | LeakyRelu():
            return ""
        case Binary(function="add" | "multiply"):
            return "one of its sides is a float" * (operator.number is not None)
        case Resize() if operator.truncation:
            return ""
        case Softmax():
            return "it has no integer softmax with a beta" * (operator.beta != 1)
        case Mean():
            is_pool = stored is not None or operator.is_over_pixels(layer.x.shape)
            return "it has no integer ReduceMean" * (not is_pool)
    return f"it has no integer {operator.name}"


def _has_pairs(layer: Layer) -> bool:
    """Whether a default session multiplies unsigned inputs by signed weights, two at a time."""
    operator, x, weights, stored = (
        layer.operator,
        layer.x,
        layer.weights,
        stored_group(layer.operator),
    )
    if not isinstance(operator, Weighted) or (stored and not stored.multiplies_mixed_signs):
        return False
    if isinstance(operator, Conv2d):
        is_single = isinstance(operator, DepthwiseConv2d) or weights.shape[3] == 1
        if is_single and x.shape[3] in (None, layer.y.shape[3]):
            return False  # its depthwise kernel widens them
    is_constant = all(operand.data is not None for operand in layer.inputs[1:])
    are_bytes = has_bytes(x) or isinstance(operator, DynamicFullyConnected)
    return are_bytes and weights.dtype in _SIGNED_WEIGHTS and is_constant


def _repeats_first(layer: Layer) -> bool:
    """Whether the first side is broadcast along the innermost axis that is longer than 1."""
    a, b = (type.shape[::-1] for type in layer.input_types)
    innermost = next((pair for pair in zip_longest(a, b, fillvalue=1) if pair != (1, 1)), (1, 1))
    return bool(innermost[0] == 1)
