"""Builds a graph from a .tflite model."""

import os
from collections import Counter
from functools import partial
from math import prod
from pathlib import Path

import numpy as np

from ..arrays import BFLOAT16
from ..errors import FormatError, InvalidParameterError, UnsupportedError
from ..graph import Graph, Value
from ..graph.names import UniqueNames
from ..graph.values import constant_data
from ..tensor import DType, TensorType, tensor_from
from ..tensor.dtypes import BY_STORAGE
from ..tensor.types import same_quantization
from .tflite_file import OperatorRecord, SubgraphRecord, TensorRecord, read_model, require_size
from .tflite_operators import OPERATORS

_STORAGE = {
    "BFLOAT16": BFLOAT16,
    **{
        name.upper(): np.dtype(name)
        for name in ("float32", "float16", "int32", "int16", "int8", "uint8")
    },
}


def load(path_or_bytes: str | os.PathLike[str] | bytes | bytearray | memoryview) -> Graph:
    """Read a .tflite model. The graph's target is "tflite", and its values keep their names."""
    if isinstance(path_or_bytes, bytes | bytearray | memoryview):
        content = bytes(path_or_bytes)
    elif isinstance(path_or_bytes, str | os.PathLike):
        path = Path(path_or_bytes)
        require_size(path.stat().st_size)
        content = path.read_bytes()
    else:
        raise InvalidParameterError(
            f"load: got a {type(path_or_bytes).__name__}, and needs a path or bytes"
        )
    subgraph = read_model(content).subgraphs[0]
    _require_known_operators(subgraph)
    try:
        return _Importer(subgraph).build()
    except InvalidParameterError as error:
        raise FormatError(f"load: the model is not valid: {error}") from error


def _require_known_operators(subgraph: SubgraphRecord) -> None:
    unknown = Counter(record.name for record in subgraph.operators if record.name not in OPERATORS)
    if unknown:
        raise UnsupportedError(
            f"load: the model uses {', '.join(unknown)}; "
            f"the supported operators are {', '.join(OPERATORS)}"
        )


class _Importer:
    def __init__(self, subgraph: SubgraphRecord) -> None:
        self._subgraph = subgraph
        self._graph = Graph("tflite")
        self._values: dict[int, Value] = {}
        # A file's names may be empty or repeated.
        names = UniqueNames()
        self._names: dict[int, str] = {}
        for index in (*subgraph.inputs, *subgraph.outputs, *range(len(subgraph.tensors))):
            if index not in self._names:
                self._names[index] = names.take(subgraph.tensors[index].name or f"tensor_{index}")
        self._output_names = UniqueNames()

    def build(self) -> Graph:
        for index in self._subgraph.inputs:
            type = self._type(index)
            self._values[index] = self._graph.input(
                self._names[index], type.shape, type.dtype,
                scale=type.scale, zero_point=type.zero_point, axis=type.axis,
            )  # fmt: skip
        for position, record in enumerate(self._subgraph.operators):
            try:
                self._add_node(record)
            except (UnsupportedError, FormatError) as error:
                raise error.__class__(
                    f"load: operator {position}, {record.name}: {error}"
                ) from None
        for index in self._subgraph.outputs:
            self._graph.output(self._output_names.take(self._names[index]), self._value(index))
        return self._graph

    def _add_node(self, record: OperatorRecord) -> None:
        row = OPERATORS[record.name]
        indices = list(record.inputs)
        while indices and indices[-1] == -1:
            indices.pop()
        if len(indices) not in row.input_counts or -1 in indices or len(record.outputs) != 1:
            raise FormatError(
                f"it has the inputs {record.inputs} and the outputs {record.outputs}, and needs "
                f"{' or '.join(map(str, row.input_counts))} inputs and 1 output"
            )
        if record.options_type not in ("", row.options_type):
            raise FormatError(f"it has {record.options_type}, and needs {row.options_type}")
        if record.name == "DEQUANTIZE" and self._type(indices[0]).dtype == DType.fp16:
            self._widen(indices[0], record.outputs[0])
            return
        declared = self._type(record.outputs[0])
        operator = row.make(record.options, declared, partial(self._input_type, indices))
        inputs = [self._value(index, operator.role(i) == "bias") for i, index in enumerate(indices)]
        (value,) = self._graph._add_node(operator, inputs, self._names[record.outputs[0]])
        if not same_quantization(value.type, declared):
            raise UnsupportedError(f"its output is {declared}, and xnnq would give {value.type}")
        self._values[record.outputs[0]] = value

    def _input_type(self, indices: list[int], position: int) -> TensorType:
        return self._type(indices[position])

    def _widen(self, source: int, result: int) -> None:
        data = constant_data(self._value(source))
        if data is None:
            raise UnsupportedError("its input is FLOAT16, and must then be a constant")
        self._values[result] = self._graph.constant(
            data.astype(np.float32), name=self._names[result]
        )

    def _value(self, index: int, is_bias: bool = False) -> Value:
        if index not in self._values:
            record, name = self._subgraph.tensors[index], self._names[index]
            type = self._type(index, is_bias)
            data = np.empty(0, np.uint8) if record.data is None else record.data
            if data.size != type.nbytes:
                raise FormatError(
                    f"tensor {name!r} is computed by no earlier operator and holds {data.size} "
                    f"bytes, where a constant {type} needs {type.nbytes}"
                )
            tensor = tensor_from(data.view(type.storage).reshape(type.shape), type)
            self._values[index] = self._graph.constant(tensor, name=name)
        return self._values[index]

    def _type(self, index: int, is_bias: bool = False) -> TensorType:
        return _tensor_type(
            self._subgraph.tensors[index], f"tensor {self._names[index]!r}", is_bias
        )


def _tensor_type(record: TensorRecord, label: str, is_bias: bool) -> TensorType:
    if record.features:
        raise UnsupportedError(
            f"{label} is {' and '.join(record.features)}, which is not supported"
        )
    if record.type not in _STORAGE:
        raise UnsupportedError(
            f"{label} is {record.type}, and must be one of {', '.join(_STORAGE)}"
        )
    storage = _STORAGE[record.type]
    shape: list[int | None] = list(record.shape)
    if record.data is None and len(record.signature) == len(shape):
        shape = [None if s == -1 else n for n, s in zip(shape, record.signature, strict=True)]

    if is_bias and record.data is not None:
        shape = [prod(record.shape)]

    # A bias is used as codes. Its own parameters play no part, and real files get them wrong.
    if storage.kind not in "iu" or record.scales.size == 0 or is_bias:
        if (storage, None) not in BY_STORAGE:
            raise UnsupportedError(f"{label} is {record.type} without a scale, and needs one")
        return TensorType(BY_STORAGE[storage, None], shape, _op=label)
    zero_point = record.zero_points if record.zero_points.size else 0
    if record.scales.size == 1:
        return TensorType(
            BY_STORAGE[storage, "tensor"], shape, record.scales, zero_point, _op=label
        )
    if (storage, "channel") not in BY_STORAGE or np.unique(zero_point).size > 1:
        raise UnsupportedError(
            f"{label} is {record.type} with {record.scales.size} scales, and must be INT8 or INT32 "
            f"with one zero point"
        )
    dtype = BY_STORAGE[storage, "channel"]
    return TensorType(dtype, shape, record.scales, zero_point, axis=record.axis, _op=label)
