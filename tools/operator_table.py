"""Writes docs/support.md's table, by loading and compiling a model of each operator and type."""

import re
from pathlib import Path
from statistics import mode

import xnnq
from tests.support.corpus import RUNTIMES
from tests.support.random_models import MAKERS, Case, has_kernel, kinds_of
from xnnq.targets import rules_of

PAGE = Path(__file__).parents[1] / "docs" / "support.md"
TARGETS = ("reference", *RUNTIMES)
SUMMING = ("TRANSPOSE_CONV", "FULLY_CONNECTED")
# For operators without an accumulator: the column of xnnq/targets.py, for 8 bits and for 16.
COLUMNS = {
    **dict.fromkeys(("ADD", "SUB", "MUL"), ("elementwise", "rounding")),
    **dict.fromkeys(("LOGISTIC", "TANH"), ("curves", "curves_int16")),
    "SOFTMAX": ("softmax", None),
    "LEAKY_RELU": ("leaky_relu", None),
    "QUANTIZE": ("quantize", "quantize"),
    "RESIZE_BILINEAR": ("bilinear", None),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": ("lstm", None),
}


def usual_rule(op: str, kind: str, target: str) -> str | None:
    """That of most models: a few make XNNPACK decline the layer."""
    cases = [Case(op, kind, seed) for seed in range(25 if op in SUMMING else 1)]
    traces = [xnnq.load(case.content).compile(target).trace(*case.inputs) for case in cases]
    return mode(trace.layers[-1].rule for trace in traces)


def rule(op: str, kind: str, target: str) -> str:
    column = COLUMNS.get(op, (None, None))[kind.startswith("int16")]
    rules = rules_of(target)
    rules = rules.undelegated if column in ("softmax", "curves_int16") else rules
    is_plain = kind.startswith("float32") or column is None
    name = usual_rule(op, kind, target) or ("yes" if is_plain else getattr(rules, column))
    if kind == "int16:shifts" and rules.honours_pot_scale:
        name = "shifts"
    if op == "MUL" and name == "one_shift":
        name = "float32"
    if name == "fixed_point" and column == "curves" and kind == "uint8":
        name = "table"
    return name + (" †" if target in RUNTIMES and not has_kernel(target, op, kind) else "")


def table() -> str:
    lines = [f"| Operator | Types | {' | '.join(f'`{t}`' for t in TARGETS)} |", "| --- " * 6 + "|"]
    for op in MAKERS:
        rows: dict[tuple[str, ...], list[str]] = {}
        for kind in kinds_of(op):
            rows.setdefault(tuple(rule(op, kind, target) for target in TARGETS), []).append(kind)
        lines += [
            f"| {op} | {', '.join(kinds)} | {' | '.join(row)} |" for row, kinds in rows.items()
        ]
    return "\n".join(lines) + "\n"


def updated_page() -> str:
    return re.sub(
        r"\| Operator \| Types .*?\n(?!\|)",
        lambda _: table(),
        PAGE.read_text("utf-8"),
        count=1,
        flags=re.DOTALL,
    )


if __name__ == "__main__":
    PAGE.write_text(updated_page(), "utf-8")
