"""The matrix product a @ b, over batch axes that broadcast."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from math import prod
from typing import Any, cast

import numpy as np

from ... import _kernels
from ..._kernels.gemm.bands import band_costs
from ..._kernels.gemm.tiling import OutputStage
from ..._kernels.gemm.windows import matrix
from ..._kernels.movement.copies import plan_transposition
from ..._support.arrays import Array, dense
from ..._support.errors import InvalidParameterError, UnsupportedError
from ...arithmetic import Accumulation, Rounding, RowQuantizing
from ...fixedpoint import quantize_multiplier
from ...tensor import DType, TensorType, tensor_from
from ...tensor.dtypes import ACTIVATIONS, LAYOUTS
from ...tensor.types import Lengths
from ..base import (
    WIDEST_PANEL,
    Call,
    Cost,
    Input,
    Lowering,
    Operand,
    Operator,
    Output,
    Part,
    Place,
    Rescaling,
    Shapes,
    Temporary,
    Types,
    copying,
    require_dtype,
)
from ..math.convert import quantize_rows
from ..output import UNBOUNDED, OutputOptions
from ..rescaling import accumulator_ratios, output_stage
from .batched_gemm import Codes, Sizes, batched, batched_product
from .bias import bias_bits
from .dynamic_fully_connected import MAX_INT8_DEPTH, finishing_columns
from .gemm.filters import CHANNEL_NBYTES, panels_nbytes
from .gemm.products import MAX_BYTE_DEPTH, byte_plane, byte_planes
from .weighted import LayerArithmetic, require_constant_weights

SIGNED_BYTES = (DType.qint8, DType.qcint8)
_SECOND_DTYPES = {
    DType.fp32: (DType.fp32,),
    DType.qint8: SIGNED_BYTES,
    DType.quint8: (DType.quint8, *SIGNED_BYTES),
    DType.qint16: (DType.qint16, *SIGNED_BYTES),
}


@dataclass(frozen=True)
class MatMul(Operator):
    """Inputs: a and b, each with at least two axes."""

    output: OutputOptions
    transpose_a: bool = False
    transpose_b: bool = False
    sums: DType | None = field(default=None, kw_only=True)  # the output is then the accumulator
    # Its file holds b, and so must be large enough to account for b's packed form.
    is_b_stored: bool = field(default=False, kw_only=True, compare=False)

    name = "matmul"

    def validate(self, inputs: Sequence[Operand]) -> None:
        op, a, b = self.name, inputs[0].type, inputs[1].type
        require_dtype(op, "a", a, *ACTIVATIONS)
        require_dtype(op, f"beside a {a.dtype} a, the dtype of b", b, *_SECOND_DTYPES[a.dtype])
        self.require_layout(a, b)
        if a.is_quantized and not self.sums:
            if self.output.scale is None:
                raise InvalidParameterError(
                    f"{op}: scale is None, and a {a.dtype} a needs the output's scale"
                )
            accumulator_ratios(op, a, b, self.output.scale)

    def require_layout(self, a: TensorType, b: TensorType) -> None:
        for label, type in (("a", a), ("b", b)):
            if len(type.shape) < 2:
                raise InvalidParameterError(
                    f"{self.name}: {label} has shape {type.shape}, and must have at least 2 axes"
                )
        if b.axis not in (None, columns := len(b.shape) - 1 - self.transpose_b):
            raise InvalidParameterError(
                f"{self.name}: b has its scales along axis {b.axis}, and must have them along "
                f"the result's columns, axis {columns}"
            )

    def matrices(self, inputs: Types) -> tuple[Lengths, Lengths]:
        """The last two lengths of a and of b, as they are multiplied."""
        a, b = inputs[0].shape[-2:], inputs[1].shape[-2:]
        return a[::-1] if self.transpose_a else a, b[::-1] if self.transpose_b else b

    def depth(self, inputs: Types) -> int | None:
        a, b = self.matrices(inputs)
        return cast("int | None", b[0] if a[1] is None else a[1])

    def most_depth(self, a: TensorType) -> int | None:
        return MAX_BYTE_DEPTH if a.dtype == DType.qint16 else None

    def output_shapes(self, inputs: Types) -> Shapes:
        (rows, own), (other, columns) = self.matrices(inputs)
        a, b = inputs[0].shape, inputs[1].shape
        if None not in (own, other) and own != other:
            raise InvalidParameterError(
                f"{self.name}: a has shape {a} and b {b}, so a has {own} columns for b's {other} "
                f"rows, and they must be equal; see transpose_a and transpose_b"
            )
        if (most := self.most_depth(inputs[0])) and (depth := self.depth(inputs) or 0) > most:
            raise UnsupportedError(
                f"{self.name}: the depth is {depth}, and the limit for these types is {most}"
            )
        batch: list[Any] = []
        for pair in zip_longest(a[-3::-1], b[-3::-1], fillvalue=1):
            if len(lengths := set(pair) - {1, None}) > 1:
                raise InvalidParameterError(
                    f"{self.name}: a has shape {a} and b {b}, and all but their last two axes "
                    f"must broadcast"
                )
            batch.insert(0, lengths.pop() if lengths else None if None in pair else 1)
        return [(*batch, rows, columns)]

    def infer(self, inputs: Types) -> Types:
        (shape,) = self.output_shapes(inputs)
        return [self.output.type(self.name, self.sums or inputs[0].dtype, shape)]

    def create(
        self, inputs: Sequence[Operand], outputs: Types, arithmetic: LayerArithmetic
    ) -> Lowering:
        (a, _), (b, data) = inputs
        if not isinstance(arithmetic, Accumulation):
            product = batched_product(data, not self.transpose_b)

            def lower(inputs: Types, outputs: Types) -> list[Call]:
                calls, rows = self.rows(inputs[0])
                return [*calls, product(self.sizes(inputs), rows, Input(1), Output(), None)]

            return lower

        constants = [data, data]
        if data is not None and b.dtype == DType.qint16:
            constants = [data.astype(np.uint8), (data >> 8).astype(np.int8)]
        # 16-bit codes are multiplied a byte at a time.
        products = [
            [
                batched_product(constant, not self.transpose_b, [Codes(*left), Codes(*right)])
                for left in byte_planes(a.storage, a.zero_point)
            ]
            for right, constant in zip(
                byte_planes(b.storage, b.zero_point), constants, strict=False
            )
        ]

        def lower_codes(inputs: Types, outputs: Types) -> list[Call]:
            sizes, y, kernels = self.sizes(inputs), outputs[0], _kernels.output_stage.sums
            calls, rows = self.rows(inputs[0])
            stage = self._stage(inputs, y, arithmetic)
            if a.storage.itemsize == 1:
                return [*calls, products[0][0](sizes, rows, Input(1), Output(), stage)]
            lefts = [byte_plane(calls, rows, prod(inputs[0].shape), byte) for byte in (0, 1)]
            sums: list[Place] = []
            for byte, pair in enumerate(products):
                right: Place = Input(1)
                if len(products) > 1 and not (data is not None and data.size):
                    right = byte_plane(calls, right, prod(inputs[1].shape), byte)
                for half in (1, 0):
                    sums.append(Temporary(4 * prod(y.shape)))
                    step = pair[half](sizes, lefts[half], right, sums[-1], kernels.KeepSums(4))
                    calls.append(step)
            join = kernels.JoinSums(
                prod(y.shape[:-1]), sizes.columns, 256, stage, bias_bits(a), len(products) > 1
            )
            no_bias = np.zeros(sizes.columns, np.int64)
            return [*calls, Call(join, [*sums[:2], no_bias, Output(), *sums[2:]])]

        return lower_codes

    def sizes(self, inputs: Types) -> Sizes:
        (rows, depth), (_, columns) = self.matrices(inputs)
        rank = max(len(type.shape) for type in inputs)
        a, b = ((*[1] * (rank - len(type.shape)), *type.shape[:-2]) for type in inputs)
        return Sizes(a, b, rows, depth, columns)

    def rows(self, a: TensorType) -> tuple[list[Call], Place]:
        """Where a is with its rows dense, after these calls."""
        if not self.transpose_a or not a.nbytes:
            return [], Input(0)
        shape, result = (prod(a.shape[:-2]), *a.shape[-2:]), Temporary(a.nbytes)
        moves = plan_transposition(shape, (0, 2, 1), a.storage.itemsize)
        return copying(moves, Input(0), result), result

    def _stage(self, inputs: Types, y: TensorType, arithmetic: Accumulation) -> OutputStage:
        if self.sums:
            return _kernels.output_stage.sums.KeepSums(y.storage.itemsize)
        rule, ratios = self._ratios(inputs, arithmetic)
        return output_stage(rule, np.broadcast_to(ratios, y.shape[-1]), y, LAYOUTS[y.dtype].codes)

    def _ratios(self, inputs: Types, arithmetic: Accumulation) -> tuple[Rounding, Array]:
        rule, scale = arithmetic.rounding, self.output.scale or 1
        assert isinstance(rule, Rounding)
        precision = arithmetic.scale_product
        return rule, accumulator_ratios(self.name, inputs[0], inputs[1], scale, rule, precision)

    def rescaling(
        self, inputs: Types, outputs: Types, arithmetic: LayerArithmetic
    ) -> Rescaling | None:
        if self.sums or not isinstance(arithmetic, Accumulation):
            return None
        pair = map(np.asarray, quantize_multiplier(self._ratios(inputs, arithmetic)[1]))
        accumulate = replace(self, output=OutputOptions(), sums=DType.int64)
        return Rescaling(accumulate, str(arithmetic), *pair)

    def operations(self, inputs: Types, outputs: Types) -> int:
        return 2 * prod(outputs[0].shape) * (self.depth(inputs) or 0)

    def packed_nbytes(self, inputs: Types) -> int:
        if not self.is_b_stored:
            return 0
        (depth, columns), (a, b) = self.matrices(inputs)[1], inputs
        copies = 2 if a.dtype == DType.qint16 else 1
        return copies * prod(b.shape[:-2]) * panels_nbytes(columns, depth * b.storage.itemsize)

    def cost(self, inputs: Types, outputs: Types) -> Cost:
        s, itemsize = self.sizes(inputs).merged(), inputs[0].storage.itemsize
        lanes = s.columns + -s.columns % WIDEST_PANEL
        scratch = band_costs(matrix(s.rows, s.depth), itemsize)[1]
        return Cost(
            2 * prod(s.batch) * s.rows * s.depth * lanes,
            CHANNEL_NBYTES * s.columns,
            scratch + panels_nbytes(1, s.depth * itemsize),
        )

    def describe(self, inputs: Sequence[str]) -> list[str]:
        flags = {"transpose_a": self.transpose_a, "transpose_b": self.transpose_b}
        return [*inputs, *(f"{name}=True" for name, flag in flags.items() if flag)]

    def quantized(self, scale: float, zero_point: int) -> Operator:
        return replace(self, output=self.output.with_parameters(scale, zero_point))


@dataclass(frozen=True)
class DynamicMatMul(MatMul):
    """Of a float a, each row of which is quantized by its own range, and constant 8-bit codes."""

    is_symmetric: bool = False  # a file's option for those rows, which a target may heed

    prepared_inputs = (1,)

    def validate(self, inputs: Sequence[Operand]) -> None:
        a, b = inputs[0].type, inputs[1].type
        self.require_layout(a, b)
        require_constant_weights(self.name, a, inputs[1])
        if b.zero_point:
            raise UnsupportedError(
                f"{self.name}: b has zero point {b.zero_point}, and beside a float a must be "
                f"symmetric; dequantize it first"
            )

    def most_depth(self, a: TensorType) -> int:
        return MAX_INT8_DEPTH

    def create(
        self, inputs: Sequence[Operand], outputs: Types, arithmetic: LayerArithmetic
    ) -> Lowering:
        b, data = inputs[1].type, np.asarray(inputs[1].data)
        if not isinstance(arithmetic, RowQuantizing):  # the runtime dequantizes b
            reals = np.asarray(tensor_from(data, b), np.float32)
            operands = [inputs[0], Operand(TensorType(DType.fp32, b.shape), reals)]
            return super().create(operands, outputs, None)
        product = batched_product(data, not self.transpose_b, [Codes(b.storage)] * 2)
        by_rows = data if self.transpose_b else data.swapaxes(-1, -2)
        stack = dense(by_rows).reshape(prod(b.shape[:-2]), *by_rows.shape[-2:])
        columns = finishing_columns(stack, b.scale, np.zeros(stack.shape[1], np.float32))

        def lower(inputs: Types, outputs: Types) -> list[Call]:
            s, kernels = self.sizes(inputs).merged(), _kernels.gemm
            calls, reals = self.rows(inputs[0])
            type = TensorType(DType.qdint8, (prod(s.a) * s.rows, s.depth))
            codes, sums = Temporary(type.buffer_nbytes), Temporary(outputs[0].nbytes)
            calls += quantize_rows(self.name, reals, DType.fp32, type, codes, arithmetic)
            calls.append(product(s, codes, Input(1), sums, _kernels.output_stage.sums.KeepSums(4)))
            # It is given only the rows' parameters, which follow all the codes.
            finish = kernels.dynamic.FinishSums(s.rows, 0, s.columns, 1, *UNBOUNDED)
            step = batched(finish, s.batch, [s.batch, s.a, s.b, s.batch])
            parameters = Part(codes, type.buffer_nbytes - step.operand_nbytes[1])
            return [*calls, Call(step, [sums, parameters, columns, Output()])]

        return lower


def is_dynamic_product(a: DType, b: DType) -> bool:
    return a == DType.fp32 and b in SIGNED_BYTES
