"""The datatypes, and how each is stored."""

from collections.abc import Sequence
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from ..arrays import BFLOAT16
from ..errors import InvalidParameterError, UnsupportedError


class DType(str, Enum):
    """XNNPACK's datatypes. Each equals its name, so a string serves wherever one is asked for."""

    fp32 = "fp32"
    fp16 = "fp16"
    bf16 = "bf16"
    int32 = "int32"
    qint8 = "qint8"
    quint8 = "quint8"
    qint16 = "qint16"
    qint32 = "qint32"
    qcint8 = "qcint8"
    qcint32 = "qcint32"

    __hash__ = str.__hash__  # Enum's runs Python

    def __str__(self) -> str:
        return str(self.value)

    def __format__(self, spec: str) -> str:
        return format(self.value, spec)


class Layout(NamedTuple):
    storage: np.dtype[Any]
    scales: str | None = None  # "tensor" or "channel" for a quantized type
    codes: tuple[int, int] = (0, 0)
    zero_points: tuple[int, int] = (0, 0)
    default_zero_point: int = 0


_INT8 = (-128, 127)
_INT16 = (-32768, 32767)
_INT32 = (-(2**31), 2**31 - 1)

LAYOUTS: dict[DType, Layout] = {
    DType.fp32: Layout(np.dtype(np.float32)),
    DType.fp16: Layout(np.dtype(np.float16)),
    DType.bf16: Layout(BFLOAT16),
    DType.int32: Layout(np.dtype(np.int32)),
    DType.qint8: Layout(np.dtype(np.int8), "tensor", _INT8, _INT8),
    DType.quint8: Layout(np.dtype(np.uint8), "tensor", (0, 255), (0, 255), 128),
    DType.qint16: Layout(np.dtype(np.int16), "tensor", _INT16, _INT16),
    DType.qint32: Layout(np.dtype(np.int32), "tensor", _INT32),
    DType.qcint8: Layout(np.dtype(np.int8), "channel", _INT8, _INT8),
    DType.qcint32: Layout(np.dtype(np.int32), "channel", _INT32),
}

BY_STORAGE = {(layout.storage, layout.scales): dtype for dtype, layout in LAYOUTS.items()}

QUANTIZED = tuple(dtype for dtype, layout in LAYOUTS.items() if layout.scales)

_OTHER_XNNPACK_TYPES = ("pfp32", "qcint4", "qbint4", "qdint8", "qduint8", "qpint8")


def as_dtype(op: str, dtype: object, choices: Sequence[DType] = tuple(DType)) -> DType:
    if isinstance(dtype, str) and dtype in choices:
        return DType[dtype]
    is_known = isinstance(dtype, str) and dtype in _OTHER_XNNPACK_TYPES
    raise (UnsupportedError if is_known else InvalidParameterError)(
        f"{op}: the dtype is {str(dtype)!r}, and must be one of {', '.join(choices)}"
    )
