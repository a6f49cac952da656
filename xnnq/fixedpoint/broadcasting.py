"""Runs an elementwise kernel as a ufunc would: broadcasting, `out=`, and scalars for scalars."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._kernels.loops import Loops, plan_loops
from .._kernels.scheduler import Step, run_step
from ..arrays import Array, broadcast_shapes, deliver, dense, destination
from ..errors import InvalidParameterError

Kernel = Callable[[Loops], Step]


def apply(
    op: str, kernel: Kernel, inputs: Sequence[Array], dtype: DTypeLike, out: Array | None
) -> Any:
    return _apply(op, kernel, inputs, [dtype], [out])[0]


def apply_for_pair(
    op: str,
    kernel: Kernel,
    inputs: Sequence[Array],
    dtypes: tuple[DTypeLike, DTypeLike],
    out: tuple[Array, Array] | None,
) -> tuple[Any, Any]:
    if out is not None and not (isinstance(out, tuple) and len(out) == 2):
        raise InvalidParameterError(
            f"{op}: out is a {type(out).__name__}, and must be a tuple of 2 arrays"
        )
    first, second = _apply(op, kernel, inputs, dtypes, out or (None, None))
    return first, second


def _apply(
    op: str,
    kernel: Kernel,
    inputs: Sequence[Array],
    dtypes: Sequence[DTypeLike],
    outs: Sequence[Array | None],
) -> list[Any]:
    shapes = [array.shape for array in inputs]
    shape = broadcast_shapes(op, *shapes)
    operands = [dense(array) for array in inputs]
    results = [
        destination(op, out, shape, np.dtype(dtype), operands)
        for dtype, out in zip(dtypes, outs, strict=True)
    ]
    run_step(kernel(plan_loops(shape, *shapes)), operands, results)
    return [
        result[()] if out is None and not shape else deliver(result, out)
        for result, out in zip(results, outs, strict=True)
    ]
