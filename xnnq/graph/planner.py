"""From nodes to a program: infer the shapes, lower to steps, and give every operand a place."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._kernels.launcher import Launcher
from .._kernels.scheduler import Copy, Program, Step
from ..arrays import Array, Shape
from ..ops.base import Call, Input, Output, Temporary
from ..targets import Rules
from ..tensor import QTensor, TensorType
from .arena import Arena
from .values import Node, Value, at_node, constant_data, naming_node, nodes_needed_for, operands_of

Location = tuple[int, int] | memoryview  # (buffer, offset), or a constant


class Plan(NamedTuple):
    """A program whose buffers are the inputs, the outputs, and the workspace."""

    program: Program
    input_types: list[TensorType]
    output_types: list[TensorType]
    workspace_nbytes: int
    refusals: list[str]  # by step

    def launcher(self, states: int = 0, snapshots: dict[int, Any] | None = None) -> Launcher:
        """The last `states` inputs and outputs are buffers that the caller keeps."""
        inputs, outputs = (t[: len(t) - states] for t in (self.input_types, self.output_types))
        return Launcher(self.program, inputs, outputs, self.refusals, QTensor, snapshots or {})


class Planner:
    """Holds what does not depend on shapes, such as packed weights, and plans for any shapes."""

    def __init__(
        self, nodes: Sequence[Node], inputs: Sequence[Value], outputs: Sequence[Value], rules: Rules
    ) -> None:
        self._inputs, self._outputs = list(inputs), list(outputs)
        self._nodes = nodes_needed_for(nodes, outputs)
        self._last_use = {
            value: node for node in self._nodes for value in (*node.outputs, *node.inputs)
        }
        self._lowerings = []
        for node in self._nodes:
            with naming_node(node.name):
                types = [value.type for value in node.outputs]
                self._lowerings.append(node.operator.create(operands_of(node.inputs), types, rules))

    def plan(self, shapes: Sequence[Shape]) -> Plan:
        types = {
            value: value.type if shape == value.shape else value.type.with_shape(shape)
            for value, shape in zip(self._inputs, shapes, strict=True)
        }
        layout = _Layout(self._inputs, self._outputs)
        for node, lower in zip(self._nodes, self._lowerings, strict=True):
            inputs = [types.get(value, value.type) for value in node.inputs]
            outputs: Sequence[TensorType] = [value.type for value in node.outputs]
            with naming_node(node.name):
                if inputs != [value.type for value in node.inputs]:
                    outputs = node.operator.infer(inputs)
                calls = lower(inputs, outputs)
            types.update(zip(node.outputs, outputs, strict=True))
            layout.add_node(node, outputs, calls)
            for value in (*node.inputs, *node.outputs):
                if self._last_use[value] is node:
                    layout.release(value)
        return layout.finish(
            [types[value] for value in self._inputs],
            [types.get(value, value.type) for value in self._outputs],
        )


class _Layout:
    """Outputs are written straight to the caller's buffers, and other values to the workspace."""

    def __init__(self, inputs: Sequence[Value], outputs: Sequence[Value]) -> None:
        self._input_count, self._outputs = len(inputs), outputs
        self._workspace = len(inputs) + len(outputs)
        self._arena = Arena()
        self._blocks: dict[Value | Temporary, tuple[int, int]] = {}
        self._locations: dict[Value | Temporary, Location] = {}
        for buffer, value in enumerate((*inputs, *outputs)):
            if constant_data(value) is None:
                self._locations.setdefault(value, (buffer, 0))
        self._steps: list[tuple[Step, list[Location]]] = []
        self._refusals: list[str] = []

    def add_node(self, node: Node, outputs: Sequence[TensorType], calls: Sequence[Call]) -> None:
        temporaries = [p for call in calls for p in call.operands if isinstance(p, Temporary)]
        for value, type in zip(node.outputs, outputs, strict=True):
            self._allocate(value, type.buffer_nbytes)
        for temporary in temporaries:
            self._allocate(temporary, temporary.nbytes)
        for call in calls:
            sources = [
                node.inputs[place.index] if isinstance(place, Input)
                else node.outputs[place.index] if isinstance(place, Output)
                else place
                for place in call.operands
            ]  # fmt: skip
            self._steps.append((call.step, [self._locate(source) for source in sources]))
            self._refusals.append(at_node(call.refusal, node.name))
        for temporary in temporaries:
            self.release(temporary)

    def release(self, holder: Value | Temporary) -> None:
        if holder in self._blocks:
            self._arena.free(self._blocks.pop(holder))
            del self._locations[holder]

    def finish(self, input_types: list[TensorType], output_types: list[TensorType]) -> Plan:
        for index, (value, type) in enumerate(zip(self._outputs, output_types, strict=True)):
            source, buffer = self._locate(value), (self._input_count + index, 0)
            if source != buffer:  # an input, a constant, or a value that is returned twice
                self._steps.append((Copy(type.buffer_nbytes), [source, buffer]))
        program = Program(self._steps, self._input_count, len(self._outputs) + 1)
        return Plan(program, input_types, output_types, self._arena.nbytes, self._refusals)

    def _allocate(self, holder: Value | Temporary, nbytes: int) -> None:
        if holder not in self._locations:
            self._blocks[holder] = self._arena.allocate(nbytes)
            self._locations[holder] = (self._workspace, self._blocks[holder][0])

    def _locate(self, source: Value | Temporary | Array) -> Location:
        if isinstance(source, np.ndarray):
            return source.reshape(-1).view(np.uint8).data
        data = constant_data(source) if isinstance(source, Value) else None
        return self._locations[source] if data is None else self._locate(data)
