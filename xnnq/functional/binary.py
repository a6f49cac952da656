"""Binary operators."""

from typing import Any

import numpy as np

from ..arrays import Array, as_floats
from ..graph.eager import replay
from ..ops.binary import Add
from ..ops.output import Activation, output_options
from ..targets import TargetLike
from .dispatch import TensorLike, apply, as_argument, is_untyped, type_of_argument

_NUMBER = int | float | np.integer | np.floating


def add(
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
    """Return a + b, broadcast as in NumPy. A Python number on either side is a real value.

    `scale` and `zero_point` describe a quantized output, which by default covers every possible
    sum. `activation` is "relu", "relu6" or a (low, high) pair of real values.
    """
    call = ("add", scale, zero_point, activation, target), (a, b)
    if results := replay(*call, out):
        return results[0]
    output = output_options("add", scale, zero_point, activation)
    names = ("a", "b")
    if isinstance(a, _NUMBER) or (is_untyped(a) and not is_untyped(b)):
        a, b, names = b, a, ("b", "a")
    first = as_argument("add", names[0], as_floats("add", names[0], a) if is_untyped(a) else a)
    if isinstance(b, _NUMBER) and type_of_argument(first).is_quantized:
        number = float(as_floats("add", names[1], b))
        return apply(Add(output, number), [first], target, out, name)[0]
    second = as_argument("add", names[1], b, first)
    arguments = [first, second] if names[0] == "a" else [second, first]
    return apply(Add(output), arguments, target, out, name, call)[0]
