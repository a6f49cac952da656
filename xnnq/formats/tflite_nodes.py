"""Each operator as .tflite operators. What no runtime would compute alike is refused."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from ..errors import UnsupportedError
from ..graph import Node, Value
from ..graph.values import constant_data
from ..ops import curves
from ..ops.bias import bias_codes
from ..ops.binary import TFLITE_NAMES, Binary
from ..ops.binary_rules import number_term
from ..ops.concatenate import Concatenate
from ..ops.convert import NO_INTEGER_KERNEL, Dequantize, Quantize, quantize_now
from ..ops.convolution import Conv2d, DepthwiseConv2d
from ..ops.dynamic_product import DynamicProduct
from ..ops.fully_connected import FullyConnected
from ..ops.lstm import Lstm
from ..ops.lstm_real import RealLstm
from ..ops.output import UNBOUNDED
from ..ops.pooling import Pool
from ..ops.reduction import ArgMax, Mean
from ..ops.reshaping import ExpandDims, Pad, Relabel, Reshape, Squeeze, Transpose, distinct_axes
from ..ops.resize import Resize
from ..ops.slicing import Indexed, Slice, Split
from ..ops.softmax import Softmax
from ..ops.transposed_convolution import TransposeConv2d
from ..ops.unary import CLAMPS, Unary
from ..ops.weighted import Weighted
from ..tensor import DType, TensorType, data_of, type_of
from ..tensor.indexing import Index
from ..tensor.types import same_quantization
from .tflite_building import Building
from .tflite_file import enum_code
from .tflite_lstm import CELL, GATES, HIDDEN, POSITIONS, PROJECTION, PROJECTION_BIAS, TANH
from .tflite_reading import ACTIVATION_BOUNDS

_FUSED = {bounds: code for code, bounds in ACTIVATION_BOUNDS.items()}
_CLAMP_NAMES = {
    (0.0, math.inf): "RELU",
    (0.0, 6.0): "RELU6",
    (-1.0, 1.0): "RELU_N1_TO_1",
    (0.0, 1.0): "RELU_0_TO_1",
}
_INT32 = 2**31 - 1


def _require(holds: object, reason: str) -> None:
    if not holds:
        raise UnsupportedError(reason)


def _fused(bounds: tuple[float, float]) -> dict[str, Any]:
    _require(bounds in _FUSED, f"its activation is {bounds}, and must be relu, relu6 or (-1, 1)")
    return {"FusedActivationFunction": _FUSED[bounds]}


def _windows(operator: Conv2d | Pool) -> dict[str, Any]:
    down, across = operator.stride
    options = {"StrideH": down, "StrideW": across, "Padding": int(operator.padding != "same")}
    return options | _fused(operator.output.bounds)


def _binary(operator: Binary, node: Node, b: Building) -> None:
    function, x, y = operator.function, node.inputs[0].type, node.outputs[0].type
    _require(function in TFLITE_NAMES, f"xnnq writes only {', '.join(TFLITE_NAMES)}")
    inputs: list[Value | int] = list(node.inputs)
    types = [value.type for value in node.inputs]
    if operator.number is not None:
        type, data = _number(operator, x, y, b)
        inputs.insert(operator.number.side, b.extra(f"{node.name}_number", type, data=data))
        types.insert(operator.number.side, type)
    if operator.shares_parameters:
        _require(all(same_quantization(t, y) for t in types), "its inputs must have its parameters")
    _require((function, x.dtype) != ("squared_difference", DType.quint8), "it must not be quint8")
    if function == "prelu":
        _require(types[1].dtype != DType.qint16, "its slopes are qint16, and must be qint8")
        _require(types[0].shape == y.shape, "its slopes must not broadcast its input")
    options: dict[str, Any] = {}
    if function in ("add", "subtract", "multiply"):
        options = _fused(operator.output.bounds)
        options |= {} if function == "multiply" else {"PotScaleInt16": operator.only_shifts}
    else:
        _require(operator.output.bounds == UNBOUNDED, "it must have no activation")
    b.operator(TFLITE_NAMES[function], inputs, node.outputs, **options)


def _number(operator: Binary, x: TensorType, y: TensorType, b: Building) -> tuple[TensorType, Any]:
    """As the constant that gives the same results on the graph's target."""
    assert operator.number is not None
    number = operator.number.value
    with np.errstate(over="ignore"):
        if not x.is_quantized:
            return x.with_shape(()), np.array(number).astype(x.storage)
    if operator.shares_parameters:
        return y.with_shape(()), quantize_now(
            np.array(number, np.float32), y.with_shape(()), b.rules
        )
    term = number_term(operator.function, number, x, b.rules)
    steps = (int(np.asarray(term.place)) - term.zero_point) * int(np.sign(term.scale))
    zero_point = term.zero_point if term.scale > 0 else int(x.dtype == DType.quint8)
    type = TensorType(x.dtype, (), abs(term.scale) or x.scale, zero_point)
    return type, np.array(steps + zero_point, x.storage)


def _unary(operator: Unary, node: Node, b: Building) -> None:
    function, y = operator.function, node.outputs[0].type
    name = {"sigmoid": "LOGISTIC"}.get(function, function.upper())
    if function in CLAMPS:
        _require(operator.output.bounds in _CLAMP_NAMES, f"its bounds must be in {[*_CLAMP_NAMES]}")
        name = _CLAMP_NAMES[operator.output.bounds]
    if y.is_quantized and operator.fixed_parameters(y.dtype):
        usual = curves.usual_parameters(function, y.dtype)
        _require((y.scale, y.zero_point) == usual, f"its scale and zero point must be {usual}")
    has_int16 = name not in ("HARD_SWISH", "RELU_N1_TO_1", "RELU_0_TO_1")
    _require(has_int16 or y.dtype != DType.qint16, "it must not be qint16")
    options: dict[str, Any] = {"Alpha": operator.slope} if function == "leaky_relu" else {}
    b.operator(name, node.inputs, node.outputs, **options)


def _convert(operator: Quantize | Dequantize, node: Node, b: Building) -> None:
    x, y = node.inputs[0].type, node.outputs[0].type
    has_kernel = (x.dtype, y.dtype) not in {
        *NO_INTEGER_KERNEL,
        (DType.fp32, DType.qint32),
        (DType.qint32, DType.fp32),
    }
    _require(has_kernel and y.axis is None, f"no runtime converts {x.dtype} to {y.dtype}")
    b.operator(operator.name.upper(), node.inputs, node.outputs)


def _layer(
    operator: Weighted, node: Node, b: Building, needs_bias: bool
) -> tuple[list[int], dict[str, Any]]:
    """The weights and the bias, and the option that gives the bias's type."""
    x, weights, *rest = node.inputs
    is_unsigned = weights.dtype == DType.quint8
    _require(is_unsigned == (x.dtype == DType.quint8), "beside a quint8 x, weights must be quint8")
    _require(is_unsigned or not weights.type.zero_point, "signed weights must have zero point 0")
    index = b.tensor(weights)
    if isinstance(operator, Conv2d) and is_unsigned and not operator.is_delegated:
        b.tensors[index] = b.tensors[index]._replace(axis=3)
    channels = weights.shape[operator.channel_axis]
    if not rest and not needs_bias:
        return [index, -1], {}
    if rest and not x.type.is_quantized:
        return [index, b.tensor(rest[0])], {}
    data = constant_data(rest[0]) if rest else np.zeros(channels, np.float32)
    if data is None:
        raise UnsupportedError("its bias is computed, and must be a constant")
    codes, changes = bias_codes(operator.name, data, x.type, weights.type), {}
    if x.type.is_quantized:
        scales = np.ravel(np.float64(x.type.scale) * weights.type.scale)
        scales = np.maximum(scales, np.finfo(np.float32).tiny)
        changes = {"scales": scales, "zero_points": np.zeros(scales.size)}
    bias = b.named_like(rest[0] if rest else None, f"{node.name}_bias", codes, **changes)
    if x.dtype == DType.qint16 and codes.dtype == np.int32:
        return [index, bias], {"QuantizedBiasType": enum_code("TensorType", "INT32")}
    return [index, bias], {}


def _fully_connected(operator: FullyConnected, node: Node, b: Building) -> None:
    x = node.inputs[0]
    inputs, options = _layer(operator, node, b, False)
    options |= _fused(operator.output.bounds)
    if isinstance(operator, DynamicProduct):
        options["AsymmetricQuantizeInputs"] = not operator.is_symmetric
    keeps = not operator.flatten and len(x.shape) != 2
    b.operator("FULLY_CONNECTED", [x, *inputs], node.outputs, KeepNumDims=keeps, **options)


def _convolution(operator: Conv2d, node: Node, b: Building) -> None:
    x, weights = node.inputs[:2]
    source, channels = b.tensor(x), b.shapes.get(x, x.shape)[3]
    if not isinstance(operator.padding, str):
        pad = Pad(((0, 0), *operator.padding, (0, 0)))
        (type,), (whole,) = (
            pad.infer([t]) for t in (x.type, x.type.with_shape(b.tensors[source].shape))
        )
        padded = b.extra(f"{node.name}_padded", type, whole.shape)
        b.operator("PAD", [source, b.integers(f"{node.name}_widths", pad.widths)], [padded])
        source = padded
    inputs, options = _layer(operator, node, b, operator.is_delegated)
    options |= _windows(operator)
    options["DilationHFactor"], options["DilationWFactor"] = operator.dilation
    name = "CONV_2D"
    if isinstance(operator, DepthwiseConv2d):
        _require(not options.get("QuantizedBiasType"), "beside qint16 its bias must be int64")
        is_misread = x.dtype == DType.qint16 and weights.type.is_packed
        _require(not is_misread, "beside qint16 its weights must not have 4 bits")
        name, options["DepthMultiplier"] = "DEPTHWISE_CONV_2D", weights.shape[3] // channels
    b.operator(name, [source, *inputs], node.outputs, **options)


def _transposed_convolution(operator: TransposeConv2d, node: Node, b: Building) -> None:
    x, y = node.inputs[0], node.outputs[0]
    _require(operator.dilation == (1, 1), f"its dilation is {operator.dilation}, and must be 1")
    _require(not node.inputs[1].type.is_packed, "its weights must not have 4 bits")
    (weights, bias), options = _layer(operator, node, b, x.dtype == DType.qint16)
    if len(node.inputs) > 3:
        shape = b.tensor(node.inputs[3])
    else:
        _require(None not in y.shape[1:], "its output must have a fixed height and width")
        shape = b.integers(f"{node.name}_shape", b.shapes[y])
    inputs: list[int | Value] = [shape, weights, x, *[bias] * (bias != -1)]
    b.operator("TRANSPOSE_CONV", inputs, [y], **options | _windows(operator))


def _lstm(operator: Lstm, node: Node, b: Building) -> None:
    """tflite_export.py has checked that its states are its own."""
    (x, hidden, cell), weights, name = node.inputs, operator.weights, node.name
    inputs: list[int | Value] = [x, *[-1] * 23]
    for position, state in (HIDDEN, hidden), (CELL, cell):
        inputs[position] = b.tensor(state, features=("variable",))

    def constant(label: str, tensor: Any, scale: float | None = None) -> int:
        if tensor is None:
            return -1
        changes: dict[str, Any] = {}
        if not weights.is_real and scale is not None:
            tensor = tensor.astype(np.int64 if x.dtype == DType.qint16 else np.int32)
            changes = {"scales": np.array([scale]), "zero_points": np.zeros(1)}
        return b.extra(f"{name}_{label}", type_of(tensor), data=data_of(tensor), **changes)

    def scale_of(tensor: Any) -> float:
        return float(getattr(tensor, "scale", None) or 0)

    for gate_name, gate in weights.gates.items():
        bias_scale = scale_of(gate.layer_norm) / 1024 or scale_of(gate.input_weights) * scale_of(
            x.type
        )
        for field, places in POSITIONS.items():
            if (place := places[GATES.index(gate_name)]) is not None:
                scale = bias_scale if field == "bias" else None
                inputs[place] = constant(f"{gate_name}_{field}", getattr(gate, field), scale)
    inputs[PROJECTION] = constant("projection", weights.projection)
    scale = scale_of(weights.projection) * (weights.hidden_scale or 0)
    inputs[PROJECTION_BIAS] = constant("projection_bias", weights.projection_bias, scale)

    inner = []
    if not weights.is_real:
        scales = [getattr(weights.gates.get(gate), "scale", 2**-12) for gate in GATES]
        has_norms = weights.forget.layer_norm is not None
        _require(
            has_norms or set(scales) == {2**-12}, "without layer norm a gate's scale must be 2**-12"
        )
        types = [TensorType(DType.qint16, (0,), scale) for scale in scales]
        types.append(TensorType(x.dtype, (0,), weights.hidden_scale, weights.hidden_zero_point))
        inner = [b.extra(f"{name}_inner", type) for type in types]
    bounds = operator.bounds if isinstance(operator, RealLstm) else None
    b.operator(
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        inputs,
        node.outputs[:1],
        inner,
        FusedActivationFunction=TANH if bounds is None else _FUSED[bounds],
        CellClip=weights.cell_clip,
        ProjClip=weights.projection_clip,
        TimeMajor=operator.time_major,
    )


def _pool(operator: Pool, node: Node, b: Building) -> None:
    x, y = node.inputs[0], node.outputs[0]
    is_direct, (height, width) = same_quantization(x.type, y.type), operator.size
    result = (
        y if is_direct else b.extra(f"{y.name}_pooled", x.type.with_shape(y.shape), b.shapes[y])
    )
    name = "MAX_POOL_2D" if operator.is_max else "AVERAGE_POOL_2D"
    b.operator(name, [x], [result], FilterHeight=height, FilterWidth=width, **_windows(operator))
    if not is_direct:
        b.operator("QUANTIZE", [result], [y])


def _arg_max(operator: ArgMax, node: Node, b: Building) -> None:
    x, y = node.inputs[0], node.outputs[0]
    _require(x.dtype != DType.qint16, "it must not be qint16")
    axis = operator.axis % len(x.shape)
    source = _before_new_axes(y, [axis] * operator.keepdims, b)
    inputs: list[int | Value] = [x, b.integers(f"{y.name}_axis", axis)]
    b.operator("ARG_MAX", inputs, [source], OutputType=enum_code("TensorType", y.dtype.upper()))
    _add_axes(source, y, [axis] * operator.keepdims, b)


def _before_new_axes(y: Value, axes: Sequence[int], b: Building) -> int:
    """A tensor like y, but without these axes."""
    if not axes:
        return b.tensor(y)
    open, whole = ([n for k, n in enumerate(s) if k not in axes] for s in (y.shape, b.shapes[y]))
    return b.extra(f"{y.name}_part", y.type.with_shape(open), tuple(whole))


def _add_axes(source: int, y: Value, axes: Sequence[int], b: Building) -> None:
    for k, axis in enumerate(axes):
        result = _before_new_axes(y, axes[k + 1 :], b)
        b.operator("EXPAND_DIMS", [source, b.integers(f"{y.name}_axis", axis)], [result])
        source = result


def _expand_dims(operator: ExpandDims, node: Node, b: Building) -> None:
    x, y = node.inputs[0], node.outputs[0]
    if not operator.axes:
        identity(x, y, b)
    _add_axes(b.tensor(x), y, sorted(distinct_axes(operator.name, operator.axes, len(y.shape))), b)


def _squeeze(operator: Squeeze, node: Node, b: Building) -> None:
    if operator.axes:
        b.operator("SQUEEZE", node.inputs, node.outputs, SqueezeDims=operator.axes)
    else:  # which in a file would mean all of length 1
        identity(node.inputs[0], node.outputs[0], b)


def identity(x: Value, y: Value | int, b: Building) -> None:
    if x.shape.count(None) > 1:
        begin, size = ([fill] * len(x.shape) for fill in (0, -1))
        b.operator("SLICE", [x, b.integers("begin", begin), b.integers("size", size)], [y])
    else:
        _reshape_to(tuple(-1 if length is None else length for length in x.shape), x, y, b)


def _reshape_to(shape: tuple[int, ...], x: Value, y: Value | int, b: Building) -> None:
    b.operator("RESHAPE", [x, b.integers(f"{x.name}_shape", shape)], [y], NewShape=shape)


def _pad(operator: Pad, node: Node, b: Building) -> None:
    x, y = node.inputs[0], node.outputs[0]
    inputs: list[int | Value] = [x, b.integers(f"{y.name}_widths", operator.widths)]
    if operator.value:
        item = operator.item(x.type, b.rules)
        inputs.append(b.extra(f"{y.name}_value", x.type.with_shape(()), data=item))
    b.operator("PADV2" if operator.value else "PAD", inputs, [y])


def _concatenate(operator: Concatenate, node: Node, b: Building) -> None:
    y, inputs = node.outputs[0], []
    for x in node.inputs:
        inputs.append(b.tensor(x))
        if not same_quantization(x.type, y.type) and y.dtype != DType.quint8:
            shape = b.tensors[inputs[-1]].shape
            inputs[-1] = b.extra(f"{x.name}_requantized", y.type.with_shape(x.shape), shape)
            b.operator("QUANTIZE", [x], [inputs[-1]])
    b.operator("CONCATENATION", inputs, [y], Axis=operator.axis)


def _index(index: Index, x: Value, y: Value, b: Building) -> None:
    """New axes are added afterwards, as TFLite Micro has no mask for them."""
    kept = [entry for entry in index if not isinstance(entry, int)]
    new_axes = [axis for axis, entry in enumerate(kept) if entry is None]
    entries = [entry for entry in index if entry is not None]
    _require(entries, "its input must have at least 1 axis")
    spans = [(e, e + 1, 1) if isinstance(e, int) else e for e in entries]
    inputs = [
        b.integers(f"{y.name}_{part}", [max(min(span[k] or 0, _INT32), -_INT32) for span in spans])
        for k, part in enumerate(("begin", "end", "strides"))
    ]
    source = _before_new_axes(y, new_axes, b)
    b.operator(
        "STRIDED_SLICE",
        [x, *inputs],
        [source],
        BeginMask=sum((span[0] is None) << k for k, span in enumerate(spans)),
        EndMask=sum((span[1] is None) << k for k, span in enumerate(spans)),
        ShrinkAxisMask=sum(isinstance(entry, int) << k for k, entry in enumerate(entries)),
    )
    _add_axes(source, y, new_axes, b)


def _slice(operator: Slice, node: Node, b: Building) -> None:
    x, y = node.inputs[0], node.outputs[0]
    pairs = list(zip(operator.offsets, x.shape, strict=True))
    _require(all(o >= 0 or n for o, n in pairs), "a negative offset needs an axis of fixed length")
    begin = b.integers(f"{y.name}_begin", [o + n if o < 0 else o for o, n in pairs])
    b.operator(
        "SLICE", [x, begin, b.integers(f"{y.name}_size", [n or -1 for n in operator.sizes])], [y]
    )


def _split(operator: Split, node: Node, b: Building) -> None:
    x, count = node.inputs[0], len(node.outputs)
    length = x.shape[operator.axis]
    sizes = [stop - start for start, stop in pairwise((0, *operator.cuts, length or 0))]
    if operator.count is None and min(sizes) <= 0:
        for index, y in zip(operator.indices(x.shape), node.outputs, strict=True):
            _index(index, x, y, b)
        return
    axis = b.integers(f"{node.name}_axis", operator.axis % len(x.shape))
    if operator.count is None:
        inputs: list[int | Value] = [x, b.integers(f"{node.name}_sizes", sizes), axis]
        b.operator("SPLIT_V", inputs, node.outputs, NumSplits=count)
    else:
        b.operator("SPLIT", [axis, x], node.outputs, NumSplits=count)


def _with_integers(name: str, numbers: Any, node: Node, b: Building, **options: Any) -> None:
    b.operator(
        name, [node.inputs[0], b.integers(f"{node.name}_operand", numbers)], node.outputs, **options
    )


def _resize(operator: Resize, node: Node, b: Building) -> None:
    flags = {
        "AlignCorners": operator.align_corners,
        "HalfPixelCenters": operator.half_pixel_centers,
    }
    _with_integers(operator.name.upper(), operator.size, node, b, **flags)


def _transpose(operator: Transpose, node: Node, b: Building) -> None:
    _with_integers("TRANSPOSE", [axis % len(operator.axes) for axis in operator.axes], node, b)


WRITERS: dict[type, Callable[[Any, Node, Building], None]] = {
    Binary: _binary,
    Unary: _unary,
    **dict.fromkeys((Quantize, Dequantize), _convert),
    **dict.fromkeys((FullyConnected, DynamicProduct), _fully_connected),
    **dict.fromkeys((Conv2d, DepthwiseConv2d), _convolution),
    TransposeConv2d: _transposed_convolution,
    **dict.fromkeys((Lstm, RealLstm), _lstm),
    Pool: _pool,
    Mean: lambda op, node, b: _with_integers("MEAN", op.axes, node, b, KeepDims=op.keepdims),
    Softmax: lambda op, node, b: b.operator("SOFTMAX", node.inputs, node.outputs, Beta=op.beta),
    ArgMax: _arg_max,
    Reshape: lambda op, node, b: _reshape_to(op.shape, node.inputs[0], node.outputs[0], b),
    Relabel: lambda op, node, b: identity(node.inputs[0], node.outputs[0], b),
    Squeeze: _squeeze,
    ExpandDims: _expand_dims,
    Transpose: _transpose,
    Pad: _pad,
    Concatenate: _concatenate,
    Indexed: lambda op, node, b: _index(op.index, node.inputs[0], node.outputs[0], b),
    Slice: _slice,
    Split: _split,
    Resize: _resize,
}
