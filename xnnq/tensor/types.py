"""TensorType: a datatype, a shape and quantization parameters, validated once."""

from __future__ import annotations

from collections.abc import Iterable
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array, as_array, as_floats, as_integer, frozen, require_rank
from ..errors import InvalidParameterError, UnsupportedError
from .dtypes import LAYOUTS, DType, as_dtype

MIN_SCALE = float(np.finfo(np.float32).tiny)
MAX_SCALE = float(np.finfo(np.float32).max)
MAX_NBYTES = 2**63 - 1

Lengths = tuple[Any, ...]  # of int, or None for a length that is known only at run time


class TensorType:
    """Everything about a tensor but its elements. Immutable and hashable.

    A length of None in `shape` is known only when a graph runs. `scale` is rounded to float32; a
    channelwise type has one for each index along `axis`, and one zero point for them all.
    """

    __slots__ = ("_axis", "_dtype", "_key", "_quantization", "_scale", "_shape", "_zero_point")

    def __init__(
        self,
        dtype: DType | str,
        shape: Iterable[int | None] | int,
        scale: ArrayLike | None = None,
        zero_point: ArrayLike | None = None,
        *,
        axis: int | None = None,
        block_size: int | None = None,
        num_nonbatch_dims: int | None = None,
        packing: tuple[int, int, int] | None = None,
        _op: str = "TensorType",
    ) -> None:
        self._dtype = as_dtype(_op, dtype)
        self._shape = _checked_shape(_op, shape)
        self._axis = None if axis is None else checked_axis(_op, axis, self._shape)
        refuse_options(
            _op, self._dtype, block_size=block_size, num_nonbatch_dims=num_nonbatch_dims,
            packing=packing,
        )  # fmt: skip
        self._scale: Any = None
        self._zero_point: Any = None
        if self.is_quantized:
            self._zero_point = checked_zero_point(_op, self._dtype, zero_point)
            require_axis_to_suit(_op, self._dtype, self._axis)
            self._scale = _checked_scale(_op, self, scale)
        else:
            refuse_options(_op, self._dtype, scale=scale, zero_point=zero_point, axis=axis)
        scale_bytes = None if self._scale is None else self._scale.tobytes()
        # Equal for types that differ in shape alone.
        self._quantization = (self._dtype.value, scale_bytes, self._zero_point, self._axis)
        self._key = (self._quantization, self._shape)
        nbytes = self.storage.itemsize * prod(length or 1 for length in self._shape)
        if nbytes > MAX_NBYTES:
            raise InvalidParameterError(
                f"{_op}: {self._dtype} {self._shape} takes {nbytes} bytes, "
                f"and the limit is 2**63 - 1"
            )

    @property
    def dtype(self) -> DType:
        return self._dtype

    @property
    def shape(self) -> Lengths:
        return self._shape

    @property
    def scale(self) -> Any:
        """A float32, a read-only array of them for a channelwise type, or None."""
        return self._scale

    @property
    def zero_point(self) -> Any:
        """An int, or None for a type that is not quantized."""
        return self._zero_point

    @property
    def axis(self) -> int | None:
        return self._axis

    @property
    def block_size(self) -> int | None:
        return None

    @property
    def storage(self) -> np.dtype[Any]:
        """The NumPy dtype of one stored element."""
        return LAYOUTS[self._dtype].storage

    @property
    def is_quantized(self) -> bool:
        return LAYOUTS[self._dtype].scales is not None

    @property
    def nbytes(self) -> int:
        if None in self._shape:
            raise InvalidParameterError(
                f"nbytes: the shape is {self._shape}, and every length must be known"
            )
        return int(prod(self._shape)) * self.storage.itemsize

    @property
    def dynamic_params_nbytes(self) -> int:
        """The size of the parameters that are chosen at run time. No supported type has any."""
        return 0

    def with_shape(self, shape: Iterable[int | None]) -> TensorType:
        return TensorType(self._dtype, shape, self._scale, self._zero_point, axis=self._axis)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, TensorType):
            return NotImplemented
        return self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self._dtype, self._shape, self._scale, self._zero_point, self._axis)

    def __str__(self) -> str:
        lengths = ", ".join("?" if length is None else str(length) for length in self._shape)
        return f"{self._dtype}[{lengths}]" + "".join(f" {text}" for text in self._parameters())

    def __repr__(self) -> str:
        arguments = [repr(self._dtype.value), repr(self._shape), *self._parameters()]
        return f"TensorType({', '.join(arguments)})"

    def _parameters(self) -> list[str]:
        if not self.is_quantized:
            return []
        if self._axis is None:
            return [f"scale={self._scale!s}", f"zero_point={self._zero_point}"]
        scales = np.array2string(self._scale, separator=", ", threshold=4, edgeitems=2)
        return [f"scale={scales}", f"zero_point={self._zero_point}", f"axis={self._axis}"]


def same_quantization(a: TensorType, b: TensorType) -> bool:
    """Whether the types differ in shape at most."""
    return a._quantization == b._quantization


def shapes_fit(a: Lengths, b: Lengths) -> bool:
    return len(a) == len(b) and all(m == n or None in (m, n) for m, n in zip(a, b, strict=True))


def broadcast_scales(type: TensorType) -> Array:
    """The scales, shaped to broadcast against the tensor."""
    scales = np.asarray(type.scale)
    if type.axis is None:
        return scales
    return scales.reshape(scales.shape + (1,) * (len(type.shape) - type.axis - 1))


def refuse_options(op: str, dtype: DType, **options: object) -> None:
    for name, value in options.items():
        if value is not None:
            raise UnsupportedError(f"{op}: {name} is {value!r}, and {dtype} takes no {name}")


def checked_axis(op: str, axis: object, shape: Lengths) -> int:
    number, rank = as_integer(op, "axis", axis), len(shape)
    if not -rank <= number < rank:
        limit = f"must be from {-rank} to {rank - 1}" if rank else "a scalar has no axes"
        raise InvalidParameterError(f"{op}: axis is {number} for the shape {shape}, and {limit}")
    return number % rank


def require_axis_to_suit(op: str, dtype: DType, axis: int | None) -> None:
    is_channelwise = LAYOUTS[dtype].scales == "channel"
    if is_channelwise and axis is None:
        raise InvalidParameterError(f"{op}: {dtype} has a scale for each channel, and needs axis")
    if axis is not None and not is_channelwise:
        raise UnsupportedError(
            f"{op}: axis is {axis}, and {dtype} has only one scale; use qcint8 or qcint32"
        )


def checked_zero_point(op: str, dtype: DType, zero_point: object) -> int:
    layout = LAYOUTS[dtype]
    if zero_point is None:
        return layout.default_zero_point
    if not isinstance(zero_point, int):
        distinct = set(as_array(op, "zero_point", zero_point).ravel().tolist())
        if len(distinct) != 1:
            raise InvalidParameterError(
                f"{op}: zero_point holds {len(distinct)} different values, and must hold 1"
            )
        zero_point = distinct.pop()
    number = as_integer(op, "zero_point", zero_point)
    low, high = layout.zero_points
    if not low <= number <= high:
        limit = f"from {low} to {high}" if low < high else "0"
        raise InvalidParameterError(
            f"{op}: zero_point is {number}, and must be {limit} for {dtype}"
        )
    return number


def checked_scales(op: str, scale: object) -> Array:
    """One scale or many, as float32."""
    given = as_floats(op, "scale", scale, np.float64)
    scales = as_floats(op, "scale", given)
    valid = (scales >= MIN_SCALE) & (scales <= MAX_SCALE)  # NaN fails both
    if not valid.all():
        index = int(np.argmin(valid))
        name = f"the scale of channel {index}" if scales.size > 1 else "scale"
        raise InvalidParameterError(
            f"{op}: {name} is {np.asarray(scale).flat[index]!s}, and must be a finite float32 "
            f"of at least 2**-126 ({MIN_SCALE:.3g})"
        )
    return scales


def checked_single_scale(op: str, scale: object) -> float:
    if isinstance(scale, float) and MIN_SCALE <= scale <= MAX_SCALE:
        return float(np.float32(scale))
    scales = checked_scales(op, scale)
    if scales.size != 1:
        raise InvalidParameterError(f"{op}: scale holds {scales.size} values, and must hold 1")
    return float(scales.item())


def _checked_scale(op: str, type: TensorType, scale: object) -> Any:
    if scale is None:
        raise InvalidParameterError(f"{op}: scale is None, and {type.dtype} needs one")
    if type.axis is None:
        return np.float32(checked_single_scale(op, scale))
    scales, channels = checked_scales(op, scale), type.shape[type.axis]
    if scales.size != channels or scales.squeeze().ndim > 1:
        raise InvalidParameterError(
            f"{op}: scale has shape {scales.shape}, and must hold one value for each of the "
            f"{channels} channels along axis {type.axis}"
        )
    return frozen(scales.ravel())


def _checked_shape(op: str, shape: Any) -> Lengths:
    try:
        given = tuple(shape)
    except TypeError:
        given = (as_integer(op, "shape", shape),)
    require_rank(op, f"the shape {given}", len(given))
    lengths = tuple(
        n if n is None or type(n) is int else as_integer(op, "a length in the shape", n)
        for n in given
    )
    if any(length is not None and length < 0 for length in lengths):
        raise InvalidParameterError(
            f"{op}: the shape is {lengths}, and each length must be at least 0, or None if unknown"
        )
    return lengths


def _unpickle(
    dtype: DType, shape: Lengths, scale: Any, zero_point: int | None, axis: int | None
) -> TensorType:
    return TensorType(dtype, shape, scale, zero_point, axis=axis)
