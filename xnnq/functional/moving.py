"""Operators that move elements without changing them."""

from collections.abc import Iterable, Sequence
from typing import Any

from ..arrays import Array, as_integer
from ..errors import InvalidParameterError
from ..graph.eager import replay
from ..ops.concatenate import Concatenate
from ..ops.output import output_options
from ..ops.slicing import Slice
from ..targets import TargetLike
from ..tensor import as_tensor, type_of
from .dispatch import TensorLike, apply, as_argument, is_untyped


def concatenate(
    tensors: Iterable[TensorLike],
    axis: int = 0,
    *,
    scale: float | None = None,
    zero_point: int | None = None,
    target: TargetLike = None,
    out: Array | None = None,
    name: str | None = None,
) -> Any:
    """Join tensors along `axis`. They must share their quantization, unless `scale` requantizes."""
    op = "concatenate"
    given = _as_tuple(op, "tensors", tensors)
    call = (op, axis, scale, zero_point, target), given
    if results := replay(*call, out):
        return results[0]
    if not given:
        raise InvalidParameterError(f"{op}: there are 0 tensors, and there must be at least 1")
    typed = next((as_argument(op, "a tensor", x) for x in given if not is_untyped(x)), None)
    if typed is None:  # lists alone are floats if any of them is
        lists = [as_tensor(op, "a tensor", x) for x in given]
        typed = next(
            (x for x in lists if type_of(x).dtype == "fp32" and 0 not in x.shape), lists[0]
        )
    arguments = [as_argument(op, f"tensor {i}", x, typed) for i, x in enumerate(given)]
    operator = Concatenate(
        as_integer(op, "axis", axis), output_options(op, scale, zero_point, None)
    )
    return apply(operator, arguments, target, out, name, call)[0]


def slice(
    x: TensorLike,
    offsets: Sequence[int],
    sizes: Sequence[int],
    *,
    out: Array | None = None,
    name: str | None = None,
) -> Any:
    """Copy a box, as XNNPACK does. For steps and empty results, index the tensor instead.

    A size of 0 is the whole axis, and -1 runs to its end. A negative offset counts from the end.
    """
    op = "slice"
    call = (op, offsets, sizes), (x,)
    if results := replay(*call, out):
        return results[0]
    box = _as_tuple(op, "offsets", offsets), _as_tuple(op, "sizes", sizes)
    operator = Slice(
        tuple(as_integer(op, "an offset", offset) for offset in box[0]),
        tuple(as_integer(op, "a size", size) for size in box[1]),
    )
    return apply(operator, [as_argument(op, "x", x)], None, out, name, call)[0]


def _as_tuple(op: str, name: str, items: Any) -> tuple[Any, ...]:
    try:
        return tuple(items)
    except TypeError:
        raise InvalidParameterError(f"{op}: {name} is {items!r}, and must be a sequence") from None
