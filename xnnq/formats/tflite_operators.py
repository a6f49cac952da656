"""The .tflite operators that xnnq reads. Each row makes an operator from a file's options."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from ..errors import UnsupportedError
from ..fixedpoint import checked_log2
from ..ops.base import Operator
from ..ops.binary import Binary
from ..ops.convert import Dequantize, Quantize
from ..ops.fully_connected import FullyConnected
from ..ops.output import UNBOUNDED, OutputOptions
from ..tensor import DType, TensorType

Options = dict[str, Any]  # an option that is absent has its default, which is 0
InputType = Callable[[int], TensorType]

_ACTIVATION_BOUNDS = {0: UNBOUNDED, 1: (0.0, math.inf), 2: (-1.0, 1.0), 3: (0.0, 6.0)}
_OTHER_ACTIVATIONS = {4: "TANH", 5: "SIGN_BIT"}


class Row(NamedTuple):
    make: Callable[[Options, TensorType, InputType], Operator]  # the type is the output's
    options_type: str
    input_counts: tuple[int, ...]


def _output(options: Options, y: TensorType) -> OutputOptions:
    code = options.get("FusedActivationFunction", 0)
    if code not in _ACTIVATION_BOUNDS:
        raise UnsupportedError(
            f"the fused activation is {_OTHER_ACTIVATIONS.get(code, code)}, "
            f"and must be NONE, RELU, RELU6 or RELU_N1_TO_1"
        )
    if y.axis is not None:
        raise UnsupportedError(f"the output is {y.dtype}, and must have at most one scale")
    scale = None if y.scale is None else float(y.scale)
    return OutputOptions(scale, y.zero_point, _ACTIVATION_BOUNDS[code])


def _binary(function: str, options: Options, y: TensorType, input_type: InputType) -> Operator:
    return Binary(function, _output(options, y))


def _sum(function: str, options: Options, y: TensorType, input_type: InputType) -> Operator:
    if y.dtype == DType.qint16 and options.get("PotScaleInt16"):
        scales = [type.scale for type in (input_type(0), input_type(1), y) if type.dtype == y.dtype]
        if checked_log2(scales)[1].all():
            raise UnsupportedError(
                "its scales are powers of two, for which TFLite has another rule"
            )
    return _binary(function, options, y, input_type)


def _fully_connected(options: Options, y: TensorType, input_type: InputType) -> Operator:
    if options.get("WeightsFormat"):
        raise UnsupportedError("the weights are shuffled, and must be in the default format")
    return FullyConnected(_output(options, y), flatten=not options.get("KeepNumDims"))


def _quantize(options: Options, y: TensorType, input_type: InputType) -> Operator:
    if not y.is_quantized:
        raise UnsupportedError(f"the output is {y.dtype}, and must be quantized")
    return Quantize(y)


OPERATORS = {
    "ADD": Row(partial(_sum, "add"), "AddOptions", (2,)),
    "SUB": Row(partial(_sum, "subtract"), "SubOptions", (2,)),
    "MUL": Row(partial(_binary, "multiply"), "MulOptions", (2,)),
    "PRELU": Row(partial(_binary, "prelu"), "", (2,)),
    "SQUARED_DIFFERENCE": Row(
        partial(_binary, "squared_difference"), "SquaredDifferenceOptions", (2,)
    ),
    "DEQUANTIZE": Row(lambda *_: Dequantize(), "DequantizeOptions", (1,)),
    "FULLY_CONNECTED": Row(_fully_connected, "FullyConnectedOptions", (2, 3)),
    "QUANTIZE": Row(_quantize, "QuantizeOptions", (1,)),
}
