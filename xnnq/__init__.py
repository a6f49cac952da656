"""Quantize neural networks, and run them bit for bit as a chosen runtime would."""

from . import fixedpoint
from ._kernels import cpu_variants
from ._version import __version__
from .analysis import Report, compare
from .errors import FormatError, InvalidParameterError, UnsupportedError, XnnqError
from .formats import load, load_tensors, save_tensors
from .functional import (
    add,
    atan2,
    bitwise_and,
    bitwise_or,
    bitwise_xor,
    concatenate,
    copysign,
    dequantize,
    divide,
    fully_connected,
    lstm,
    maximum,
    minimum,
    modulus,
    multiply,
    pow,
    prelu,
    quantize,
    shift_left,
    shift_right_arithmetic,
    shift_right_logical,
    slice,
    squared_difference,
    subtract,
)
from .graph import Graph, Runtime, Value
from .ops.lstm_weights import LSTMGate, LSTMWeights
from .pipeline import Calibration, calibrate, quantize_graph
from .settings import get_num_threads, set_num_threads, show_config
from .targets import Target
from .tensor import DType, QTensor, TensorType

__all__ = [
    "Calibration",
    "DType",
    "FormatError",
    "Graph",
    "InvalidParameterError",
    "LSTMGate",
    "LSTMWeights",
    "QTensor",
    "Report",
    "Runtime",
    "Target",
    "TensorType",
    "UnsupportedError",
    "Value",
    "XnnqError",
    "__version__",
    "add",
    "atan2",
    "bitwise_and",
    "bitwise_or",
    "bitwise_xor",
    "calibrate",
    "compare",
    "concatenate",
    "copysign",
    "cpu_variants",
    "dequantize",
    "divide",
    "fixedpoint",
    "fully_connected",
    "get_num_threads",
    "load",
    "load_tensors",
    "lstm",
    "maximum",
    "minimum",
    "modulus",
    "multiply",
    "pow",
    "prelu",
    "quantize",
    "quantize_graph",
    "save_tensors",
    "set_num_threads",
    "shift_left",
    "shift_right_arithmetic",
    "shift_right_logical",
    "show_config",
    "slice",
    "squared_difference",
    "subtract",
]
