"""Activation functions, softmax, and the mean."""

import math
from typing import Any, Protocol

import numpy as np

from .._support.arrays import Array
from .._support.errors import InvalidParameterError
from ..graph import Value
from ..ops.base import Operator
from ..ops.math.reduction import Mean
from ..ops.nn.activation import Clip, Gelu, HardSwish, LeakyRelu, Relu, Relu6, Sigmoid, Tanh, Unary
from ..ops.nn.softmax import Softmax
from ..ops.output import UNBOUNDED, Activation, OutputOptions, output_options
from ..runtime.eager import RawCall, replay
from ..targets import TargetLike
from .dispatch import TensorLike, apply_to_one, as_argument
from .options import as_axes, as_flag, as_real
from .signatures import one_tensor

__all__ = [
    "clip",
    "gelu",
    "hard_swish",
    "leaky_relu",
    "mean",
    "relu",
    "relu6",
    "sigmoid",
    "softmax",
    "tanh",
]


class UnaryFunction(Protocol):
    def __call__(
        self,
        x: TensorLike,
        *,
        scale: float | None = None,
        zero_point: int | None = None,
        activation: Activation = None,
        target: TargetLike = None,
        out: Array | None = None,
        name: str | None = None,
    ) -> Any: ...


def _define(
    kind: type[Unary], summary: str, example: str, bounds: Activation = None
) -> UnaryFunction:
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
        operator = kind(output_options(op, scale, zero_point, bounds))
        return activated(operator, x, activation, target, out, name, call)

    function.__name__ = function.__qualname__ = op
    function.__doc__ = (
        f"{summary}\n\n>>> xnnq.{op}([-30.0, 0.0, 30.0]).round().tolist()\n{example}\n"
    )
    return function


_KEEPS = " Codes keep their parameters, unless `scale` gives others."
relu = one_tensor(_define(Relu, "Return max(x, 0)." + _KEEPS, "[0.0, 0.0, 30.0]", "relu"))
relu6 = one_tensor(
    _define(Relu6, "Return x, clipped to 0 and 6." + _KEEPS, "[0.0, 0.0, 6.0]", "relu6")
)
hard_swish = one_tensor(
    _define(HardSwish, "Return x * relu6(x + 3) / 6." + _KEEPS, "[-0.0, 0.0, 30.0]")
)
sigmoid = one_tensor(
    _define(
        Sigmoid,
        "Return 1 / (1 + exp(-x)). Codes get TFLite's scale: 2**-8, or 2**-15 for qint16.",
        "[0.0, 0.0, 1.0]",
    )
)
tanh = one_tensor(
    _define(
        Tanh,
        "Return tanh(x). Codes get TFLite's scale: 2**-7, or 2**-15 for qint16.",
        "[-1.0, 0.0, 1.0]",
    )
)


@one_tensor
def clip(
    x: TensorLike,
    low: float | None,
    high: float | None,
    *,
    scale: float | None = None,
    zero_point: int | None = None,
    target: TargetLike = None,
    out: Array | None = None,
    name: str | None = None,
) -> Any:
    """Limit x to real bounds, either of which may be None. Codes are rescaled as by `relu`.

    >>> xnnq.clip([-3.0, 0.5, 3.0], -1, 1).tolist()
    [-1.0, 0.5, 1.0]
    """
    op = "clip"
    call = (op, low, high, scale, zero_point, target), (x,)
    if results := replay(*call, out):
        return results[0]
    bounds = -math.inf if low is None else low, math.inf if high is None else high
    operator = Clip(output_options(op, scale, zero_point, bounds))
    return activated(operator, x, None, target, out, name, call)


@one_tensor
def leaky_relu(
    x: TensorLike,
    alpha: float = 0.2,
    *,
    scale: float | None = None,
    zero_point: int | None = None,
    activation: Activation = None,
    target: TargetLike = None,
    out: Array | None = None,
    name: str | None = None,
) -> Any:
    """Return x * alpha if x < 0, and else x.

    >>> xnnq.leaky_relu([-2.0, 3.0], 0.25).tolist()
    [-0.5, 3.0]
    """
    op = "leaky_relu"
    call = (op, alpha, scale, zero_point, activation, target), (x,)
    if results := replay(*call, out):
        return results[0]
    operator = LeakyRelu(output_options(op, scale, zero_point, None), as_real(op, "alpha", alpha))
    return activated(operator, x, activation, target, out, name, call)


@one_tensor
def gelu(
    x: TensorLike,
    approximate: bool = False,
    *,
    scale: float | None = None,
    zero_point: int | None = None,
    activation: Activation = None,
    target: TargetLike = None,
    out: Array | None = None,
    name: str | None = None,
) -> Any:
    """Return x * (1 + erf(x / sqrt(2))) / 2, or with `approximate` the usual formula by tanh.

    Codes keep their parameters, unless `scale` gives others.

    >>> xnnq.gelu([-30.0, 0.0, 30.0]).tolist()
    [0.0, 0.0, 30.0]
    """
    op = "gelu"
    call = (op, approximate, scale, zero_point, activation, target), (x,)
    if results := replay(*call, out):
        return results[0]
    if not isinstance(approximate, bool | np.bool_):  # PyTorch's "none" would count as true
        raise InvalidParameterError(
            f"{op}: approximate is {approximate!r}, and must be True or False"
        )
    operator = Gelu(output_options(op, scale, zero_point, None), bool(approximate))
    return activated(operator, x, activation, target, out, name, call)


@one_tensor
def softmax(
    x: TensorLike,
    *,
    beta: float = 1.0,
    scale: float | None = None,
    zero_point: int | None = None,
    activation: Activation = None,
    target: TargetLike = None,
    out: Array | None = None,
    name: str | None = None,
) -> Any:
    """Return exp(beta * x), divided by its sum along the last axis.

    Codes get the parameters that TFLite requires, which are those of `sigmoid`.

    >>> xnnq.softmax(xnnq.quantize([1.0, 1.0])).dequantize().tolist()
    [0.5, 0.5]
    """
    op = "softmax"
    call = (op, beta, scale, zero_point, activation, target), (x,)
    if results := replay(*call, out):
        return results[0]
    operator = Softmax(output_options(op, scale, zero_point, None), as_real(op, "beta", beta))
    return activated(operator, x, activation, target, out, name, call)


@one_tensor
def mean(
    x: TensorLike,
    axis: int | tuple[int, ...] | None = None,
    *,
    keepdims: bool = False,
    scale: float | None = None,
    zero_point: int | None = None,
    activation: Activation = None,
    target: TargetLike = None,
    out: Array | None = None,
    name: str | None = None,
) -> Any:
    """Average over one axis, several, or all. Codes keep their parameters without `scale`.

    >>> xnnq.mean([[1.0, 2.0], [3.0, 4.0]], 0).tolist()
    [2.0, 3.0]
    """
    op = "mean"
    axes = as_axes(op, axis, as_argument(op, "x", x).shape)
    operator = Mean(
        axes, as_flag(op, "keepdims", keepdims), output_options(op, scale, zero_point, None)
    )
    return activated(operator, x, activation, target, out, name)


def activated(
    operator: Operator,
    x: TensorLike,
    activation: Activation,
    target: TargetLike,
    out: Array | None,
    name: str | None,
    call: RawCall | None = None,
) -> Any:
    """No runtime fuses an activation into these operators, so it is a `clip` of its own."""
    bounds = output_options(operator.name, None, None, activation).bounds
    if bounds != UNBOUNDED:
        x = apply_to_one(
            operator, x, target, out if isinstance(x, Value) else None, None, is_real=True
        )
        operator, call = Clip(OutputOptions(bounds=bounds)), None
    return apply_to_one(operator, x, target, out, name, is_real=True, call=call)
