"""The parameters of an integer LSTM, copied and checked once."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from ..arrays import Array, as_floats, as_integers, frozen
from ..errors import InvalidParameterError
from ..tensor import DType, QTensor
from ..tensor.checks import checked_single_scale, checked_zero_point


@dataclass(frozen=True, eq=False, repr=False)
class LSTMGate:
    """One gate: qint8 weights [units, input] and [units, output], and a bias of int32 codes.

    `peephole` and `layer_norm` are qint16 [units]. `scale` is that of the gate's sum, which only
    layer norm frees from being 2**-12. The bias has the scale of the input's product, or with layer
    norm that of `layer_norm` / 1024.
    """

    input_weights: QTensor
    recurrent_weights: QTensor
    bias: Any
    _: KW_ONLY
    scale: float = 2**-12
    peephole: QTensor | None = None
    layer_norm: QTensor | None = None

    def __post_init__(self) -> None:
        op = "LSTMGate"
        units = _keep_weights(op, self, "input_weights", DType.qint8, (None, None))[0]
        _keep_weights(op, self, "recurrent_weights", DType.qint8, (units, None))
        for name in ("peephole", "layer_norm"):
            if getattr(self, name) is not None:
                _keep_weights(op, self, name, DType.qint16, (units,))
        _replace(self, bias=_bias(op, "bias", self.bias, units))
        _replace(self, scale=checked_single_scale(op, self.scale))

    def __repr__(self) -> str:
        extras = [name for name in ("peephole", "layer_norm") if getattr(self, name) is not None]
        return f"<LSTMGate of {', '.join([f'{len(self.bias)} units', *extras])}>"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LSTMWeights:
    """A layer's gates and options. Without an `input` gate, it is one minus the forget gate (CIFG).

    `hidden_scale` and `hidden_zero_point` describe output gate * tanh(cell), which is the output
    unless `projection`, qint8 [output, units], follows. A clip is a real value, and 0 means none.
    """

    forget: LSTMGate
    cell: LSTMGate
    output: LSTMGate
    input: LSTMGate | None = None
    hidden_scale: float
    hidden_zero_point: int = 0
    projection: QTensor | None = None
    projection_bias: Any = None
    cell_clip: float = 0.0
    projection_clip: float = 0.0

    def __post_init__(self) -> None:
        op = "LSTMWeights"
        self._check_gates(op)
        _replace(
            self,
            hidden_scale=checked_single_scale(f"{op}: hidden_scale", self.hidden_scale),
            hidden_zero_point=checked_zero_point(
                f"{op}: hidden_zero_point", DType.qint8, self.hidden_zero_point
            ),
            cell_clip=_clip(op, "cell_clip", self.cell_clip),
            projection_clip=_clip(op, "projection_clip", self.projection_clip),
        )
        size = self.output_size
        if self.projection is not None:
            _keep_weights(op, self, "projection", DType.qint8, (size, self.units))
            _replace(self, projection_bias=_bias(op, "projection_bias", self.projection_bias, size))
        elif self.projection_bias is not None:
            raise InvalidParameterError(f"{op}: projection_bias is given, and needs a projection")
        elif size != self.units:
            raise InvalidParameterError(
                f"{op}: the recurrent weights take an output of size {size}, which without a "
                f"projection must be the number of units, {self.units}"
            )

    @property
    def gates(self) -> dict[str, LSTMGate]:
        """Those that exist, in the kernel's order."""
        gates = {name: getattr(self, name) for name in ("cell", "forget", "input", "output")}
        return {name: gate for name, gate in gates.items() if gate is not None or name != "input"}

    @property
    def units(self) -> int:
        return self.forget.input_weights.shape[0]

    @property
    def input_size(self) -> int:
        return self.forget.input_weights.shape[1]

    @property
    def output_size(self) -> int:
        return self.forget.recurrent_weights.shape[1]

    def __repr__(self) -> str:
        return (
            f"<LSTMWeights of {self.input_size} inputs, {self.units} units, "
            f"{self.output_size} outputs, gates {', '.join(self.gates)}>"
        )

    def _check_gates(self, op: str) -> None:
        for name, gate in self.gates.items():
            if not isinstance(gate, LSTMGate):
                raise InvalidParameterError(
                    f"{op}: {name} is a {type(gate).__name__}, and must be an LSTMGate"
                )
        for name, gate in self.gates.items():
            for field in ("input_weights", "recurrent_weights"):
                shape, expected = getattr(gate, field).shape, getattr(self.forget, field).shape
                if shape != expected:
                    raise InvalidParameterError(
                        f"{op}: the {name} gate's {field} have shape {shape}, and must have the "
                        f"forget gate's, {expected}"
                    )
        if self.cell.peephole is not None:
            raise InvalidParameterError(f"{op}: the cell gate has a peephole, and must have none")
        for field, exempt in (("peephole", "cell"), ("layer_norm", None)):
            gates = {name: gate for name, gate in self.gates.items() if name != exempt}
            having = [name for name, gate in gates.items() if getattr(gate, field) is not None]
            if 0 < len(having) < len(gates):
                raise InvalidParameterError(
                    f"{op}: {field} is given for {', '.join(having)}, and must be given for all of "
                    f"{', '.join(gates)} or for none"
                )


def _replace(owner: object, **fields: object) -> None:
    for name, value in fields.items():
        object.__setattr__(owner, name, value)


def _keep_weights(
    op: str, owner: object, name: str, dtype: DType, shape: tuple[int | None, ...]
) -> tuple[int, ...]:
    """Check a field, replace it with a copy, and return its shape."""
    weights = getattr(owner, name)
    if not isinstance(weights, QTensor) or weights.dtype != dtype or weights.zero_point != 0:
        given = weights.type if isinstance(weights, QTensor) else f"a {type(weights).__name__}"
        raise InvalidParameterError(
            f"{op}: {name} is {given}, and must be a {dtype} QTensor with zero point 0; "
            f"quantize with symmetric=True"
        )
    fits = len(weights.shape) == len(shape) and all(
        length >= 1 and wanted in (None, length)
        for length, wanted in zip(weights.shape, shape, strict=False)
    )
    if not fits:
        wanted = ", ".join("at least 1" if length is None else str(length) for length in shape)
        raise InvalidParameterError(
            f"{op}: {name} has shape {weights.shape}, and must be [{wanted}]"
        )
    _replace(owner, **{name: QTensor(frozen(weights.codes), weights.scale)})
    return weights.shape


def _bias(op: str, name: str, bias: object, length: int) -> Array:
    if bias is None:
        bias = np.zeros(length, np.int32)
    if isinstance(bias, QTensor):
        if bias.dtype != DType.qint32:
            raise InvalidParameterError(f"{op}: {name} is {bias.dtype}, and must be int32 codes")
        bias = bias.codes
    codes = as_integers(op, name, bias, np.int32)
    if codes.shape != (length,):
        raise InvalidParameterError(f"{op}: {name} has shape {codes.shape}, and must be [{length}]")
    return frozen(codes)


def _clip(op: str, name: str, clip: object) -> float:
    value = as_floats(op, name, clip)
    if value.ndim or not value >= 0:
        raise InvalidParameterError(f"{op}: {name} is {clip!r}, and must be a number of at least 0")
    return float(value)
