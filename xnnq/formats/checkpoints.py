"""Tensors in .safetensors files. docs/checkpoints.md gives the layout of quantized ones."""

import json
import mmap
import os
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from math import prod
from typing import Any

import numpy as np

from ..arrays import Array, bfloat16
from ..errors import FormatError, InvalidParameterError, UnsupportedError, XnnqError
from ..files import as_path, replacing, require_destination
from ..graph.names import UniqueNames
from ..tensor import QTensor, Tensor, TensorType, data_of
from ..tensor.dtypes import DYNAMIC_UNTILED, code_storage

FORMAT_VERSION = 1
_METADATA_KEY = "xnnq"
_LAYOUT = ("axis", "block_size", "num_nonbatch_dims", "packing")


def _extra_dtypes() -> dict[str, Any]:
    """Those that NumPy lacks. The import also lets the library find bfloat16 by its name."""
    import ml_dtypes

    return {
        "BF16": bfloat16(),
        "F8_E4M3": ml_dtypes.float8_e4m3fn,
        "F8_E5M2": ml_dtypes.float8_e5m2,
    }


class Checkpoint(Mapping[str, Tensor]):
    """The tensors of a file by name, each read when it is asked for. `metadata` is the rest."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = os.fspath(as_path("load_tensors", path))
        # Opened here too, so that a file that is missing, or a folder, is an OSError and no damage.
        self._raw = open(self._path, "rb", buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._raw.close)
        self._nbytes = os.fstat(self._raw.fileno()).st_size
        with self._reading("the header"):
            self._file = _open(self._path)
            self.metadata: dict[str, str] = dict(self._file.metadata() or {})
            self._quantized = self._read_descriptions(self.metadata.pop(_METADATA_KEY, None))
            parts = {key for entry in self._quantized.values() for key in entry["parts"].values()}
            stored = set(self._file.keys())
            if missing := (parts | set(self._quantized)) - stored:
                raise KeyError(f"it lacks {sorted(missing)[0]!r}")
            if clash := parts & set(self._quantized):
                raise KeyError(f"{sorted(clash)[0]!r} is both a tensor and a part")
            self._names = dict.fromkeys(sorted(stored - parts))

    def __getitem__(self, name: str) -> Tensor:
        if name not in self._names:
            raise KeyError(name)
        with self._reading(f"tensor {name!r}"):
            data: Array = self._read(name)
            if name not in self._quantized:
                return data
            entry = self._quantized[name]
            parts = {role: self._read(key) for role, key in entry["parts"].items()}
            layout = {option: entry.get(option) for option in _LAYOUT}
            if entry["dtype"] in DYNAMIC_UNTILED:
                type = TensorType(entry["dtype"], entry["shape"], **layout)
                return _put_together(data, type, parts)
            parameters = parts.get("scale"), entry.get("zero_point")
            type = TensorType(entry["dtype"], entry["shape"], *parameters, **layout)
            return _put_together(data, type, {})

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return f"<{len(self)} tensors in {self._path!r}>"

    def _read(self, key: str) -> Any:
        if os.fstat(self._raw.fileno()).st_size < self._nbytes:  # its mapped pages would fault
            raise ValueError("it has shrunk since it was opened")
        dtype = self._file.get_slice(key).get_dtype()
        extra = _extra_dtypes()
        if dtype in extra and dtype != "BF16":
            return self._read_bytes(key, extra[dtype])
        try:
            return self._file.get_tensor(key)
        except (AttributeError, TypeError) as error:
            raise UnsupportedError(
                f"load_tensors: {key!r} is {dtype}, which NumPy lacks"
            ) from error

    def _read_bytes(self, key: str, dtype: Any) -> Array:
        """For what the library has checked, and cannot give to NumPy."""
        descriptor = self._raw.fileno()
        header_nbytes = int.from_bytes(os.pread(descriptor, 8, 0), "little")
        entry = json.loads(os.pread(descriptor, header_nbytes, 8))[key]
        start = 8 + header_nbytes + entry["data_offsets"][0]
        with mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ) as content:
            raw = bytearray(content[start : start + prod(entry["shape"])])
        return np.frombuffer(raw, dtype).reshape(entry["shape"])

    def _read_descriptions(self, text: str | None) -> dict[str, Any]:
        if text is None:
            return {}
        description = json.loads(text)
        if description["version"] != FORMAT_VERSION:
            raise FormatError(
                f"load_tensors: {self._path!r} has format version {description['version']!r}, and "
                f"this xnnq reads version {FORMAT_VERSION}; upgrade xnnq"
            )
        return dict(description["tensors"])

    @contextmanager
    def _reading(self, what: str) -> Iterator[None]:
        from safetensors import SafetensorError

        try:
            yield
        except (SafetensorError, ValueError, KeyError, TypeError, AttributeError) as error:
            if isinstance(error, FormatError):
                raise
            raise FormatError(
                f"load_tensors: {self._path!r} is truncated, damaged or no safetensors file, at "
                f"{what}: {error}"
            ) from error


def _open(path: str) -> Any:
    from safetensors import safe_open  # only those who read a checkpoint pay for the import

    return safe_open(path, framework="numpy")


def load_tensors(path: str | os.PathLike[str]) -> Checkpoint:
    """Open a .safetensors file as a mapping of names to arrays and QTensors, each read on use.

    >>> xnnq.save_tensors({"w": xnnq.quantize([1.0, 2.0], scale=0.5)}, "w.safetensors")
    >>> xnnq.load_tensors("w.safetensors")["w"].codes.tolist()
    [2, 4]
    """
    return Checkpoint(path)


def save_tensors(
    tensors: Mapping[str, Any],
    path: str | os.PathLike[str],
    *,
    metadata: Mapping[str, str] | None = None,
) -> None:
    """Write arrays and QTensors to a .safetensors file. A failure leaves an older file whole.

    >>> xnnq.save_tensors({"bias": np.float32([1, 2])}, "b.safetensors", metadata={"epoch": "3"})
    >>> xnnq.load_tensors("b.safetensors").metadata
    {'epoch': '3'}
    """
    from safetensors import SafetensorError
    from safetensors.numpy import save_file

    op = "save_tensors"
    if not isinstance(metadata, Mapping | None):
        raise InvalidParameterError(f"{op}: metadata is {metadata!r}, and must be a dict")
    if not isinstance(tensors, Mapping):
        raise InvalidParameterError(
            f"{op}: tensors is a {type(tensors).__name__}, and must be a dict"
        )
    notes = dict(getattr(tensors, "metadata", {}) if metadata is None else metadata)
    for text in (*tensors, *notes, *notes.values()):
        if not _is_text(text) or text == "__metadata__":
            raise InvalidParameterError(f"{op}: got {text!r}, and names and metadata must be text")
    if _METADATA_KEY in notes:
        raise InvalidParameterError(f"{op}: metadata has the key {_METADATA_KEY!r}, which is taken")

    arrays, descriptions, names = {}, {}, UniqueNames(tensors)
    for name, tensor in tensors.items():
        if isinstance(tensor, QTensor):
            arrays[name], parts, descriptions[name] = _take_apart(tensor)
            descriptions[name]["parts"] = {role: names.take(f"{name}:{role}") for role in parts}
            arrays.update({descriptions[name]["parts"][role]: part for role, part in parts.items()})
        else:
            arrays[name] = _plain_array(op, name, tensor)
    if descriptions:
        notes[_METADATA_KEY] = json.dumps({"version": FORMAT_VERSION, "tensors": descriptions})
    with replacing(require_destination(op, path)) as temporary:
        try:
            save_file(arrays, temporary, notes or None)
        except SafetensorError as error:
            raise XnnqError(f"{op}: cannot write {os.fspath(path)!r}: {error}") from error


def _plain_array(op: str, name: str, tensor: object) -> Array:
    try:
        array = np.asarray(tensor, order="C")
    except (TypeError, ValueError, RuntimeError) as error:
        raise InvalidParameterError(f"{op}: {name!r} is not an array: {error}") from error
    if array.dtype.kind not in "biuf" and array.dtype not in (
        np.complex64,
        *_extra_dtypes().values(),
    ):
        raise InvalidParameterError(
            f"{op}: {name!r} is {array.dtype}, and must hold numbers that safetensors has"
        )
    return (
        array.astype(array.dtype.newbyteorder("="), copy=False)
        if not array.dtype.isnative
        else array
    )


def _is_text(text: object) -> bool:
    return isinstance(text, str) and not any("\ud800" <= letter <= "\udfff" for letter in text)


def _put_together(data: Array, type: TensorType, row_parameters: dict[str, Array]) -> QTensor:
    expected = type.storage, type.buffer_shape
    if type.dtype in DYNAMIC_UNTILED:
        expected = code_storage(type.dtype, None), type.shape
    if (data.dtype, data.shape) != expected:
        raise ValueError(f"it is {data.dtype} {data.shape}, and {type} is stored as {expected}")
    return QTensor.frombuffer(data.reshape(-1), type, **row_parameters)


def _take_apart(q: QTensor) -> tuple[Array, dict[str, Array], dict[str, Any]]:
    type = q.type
    description = {"dtype": str(q.dtype), "shape": q.shape, "zero_point": type.zero_point}
    description |= {option: getattr(type, option) for option in _LAYOUT}
    description = {key: value for key, value in description.items() if value is not None}
    if q.dtype in DYNAMIC_UNTILED:
        return q.codes, {"scale": q.scale, "zero_point": q.zero_point}, description
    return data_of(q), {} if type.scale is None else {"scale": np.asarray(type.scale)}, description
