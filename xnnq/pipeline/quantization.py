"""Turns a float graph into a quantized one. Each operator says what its inputs are."""

from collections.abc import Iterable

import numpy as np

from ..arrays import Array, require_choice
from ..errors import InvalidParameterError, UnsupportedError
from ..functional import dequantize, quantize
from ..graph import Graph, Node, Value
from ..graph.names import UniqueNames
from ..graph.values import constant_data, naming_node
from ..ops.bias import bias_codes
from ..tensor import DType, QTensor, Tensor, TensorType, as_dtype
from ..tensor.choosing import choose_parameters, data_range
from ..tensor.methods import METHODS
from ..tensor.types import same_quantization
from .batches import live_nodes, require_graph
from .calibration import Calibration, Range, fingerprint, require_float, union

_OP = "quantize_graph"
# Half of int32, which leaves the other half to the sum of products.
_LARGEST_BIAS_CODE = 2**30
# As a share of the graph's widest range. An add can still rescale to it.
_RANGE_OF_ZEROS = 2**-16


def quantize_graph(
    graph: Graph,
    calibration: Calibration,
    *,
    activations: DType | str = "qint8",
    weights: DType | str = "qcint8",
    method: str = "minmax",
    skip: Iterable[str] = (),
) -> Graph:
    """Return a quantized copy of a float graph, whose values keep their names.

    The layers named in `skip` stay in float. Inputs and outputs are quantized unless their layers
    are skipped.
    """
    require_graph(_OP, "graph", graph)
    require_float(_OP, graph)
    require_choice(_OP, "method", method, METHODS)
    if method != "minmax":
        raise UnsupportedError(f"{_OP}: method is {method!r}, and a graph takes only 'minmax'")
    if not isinstance(calibration, Calibration) or calibration._fingerprint != fingerprint(graph):
        raise InvalidParameterError(
            f"{_OP}: calibration is {calibration!r}, and must come from calibrate on this graph"
        )
    skipped = list(skip) if isinstance(skip, Iterable) and not isinstance(skip, str) else [skip]
    layers = [node.name for node in graph.nodes]
    for name in skipped:
        require_choice(_OP, "a name in skip", name, layers)
    return _Quantizer(
        graph,
        calibration.ranges,
        _supported("activations", activations, DType.qint8, DType.quint8),
        _supported("weights", weights, DType.qcint8, DType.qint8),
        set(skipped),
    ).build()


def _supported(name: str, given: object, *choices: DType) -> DType:
    dtype = as_dtype(_OP, given)
    if dtype not in choices:
        raise UnsupportedError(f"{_OP}: {name} is {dtype}, and must be {' or '.join(choices)}")
    return dtype


class _Quantizer:
    def __init__(
        self,
        source: Graph,
        ranges: dict[str, Range],
        activations: DType,
        weights: DType,
        skipped: set[str],
    ) -> None:
        self._source, self._ranges, self._skipped = source, ranges, skipped
        self._activations, self._weights = activations, weights
        self._graph = Graph(source.target)
        self._nodes = live_nodes(source)
        skipped.update(node.name for node in self._nodes if node.outputs[0].dtype == DType.int32)
        # A constant may be quantized once for each layer that uses it.
        self._names = UniqueNames(
            name for name, value in source._values.items() if constant_data(value) is None
        )
        self._versions: dict[Value, list[Value]] = {}  # each source value, in the types needed
        self._share_ranges()
        self._stateful = set(source._states)
        for node in self._nodes:
            if not self._stateful.isdisjoint(node.inputs):
                self._stateful.update(node.outputs)

    def build(self) -> Graph:
        graph = self._graph
        wanted = {v for node in self._nodes if node.name not in self._skipped for v in node.inputs}
        for name, value in self._source.inputs.items():
            type = self._activation_type(value) if value in wanted else value.type
            self._versions[value] = [
                graph.input(
                    name, type.shape, type.dtype, scale=type.scale, zero_point=type.zero_point
                )
            ]
        for value in self._source._states:
            type = self._activation_type(value) if value in wanted else value.type
            self._versions[value] = [graph.state(value.name, _stored_as(value, type))]
        for node in self._nodes:
            if node.name in self._skipped:
                inputs = [self._version(value, value.type) for value in node.inputs]
                outputs = graph._add_node(node.operator, inputs, node.name)
            else:
                outputs = self._add_quantized(node)
            self._versions.update((v, [new]) for v, new in zip(node.outputs, outputs, strict=True))
        for state, update in self._source._updates.items():
            new_state = self._versions[state][0]
            graph.update(new_state, self._version(update, new_state.type))
        for name, value in self._source.outputs.items():
            graph.output(name, (self._versions.get(value) or [self._version(value, value.type)])[0])
        return graph

    def _share_ranges(self) -> None:
        """Between each state and its update, and so along chains of states."""
        ranges, is_settled = self._ranges, False
        while not is_settled:
            is_settled = True
            for state, update in self._source._updates.items():
                both = ranges[state.name], self._range(update)
                if both[0] != both[1]:
                    ranges[state.name] = ranges[update.name] = union(*both)
                    is_settled = False

    def _range(self, value: Value) -> Range:
        if value.name not in self._ranges:
            low, high = data_range(_OP, repr(value.name), _constant(value))
            self._ranges[value.name] = float(low), float(high)
        return self._ranges[value.name]

    def _add_quantized(self, node: Node) -> tuple[Value, ...]:
        with naming_node(node.name):
            y = self._activation_type(node.outputs[0])
            operator = node.operator.quantized(float(y.scale), y.zero_point)
            roles = [operator.role(index) for index in range(len(node.inputs))]
            by_role = dict(zip(roles, node.inputs, strict=True))
            inputs: list[Value] = []
            for role, value in zip(roles, node.inputs, strict=True):
                if role == "bias":
                    codes = bias_codes(_OP, _constant(value), inputs[0].type, inputs[1].type)
                    inputs.append(self._graph.constant(codes, name=self._names.take(value.name)))
                elif role == "weights" and constant_data(value) is not None:
                    type = self._weights_type(value, by_role.get("bias"), inputs[0].type, y)
                    inputs.append(self._version(value, type))
                else:
                    inputs.append(self._quantized_activation(value))
        return self._graph._add_node(operator, inputs, node.name)

    def _quantized_activation(self, value: Value) -> Value:
        """A slice, for one, keeps its input's parameters, and is not requantized to its own."""
        for version in self._versions.get(value, []):
            if version.dtype == self._activations:
                return version
        return self._version(value, self._activation_type(value))

    def _activation_type(self, value: Value) -> TensorType:
        if value.dtype != DType.fp32:
            raise UnsupportedError(f"{_OP}: {value.name!r} is {value.dtype}, and must be fp32")
        low, high = self._range(value)
        if low == high:
            widest = max(max(-low, high) for low, high in self._ranges.values()) or 1.0
            # Later runs wake what depends on a state. Otherwise the usual scale of 1 would only
            # make the next layer's bias coarse.
            is_asleep = value in self._stateful
            low, high = (-widest, widest) if is_asleep else (0.0, widest * _RANGE_OF_ZEROS)
        parameters = choose_parameters(_OP, self._activations, low, high)
        return TensorType(self._activations, value.shape, *parameters)

    def _weights_type(
        self, weights: Value, bias: Value | None, x: TensorType, y: TensorType
    ) -> TensorType:
        axis = 0 if self._weights == DType.qcint8 else None
        low, high = data_range(_OP, repr(weights.name), _constant(weights), axis)
        scales, _ = choose_parameters(_OP, self._weights, low, high, symmetric=True)
        # Weights of zero fit any scale, so they get one that keeps the bias finer than the output.
        scales = np.where(low == high, float(y.scale) / float(x.scale) / 256, scales)
        if bias is not None:
            low, high = data_range(_OP, repr(bias.name), _constant(bias), axis)
            largest = np.maximum(-low, high).astype(np.float64)
            scales = np.maximum(scales, largest / float(x.scale) / _LARGEST_BIAS_CODE)
        scales = np.maximum(scales, np.finfo(np.float32).tiny)
        return TensorType(self._weights, weights.shape, scales, axis=axis, _op=_OP)

    def _version(self, value: Value, type: TensorType) -> Value:
        """The counterpart of `value` with this type, converted on first use."""
        versions = self._versions.setdefault(value, [])
        for version in versions:
            if same_quantization(version.type, type):
                return version
        if constant_data(value) is not None:
            name = self._names.take(value.name)
            versions.append(self._graph.constant(_stored_as(value, type), name=name))
        elif type.is_quantized:
            name = self._names.take(f"{value.name}_quantized")
            versions.append(
                quantize(
                    versions[0], type.dtype, scale=type.scale, zero_point=type.zero_point, name=name
                )
            )
        else:
            name = self._names.take(f"{value.name}_dequantized")
            versions.append(dequantize(versions[0], name=name))
        return versions[-1]


def _constant(value: Value) -> Array:
    data = constant_data(value)
    if data is None:
        raise UnsupportedError(
            f"{_OP}: {value.name!r} is computed at run time, and must be a constant; skip its layer"
        )
    return data


def _stored_as(value: Value, type: TensorType) -> Tensor:
    """A constant, or a state's initial content."""
    reals = np.asarray(value._data)
    if not type.is_quantized:
        return reals
    codes: QTensor = quantize(
        reals, type.dtype, scale=type.scale, zero_point=type.zero_point, axis=type.axis
    )
    return codes
