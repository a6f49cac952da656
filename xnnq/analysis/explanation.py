"""Explanation: which rules a device follows, or where it leaves them all."""

from dataclasses import dataclass, field

import numpy as np

from ..arrays import Array
from ..report import Report, printable
from ..targets import Target

_MOST_SHOWN = 5


@dataclass(frozen=True)
class Difference:
    """`count` of `size` elements differ, by at most `largest`. The first are at `places`."""

    count: int
    size: int
    largest: float
    places: tuple[tuple[int, ...], ...]
    pairs: tuple[tuple[float, float], ...]  # (actual, expected) at those places
    unit: str = "step"

    def __str__(self) -> str:
        shown = ", ".join(
            f"{list(place)} is {actual}, not {expected}"
            for place, (actual, expected) in zip(self.places, self.pairs, strict=True)
        )
        amount = (
            f"{self.largest} {self.unit}{'s' * (self.largest != 1)}"
            if self.unit
            else f"{self.largest:.3g}"
        )
        return (
            f"{self.count} of {self.size} elements differ, by at most {amount}: "
            f"{shown}{', ...' * (self.count > len(self.places))}"
        )


def difference(actual: Array, expected: Array, tolerance: float = 0) -> Difference | None:
    """Of the elements that are more than `tolerance` apart. NaN equals NaN."""
    is_real = "f" in (actual.dtype.kind, expected.dtype.kind)
    a, b = (np.asarray(x, np.float64 if is_real else np.int64) for x in (actual, expected))
    with np.errstate(invalid="ignore"):
        gaps = np.where((a == b) | ((a != a) & (b != b)), 0, np.abs(a - b))
    wrong = ~(gaps <= tolerance)
    if not wrong.any():
        return None
    first = np.flatnonzero(wrong)[:_MOST_SHOWN]
    places = [tuple(map(int, np.unravel_index(k, a.shape))) for k in first]
    pairs = tuple((a[place].item(), b[place].item()) for place in places)
    unit = "" if is_real else "step"
    return Difference(int(wrong.sum()), a.size, gaps.max().item(), tuple(places), pairs, unit)


@dataclass(frozen=True, repr=False)
class Explanation:
    """What `explain` found. Printing it tells the story.

    `targets` are all the simplest ones that reproduce everything observed, and `target` is the
    first, or None. `first_mismatch` names the first observed value that no known rule reproduces,
    and `difference` says how it differs under `closest`, the target that fits the most values.
    `report` has a row for each observed value.
    """

    targets: tuple[Target, ...]
    closest: Target
    first_mismatch: str | None
    difference: Difference | None
    report: Report
    notes: tuple[str, ...] = field(default=())

    @property
    def target(self) -> Target | None:
        return self.targets[0] if self.targets else None

    def __repr__(self) -> str:
        if self.targets:
            lines = [f"{self.targets[0]!r} reproduces everything observed."]
            if len(self.targets) > 1:
                others = ", ".join(map(repr, self.targets[1 : 1 + _MOST_SHOWN]))
                more = ", ..." * (len(self.targets) > 1 + _MOST_SHOWN)
                lines.append(
                    f"Several rules fit: so does {others}{more}. "
                    f"More cases, or more layers, may tell them apart."
                )
        elif self.first_mismatch is not None:
            lines = [
                f"No known rule reproduces '{printable(self.first_mismatch)}'.",
                f"Under {self.closest!r}, {self.difference}.",
            ]
        else:
            lines = ["Each observed value follows some rule, but no one target has them all."]
        return "\n".join([*lines, *self.notes])
