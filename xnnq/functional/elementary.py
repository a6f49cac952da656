"""The elementary functions of one value, and three that normalize rows."""

from typing import Any, overload

import numpy as np

from .._support.arrays import Array, as_floats
from ..graph import Value
from ..ops.math import elementary as ops
from ..ops.nn.normalizing import L2Normalize, LayerNorm, LogSoftmax
from ..ops.output import Activation, OutputOptions, output_options
from ..runtime.eager import replay
from ..targets import TargetLike
from .activation import UnaryFunction, activated
from .dispatch import TensorLike, apply, apply_to_one, as_argument, is_untyped
from .options import as_real
from .signatures import Data, one_tensor

__all__ = [
    "abs",
    "ceil",
    "cos",
    "elu",
    "erf",
    "exp",
    "floor",
    "l2_normalize",
    "layer_norm",
    "log",
    "log_softmax",
    "negative",
    "round",
    "rsqrt",
    "sign",
    "sin",
    "sqrt",
    "square",
]


def _define(kind: type[ops.Elementary], summary: str, argument: str, result: str) -> UnaryFunction:
    op = str(kind.name)

    def function(
        x: TensorLike,
        *,
        scale: float | None = None,
        zero_point: int | None = None,
        activation: Activation = None,
        target: TargetLike = None,
        out: Array | None = None,
        name: str | None = None,
    ) -> Any:
        call = (op, scale, zero_point, activation, target), (x,)
        if results := replay(*call, out):
            return results[0]
        operator = kind(output_options(op, scale, zero_point, None))
        source = as_argument(op, "x", x) if kind.on_integers else x  # or else a list is of floats
        return activated(operator, source, activation, target, out, name, call)

    function.__name__ = function.__qualname__ = op
    function.__doc__ = (
        f"{summary}\n\n`scale` and `zero_point` describe a quantized output, which by default "
        f"covers every finite result.\n\n>>> xnnq.{op}({argument}).tolist()\n{result}\n"
    )
    return function


abs = one_tensor(_define(ops.Abs, "Return |x|.", "[-2.0, 3.0]", "[2.0, 3.0]"))
negative = one_tensor(_define(ops.Negative, "Return -x.", "[-2.0, 3.0]", "[2.0, -3.0]"))
square = one_tensor(_define(ops.Square, "Return x * x.", "[-2.0, 3.0]", "[4.0, 9.0]"))
sign = one_tensor(
    _define(
        ops.Sign,
        "Return -1, 0 or 1 by the sign of x, and 0 for NaN.",
        "[-2.0, 0.0, 3.0]",
        "[-1.0, 0.0, 1.0]",
    )
)
sqrt = one_tensor(
    _define(
        ops.Sqrt,
        "Return the square root. A code below zero is an error.",
        "[4.0, 9.0]",
        "[2.0, 3.0]",
    )
)
rsqrt = one_tensor(
    _define(
        ops.Rsqrt,
        "Return 1 / sqrt(x). A code below zero is an error, and zero gives the highest.",
        "[4.0, 0.25]",
        "[0.5, 2.0]",
    )
)
exp = one_tensor(_define(ops.Exp, "Return e ** x.", "[0.0, -200.0]", "[1.0, 0.0]"))
log = one_tensor(
    _define(
        ops.Log,
        "Return the natural logarithm. A code that is not above zero gives the lowest.",
        "[1.0, 0.0]",
        "[0.0, -inf]",
    )
)
elu = one_tensor(
    _define(ops.Elu, "Return exp(x) - 1 if x < 0, and else x.", "[-30.0, 2.0]", "[-1.0, 2.0]")
)
sin = one_tensor(
    _define(ops.Sin, "Return the sine of x radians.", "[0.0, np.pi / 2]", "[0.0, 1.0]")
)
cos = one_tensor(_define(ops.Cos, "Return the cosine of x radians.", "[0.0, np.pi]", "[1.0, -1.0]"))
erf = one_tensor(_define(ops.Erf, "Return the error function.", "[0.0, -5.0]", "[0.0, -1.0]"))
floor = one_tensor(_define(ops.Floor, "Round down.", "[-1.5, 2.5]", "[-2.0, 2.0]"))
ceil = one_tensor(_define(ops.Ceil, "Round up.", "[-1.5, 2.5]", "[-1.0, 3.0]"))
round = one_tensor(
    _define(
        ops.Round,
        "Round to the nearest whole number, with ties to even.",
        "[-1.5, 2.5]",
        "[-2.0, 2.0]",
    )
)


@one_tensor
def log_softmax(
    x: TensorLike, *, target: TargetLike = None, out: Array | None = None, name: str | None = None
) -> Any:
    """Return log(softmax(x)) along the last axis. Codes get TFLite's range, from -16 to 0.

    >>> xnnq.log_softmax([0.0, 200.0]).tolist()
    [-200.0, 0.0]
    """
    return apply_to_one(LogSoftmax(OutputOptions()), x, target, out, name, is_real=True)


@one_tensor
def l2_normalize(
    x: TensorLike, *, target: TargetLike = None, out: Array | None = None, name: str | None = None
) -> Any:
    """Divide each row of the last axis by its length, or by 1e-6 if that is more.

    Codes get TFLite's scale, 2**-7.

    >>> xnnq.l2_normalize([2.0, -2.0, 2.0, 2.0]).tolist()
    [0.5, -0.5, 0.5, 0.5]
    """
    return apply_to_one(L2Normalize(OutputOptions()), x, target, out, name, is_real=True)


# fmt: off
@overload
def layer_norm(x: Value, weight: TensorLike | None = None, bias: TensorLike | None = None, *,
               epsilon: float = 1e-5, out: Array | None = None,
               name: str | None = None) -> Value: ...
@overload
def layer_norm(x: TensorLike, weight: Value, bias: TensorLike | None = None, *,
               epsilon: float = 1e-5, out: Array | None = None,
               name: str | None = None) -> Value: ...
@overload
def layer_norm(x: TensorLike, weight: TensorLike | None, bias: Value, *,
               epsilon: float = 1e-5, out: Array | None = None,
               name: str | None = None) -> Value: ...
@overload
def layer_norm(x: Data, weight: Data | None = None, bias: Data | None = None, *,
               epsilon: float = 1e-5, out: Array | None = None,
               name: str | None = None) -> Array: ...
@overload
def layer_norm(x: TensorLike, weight: TensorLike | None = None, bias: TensorLike | None = None, *,
               epsilon: float = 1e-5, out: Array | None = None,
               name: str | None = None) -> Array | Value: ...
# fmt: on
def layer_norm(
    x: TensorLike,
    weight: TensorLike | None = None,
    bias: TensorLike | None = None,
    *,
    epsilon: float = 1e-5,
    out: Array | None = None,
    name: str | None = None,
) -> Any:
    """Return (x - mean) / sqrt(variance + epsilon) * weight + bias, for each row of the last axis.

    All are float32. `weight` and `bias` have the length of a row.

    >>> xnnq.layer_norm([[1.0, 5.0]], [2.0, 2.0], [0.0, 1.0], epsilon=0).tolist()
    [[-2.0, 3.0]]
    """
    op = "layer_norm"
    given = {
        label: as_floats(op, label, value) if is_untyped(value) else as_argument(op, label, value)
        for label, value in {"x": x, "weight": weight, "bias": bias}.items()
        if value is not None or label == "x"
    }
    arguments = list(given.values())
    if len(given) == 2:
        length = (*arguments[0].shape[-1:], *arguments[1].shape[-1:])
        row = next((n for n in length if n is not None), 0)
        neutral = np.full(row, weight is None, np.float32)
        arguments.insert(1 if weight is None else 2, neutral)
    return apply(LayerNorm(as_real(op, "epsilon", epsilon)), arguments, None, out, name)[0]
