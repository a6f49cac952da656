"""The binary operators."""

import math
from typing import Any, Protocol

import numpy as np

from .._support.arrays import Array, as_array, as_floats
from ..ops.math.binary import DTYPES, Binary
from ..ops.math.binary_kernels import Number
from ..ops.output import Activation, output_options
from ..runtime.eager import replay
from ..targets import TargetLike
from ..tensor import DType, as_tensor
from .dispatch import Argument, TensorLike, apply, as_argument, is_untyped, with_one_width
from .signatures import two_tensors

__all__ = [
    "add",
    "atan2",
    "bitwise_and",
    "bitwise_or",
    "bitwise_xor",
    "copysign",
    "divide",
    "floor_divide",
    "maximum",
    "minimum",
    "modulus",
    "multiply",
    "pow",
    "prelu",
    "remainder",
    "shift_left",
    "shift_right_arithmetic",
    "shift_right_logical",
    "squared_difference",
    "subtract",
]

_NUMBER = (int, float, np.integer, np.floating)
_NAMES = ("a", "b")
_COMMON_DOC = """

    The sides broadcast as in NumPy, and a Python number on either one is a real value. `scale` and
    `zero_point` describe a quantized output, which by default covers every possible result.
    `activation` is "relu", "relu6" or a (low, high) pair of real values.
    """
_EXAMPLES = {  # a, b and the result
    "add": ([1.0, 2.0], 0.5, [1.5, 2.5]),
    "subtract": ([1.0, 2.0], 0.5, [0.5, 1.5]),
    "multiply": ([1.0, 2.0], 0.5, [0.5, 1.0]),
    "divide": ([7, -7], 2, [3, -4]),
    "floor_divide": ([7, -7], 2, [3, -4]),
    "remainder": ([7, -7], -2, [-1, -1]),
    "maximum": ([1.0, 3.0], 2.0, [2.0, 3.0]),
    "minimum": ([1.0, 3.0], 2.0, [1.0, 2.0]),
    "copysign": ([1.0, -2.0], [-5.0, 5.0], [-1.0, 2.0]),
    "squared_difference": ([1.0, 5.0], 2.0, [1.0, 9.0]),
    "prelu": ([-2.0, 3.0], 0.25, [-0.5, 3.0]),
    "modulus": ([7.0, -7.0], 4.0, [3.0, -3.0]),
    "atan2": ([0.0, 1.0], 1.0, [0.0, 0.7853981852531433]),
    "pow": ([2, 3], 3, [8, 27]),
    "bitwise_and": ([12], [10], [8]),
    "bitwise_or": ([12], [10], [14]),
    "bitwise_xor": ([12], [10], [6]),
    "shift_left": ([1, 1], [4, 33], [16, 2]),
    "shift_right_logical": ([16, -1], [2, 28], [4, 15]),
    "shift_right_arithmetic": ([16, -16], 2, [4, -4]),
}


class BinaryFunction(Protocol):
    def __call__(
        self,
        a: TensorLike,
        b: TensorLike,
        *,
        scale: float | None = None,
        zero_point: int | None = None,
        activation: Activation = None,
        target: TargetLike = None,
        out: Array | None = None,
        name: str | None = None,
    ) -> Any: ...


def _define(op: str, summary: str) -> BinaryFunction:
    def function(
        a: TensorLike,
        b: TensorLike,
        *,
        scale: float | None = None,
        zero_point: int | None = None,
        activation: Activation = None,
        target: TargetLike = None,
        out: Array | None = None,
        name: str | None = None,
    ) -> Any:
        options: tuple[Any, ...] = (op, scale, zero_point, activation, target)
        tensors: tuple[Any, ...] = (a, b)
        if results := replay(options, tensors, out):
            return results[0]
        side = _number_side(a, b) if isinstance(a, _NUMBER) or isinstance(b, _NUMBER) else None
        if side is not None:
            options, tensors = (*options, side, tensors[side]), (tensors[1 - side],)
            if results := replay(options, tensors, out):
                return results[0]
        output = output_options(op, scale, zero_point, activation)
        operator = Binary(op, output, None if side is None else _number(op, side, (a, b)[side]))
        arguments = _arguments(op, a, b, side)
        return apply(operator, arguments, target, out, name, (options, tensors))[0]

    function.__name__ = function.__qualname__ = op
    example = "\n    >>> xnnq.{}({}, {}).tolist()\n    {}\n    ".format(op, *_EXAMPLES[op])
    function.__doc__ = summary + _COMMON_DOC + example
    return function


def _number_side(a: object, b: object) -> int | None:
    """A NumPy scalar counts as a number beside a tensor, and as a tensor beside another scalar."""
    if not isinstance(a, _NUMBER) or not isinstance(b, _NUMBER):
        return int(isinstance(b, _NUMBER))
    return 1 if is_untyped(b) else 0 if is_untyped(a) else None


def _number(op: str, side: int, value: Any) -> Number:
    is_small_integer = isinstance(value, int | np.integer) and abs(int(value)) < 2**63
    exact = (
        int(value) if is_small_integer else float(as_floats(op, _NAMES[side], value, np.float64))
    )
    return Number(side, exact, math.copysign(1, exact) < 0)


def _arguments(op: str, a: Any, b: Any, number_side: int | None) -> list[Argument]:
    """Every side but the number. What has no dtype of its own follows the other side."""
    given = [a, b]
    typed = {
        side: as_argument(op, _NAMES[side], x) for side, x in enumerate(given) if not is_untyped(x)
    }
    beside = next(iter(typed.values())) if typed else _default_for_untyped(op, a, b)
    arguments = [
        typed[side] if side in typed else as_argument(op, _NAMES[side], given[side], beside)
        for side in (0, 1)
        if side != number_side
    ]
    return with_one_width(op, {"a": a, "b": b}, arguments)


def _default_for_untyped(op: str, a: Any, b: Any) -> Array:
    """int32 for lists of integers that fit it, and fp32 for all else that can be."""
    arrays = [as_array(op, name, x) for name, x in zip(_NAMES, (a, b), strict=True)]
    are_integer_lists = all(x.dtype.kind == "i" for x in arrays) and any(x.ndim for x in arrays)
    if all(x.dtype == np.bool_ for x in arrays) and DType.bool in DTYPES[op]:
        return arrays[0]
    is_int32 = DType.fp32 not in DTYPES[op] or (are_integer_lists and DType.int32 in DTYPES[op])
    if is_int32 and are_integer_lists:
        return max((np.asarray(as_tensor(op, "a", x)) for x in arrays), key=lambda x: x.itemsize)
    return np.empty((), np.int32 if is_int32 else np.float32)


add = two_tensors(_define("add", "Return a + b."))
subtract = two_tensors(_define("subtract", "Return a - b."))
multiply = two_tensors(_define("multiply", "Return a * b."))
divide = two_tensors(
    _define(
        "divide",
        """Return a / b. Codes need `scale`.

    On integers no remainder is negative, and a / 0 is 0. But the TFLite targets round int32 toward
    zero, and refuse a zero divisor there and on codes.""",
    )
)
floor_divide = two_tensors(
    _define("floor_divide", "Return a // b. On integers, a zero in b is an error.")
)
remainder = two_tensors(
    _define("remainder", "Return a % b, with b's sign. On integers, a zero in b is an error.")
)
maximum = two_tensors(
    _define("maximum", "Return a if a > b, and else b: also for NaN, and for two zeros.")
)
minimum = two_tensors(
    _define("minimum", "Return a if a < b, and else b: also for NaN, and for two zeros.")
)
copysign = two_tensors(_define("copysign", "Return the size of a with the sign of b."))
squared_difference = two_tensors(_define("squared_difference", "Return (a - b) ** 2."))
prelu = two_tensors(_define("prelu", "Return a * b if a < 0, and else a."))
modulus = two_tensors(
    _define(
        "modulus", "Return a's remainder by b, or 0 if b is 0. It has a's sign, except on integers."
    )
)
atan2 = two_tensors(_define("atan2", "Return the angle of the point (b, a)."))
pow = two_tensors(_define("pow", "Return a ** b. On integers, b < 0 gives 0. Codes need `scale`."))
bitwise_and = two_tensors(_define("bitwise_and", "Return a & b, on integers or bool."))
bitwise_or = two_tensors(_define("bitwise_or", "Return a | b, on integers or bool."))
bitwise_xor = two_tensors(_define("bitwise_xor", "Return a ^ b, on integers or bool."))
shift_left = two_tensors(
    _define("shift_left", "Return a << (b mod 32) on int32, or mod 64 on int64.")
)
shift_right_logical = two_tensors(
    _define("shift_right_logical", "Shift right by b mod 32, or mod 64 on int64, filling with 0.")
)
shift_right_arithmetic = two_tensors(
    _define("shift_right_arithmetic", "Return a >> (b mod 32) on int32, or mod 64 on int64.")
)
