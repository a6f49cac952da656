"""Indexing a quantized tensor, so that each channel keeps its own scale."""

from numbers import Integral
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import InvalidParameterError, UnsupportedError
from .dtypes import BY_STORAGE
from .types import TensorType


class BadIndexError(InvalidParameterError, IndexError):
    """Also an IndexError, which is what ends a loop over a tensor."""


def select(codes: Array, type: TensorType, index: Any) -> tuple[Array, TensorType]:
    try:
        selected = np.array(codes[index])
    except (IndexError, TypeError, ValueError) as error:
        raise BadIndexError(f"indexing {type}: {error}") from error
    if type.axis is None:
        return selected, type.with_shape(selected.shape)
    entry, axis = _follow_axis(
        index if isinstance(index, tuple) else (index,), type.axis, codes.ndim
    )
    scale = type.scale[entry]
    if isinstance(entry, slice):
        return selected, TensorType(type.dtype, selected.shape, scale, type.zero_point, axis=axis)
    dtype = BY_STORAGE[type.storage, "tensor"]
    return selected, TensorType(dtype, selected.shape, scale, type.zero_point)


def _follow_axis(index: tuple[Any, ...], axis: int, rank: int) -> tuple[Any, int]:
    """The entry of a basic index that applies to `axis`, and where that axis ends up."""
    for entry in index:
        is_basic = entry is None or entry is ... or isinstance(entry, slice | Integral)
        if not is_basic or isinstance(entry, bool):
            raise UnsupportedError(
                f"indexing: the index holds {entry!r}, and a channelwise tensor takes only "
                f"integers, slices, ... and None"
            )
    rest = [slice(None)] * (rank - sum(e is not None and e is not ... for e in index))
    entries = [e for entry in index for e in (rest if entry is ... else [entry])] + rest
    position = [i for i, entry in enumerate(entries) if entry is not None][axis]
    return entries[position], sum(not isinstance(e, Integral) for e in entries[:position])
