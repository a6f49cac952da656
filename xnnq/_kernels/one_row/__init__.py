"""Products of one row, which dense and streaming models consist of."""

from typing import TYPE_CHECKING

from .. import kernel_loader

if TYPE_CHECKING:
    from . import computed as computed
    from . import int8 as int8
else:
    __getattr__ = kernel_loader(__name__)
