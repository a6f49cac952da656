"""The public operators. On tensors they compute at once; given a Value, they add a node."""

from .binary import (
    add,
    atan2,
    bitwise_and,
    bitwise_or,
    bitwise_xor,
    copysign,
    divide,
    maximum,
    minimum,
    modulus,
    multiply,
    pow,
    prelu,
    shift_left,
    shift_right_arithmetic,
    shift_right_logical,
    squared_difference,
    subtract,
)
from .convert import dequantize, quantize
from .layers import fully_connected, lstm
from .moving import concatenate, slice

__all__ = [
    "add",
    "atan2",
    "bitwise_and",
    "bitwise_or",
    "bitwise_xor",
    "concatenate",
    "copysign",
    "dequantize",
    "divide",
    "fully_connected",
    "lstm",
    "maximum",
    "minimum",
    "modulus",
    "multiply",
    "pow",
    "prelu",
    "quantize",
    "shift_left",
    "shift_right_arithmetic",
    "shift_right_logical",
    "slice",
    "squared_difference",
    "subtract",
]
