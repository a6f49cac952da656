"""Quicker ways to the same sums, for CPUs that have no exact dot product of bytes."""

from typing import TYPE_CHECKING

from .. import kernel_loader

if TYPE_CHECKING:
    from . import small_weights as small_weights
    from . import winograd as winograd
else:
    __getattr__ = kernel_loader(__name__)
