"""The public operators. On tensors they compute at once; given a Value, they add a node."""

from .binary import add
from .convert import dequantize, quantize
from .layers import fully_connected, lstm

__all__ = ["add", "dequantize", "fully_connected", "lstm", "quantize"]
