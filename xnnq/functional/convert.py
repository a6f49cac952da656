"""Quantize and dequantize."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array, as_floats
from ..errors import InvalidParameterError
from ..graph import Value
from ..graph.eager import replay
from ..ops.convert import Dequantize, Quantize
from ..targets import TargetLike
from ..tensor import DType, QTensor, TensorType, as_dtype
from ..tensor.choosing import choose_parameters, data_range, require_method, require_symmetry
from ..tensor.dtypes import QUANTIZED
from ..tensor.types import checked_axis, refuse_options, require_axis_to_suit
from .dispatch import TensorLike, apply, as_argument

_DEFAULT_PACKING = (1, 16, 2)


def quantize(
    x: TensorLike,
    dtype: DType | str = "qint8",
    *,
    scale: ArrayLike | None = None,
    zero_point: ArrayLike | None = None,
    axis: int | None = None,
    block_size: int | None = None,
    num_nonbatch_dims: int = 1,
    packing: tuple[int, int, int] = _DEFAULT_PACKING,
    symmetric: bool | None = None,
    method: str = "minmax",
    allow_nan: bool = False,
    target: TargetLike = None,
    out: Array | None = None,
    name: str | None = None,
) -> Any:
    """Round real values to a QTensor, or requantize a QTensor.

    Without `scale`, the parameters are chosen to cover the data and to hold zero exactly. With it,
    values out of range saturate, and NaN is refused unless `allow_nan` stores it as 0. Channelwise
    types need `axis`.
    """
    op = "quantize"
    layout = axis, block_size, num_nonbatch_dims, packing
    call = (op, dtype, scale, zero_point, layout, symmetric, method, allow_nan, target), (x,)
    if results := replay(*call, out):
        return results[0]
    dtype = as_dtype(op, dtype, QUANTIZED)
    require_method(op, method)
    refuse_options(
        op,
        dtype,
        block_size=block_size,
        num_nonbatch_dims=None if np.array_equal(num_nonbatch_dims, 1) else num_nonbatch_dims,
        packing=None if np.array_equal(packing, _DEFAULT_PACKING) else packing,
    )
    source = x if isinstance(x, Value | QTensor) else as_floats(op, "x", x)
    is_chosen = scale is None
    if is_chosen:
        scale, zero_point = _choose(source, dtype, axis, symmetric, zero_point)
    type = TensorType(dtype, source.shape, scale, zero_point, axis=axis, _op=op)
    require_symmetry(op, dtype, symmetric, type.zero_point)
    operator = Quantize(type, bool(allow_nan))
    return apply(operator, [source], target, out, name, None if is_chosen else call)[0]


def dequantize(
    q: QTensor | Value,
    *,
    target: TargetLike = None,
    out: Array | None = None,
    name: str | None = None,
) -> Any:
    """Return the real values, (codes - zero_point) * scale, as float32."""
    call = ("dequantize", target), (q,)
    results = replay(*call, out) or apply(
        Dequantize(), [as_argument("dequantize", "q", q)], target, out, name, call
    )
    return results[0]


def _choose(
    x: Array | QTensor | Value,
    dtype: DType,
    axis: int | None,
    symmetric: bool | None,
    zero_point: object,
) -> tuple[Any, int]:
    op = "quantize"
    if isinstance(x, Value):
        raise InvalidParameterError(
            f"{op}: scale is None, and must be given for {x!r}, whose data is not known yet; "
            f"calibrate and quantize_graph choose scales for a whole graph"
        )
    axis = None if axis is None else checked_axis(op, axis, x.shape)
    require_axis_to_suit(op, dtype, axis)
    low, high = data_range(op, "x", x.dequantize() if isinstance(x, QTensor) else x, axis)
    return choose_parameters(op, dtype, low, high, symmetric=symmetric, zero_point=zero_point)
