"""Taking part of a tensor: NumPy's indexing, and XNNPACK's slice."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from .._kernels.copies import Move
from ..errors import InvalidParameterError
from ..targets import Rules
from ..tensor.indexing import Index, indexed_type, plan_index
from ..tensor.types import Lengths
from .base import Call, Input, Lowering, Operand, Operator, Output, Types, require_unpacked


class Span(NamedTuple):
    offset: int
    size: int
    length: int

    def around(self, inner: "Span") -> "Span":
        return Span(
            self.offset * inner.length + inner.offset,
            self.size * inner.size,
            self.length * inner.length,
        )


class _Selection(Operator):
    def validate(self, inputs: Sequence[Operand]) -> None:
        require_unpacked(self.name, inputs[0].type)

    def quantized(self, scale: float, zero_point: int) -> Operator:
        return self  # the codes keep their parameters


@dataclass(frozen=True)
class Indexed(_Selection):
    index: Index

    name = "index"

    def describe(self, inputs: Sequence[str]) -> list[str]:
        entries = (
            ":".join("" if part is None else str(part) for part in entry).removesuffix(":1")
            if isinstance(entry, tuple)
            else str(entry)
            for entry in self.index
        )
        return [*inputs, f"[{', '.join(entries)}]"]

    def infer(self, inputs: Types) -> Types:
        return [indexed_type(inputs[0], self.index)]

    def create(self, inputs: Sequence[Operand], outputs: Types, rules: Rules) -> Lowering:
        itemsize = inputs[0].type.storage.itemsize
        return lambda inputs, _: _calls(plan_index(inputs[0].shape, itemsize, self.index))


@dataclass(frozen=True)
class Slice(_Selection):
    offsets: tuple[int, ...]
    sizes: tuple[int, ...]

    name = "slice"

    def describe(self, inputs: Sequence[str]) -> list[str]:
        return [*inputs, f"offsets={self.offsets}", f"sizes={self.sizes}"]

    def infer(self, inputs: Types) -> Types:
        spans = self._spans(inputs[0].shape)
        type = indexed_type(inputs[0], _as_index(spans))
        # A size that is given is known even where its axis is not.
        sizes = zip(self.sizes, type.shape, strict=True)
        return [type.with_shape([size if size > 0 else length for size, length in sizes])]

    def create(self, inputs: Sequence[Operand], outputs: Types, rules: Rules) -> Lowering:
        def lower(inputs: Types, outputs: Types) -> list[Call]:
            spans = normalize([span for span in self._spans(inputs[0].shape) if span])
            shape = [span.length for span in spans]
            return _calls(plan_index(shape, inputs[0].storage.itemsize, _as_index(spans)))

        return lower

    def _spans(self, shape: Lengths) -> list[Span | None]:
        if not len(self.offsets) == len(self.sizes) == len(shape) >= 1:
            raise InvalidParameterError(
                f"slice: offsets are {self.offsets} and sizes are {self.sizes} for the shape "
                f"{shape}, and there must be one of each for every axis, and at least 1 axis"
            )
        return list(map(_span, range(len(shape)), self.offsets, self.sizes, shape))


def normalize(spans: Sequence[Span]) -> list[Span]:
    """XNNPACK's way to the fewest axes that copy the same bytes."""
    spans = list(spans)
    for axis in reversed(range(len(spans) - 1)):
        if spans[axis].size == 1:
            spans[axis : axis + 2] = [spans[axis].around(spans[axis + 1])]
    for axis in reversed(range(len(spans) - 1)):
        if spans[axis + 1].size == spans[axis + 1].length:
            spans[axis : axis + 2] = [spans[axis].around(spans[axis + 1])]
    return spans


def _span(axis: int, offset: int, size: int, length: int | None) -> Span | None:
    def refuse(rule: str) -> InvalidParameterError:
        return InvalidParameterError(
            f"slice: axis {axis} has length {length}, offset {offset} and size {size}, and {rule}"
        )

    if size < -1:
        raise refuse("a size must be at least -1")
    if size == 0 and offset != 0:
        raise refuse("size 0 is the whole axis, so it needs offset 0; size -1 runs to the end")
    if length is None:
        return None
    if not -length <= offset < length:
        raise refuse("the offset must be inside the axis")
    start = offset % length
    if start + size > length:
        raise refuse(f"the size must be at most {length - start}")
    return Span(start, size if size > 0 else length - start, length)


def _as_index(spans: Sequence[Span | None]) -> Index:
    return tuple((s.offset, s.offset + s.size, 1) if s else (None, None, 1) for s in spans)


def _calls(moves: Sequence[Move]) -> list[Call]:
    return [Call(move.step, [Input(0), Output()]) for move in moves]
