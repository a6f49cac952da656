"""Builds a graph from a .tflite model."""

import json
import os
from contextlib import suppress
from pathlib import Path

from ..errors import FormatError, InvalidParameterError, UnsupportedError, XnnqError
from ..graph import Graph
from ..graph.names import UniqueNames
from ..targets import Target
from .tflite_file import ModelRecord, OperatorRecord, read_model, require_size
from .tflite_operators import OPERATORS, Row
from .tflite_reading import Reading, Scope
from .tflite_variables import Variables

TARGET_KEY = "xnnq_target"  # in the file's metadata
_MOST_POSITIONS = 3


def load(path_or_bytes: str | os.PathLike[str] | bytes | bytearray | memoryview) -> Graph:
    """Read a .tflite model. Its values keep their names.

    The graph's target is "tflite", unless `save` recorded another.
    """
    if isinstance(path_or_bytes, bytes | bytearray | memoryview):
        require_size(memoryview(path_or_bytes).nbytes)
        content = bytes(path_or_bytes)
    elif isinstance(path_or_bytes, str | os.PathLike):
        path = Path(path_or_bytes)
        require_size(path.stat().st_size)
        content = path.read_bytes()
    else:
        raise InvalidParameterError(
            f"load: got a {type(path_or_bytes).__name__}, and needs a path or bytes"
        )
    try:
        return _Importer(read_model(content)).build()
    except InvalidParameterError as error:
        raise FormatError(f"load: the model is not valid: {error}") from error


def _recorded_target(model: ModelRecord) -> Target:
    data = model.metadata.get(TARGET_KEY)
    if data is None:
        return Target("tflite")
    try:
        recorded = json.loads(data[:4096].tobytes())
        return Target(recorded["base"], **recorded["overrides"])
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise FormatError(f"load: the metadata {TARGET_KEY!r} names no target: {error}") from error


class _Importer:
    """Goes on past what is unsupported, so that one error can list it all."""

    def __init__(self, model: ModelRecord) -> None:
        self._subgraph = model.subgraphs[0]
        self._scope = Scope(self._subgraph, Graph(_recorded_target(model)))
        self._variables = Variables(model.subgraphs)
        self._rows = OPERATORS | self._variables.rows
        self._problems: dict[tuple[str, str], list[int]] = {}  # by operator and reason: where
        self._lost: set[int] = set()  # tensors that have not even a stand-in

    def build(self) -> Graph:
        scope = self._scope
        for index in self._subgraph.inputs:
            try:
                self._add_input(index)
            except UnsupportedError as error:
                self._problems["an input", str(error)] = []
                self._lost.add(index)
        for position, record in enumerate(self._subgraph.operators):
            for reason in self._add_operator(position, record):
                self._problems.setdefault((record.name, reason), []).append(position)
            for index in record.outputs if self._problems else ():
                self._stand_in(index, record)
        if self._problems:
            raise UnsupportedError(self._summary())
        for index, state in scope.variables.items():
            if scope.values[index] is not state:
                scope.graph.update(state, scope.values[index])
        self._variables.finish(scope)
        names = UniqueNames()
        for index in self._subgraph.outputs:
            scope.graph.output(names.take(scope.names[index]), scope.value(index))
        return scope.graph

    def _add_input(self, index: int) -> None:
        scope, type = self._scope, self._scope.type(index)
        value = scope.graph.input(
            scope.new_name(index), type.shape, type.dtype,
            scale=type.scale, zero_point=type.zero_point, axis=type.axis,
        )  # fmt: skip
        scope.define(index, value)

    def _add_operator(self, position: int, record: OperatorRecord) -> list[str]:
        """Returns what is unsupported about it."""
        if record.name not in self._rows:
            return [""]
        if not self._lost.isdisjoint(record.inputs):
            return []
        row, reading = self._rows[record.name], Reading(record, self._scope)
        try:
            _require_form(record, row)
            row.read(reading)
        except UnsupportedError as error:
            return [*reading.complaints, str(error)]
        except XnnqError as error:
            if self._problems or reading.complaints:  # it may only follow from those
                return reading.complaints
            raise FormatError(
                f"load: the model is not valid: operator {position}, {record.name}: {error}"
            ) from None
        unread = [f"its option {name} is {value}" for name, value in reading.unread.items()]
        return reading.complaints + unread

    def _stand_in(self, index: int, record: OperatorRecord) -> None:
        if index not in self._scope.values and record.name != "VAR_HANDLE":
            self._lost.add(index)
            with suppress(XnnqError):
                self._add_input(index)
                self._lost.remove(index)

    def _summary(self) -> str:
        unknown = [name for name, reason in self._problems if not reason]
        parts = [f"the model uses {', '.join(unknown)}, which xnnq lacks"] if unknown else []
        for (name, reason), positions in self._problems.items():
            shown = ", ".join(map(str, positions[:_MOST_POSITIONS]))
            more = f" and {len(positions) - _MOST_POSITIONS} more" * (
                len(positions) > _MOST_POSITIONS
            )
            if reason:
                parts.append(f"{f'operator {shown}{more}, ' * bool(positions)}{name}: {reason}")
        return f"load: {'; '.join(parts)}"


def _require_form(record: OperatorRecord, row: Row) -> None:
    if len(record.inputs) not in row.inputs or len(record.outputs) not in row.outputs:
        raise FormatError(
            f"it has {len(record.inputs)} inputs and {len(record.outputs)} outputs, and needs "
            f"{_counts(row.inputs)} and {_counts(row.outputs)}"
        )
    if record.options and record.options_type != row.options_type:
        raise FormatError(f"it has {record.options_type}, and needs {row.options_type or 'none'}")


def _counts(allowed: range) -> str:
    return str(allowed[0]) if len(allowed) == 1 else f"{allowed[0]} to {allowed[-1]}"
