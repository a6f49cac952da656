"""Computes an operator now, or adds it to the graph of its arguments."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._support.arrays import Array, as_array, as_bools, as_floats, as_integers
from .._support.errors import InvalidParameterError
from ..graph import Value
from ..graph.values import constant_data
from ..ops.base import Operator
from ..runtime.eager import RawCall, compute
from ..targets import TargetLike, rules_of
from ..tensor import DType, QTensor, Tensor, TensorType, as_tensor, type_of
from ..tensor.dtypes import ALL_INTEGERS, FLOATS, INTEGERS, NARROW_INTEGERS, plain_dtype

TensorLike = ArrayLike | QTensor | Value
Argument = Tensor | Value


def as_argument(op: str, name: str, value: object, beside: Argument | None = None) -> Argument:
    """Lists and Python numbers have no dtype of their own, and follow a plain tensor `beside`."""
    if isinstance(value, Value | QTensor):
        return value
    if (
        isinstance(beside, Value)
        and beside.dtype in NARROW_INTEGERS
        and as_array(op, name, value).dtype.kind in "iu"
    ):
        return as_integers(op, name, value, beside.type.storage)
    if beside is not None and is_untyped(value):
        type = type_of_argument(beside)
        if type.dtype in FLOATS:
            return as_floats(op, name, value, type.storage)
        if type.dtype in ALL_INTEGERS:
            return as_integers(op, name, value, type.storage)
        if type.dtype == DType.bool:
            return as_bools(op, name, value)
    return as_tensor(op, name, value)


def as_it_is(op: str, name: str, value: object) -> Argument:
    """As `as_argument`, but an array of integers keeps its width, if xnnq has that."""
    if isinstance(value, Value | QTensor) or is_untyped(value):
        return as_argument(op, name, value)
    array = as_array(op, name, value)
    return array if plain_dtype(array.dtype) else as_tensor(op, name, array)


def with_one_width(op: str, given: Mapping[str, Any], arguments: list[Argument]) -> list[Argument]:
    """Where int32 and int64 meet, arrays and constants follow a Value, and else the int32 array.

    `given` has the same arguments by name, as they came.
    """
    dtypes = [type_of_argument(argument).dtype for argument in arguments]
    if set(dtypes) != set(INTEGERS):
        return arguments
    pairs = zip(arguments, dtypes, strict=True)
    is_wide = any(isinstance(x, Value) and dtype == DType.int64 for x, dtype in pairs)
    is_wide |= not any(getattr(x, "dtype", None) in ("int32", np.int32) for x in given.values())
    wanted = DType.int64 if is_wide else DType.int32
    results = []
    for name, x, dtype in zip(given, arguments, dtypes, strict=True):
        data = constant_data(x) if isinstance(x, Value) else x
        is_kept = data is None or dtype == wanted
        results.append(x if is_kept else as_integers(op, name, data, np.dtype(wanted)))
    return results


def is_untyped(value: object) -> bool:
    return isinstance(value, int | float | list | tuple)


def type_of_argument(argument: Argument) -> TensorType:
    return argument.type if isinstance(argument, Value) else type_of(argument)


def apply(
    operator: Operator,
    arguments: Sequence[Any],
    target: TargetLike,
    out: Array | None,
    name: str | None,
    call: RawCall | None = None,
    is_one_off: bool = False,
) -> Sequence[Any]:
    for argument in arguments:
        if isinstance(argument, Value) and argument._graph is not None:
            if target is not None:
                raise InvalidParameterError(
                    f"{operator.name}: target is {target!r}, and must be left out beside a Value; "
                    f"give it to Graph or compile"
                )
            if out is not None:
                raise InvalidParameterError(f"{operator.name}: out must be left out beside a Value")
            return argument._graph._add_node(operator, arguments, name)
    return compute(operator, arguments, rules_of(target), out, call, is_one_off)


def apply_to_one(
    operator: Operator,
    x: object,
    target: TargetLike,
    out: Array | None,
    name: str | None,
    is_real: bool = False,
    call: RawCall | None = None,
) -> Any:
    """With `is_real`, a list of integers is taken as floats."""
    source = as_floats(operator.name, "x", x) if is_real and is_untyped(x) else x
    return apply(operator, [as_argument(operator.name, "x", source)], target, out, name, call)[0]
