"""Choosing a scale and a zero point that cover a range, and hold zero exactly."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array, first_where, require_choice
from ..errors import InvalidParameterError, UnsupportedError
from .dtypes import LAYOUTS, DType
from .types import MAX_SCALE, MIN_SCALE, checked_zero_point


def require_method(op: str, method: object) -> None:
    if isinstance(method, str) and method in ("percentile", "entropy", "mse"):
        raise UnsupportedError(f"{op}: method is {method!r}, and only 'minmax' is supported")
    require_choice(op, "method", method, ("minmax",))


def data_range(op: str, name: str, reals: Array, axis: int | None = None) -> tuple[Any, Any]:
    """The least and the greatest of zero and `reals`, for each index along `axis` if given."""
    others = None if axis is None else tuple(a for a in range(reals.ndim) if a != axis)
    low, high = reals.min(others, initial=0), reals.max(others, initial=0)
    if not (np.isfinite(low) & np.isfinite(high)).all():
        raise InvalidParameterError(
            f"{op}: {name} holds {first_where(reals, ~np.isfinite(reals))}, "
            f"and must be finite in float32 for a scale to be chosen"
        )
    return low, high


def choose_parameters(
    op: str,
    dtype: DType,
    low: ArrayLike,
    high: ArrayLike,
    *,
    symmetric: bool | None = None,
    zero_point: object = None,
) -> tuple[Any, int]:
    """The smallest scale, or scales, at which `dtype` covers `low` to `high`, and a zero point."""
    layout = LAYOUTS[dtype]
    first, last = layout.codes
    below = np.maximum(-np.asarray(low, np.float64), 0)
    above = np.maximum(np.asarray(high, np.float64), 0)
    point = checked_zero_point(op, dtype, zero_point)
    require_symmetry(op, dtype, symmetric, point)
    if symmetric is None:
        symmetric = dtype not in (DType.qint8, DType.quint8) and point == 0

    if symmetric:
        return _valid(np.maximum(below, above) / (last - point)), point
    if zero_point is not None:
        if (point == first and below.any()) or (point == last and above.any()):
            raise InvalidParameterError(
                f"{op}: zero_point is {point}, which leaves {dtype} no codes for part of the "
                f"range {-below.max()} to {above.max()}"
            )
        return _valid(
            np.maximum(below / max(point - first, 1), above / max(last - point, 1))
        ), point
    if layout.scales == "channel" or layout.zero_points == (0, 0):
        raise InvalidParameterError(
            f"{op}: symmetric is False, and {dtype} cannot have a zero point chosen for it"
        )
    scale = _valid((below + above) / (last - first))
    if below + above == 0:
        return scale, point
    return scale, min(first + round(float(below / float(scale))), last)


def require_symmetry(op: str, dtype: DType, symmetric: bool | None, zero_point: int) -> None:
    middle = LAYOUTS[dtype].default_zero_point
    if symmetric and zero_point != middle:
        raise InvalidParameterError(
            f"{op}: zero_point is {zero_point}, and must be {middle} for symmetric {dtype}"
        )


def _valid(scales: Any) -> Any:
    return np.where(scales == 0, 1, np.clip(scales, MIN_SCALE, MAX_SCALE)).astype(np.float32)[()]
