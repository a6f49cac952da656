"""Datatypes, tensor types and quantized tensors."""

from .dtypes import DType, as_dtype
from .qtensor import QTensor, Tensor, as_tensor, data_of, tensor_from, type_of
from .types import TensorType

__all__ = [
    "DType",
    "QTensor",
    "Tensor",
    "TensorType",
    "as_dtype",
    "as_tensor",
    "data_of",
    "tensor_from",
    "type_of",
]
