"""From nodes to a program: infer the shapes, check the costs, and lower to steps."""

from collections.abc import Iterator, Sequence
from math import inf
from typing import NamedTuple

import numpy as np

from .._kernels.engine.float_control import with_standard_floats
from .._support.arrays import Array, Shape
from .._support.errors import UnsupportedError, XnnqError
from ..arithmetic import Arithmetic
from ..graph.control import ControlFlow, WhileLoop
from ..graph.graph import ends_of, live_nodes
from ..graph.shapes import known_while_planning, shape_sources
from ..graph.values import Node, Value, at_node, constant_data, layer_of, naming_node, operands_of
from ..ops.base import Call, Lowering, Operator, Types
from ..ops.reals import create
from ..targets import Choice, Layer, Rules
from ..tensor import TensorType
from . import rows
from .control import calls_for, elements_inside
from .layout import Layout, Lifetimes
from .limits import check_costs, require_room
from .plan import Plan, SizedNode
from .precomputing import MOST_NBYTES, Precomputer


class _Sizing(NamedTuple):
    """A plan before anything is allocated for it."""

    types: dict[Value, TensorType]
    known: dict[Value, Array]
    nodes: list[SizedNode]
    busy: dict[Node, SizedNode]  # those that need steps
    lowerings: dict[Node, Lowering]
    inner: dict[Node, list["_Sizing"]]  # for each graph of control flow

    def all_busy(self) -> Iterator[SizedNode]:
        yield from self.busy.values()
        for node, sizings in self.inner.items():
            for sizing in sizings if node in self.busy else ():
                yield from sizing.all_busy()


class Planner:
    """Holds what does not depend on shapes, such as packed weights, and plans for any shapes."""

    @with_standard_floats
    def __init__(
        self,
        nodes: Sequence[Node],
        inputs: Sequence[Value],
        outputs: Sequence[Value],
        rules: Rules,
        states: int = 0,
    ) -> None:
        """The last `states` inputs are states, and as many of the last outputs their updates."""
        self._nodes, self._inputs, self._outputs = list(nodes), list(inputs), list(outputs)
        self._lifetimes = Lifetimes(nodes, inputs, outputs, states)
        self._lowerings: dict[Node, Lowering] = {}
        self.choices: dict[Node, Choice] = {}
        self._inner: dict[Node, list[Planner]] = {}
        self.has_loop = False
        for node in nodes:
            with naming_node(node.name):
                if isinstance(node.operator, ControlFlow):
                    self._add_control_flow(node, node.operator, rules)
                else:
                    self.choices[node], self._lowerings[node] = _lowering(node, rules)
        values = [*inputs, *outputs, *(v for node in nodes for v in (*node.inputs, *node.outputs))]
        self._types = {value: value.type for value in values}
        self._fixed = {node for node in nodes if _has_fixed_shapes(node)}
        self._known, given = known_while_planning(nodes)
        # The positions of the inputs whose elements decide a shape, and so belong to a plan.
        self.shape_inputs = [index for index, value in enumerate(inputs) if value in given]
        self._precomputer = Precomputer()

    @with_standard_floats
    def plan(
        self, shapes: Sequence[Shape], elements: Sequence[Shape] = (), limit: float = inf
    ) -> Plan:
        """`elements` are those of the `shape_inputs`. `limit` is the workspace's, in bytes."""
        sizing = self._sizing(shapes, elements)
        if limit != inf:
            check_costs(list(sizing.all_busy()), set(self._outputs), *self._ends(sizing), limit)
        plan = self._lowered(sizing)
        require_room("a workspace", plan.workspace_nbytes, limit)
        return plan

    @with_standard_floats
    def plan_block(self, plan: Plan, elements: Sequence[Shape], limit: float) -> Plan | None:
        """For `rows.BLOCK_CASES` cases of this plan at once, if that is faster and as exact."""
        if self._inner or self._lifetimes.states:
            return None
        sizing = self._sizing([type.shape for type in plan.input_types], elements)
        varying = set(self._inputs) - set(sizing.known)
        for node in self._nodes:
            is_view = node.outputs[0] in self._lifetimes.viewed
            if node in sizing.busy or (is_view and node.inputs[0] in varying):
                varying.update(node.outputs)
        dense = {node for node in sizing.busy if self._takes_rows(node, varying)}
        if not varying.issuperset(self._outputs) or not rows.is_worth_blocks(plan, dense, limit):
            return None
        lowerings = {
            node: rows.as_rows(sizing.lowerings[node], sized)
            if node in dense
            else rows.repeated(sizing.lowerings[node], sized, varying)
            for node, sized in sizing.busy.items()
        }
        types = sizing.types | {value: rows.block_type(sizing.types[value]) for value in varying}
        nodes: list[SizedNode] = [
            (node, own, [types[y] for y in node.outputs]) for node, own, _ in sizing.nodes
        ]
        return self._lowered(sizing._replace(types=types, nodes=nodes, lowerings=lowerings))

    def _takes_rows(self, node: Node, varying: set[Value]) -> bool:
        choice = self.choices[node]
        return (
            node.operator.takes_cases_as_rows(choice.arithmetic)
            and not choice.depends_on_shapes  # which would see the block's
            and node.inputs[0] in varying
            and varying.isdisjoint(node.inputs[1:])
        )

    def _add_control_flow(self, node: Node, operator: ControlFlow, rules: Rules) -> None:
        self._inner[node] = [Planner(live_nodes(g), *ends_of(g), rules) for g in operator.graphs]
        self.has_loop |= isinstance(operator, WhileLoop)
        for planner in self._inner[node]:
            self.choices |= planner.choices
            self.has_loop |= planner.has_loop

    def _sizing(self, shapes: Sequence[Shape], elements: Sequence[Shape]) -> _Sizing:
        types = self._types.copy()
        for value, shape in zip(self._inputs, shapes, strict=True):
            if shape != value.shape:  # with a copy, each call would compare all of its scales
                types[value] = value.type.with_shape(shape)
        known = {
            self._inputs[k]: np.array(own, self._inputs[k].type.storage).reshape(shapes[k])
            for k, own in zip(self.shape_inputs, elements, strict=True)
        }
        return self._inferred(types, known)

    def _ends(self, sizing: _Sizing) -> tuple[list[TensorType], list[TensorType]]:
        types = sizing.types
        return [types[value] for value in self._inputs], [types[value] for value in self._outputs]

    def _lowered(self, sizing: _Sizing) -> Plan:
        types, known, nodes, busy, lowerings, inner = sizing
        layout = Layout(self._lifetimes, types, known)
        add = layout.placer.add
        try:
            for sized in nodes:
                node, inputs, outputs = sized
                if node not in busy:
                    add(sized, ())
                elif node in inner:
                    plans = list(map(Planner._lowered, self._inner[node], inner[node]))
                    add(sized, calls_for(node.operator, plans, inputs))
                else:
                    add(sized, lowerings[node](inputs, outputs))
        except XnnqError as error:
            error.args = (at_node(error, node.name),)
            raise
        return layout.finish(*self._ends(sizing))

    def _inferred(self, types: dict[Value, TensorType], known: dict[Value, Array]) -> _Sizing:
        """`types` and `known` gain the outputs of the nodes."""
        lowerings = self._lowerings.copy()  # a node that is lowered with its shape gets its own
        inner: dict[Node, list[_Sizing]] = {}
        nodes: list[SizedNode] = []
        busy: dict[Node, SizedNode] = {}
        viewed = self._lifetimes.viewed
        try:
            for node in self._nodes:
                operator, inputs = node.operator, [types[value] for value in node.inputs]
                if operator.shape_input is not None:
                    operator = _with_its_shape(node, known)
                outputs = [types[value] for value in node.outputs]
                if node in self._inner:
                    inner[node], outputs = self._inside(node, inputs, known)
                    types.update(zip(node.outputs, outputs, strict=True))
                elif node not in self._fixed:
                    for index, shape in enumerate(operator.output_shapes(inputs)):
                        outputs[index] = outputs[index].with_shape(shape)
                        types[node.outputs[index]] = outputs[index]
                nodes.append(sized := (node, inputs, outputs))
                if operator.is_lowered_with_shape and operator is not node.operator:
                    arithmetic = self.choices[node].arithmetic
                    lowerings[node] = create(
                        operator, operands_of(node.inputs), outputs, arithmetic
                    )
                if node in self._known and self._precomputer.compute(sized, lowerings[node], known):
                    continue
                # An empty value may have other axes of any length, which no kernel should walk.
                for type in outputs:
                    if type.buffer_nbytes and node.outputs[0] not in viewed:
                        busy[node] = sized
        except XnnqError as error:
            error.args = (at_node(error, node.name),)
            raise
        return _Sizing(types, known, nodes, busy, lowerings, inner)

    def _inside(
        self, node: Node, inputs: Types, known: dict[Value, Array]
    ) -> tuple[list[_Sizing], list[TensorType]]:
        """Of control flow: the sizings of its graphs, and the types of its outputs."""
        operator, sizings, results = node.operator, [], []
        assert isinstance(operator, ControlFlow)
        first = operator.first_argument
        for planner in self._inner[node]:
            elements = elements_inside(node, [first + k for k in planner.shape_inputs], known)
            sizings.append(planner._sizing([type.shape for type in inputs[first:]], elements))
            results.append(planner._ends(sizings[-1])[1])
        return sizings, list(operator.results(inputs, *results))


def _lowering(node: Node, rules: Rules) -> tuple[Choice, Lowering]:
    layer, operands = layer_of(node), operands_of(node.inputs)
    operator, types = node.operator, layer.outputs
    choice = rules.choose(layer)
    first = create(operator, operands, types, choice.reproduced())
    if not choice.depends_on_shapes:
        return choice, first
    by_arithmetic: dict[Arithmetic, Lowering] = {choice.arithmetic: first}

    def lower(inputs: Types, outputs: Types) -> list[Call]:
        known = [x._replace(type=type) for x, type in zip(layer.inputs, inputs, strict=True)]
        arithmetic = rules.choose(Layer(operator, known, outputs)).reproduced()
        if arithmetic not in by_arithmetic:
            by_arithmetic[arithmetic] = create(operator, operands, types, arithmetic)
        return by_arithmetic[arithmetic](inputs, outputs)

    return choice, lower


def _has_fixed_shapes(node: Node) -> bool:
    has_all_lengths = all(None not in value.shape for value in (*node.inputs, *node.outputs))
    return has_all_lengths and not shape_sources(node)


def _with_its_shape(node: Node, known: dict[Value, Array]) -> Operator:
    lengths: list[int] = []
    for source in (sources := shape_sources(node)):
        if (elements := known.get(source, constant_data(source))) is None:
            raise UnsupportedError(
                f"{node.op}: the output's shape is {source.name!r}, and must be computed from "
                f"values of at most {MOST_NBYTES} bytes"
            )
        lengths += elements.ravel().tolist()
    return node.operator.with_shape(tuple(lengths)) if sources else node.operator
