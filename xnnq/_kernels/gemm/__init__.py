"""Matrix multiplication and convolution, and the rescaling of their sums."""

from typing import TYPE_CHECKING

from .. import kernel_loader

if TYPE_CHECKING:
    from . import bands as bands
    from . import batches as batches
    from . import depthwise as depthwise
    from . import dynamic as dynamic
    from . import float32 as float32
    from . import int8 as int8
    from . import saturating as saturating
    from . import tiling as tiling
else:
    __getattr__ = kernel_loader(__name__)
