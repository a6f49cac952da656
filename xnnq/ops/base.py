"""What an operator is, and what it lowers to."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from .._kernels.scheduler import Step
from ..arrays import Array
from ..errors import UnsupportedError
from ..targets import Rules
from ..tensor import DType, TensorType

Types = Sequence[TensorType]


class Operand(NamedTuple):
    type: TensorType
    data: Array | None  # a constant's elements


@dataclass(frozen=True)
class Input:
    index: int


@dataclass(frozen=True)
class Output:
    index: int = 0


@dataclass(frozen=True, eq=False)
class Temporary:
    """Workspace that lives as long as its node runs."""

    nbytes: int


Place = Input | Output | Temporary | Array


class Call(NamedTuple):
    step: Step
    operands: Sequence[Place]
    refusal: str = ""  # the error, should the step refuse its data


# From the types of a node's inputs and outputs, with every length known, to its steps.
Lowering = Callable[[Types, Types], list[Call]]


class Operator(ABC):
    """An immutable, hashable definition. Each stage is repeated only when its inputs change."""

    # The inputs that `create` prepares if they are constant. An eager call treats them as such.
    prepared_inputs: ClassVar[tuple[int, ...]] = ()

    @property
    @abstractmethod
    def name(self) -> str:
        """The name of the public function."""

    @property
    def held_nbytes(self) -> int:
        """Roughly the memory of weights in the definition itself, and of their packed form."""
        return 0

    @abstractmethod
    def validate(self, inputs: Sequence[Operand]) -> None:
        """Check all that depends on neither the shapes nor the target."""

    @abstractmethod
    def infer(self, inputs: Types) -> Types:
        """Check the shapes, in which a length may be None, and give the outputs' types."""

    @abstractmethod
    def create(self, inputs: Sequence[Operand], outputs: Types, rules: Rules) -> Lowering:
        """Do the work that no shape changes: derive multipliers, and pack weights."""

    def describe(self, inputs: Sequence[str]) -> list[str]:
        """The arguments to print, given the inputs' names."""
        return list(inputs)

    def role(self, index: int) -> str:
        """What an input is to the quantizer: "activation", "weights" or "bias"."""
        return "activation"

    def quantized(self, scale: float, zero_point: int) -> "Operator":
        """This operator on quantized inputs, with the given output parameters."""
        raise UnsupportedError(f"{self.name} has no quantized form")


def require_dtype(op: str, name: str, type: TensorType, *supported: DType) -> None:
    if type.dtype not in supported:
        raise UnsupportedError(
            f"{op}: {name} is {type.dtype}, and must be {' or '.join(supported)}"
        )


def require_unpacked(op: str, type: TensorType) -> None:
    if type.is_packed:
        raise UnsupportedError(f"{op}: the dtype is {type.dtype}, and must not be 4-bit or dynamic")
