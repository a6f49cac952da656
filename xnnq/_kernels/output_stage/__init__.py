"""What becomes of the sums of an integer product or convolution."""

from typing import TYPE_CHECKING

from .. import kernel_loader

if TYPE_CHECKING:
    from . import rescale as rescale
    from . import sums as sums
else:
    __getattr__ = kernel_loader(__name__)
