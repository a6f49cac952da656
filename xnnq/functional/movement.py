"""Operators that move elements without changing them."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, cast, overload

import numpy as np
from numpy.typing import ArrayLike

from .._support.arrays import Array, as_array, as_integer, as_integers, deliver, destination
from .._support.errors import InvalidParameterError
from ..graph import Value
from ..ops.base import Operator
from ..ops.movement.bounds import ComputedSlice, SlidingSlice
from ..ops.movement.concatenate import Concatenate, Stack
from ..ops.movement.reshaping import ExpandDims, MirrorPad, Pad, Reshape, Squeeze, Transpose
from ..ops.movement.shape import ShapeOf
from ..ops.movement.slicing import Slice, Split
from ..ops.output import output_options
from ..runtime.eager import RawCall, replay
from ..targets import TargetLike
from ..tensor import DType, QTensor, Tensor, as_tensor, type_of
from ..tensor.dtypes import INTEGERS, NARROW_INTEGERS, as_dtype
from .dispatch import (
    Argument,
    TensorLike,
    apply,
    apply_to_one,
    as_argument,
    is_untyped,
    with_one_width,
)
from .options import as_numbers, as_real, as_tuple, as_widths
from .signatures import Data, Plain, joining, one_tensor, splitting, to_array

__all__ = [
    "concatenate",
    "expand_dims",
    "pad",
    "reshape",
    "shape",
    "slice",
    "split",
    "squeeze",
    "stack",
    "transpose",
]

FixedShape = int | Sequence[int]
ComputedShape = int | Value | Sequence[int | Value]


@joining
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
    """Join tensors along `axis`. They must share their quantization, unless `scale` requantizes.

    Plain integers of 8 or 16 bits give int32, unless `out` has their own dtype.

    >>> xnnq.concatenate([[1.0], [2.0, 3.0]]).tolist()
    [1.0, 2.0, 3.0]
    """
    op = "concatenate"
    given = as_tuple(op, "tensors", tensors)
    call = (op, axis, scale, zero_point, target), given
    if results := replay(*call, out):
        return results[0]
    operator = Concatenate(
        as_integer(op, "axis", axis), output_options(op, scale, zero_point, None)
    )
    if out is not None and scale is None and _are_narrow_like(op, given, out):
        return _copy_narrow(operator, given, target, out)
    return apply(operator, _alike(op, given), target, out, name, call)[0]


@joining
def stack(
    tensors: Iterable[TensorLike],
    axis: int = 0,
    *,
    out: Array | None = None,
    name: str | None = None,
) -> Any:
    """Join tensors of one shape and one quantization along a new axis.

    >>> xnnq.stack([[1, 2], [3, 4]], axis=1).tolist()
    [[1, 3], [2, 4]]
    """
    op = "stack"
    given = as_tuple(op, "tensors", tensors)
    call = (op, axis), given
    if results := replay(*call, out):
        return results[0]
    return apply(Stack(as_integer(op, "axis", axis)), _alike(op, given), None, out, name, call)[0]


def _alike(op: str, given: Sequence[object]) -> list[Argument]:
    """Lists and numbers get the dtype of the first tensor that has one."""
    if not given:
        raise InvalidParameterError(f"{op}: there are 0 tensors, and there must be at least 1")
    ordered = sorted(given, key=lambda x: not (isinstance(x, Value) and x.dtype in NARROW_INTEGERS))
    typed = next((as_argument(op, "a tensor", x) for x in ordered if not is_untyped(x)), None)
    if typed is None:  # lists alone are floats if any of them is
        lists = [as_tensor(op, "a tensor", x) for x in given]
        typed = next(
            (x for x in lists if type_of(x).dtype == "fp32" and 0 not in x.shape), lists[0]
        )
    named = {f"tensor {index}": x for index, x in enumerate(given)}
    return with_one_width(op, named, [as_argument(op, *item, typed) for item in named.items()])


@to_array
def shape(
    x: TensorLike,
    *,
    dtype: DType | str = "int32",
    out: Array | None = None,
    name: str | None = None,
) -> Any:
    """Return the lengths of x's axes, as int32 or int64. In a graph they cost a run nothing.

    >>> xnnq.shape(np.zeros((2, 6))).tolist()
    [2, 6]
    """
    return apply_to_one(ShapeOf(as_dtype("shape", dtype, INTEGERS)), x, None, out, name)


@one_tensor
def slice(
    x: TensorLike,
    offsets: Value | Sequence[int | Value],
    sizes: Sequence[int],
    *,
    out: Array | None = None,
    name: str | None = None,
) -> Any:
    """Copy a box, as XNNPACK does. For steps and empty results, index the tensor instead.

    A size of 0 is the whole axis, and -1 runs to its end. A negative offset counts from the end.
    In a graph, an offset may be a Value, even one that depends on data. It must be at least 0.
    Plain integers of 8 or 16 bits give int32, unless `out` has their own dtype.

    >>> xnnq.slice([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]], (0, 1), (0, -1)).tolist()
    [[2.0, 3.0], [5.0, 6.0]]
    """
    op = "slice"
    call = (op, offsets, sizes), (x,)
    if results := replay(*call, out):
        return results[0]
    parts = (offsets,) if isinstance(offsets, Value) else as_tuple(op, "offsets", offsets)
    box = parts, as_tuple(op, "sizes", sizes)
    if any(isinstance(part, Value) for part in parts):
        return _slice_at(x, offsets if isinstance(offsets, Value) else parts, box[1], out, name)
    operator = Slice(
        tuple(as_integer(op, "an offset", offset) for offset in box[0]),
        tuple(as_integer(op, "a size", size) for size in box[1]),
    )
    if out is not None and _are_narrow_like(op, [x], out):
        return _copy_narrow(operator, [x], None, out)
    return apply(operator, [as_argument(op, "x", x)], None, out, name, call)[0]


def _slice_at(
    x: object, offsets: object, sizes: object, out: Array | None, name: str | None
) -> Any:
    op = "slice"
    begin = cast(Value, as_lengths(op, "offsets", offsets))
    size = as_integers(
        op, "sizes", [n or -1 for n in as_numbers(op, "sizes", sizes)], begin.type.storage
    )
    known = begin._elements
    starts = (None,) * size.size if known is None else tuple(known.ravel().tolist())
    is_open = (None, -1) in zip(starts, size.tolist(), strict=False)
    operator = ComputedSlice() if is_open else SlidingSlice(starts)
    return apply(operator, [as_argument(op, "x", x), begin, size], None, out, name)[0]


def _are_narrow_like(op: str, given: Sequence[object], out: object) -> bool:
    """Whether `out` has 8-bit or 16-bit integers, and so has each tensor that is no list."""
    if not isinstance(out, np.ndarray) or out.dtype.kind not in "iu" or out.itemsize > 2:
        return False
    if any(isinstance(x, QTensor | Value) for x in given):
        return False
    dtypes = {as_array(op, "a tensor", x).dtype for x in given if not is_untyped(x)}
    return dtypes == {out.dtype.newbyteorder("=")}


def _copy_narrow(
    operator: Operator, given: Sequence[object], target: TargetLike, out: Array
) -> Array:
    """No plain type is so narrow, so the elements pass as codes of their width."""
    op, dtype, bits = operator.name, out.dtype.newbyteorder("="), f"i{out.itemsize}"
    arrays = [as_integers(op, f"tensor {index}", x, dtype) for index, x in enumerate(given)]
    codes = [QTensor(array.view(bits), 1.0) for array in arrays]
    (type,) = operator.infer([q.type for q in codes])
    result = destination(op, out, type.shape, dtype, arrays)
    apply(operator, codes, target, result.view(bits), None)
    return deliver(result, out)


# fmt: off
@overload
def reshape(x: Value, shape: ComputedShape, *, out: Array | None = None,
            name: str | None = None) -> Value: ...
@overload
def reshape(x: QTensor, shape: FixedShape, *, out: Array | None = None,
            name: str | None = None) -> QTensor: ...
@overload
def reshape(x: Plain, shape: FixedShape, *, out: Array | None = None,
            name: str | None = None) -> Array: ...
@overload
def reshape(x: Data, shape: FixedShape, *, out: Array | None = None,
            name: str | None = None) -> Tensor: ...
@overload
def reshape(x: TensorLike, shape: Value, *, out: Array | None = None,
            name: str | None = None) -> Value: ...
@overload
def reshape(x: TensorLike, shape: ComputedShape, *, out: Array | None = None,
            name: str | None = None) -> Tensor | Value: ...
# fmt: on
def reshape(
    x: TensorLike, shape: ComputedShape, *, out: Array | None = None, name: str | None = None
) -> Any:
    """Give the elements another shape, in which one length may be -1. In a graph it costs nothing.

    The shape, or any length in it, may be a Value that is computed from `xnnq.shape`.

    >>> xnnq.reshape(np.zeros((2, 6)), (-1, 4)).shape
    (3, 4)
    >>> x = xnnq.Graph().input("x", (None, None, 64))
    >>> lengths = xnnq.shape(x)
    >>> xnnq.reshape(x, (lengths[0], lengths[1], 4, 16)).shape
    (None, None, 4, 16)
    """
    return apply_with_lengths(Reshape, x, as_lengths("reshape", "shape", shape), out, name)


def as_lengths(op: str, name: str, lengths: object) -> tuple[int, ...] | Value:
    """Integers, or one Value if any of them is one."""
    if isinstance(lengths, list | tuple) and any(length is None for length in lengths):
        raise InvalidParameterError(
            f"{op}: {name} is {lengths!r}, and each length must be an integer or a Value; "
            f"xnnq.shape(x)[axis] gives one that is not fixed"
        )
    if isinstance(lengths, list | tuple) and any(isinstance(n, Value) for n in lengths):
        parts = [n if isinstance(n, Value) else as_integer(op, name, n) for n in lengths]
        lengths = apply(Stack(0), _alike(op, parts), None, None, None)[0]
    return lengths if isinstance(lengths, Value) else as_numbers(op, name, lengths)


def apply_with_lengths(
    make: Callable[[Any], Operator],
    x: object,
    lengths: object,
    out: Array | None,
    name: str | None,
    call: RawCall | None = None,
) -> Any:
    """Lengths that are a Value become the operator's second input."""
    if not isinstance(lengths, Value):
        return apply_to_one(make(lengths), x, None, out, name, call=call)
    operator = make(())
    return apply(operator, [as_argument(operator.name, "x", x), lengths], None, out, name)[0]


@one_tensor
def squeeze(
    x: TensorLike,
    axis: int | Sequence[int] | None = None,
    *,
    out: Array | None = None,
    name: str | None = None,
) -> Any:
    """Remove axes of length 1: those given, or all that are known to be.

    >>> xnnq.squeeze(np.zeros((1, 3, 1))).shape
    (3,)
    """
    ones = [k for k, length in enumerate(as_argument("squeeze", "x", x).shape) if length == 1]
    axes = as_numbers("squeeze", "axis", ones if axis is None else axis)
    return apply_to_one(Squeeze(axes), x, None, out, name)


@one_tensor
def expand_dims(
    x: TensorLike, axis: int | Sequence[int], *, out: Array | None = None, name: str | None = None
) -> Any:
    """Add axes of length 1, at these places in the result.

    >>> xnnq.expand_dims([1.0, 2.0], -1).shape
    (2, 1)
    """
    return apply_to_one(ExpandDims(as_numbers("expand_dims", "axis", axis)), x, None, out, name)


@one_tensor
def transpose(
    x: TensorLike,
    axes: Sequence[int] | None = None,
    *,
    out: Array | None = None,
    name: str | None = None,
) -> Any:
    """Put the axes in another order, by default the reverse.

    >>> xnnq.transpose(np.zeros((1, 3, 8, 9)), (0, 2, 3, 1)).shape
    (1, 8, 9, 3)
    """
    reverse = range(len(as_argument("transpose", "x", x).shape))[::-1]
    order = as_numbers("transpose", "axes", reverse if axes is None else axes)
    return apply_to_one(Transpose(order), x, None, out, name)


@one_tensor
def pad(
    x: TensorLike,
    widths: ArrayLike,
    *,
    mode: str = "constant",
    constant_values: float = 0,
    out: Array | None = None,
    name: str | None = None,
) -> Any:
    """Add a border. `widths` is a (before, after) for each axis, as in np.pad.

    The border is one real value, or with the mode "reflect" or "symmetric" a mirror image of x.

    >>> xnnq.pad(xnnq.QTensor(np.int8([5]), 0.5, -3), [(1, 2)]).codes.tolist()
    [-3, 5, -3, -3]
    >>> xnnq.pad([1, 2, 3], [(2, 1)], mode="reflect").tolist()
    [3, 2, 1, 2, 3, 2]
    """
    op = "pad"
    call = (op, widths, mode, constant_values), (x,)
    if results := replay(*call, out):
        return results[0]
    rank = len(as_argument(op, "x", x).shape)
    pairs = widths if isinstance(widths, Value) else as_widths(op, "widths", widths, rank)
    value = as_real(op, "constant_values", constant_values, is_finite=False)
    if not isinstance(mode, str) or mode not in ("constant", "reflect", "symmetric"):
        raise InvalidParameterError(
            f"{op}: mode is {mode!r}, and must be 'constant', 'reflect' or 'symmetric'"
        )
    if mode == "constant":
        return apply_with_lengths(lambda own: Pad(own, value), x, pairs, out, name, call)
    if value:
        raise InvalidParameterError(
            f"{op}: constant_values is {value}, and must be left out with the mode {mode!r}"
        )
    return apply_with_lengths(
        lambda own: MirrorPad(own, mode == "symmetric"), x, pairs, out, name, call
    )


@splitting
def split(
    x: TensorLike,
    indices_or_sections: int | Sequence[int],
    axis: int = 0,
    *,
    name: str | None = None,
) -> list[Any]:
    """Cut into a number of equal parts, or at the given indices, as np.split does.

    >>> [part.tolist() for part in xnnq.split([1, 2, 3], [1])]
    [[1], [2, 3]]
    """
    op = "split"
    numbers, axis = (
        as_numbers(op, "indices_or_sections", indices_or_sections),
        as_integer(op, "axis", axis),
    )
    is_count = np.ndim(indices_or_sections) == 0
    operator = Split(axis, numbers[0]) if is_count else Split(axis, None, numbers)
    return list(apply(operator, [as_argument(op, "x", x)], None, None, name))
