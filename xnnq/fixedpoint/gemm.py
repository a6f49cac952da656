"""Products and sums of int8 matrices."""

from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _kernels
from .._kernels.engine.scheduler import run_step
from .._kernels.gemm import bands, windows
from .._kernels.gemm.tiling import TiledGemm
from .._support.arrays import Array, Shape, aligned_empty, as_integers, deliver, dense, destination
from .._support.errors import InvalidParameterError
from .arguments import multiplier_and_shift, own_dtype, stretched
from .broadcasting import apply_formula

_INT8 = np.dtype(np.int8)


def matmul_accumulate(
    acc: ArrayLike,
    x: ArrayLike,
    weights: ArrayLike,
    bias: ArrayLike | None,
    multiplier: ArrayLike,
    shift: ArrayLike,
    zero_point: ArrayLike = 0,
    *,
    out: Array | None = None,
) -> Any:
    """Return acc + zero_point + the rescaled (x @ weights.T + bias), saturated to acc's dtype.

    x [..., in] and weights [out, in] are int8, and acc is int8 or int16. The sum of products is
    saturated to int32, and rescaled with double rounding.

    >>> acc, x, weights = np.int16([[100]]), [[1, 2]], [[10, 20]]
    >>> xnnq.fixedpoint.matmul_accumulate(acc, x, weights, [4], 2**30, 0).tolist()
    [[127]]
    """
    op = "matmul_accumulate"
    dtype = own_dtype(op, "acc", acc) or np.dtype(np.int16)
    if dtype not in (np.int8, np.int16):
        raise InvalidParameterError(f"{op}: acc is {dtype}, and must be int8 or int16")
    matrix, data = _as_matrix(op, weights), dense(as_integers(op, "x", x, np.int8))
    channels, depth = matrix.shape
    if data.shape[-1:] != (depth,):
        raise InvalidParameterError(
            f"{op}: x has shape {data.shape}, and its last axis must have length {depth} to fit "
            f"weights of shape {matrix.shape}"
        )
    sums = np.empty((*data.shape[:-1], channels), np.int32)
    inputs = [
        as_integers(op, "acc", acc, dtype),
        sums,
        *multiplier_and_shift(op, multiplier, shift),
        as_integers(op, "zero_point", zero_point, np.int32),
    ]
    packed = pack_weights(matrix, _per_row(op, "bias", bias, channels))
    run_step(int8_gemm(prod(data.shape[:-1]), matrix.shape), [data, packed], [sums])
    return apply_formula(op, "accumulate", inputs, out)


def row_sum_accumulate(
    bias: ArrayLike | None, weights: ArrayLike, scalar: ArrayLike, *, out: Array | None = None
) -> Any:
    """Return bias + scalar * the sum of each row of the int8 weights, saturated to int32.

    With minus an input's zero point as the scalar, this folds that zero point into the bias.

    >>> xnnq.fixedpoint.row_sum_accumulate([100, 200], [[1, 2], [3, 4]], -2).tolist()
    [94, 186]
    """
    op = "row_sum_accumulate"
    matrix = _as_matrix(op, weights)
    rows, depth = matrix.shape
    scalars = stretched(op, "scalar", as_integers(op, "scalar", scalar, np.int32), rows, "rows")
    inputs = [matrix, dense(scalars), _per_row(op, "bias", bias, rows)]
    result = destination(op, out, (rows,), np.dtype(np.int32), inputs)
    run_step(_kernels.fixedpoint.row_sums.RowSums(rows, depth), inputs, [result])
    return deliver(result, out)


def pack_weights(
    weights: Array, bias: Array, input_zero_point: int = 0, inputs: np.dtype[Any] = _INT8
) -> Array:
    channels, depth = weights.shape
    pack = _kernels.gemm.int8.Pack(channels, depth, inputs, input_zero_point, _INT8, 0)
    packed = aligned_empty((pack.operand_nbytes[2],))
    run_step(pack, [weights, bias], [packed])
    return packed


def int8_gemm(rows: int, shape: Shape, inputs: np.dtype[Any] = _INT8) -> TiledGemm:
    """The step from rows of bytes and packed weights of this shape, to int32 accumulators."""
    (channels, depth), kernels = shape, _kernels.gemm.int8
    band = bands.plan_band(windows.matrix(rows, depth), 1, kernels.INPUT_READ_SIZE, 0, True)
    return kernels.Gemm(
        band, depth, channels, inputs, _INT8, 0, _kernels.output_stage.sums.KeepSums(4)
    )


def _as_matrix(op: str, weights: object) -> Array:
    matrix = as_integers(op, "weights", weights, np.int8)
    if matrix.ndim != 2:
        raise InvalidParameterError(
            f"{op}: weights have shape {matrix.shape}, and must be [out, in]"
        )
    return dense(matrix)


def _per_row(op: str, name: str, value: object, rows: int) -> Array:
    array = as_integers(op, name, 0 if value is None else value, np.int32)
    return dense(stretched(op, name, array, rows, "rows of weights"))
