"""Compiled kernels, and the choice of their CPU variant.

Refer to a kernel as `_kernels.gemm.int8` where it is used, so that it follows `use_variant`.
"""

import os
import sys
from collections.abc import Callable
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import find_spec
from types import ModuleType
from typing import TYPE_CHECKING

from .._support.errors import InvalidParameterError, UnsupportedError
from . import cpu, host
from .variants import EXTENDS, ONLY_FOR, VARIANTS

if TYPE_CHECKING:
    from . import elementwise as elementwise
    from . import fixedpoint as fixedpoint
    from . import fused as fused
    from . import gemm as gemm
    from . import libm as libm
    from . import lstm as lstm
    from . import movement as movement
    from . import one_row as one_row
    from . import output_stage as output_stage
    from . import parallel as parallel
    from . import quantize as quantize
    from . import reduce as reduce
    from . import shortcuts as shortcuts
    from .engine import scheduler as scheduler

# Asked before xnnq's own modules load libgomp.
may_have_lost_workers = host.may_have_lost_workers()

variant: str
on_change: list[Callable[[], None]] = []  # for caches of plans
_loaded: list[tuple[str, str]] = []  # the package and name of each module from this variant


def _is_built(variant: str, folder: str, name: str) -> bool:
    places = [os.path.join(path, variant, folder) for path in __path__]
    return PathFinder.find_spec(name, places) is not None


def built_variants() -> list[str]:
    return [name for name in VARIANTS if _is_built(name, "gemm", "int8")]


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
    while _loaded:
        package, module = _loaded.pop()
        vars(sys.modules[package]).pop(module, None)
    variant = name
    for forget in on_change:
        forget()


def has(kernel: str) -> bool:
    """Whether the variant in use has a kernel, named as in "gemm.int8"."""
    return variant in ONLY_FOR.get(kernel, (variant,))


def kernel_loader(package: str) -> Callable[[str], ModuleType]:
    """A folder's `__getattr__`: imports a module on first use, from the variant if built there."""
    folder = package.rpartition(".")[2]

    def load(name: str) -> ModuleType:
        sources = variant, EXTENDS.get(variant)
        source = next((s for s in sources if s and _is_built(s, folder, name)), None)
        if source is None:
            return _submodule(package, name)
        module = import_module(f"{__name__}.{source}.{folder}.{name}")
        setattr(sys.modules[package], name, module)
        _loaded.append((package, name))
        return module

    return load


def _submodule(package: str, name: str) -> ModuleType:
    if name.startswith("_") or not find_spec(f"{package}.{name}"):
        raise AttributeError(f"module {package!r} has no attribute {name!r}")
    return import_module(f"{package}.{name}")


if not TYPE_CHECKING:

    def __getattr__(name: str) -> ModuleType:
        return _submodule(f"{__name__}.engine" if name == "scheduler" else __name__, name)


use_variant(os.environ.get("XNNQ_CPU") or cpu_variants()[0])
