"""Reads a .tflite flatbuffer into plain records. All that can be damaged is touched here."""

import inspect
import struct
from collections.abc import Callable
from functools import cache
from importlib import import_module
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array
from ..errors import FormatError, UnsupportedError

MAX_FILE_NBYTES = 2**31
MAX_COUNT = 100_000
_BUILTIN_CODE_FIELD = 10  # its offset in OperatorCode's table


class TensorRecord(NamedTuple):
    name: str
    type: str  # as the schema spells it, such as "INT8"
    shape: tuple[int, ...]
    signature: tuple[int, ...]  # the shape with -1 for each length that may change, or empty
    scales: Array
    zero_points: Array
    axis: int
    data: Array | None  # bytes
    features: tuple[str, ...]  # anything else that changes its meaning, such as "sparse"


class OperatorRecord(NamedTuple):
    name: str
    inputs: tuple[int, ...]  # -1 for an optional input that is absent
    outputs: tuple[int, ...]
    options_type: str
    options: dict[str, Any]  # by the schema's accessor names
    intermediates: tuple[int, ...] = ()
    version: int = 1  # only written, since no arithmetic depends on it


class SubgraphRecord(NamedTuple):
    tensors: list[TensorRecord]
    operators: list[OperatorRecord]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


class SignatureRecord(NamedTuple):
    key: str
    inputs: dict[str, int]  # from a name to a tensor
    outputs: dict[str, int]


class ModelRecord(NamedTuple):
    subgraphs: list[SubgraphRecord]
    metadata: dict[str, Array | None]
    signatures: list[SignatureRecord]  # of the first subgraph


class _StrictBytes(bytes):
    """The flatbuffers library reads a string as a slice, which a cut file would only shorten."""

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice) and index.stop >= len(self):
            raise IndexError("a string runs past the end")
        return super().__getitem__(index)


def require_size(nbytes: int) -> None:
    if nbytes > MAX_FILE_NBYTES:
        raise UnsupportedError(f"load: the file has {nbytes} bytes, and the limit is 2 GiB")


def read_model(content: bytes) -> ModelRecord:
    require_size(len(content))
    if content[4:8] != b"TFL3":
        raise FormatError(
            f"load: the file's identifier is {content[4:8]!r}, and a .tflite model's is b'TFL3'"
        )
    import tflite  # only those who load a model pay for the import

    try:
        return _read_model(tflite.Model.GetRootAs(_StrictBytes(content)), content)
    except (FormatError, UnsupportedError):
        raise
    except (struct.error, IndexError, TypeError, ValueError, OverflowError) as error:
        raise FormatError(
            f"load: the file is truncated or damaged: it refers to data outside its "
            f"{len(content)} bytes"
        ) from error


def _read_model(model: Any, content: bytes) -> ModelRecord:
    if model.Version() != 3:
        raise FormatError(f"load: the schema version is {model.Version()}, and must be 3")
    buffers = [_read_buffer(buffer, content) for buffer in _items(model, "Buffers", 2 * MAX_COUNT)]
    names = [_operator_name(code) for code in _items(model, "OperatorCodes")]
    subgraphs = [_read_subgraph(graph, buffers, names) for graph in _items(model, "Subgraphs")]
    if not subgraphs:
        raise FormatError("load: the file has 0 subgraphs, and needs at least 1")
    model.Description()  # read for no other reason than that a cut may have hit it alone
    signatures = [(s.SubgraphIndex(), _read_signature(s)) for s in _items(model, "SignatureDefs")]
    metadata = {
        _text(entry.Name()): _lookup("buffer", buffers, entry.Buffer())
        for entry in _items(model, "Metadata")
    }
    return ModelRecord(subgraphs, metadata, [s for subgraph, s in signatures if subgraph == 0])


def _read_signature(signature: Any) -> SignatureRecord:
    inputs, outputs = (
        {_text(entry.Name()): entry.TensorIndex() for entry in _items(signature, side)}
        for side in ("Inputs", "Outputs")
    )
    return SignatureRecord(_text(signature.SignatureKey()), inputs, outputs)


def _read_buffer(buffer: Any, content: bytes) -> Array | None:
    if buffer.Offset() > 1:  # stored after the flatbuffer
        return np.frombuffer(content, np.uint8, buffer.Size(), buffer.Offset())
    return _vector(buffer, "Data") if buffer.DataLength() else None


def _operator_name(code: Any) -> str:
    from flatbuffers.number_types import Int32Flags

    # Old files fill in only the deprecated field, and codes above 127 fit only the new one. The
    # library's accessor ignores the new field below 127, so it is read directly.
    number = max(
        code._tab.GetSlot(_BUILTIN_CODE_FIELD, 0, Int32Flags), code.DeprecatedBuiltinCode()
    )
    code.Version()
    name = enum_names("BuiltinOperator").get(number, f"operator code {number}")
    return f"CUSTOM {_text(code.CustomCode())!r}" if name == "CUSTOM" else name


def _read_subgraph(graph: Any, buffers: list[Array | None], names: list[str]) -> SubgraphRecord:
    graph.Name()
    tensors = [_read_tensor(tensor, buffers) for tensor in _items(graph, "Tensors")]

    def indices(table: Any, field: str, optional: bool = False) -> tuple[int, ...]:
        numbers = tuple(_vector(table, field).tolist())
        for number in numbers:
            if not (optional and number == -1):
                _lookup("tensor", tensors, number)
        return numbers

    operators = [
        OperatorRecord(
            _lookup("operator code", names, operator.OpcodeIndex()),
            indices(operator, "Inputs", optional=True),
            indices(operator, "Outputs"),
            *_read_options(operator),
            indices(operator, "Intermediates"),
        )
        for operator in _items(graph, "Operators")
    ]
    return SubgraphRecord(tensors, operators, indices(graph, "Inputs"), indices(graph, "Outputs"))


def _read_tensor(tensor: Any, buffers: list[Array | None]) -> TensorRecord:
    quantization = tensor.Quantization()
    features = {
        "variable": tensor.IsVariable(),
        "sparse": tensor.Sparsity() is not None,
        "custom-quantized": quantization is not None and quantization.DetailsType() != 0,
    }
    return TensorRecord(
        name=_text(tensor.Name()),
        type=enum_names("TensorType").get(tensor.Type(), f"type code {tensor.Type()}"),
        shape=tuple(_vector(tensor, "Shape").tolist()),
        signature=tuple(_vector(tensor, "ShapeSignature").tolist()),
        scales=_vector(quantization, "Scale"),
        zero_points=_vector(quantization, "ZeroPoint"),
        axis=0 if quantization is None else quantization.QuantizedDimension(),
        data=_lookup("buffer", buffers, tensor.Buffer()) if tensor.Buffer() else None,
        features=tuple(name for name, is_present in features.items() if is_present),
    )


def _read_options(operator: Any) -> tuple[str, dict[str, Any]]:
    import tflite

    kind, table = operator.BuiltinOptionsType(), operator.BuiltinOptions()
    if kind == 0 or table is None:
        return "", {}
    name = enum_names("BuiltinOptions").get(kind, f"options code {kind}")
    if not hasattr(tflite, name):
        return name, {}
    options = getattr(tflite, name)()
    options.Init(table.Bytes, table.Pos)
    values = {field: read(options) for field, read in _accessors(name).items()}
    for field in [field.removesuffix("AsNumpy") for field in values if field.endswith("AsNumpy")]:
        vector, _, is_none = (values.pop(field + end) for end in ("AsNumpy", "Length", "IsNone"))
        values[field] = None if is_none else tuple(vector.tolist())
    # A newer schema may have added an option. Its meaning is unknown, and its presence is not.
    vtable = table.Pos - struct.unpack_from("<i", table.Bytes, table.Pos)[0]
    slots = struct.unpack_from("<H", table.Bytes, vtable)[0] // 2 - 2
    for slot in range(_field_count(name), slots):
        if options._tab.Offset(4 + 2 * slot):
            values[f"field {slot}"] = "set"
    return name, values


@cache
def _field_count(table: str) -> int:
    """Deprecated fields too, which have no accessor. The generated writer knows their number."""
    counts: list[int] = []
    getattr(import_module(f"tflite.{table}"), f"{table}Start")(
        SimpleNamespace(StartObject=counts.append)
    )
    return counts[0]


@cache
def _accessors(table: str) -> dict[str, Callable[[Any], Any]]:
    import tflite

    return {
        name: method
        for name, method in vars(getattr(tflite, table)).items()
        if inspect.isfunction(method) and method.__code__.co_argcount == 1
    }


@cache
def enum_names(enum: str) -> dict[int, str]:
    import tflite

    members = vars(getattr(tflite, enum))
    return {code: name for name, code in members.items() if not name.startswith("_")}


def enum_code(enum: str, name: str) -> int:
    return int(getattr(getattr(import_module(f"tflite.{enum}"), enum), name))


def _items(table: Any, field: str, limit: int = MAX_COUNT) -> list[Any]:
    count, item = getattr(table, f"{field}Length")(), getattr(table, field)
    if count > limit:
        item(count - 1)  # a damaged length is found here
        raise UnsupportedError(
            f"load: the file has {count} {field.lower()}, and the limit is {limit}"
        )
    return [item(index) for index in range(count)]


def _vector(table: Any, field: str) -> Array:
    if table is None or getattr(table, f"{field}IsNone")():
        return np.empty(0, np.int32)
    return np.asarray(getattr(table, f"{field}AsNumpy")())


def _lookup(what: str, items: list[Any], index: int) -> Any:
    if not 0 <= index < len(items):
        raise FormatError(f"load: the file refers to {what} {index}, and has only {len(items)}")
    return items[index]


def _text(raw: bytes | None) -> str:
    return (raw or b"").decode(errors="backslashreplace")
