"""A convolution of float images with quantized weights, summed in integers."""

from collections.abc import Sequence

import numpy as np

from ... import _kernels
from ..._kernels.gemm.tiling import OWN_ZERO_POINT
from ..._kernels.gemm.windows import Windows
from ...arithmetic import RowQuantizing
from ...tensor import DType, TensorType
from ..base import Call, Operand, Part, Place, Temporary
from ..math.convert import quantize_rows
from .dynamic_fully_connected import finishing_columns
from .gemm.filters import Filters, Multiply
from .gemm.products import byte_gemm

_PARAMETERS_NBYTES = 8  # of each row, at the end of a dynamic buffer


def dynamic_gemm(
    op: str,
    inputs: Sequence[Operand],
    filters: Filters,
    rule: RowQuantizing,
    bounds: tuple[float, float],
) -> Multiply:
    """`filters` holds symmetric int8 codes. Each image is quantized by its own range."""
    channels, codes = filters.shape[0], np.asarray(filters.data)
    bias = np.asarray(inputs[2].data if len(inputs) > 2 else np.zeros(channels), np.float32)
    columns = finishing_columns(codes.reshape(channels, -1), inputs[1].type.scale, bias)
    keep, no_bias = _kernels.output_stage.sums.KeepSums(4), np.zeros(channels, np.int32)
    product = byte_gemm(filters, no_bias, codes.dtype, 0, lambda _: keep, OWN_ZERO_POINT)

    def multiply(windows: Windows, x: Place, y: Place) -> list[Call]:
        shape = windows.images, windows.y.length * windows.x.length * windows.channels
        type, pixels = TensorType(DType.qdint8, shape), windows.y.outputs * windows.x.outputs
        images = Temporary(type.buffer_nbytes)
        parameters = Part(images, type.buffer_nbytes - _PARAMETERS_NBYTES * windows.images)
        finish = _kernels.gemm.dynamic.FinishSums(
            windows.images * pixels, 0, channels, pixels, *bounds
        )
        return [
            *quantize_rows(op, x, DType.fp32, type, images, rule),
            *product(windows, images, y),
            Call(finish, [y, parameters, columns, y]),
        ]

    return multiply
