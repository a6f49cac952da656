"""Which rounding rule each runtime uses for what. Operators look their rule up here."""

from __future__ import annotations

from typing import Any, NamedTuple, NoReturn

from .errors import InvalidParameterError

ACCUMULATOR_RULES = ("double", "double_up", "single", "q15", "float32", "float64")


class Rules(NamedTuple):
    # Rescaling an accumulator: one of ACCUMULATOR_RULES.
    conv: str
    fully_connected: str
    fully_connected_uint8: str
    # The same for int16 inputs with an int64 bias, which a single-rounding build leaves alone.
    conv_int64: str
    fully_connected_int64: str
    # Quantized add, subtract and multiply: "float", "one_shift", "double" or "single".
    elementwise: str
    # From codes to codes, where both have 8 bits and where not: the same rules, or "double_up".
    requantize: str
    requantize_wide: str
    # Real to integer: "offset_first", "reciprocal" or "divide", and a tie rule, "even" or "away".
    quantize: str
    ties: str
    reference_ties: str  # where the runtime has no kernel, and the reference's is used
    # The codes that bound an activation: "quantize" or "divide_offset_first".
    activation_bounds: str
    bf16: str
    lstm: str  # a key of LSTM_ODDITIES
    # How a float input is quantized for quantized weights: "xnnpack" or "tflite".
    dynamic: str = "xnnpack"
    softmax: str = "fixed_point"  # on 8 bits; or "float_table"
    curves: str = "fixed_point"  # sigmoid and tanh on 8 bits; or "table", or "offset_first_table"
    curves_int16: str = "interpolated"  # or "fixed_point", at the input scales that it takes
    mean: str = "fixed_point"  # or "float32", on 8 bits
    leaky_relu: str = "fixed_point"  # or "one_shift", on 8 bits
    bilinear: str = "reference"  # or "one_shift", on 8 bits
    relu6_rescales: bool = True
    softmax_tables: str = "float32"  # the precision in which those for int16 are filled
    honours_pot_scale: bool = True  # a file's option for int16 sums
    # (operator, dtype) pairs for which the runtime has a kernel that xnnq does not reproduce.
    unreproduced: frozenset[tuple[str, str]] = frozenset()
    merges_int16_headroom: bool = False  # in add, the left shift joins each input's own shift
    # Set where the runtime is a delegate, which leaves some operators to other kernels.
    fallback: Rules | None = None

    @property
    def undelegated(self) -> Rules:
        return self.fallback or self

    @property
    def rounding(self) -> str:
        """Of the fixed-point multipliers in operators that have no column of their own."""
        return "single" if self.elementwise == "single" else "double"


class LstmOddities(NamedTuple):
    ignores_bias: bool = False  # where there is no layer norm
    negates_output_zero_point: bool = False  # the hidden one, where there is no projection
    negates_projected_zero_point: bool = False  # and where there is: it cancels unless it saturates
    clips_in_weight_steps: bool = False  # the projection's clip
    scales_variance_limit: bool = False  # 10000 * the layer norm's scale, instead of 1
    uses_tables: bool = False  # interpolated gates; not beside layer norm or a projection


_TFLITE_LSTM = LstmOddities(negates_projected_zero_point=True, scales_variance_limit=True)
LSTM_ODDITIES = {
    "corrected": LstmOddities(),
    "nnapi": LstmOddities(
        ignores_bias=True,
        negates_output_zero_point=True,
        negates_projected_zero_point=True,
        clips_in_weight_steps=True,
    ),
    "tflite": _TFLITE_LSTM,
    "micro": _TFLITE_LSTM._replace(uses_tables=True),
}

_REFERENCE = Rules(
    conv="double",
    fully_connected="double",
    fully_connected_uint8="double",
    conv_int64="q15",
    fully_connected_int64="q15",
    elementwise="float",
    requantize="float",
    requantize_wide="float",
    quantize="offset_first",
    ties="even",
    reference_ties="even",
    activation_bounds="quantize",
    bf16="nearest",
    lstm="corrected",
)
_TFLITE = _REFERENCE._replace(
    fully_connected="float64",
    fully_connected_uint8="float64",
    fully_connected_int64="float64",
    elementwise="double",
    requantize="double",
    requantize_wide="double",
    quantize="divide",
    ties="away",
    lstm="tflite",
    dynamic="tflite",
    curves="table",
    softmax_tables="float64",
    unreproduced=frozenset(
        [("divide", dtype) for dtype in ("qint8", "quint8", "int32")]
        + [("shift_right_arithmetic", "int32")]
    ),
)
_TFLITE_OPTIMIZED = _TFLITE._replace(
    conv="double_up",
    fully_connected="double_up",
    fully_connected_uint8="double_up",
    requantize="double_up",
    merges_int16_headroom=True,
    softmax="float_table",
    curves_int16="fixed_point",
)

TABLE: dict[str, Rules] = {
    "reference": _REFERENCE,
    "reference_2024": _REFERENCE._replace(ties="away", reference_ties="away", bf16="truncate"),
    "tflite": _TFLITE,
    "tflite_micro": _TFLITE._replace(
        fully_connected="double",
        fully_connected_int64="q15",
        lstm="micro",
        curves="fixed_point",
        relu6_rescales=False,
        softmax_tables="float32",
        honours_pot_scale=False,
    ),
    "xnnpack": _TFLITE._replace(
        conv="float32",
        fully_connected="float32",
        fully_connected_uint8="float32",
        elementwise="one_shift",
        requantize="one_shift",
        quantize="reciprocal",
        ties="even",
        activation_bounds="divide_offset_first",
        dynamic="xnnpack",
        curves="offset_first_table",
        mean="float32",
        leaky_relu="one_shift",
        bilinear="one_shift",
        fallback=_TFLITE_OPTIMIZED,
    ),
}

# keyword: (the values that it takes, the columns that it sets)
OVERRIDES: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "conv": (ACCUMULATOR_RULES, ("conv",)),
    "fully_connected": (ACCUMULATOR_RULES, ("fully_connected", "fully_connected_uint8")),
    "elementwise": (("double", "single"), ("elementwise", "requantize", "requantize_wide")),
    "ties": (("even", "away"), ("ties", "reference_ties")),
    "bf16": (("nearest", "truncate"), ("bf16",)),
    "lstm": (("nnapi",), ("lstm",)),
}


class Target:
    """Whose arithmetic to reproduce: a runtime's name, and any rules that differ from it.

    Targets are immutable, and equal when all their rules are. The overrides read as attributes.
    """

    __slots__ = ("_base", "_name", "_overrides", "_rules")
    _base: str
    _name: str
    _overrides: dict[str, str]
    _rules: Rules

    def __init__(self, base: str | Target = "reference", **overrides: str) -> None:
        if isinstance(base, Target):
            overrides = {**base._overrides, **overrides}
            base = base._base
        if not isinstance(base, str) or base not in TABLE:
            raise InvalidParameterError(
                f"Target: the name is {base!r}, and must be one of {', '.join(TABLE)}"
            )
        rules = TABLE[base]
        for keyword, rule in overrides.items():
            rules = _overridden(rules, dict.fromkeys(_columns_set_by(keyword, rule), rule))
        keywords = "".join(f", {key}={rule!r}" for key, rule in overrides.items())
        names = (name for name, row in TABLE.items() if row == rules)
        object.__setattr__(self, "_name", next(names, f"Target({base!r}{keywords})"))
        object.__setattr__(self, "_base", base)
        object.__setattr__(self, "_overrides", overrides)
        object.__setattr__(self, "_rules", rules)

    def __getattr__(self, keyword: str) -> str:
        if keyword not in OVERRIDES:
            raise AttributeError(f"a Target has no attribute {keyword!r}")
        return str(getattr(self._rules, keyword))

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("a Target is immutable; derive one with Target(target, rule=...)")

    def __eq__(self, other: object) -> bool:
        if isinstance(other, str):
            return self._rules == TABLE.get(other)
        return self._rules == other._rules if isinstance(other, Target) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._name if self._name in TABLE else self._rules)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self._base, self._overrides)

    def __str__(self) -> str:
        return self._name

    def __repr__(self) -> str:
        return f"Target({self._name!r})" if self._name in TABLE else self._name


TargetLike = str | Target | None


def as_target(target: TargetLike) -> Target:
    return (
        target if isinstance(target, Target) else Target("reference" if target is None else target)
    )


def rules_of(target: TargetLike) -> Rules:
    if target is None:
        return _REFERENCE
    if isinstance(target, str) and target in TABLE:
        return TABLE[target]
    return as_target(target)._rules


def _columns_set_by(keyword: str, rule: str) -> tuple[str, ...]:
    if keyword not in OVERRIDES:
        raise InvalidParameterError(
            f"Target: there is no override {keyword!r}; there are {', '.join(OVERRIDES)}"
        )
    allowed, columns = OVERRIDES[keyword]
    if not isinstance(rule, str) or rule not in allowed:
        raise InvalidParameterError(
            f"Target: {keyword} is {rule!r}, and must be one of {', '.join(allowed)}"
        )
    return columns


def _overridden(rules: Rules, columns: dict[str, Any]) -> Rules:
    fallback = rules.fallback and _overridden(rules.fallback, columns)
    return rules._replace(**columns, fallback=fallback)


def _unpickle(base: str, overrides: dict[str, str]) -> Target:
    return Target(base, **overrides)
