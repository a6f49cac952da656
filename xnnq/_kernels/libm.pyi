from typing import Any

import numpy as np
from numpy.typing import NDArray

def exp(x: NDArray[Any]) -> NDArray[np.float32]: ...
def tanh(x: NDArray[Any]) -> NDArray[np.float32]: ...
