"""From two stacks of matrices to the one step that multiplies them all."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ... import _kernels
from ..._kernels.engine.scheduler import Step, run_step
from ..._kernels.gemm.bands import plan_band
from ..._kernels.gemm.tiling import OutputStage, TiledGemm
from ..._kernels.gemm.windows import matrix
from ..._support.arrays import Array, Shape, aligned_empty, dense
from ..base import Call, Place
from ..output import UNBOUNDED
from .gemm.products import MAX_BYTE_DEPTH

_LEAST_LINE = 64  # of a matrix that is read where it lies, so that it fills any vector


class Sizes(NamedTuple):
    """The batch axes of a, of b and of the result have one rank."""

    a: Shape
    b: Shape
    rows: int
    depth: int
    columns: int

    @property
    def batch(self) -> Shape:
        return tuple(map(max, self.a, self.b))

    def merged(self) -> "Sizes":
        """Neighbouring matrices of a that meet the same one of b are only more rows."""
        rank = max((k + 1 for k, length in enumerate(self.b) if length != 1), default=0)
        rows = self.rows * prod(self.a[rank:])
        return self._replace(a=self.a[:rank], b=self.b[:rank], rows=rows)


class Codes(NamedTuple):
    storage: np.dtype[Any]
    zero_point: int = 0


# From the sizes, the places of a, b and the result, and for codes what becomes of their sums.
Product = Callable[[Sizes, Place, Place, Place, OutputStage | None], Call]


def batched_product(b: Array | None, by_columns: bool, codes: Sequence[Codes] = ()) -> Product:
    """Of floats, or of bytes with the `codes` of a and of b. A constant `b` is packed now.

    A matrix of b is [depth, columns] if `by_columns`, and else [columns, depth].
    """

    def pack_for(depth: int, columns: int) -> Step:
        if not codes:
            return _kernels.gemm.float32.Pack(columns, depth, by_columns=by_columns)
        return _kernels.gemm.int8.Pack(columns, depth, *codes[0], *codes[1], by_columns=by_columns)

    def gemm_for(s: Sizes, stage: OutputStage | None) -> TiledGemm:
        if stage is None:
            band = plan_band(matrix(s.rows, s.depth), 4, 4, 0, True)
            return _kernels.gemm.float32.Gemm(band, s.depth, s.columns, *UNBOUNDED)
        kernels = _kernels.gemm.int8
        band = plan_band(matrix(s.rows, s.depth), 1, kernels.INPUT_READ_SIZE, 0, True)
        return kernels.Gemm(band, s.depth, s.columns, codes[0].storage, *codes[1], stage)

    def unpacked_for(s: Sizes, stage: OutputStage | None) -> Step | None:
        """Floats by rows are still packed, which keeps the order of their sums."""
        if s.rows != 1 or not s.depth or not s.columns:
            return None
        kernels = _kernels.one_row.computed
        if stage is None and by_columns and s.columns >= _LEAST_LINE:
            return kernels.FloatsByColumns(s.depth, s.columns)
        if stage and not by_columns and _LEAST_LINE <= s.depth <= MAX_BYTE_DEPTH:
            are_signed = [side.storage == np.int8 for side in codes]
            zero_points = [side.zero_point for side in codes]
            return kernels.BytesByRows(s.depth, s.columns, are_signed, zero_points, stage)
        return None

    packed = None
    if b is not None and b.size:
        depth, columns = b.shape[-2:][:: 1 if by_columns else -1]
        count = (prod(b.shape[:-2]),)
        packing = batched(pack_for(depth, columns), count, [count, (1,), count])
        packed = aligned_empty((packing.operand_nbytes[2],))
        run_step(packing, [dense(b), _no_bias(columns)], [packed])

    def product(sizes: Sizes, a: Place, b: Place, y: Place, stage: OutputStage | None) -> Call:
        s = sizes.merged()
        if packed is None and (unpacked := unpacked_for(s, stage)):
            return Call(batched(unpacked, s.batch, [s.a, s.b, s.batch]), [a, b, y])
        gemm = gemm_for(s, stage)
        if packed is not None:
            return Call(batched(gemm, s.batch, [s.a, s.b, s.batch]), [a, packed, y])
        step = _kernels.gemm.batches.PackingGemm(pack_for(s.depth, s.columns), gemm)
        shapes = [s.a, s.b, (1,) * len(s.a), s.batch]
        return Call(batched(step, s.batch, shapes), [a, b, _no_bias(s.columns), y])

    return product


def batched(step: Step, batch: Shape, shapes: Sequence[Shape]) -> Step:
    """`shapes` has the batch axes of each operand, which is a dense stack of the step's own."""
    if prod(batch) == 1:
        return step
    strides = [
        [0 if length == 1 else nbytes * prod(shape[k + 1 :]) for k, length in enumerate(shape)]
        for nbytes, shape in zip(step.operand_nbytes, shapes, strict=True)
    ]
    return _kernels.gemm.batches.Batched(step, batch, strides)


def _no_bias(columns: int) -> Array:
    return np.zeros(columns, np.int32)  # also the bits of 0.0
