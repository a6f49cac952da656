"""Quantize neural networks, and run them bit for bit as a chosen runtime would."""

from . import fixedpoint
from ._kernels import cpu_variants
from ._version import __version__
from .analysis import Report, compare
from .errors import FormatError, InvalidParameterError, UnsupportedError, XnnqError
from .formats import load
from .functional import add, dequantize, fully_connected, lstm, quantize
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
    "calibrate",
    "compare",
    "cpu_variants",
    "dequantize",
    "fixedpoint",
    "fully_connected",
    "get_num_threads",
    "load",
    "lstm",
    "quantize",
    "quantize_graph",
    "set_num_threads",
    "show_config",
]
