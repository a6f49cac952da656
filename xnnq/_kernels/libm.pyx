"""The C library's float32 functions. The runtimes fill their tables with these, last bits too."""
from libc.math cimport expf, tanhf

import numpy as np


def exp(const float[::1] x):
    return np.array([expf(x[i]) for i in range(x.shape[0])], np.float32)


def tanh(const float[::1] x):
    return np.array([tanhf(x[i]) for i in range(x.shape[0])], np.float32)
