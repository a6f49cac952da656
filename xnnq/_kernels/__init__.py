"""Compiled kernels, and the choice of their CPU variant.

Refer to a vector module as `_kernels.convert` where it is used, so that it follows `use_variant`.
"""

import os
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

from ..errors import InvalidParameterError, UnsupportedError
from . import cpu, host
from .variants import VARIANTS, VECTOR_MODULES

if TYPE_CHECKING:
    from . import activations as activations
    from . import binary_codes as binary_codes
    from . import binary_int32 as binary_int32
    from . import binary_real as binary_real
    from . import convert as convert
    from . import depthwise as depthwise
    from . import dynamic as dynamic
    from . import estimates as estimates
    from . import histogram as histogram
    from . import lanewise as lanewise
    from . import logarithms as logarithms
    from . import lstm as lstm
    from . import lstm_real as lstm_real
    from . import multiplier as multiplier
    from . import nibbles as nibbles
    from . import normalization as normalization
    from . import output_stage as output_stage
    from . import pooling as pooling
    from . import product_dynamic as product_dynamic
    from . import product_float as product_float
    from . import product_int8 as product_int8
    from . import ranges as ranges
    from . import reduction as reduction
    from . import resample as resample
    from . import row_sums as row_sums
    from . import shuffle as shuffle
    from . import softmax as softmax
    from . import tables as tables
    from . import transpose as transpose
    from . import unary_real as unary_real

# Asked before xnnq's own modules load libgomp.
may_have_lost_workers = host.may_have_lost_workers()

variant: str
on_change: list[Callable[[], None]] = []  # for caches of plans


def built_variants() -> list[str]:
    return [
        name
        for name in VARIANTS
        if find_spec(f"{__name__}.{name}") and find_spec(f"{__name__}.{name}.{VECTOR_MODULES[0]}")
    ]


def cpu_variants() -> list[str]:
    """The kernel variants that this CPU can run, best first.

    >>> xnnq.cpu_variants()[-1]
    'baseline'
    """
    features = cpu.features()
    return [name for name in built_variants() if features.issuperset(VARIANTS[name])]


def use_variant(name: str) -> None:
    """Build every later plan from this variant's kernels."""
    global variant
    # Checked before the import, since a module's initialiser may use the variant's instructions.
    usable = cpu_variants()
    if name not in usable:
        error = UnsupportedError if name in VARIANTS else InvalidParameterError
        raise error(
            f"XNNQ_CPU: the variant is {name!r}, and this CPU and build can run {', '.join(usable)}"
        )
    for module in VECTOR_MODULES:
        globals().pop(module, None)
    variant = name
    for forget in on_change:
        forget()


def _load(module: str) -> object:
    if module not in VECTOR_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {module!r}")
    return globals().setdefault(module, import_module(f"{__name__}.{variant}.{module}"))


if not TYPE_CHECKING:
    __getattr__ = _load

use_variant(os.environ.get("XNNQ_CPU") or cpu_variants()[0])
