"""The path of a repeated call, from tensors to tensors, without the cost of Python."""
cimport cython
from cpython.buffer cimport (
    PyBUF_ND, PyBUF_READ, PyBUF_WRITABLE, PyBUF_WRITE, PyBuffer_Release, PyObject_GetBuffer,
)
from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.memoryview cimport PyMemoryView_FromMemory, PyMemoryView_GET_BUFFER
from cpython.object cimport PyObject, PyTypeObject
from cpython.pythread cimport (
    NOWAIT_LOCK, PyThread_acquire_lock, PyThread_allocate_lock, PyThread_free_lock,
    PyThread_release_lock, PyThread_type_lock,
)
from libc.math cimport signbit
from libc.string cimport memcmp

from .scheduler cimport Program

import numpy as np

from ..._support.arrays import aligned_empty
from ..._support.errors import InvalidParameterError


cdef extern from "Python.h":
    enum:
        PY_LOCK_ACQUIRED
    int PyThread_acquire_lock_timed(PyThread_type_lock, long long timeout, bint may_end) nogil


cdef object ndarray = np.ndarray
cdef object empty = np.empty
cdef object numpy_number = np.number
cdef Py_ssize_t MOST_KEYED_NUMBERS = 16384  # in an option, such as the scales of channels
cdef list NO_STATE = []
cdef list NO_WORKSPACE = [memoryview(bytearray())]


cdef class Codes:
    """The fields of a QTensor, which derives from this."""

    cdef public object _codes, _type


cdef struct Extent:
    char* start
    Py_ssize_t nbytes


cdef struct Buffers:
    char** addresses
    Py_ssize_t* nbytes
    Py_ssize_t count


@cython.final
cdef class Slot:
    """An input or an output of a program."""

    cdef object type, key, storage, tensor_class, snapshot
    cdef tuple shape
    cdef Py_ssize_t itemsize

    def __init__(self, type, tensor_class, snapshot=None):
        self.type, self.key, self.snapshot = type, type._key, snapshot
        self.shape, self.storage = type.buffer_shape, type.storage
        self.itemsize = self.storage.itemsize
        self.tensor_class = tensor_class if type.is_quantized else None

    cdef bint locate(self, array, int flags, Extent* extent) except -1:
        # False if the array has another shape, or a kernel cannot use it as it is.
        cdef Py_buffer view
        cdef bint fits
        cdef int axis
        try:
            PyObject_GetBuffer(array, &view, PyBUF_ND | flags)
        except (ValueError, BufferError):
            return False
        extent[0] = Extent(<char*>view.buf, view.len)
        fits = view.ndim == len(self.shape)
        for axis in range(view.ndim):
            fits = fits and view.shape[axis] == <Py_ssize_t>self.shape[axis]
        PyBuffer_Release(&view)
        return fits and (<size_t>extent.start & (self.itemsize - 1) == 0 or extent.nbytes == 0)

    cdef bint has_storage(self, array) except -1:
        if type(array) is not ndarray:
            return False
        dtype = array.dtype
        return dtype is self.storage or dtype == self.storage

    cdef bint read(self, tensor, Extent* extent) except -1:
        if self.has_storage(tensor):
            array = tensor
        elif isinstance(tensor, Codes) and (<Codes>tensor)._type._key == self.key:
            array = (<Codes>tensor)._codes
        else:
            return False
        if not self.locate(array, 0, extent):
            return False
        return self.snapshot is None or self.snapshot is array or holds(extent[0], self.snapshot)

    cdef wrap(self, array):
        if self.tensor_class is None:
            return array
        cdef Codes tensor = <Codes>(<PyTypeObject*>self.tensor_class).tp_new(
            <type>self.tensor_class, <PyObject*>(), NULL
        )
        tensor._codes, tensor._type = array, self.type
        return tensor


@cython.final
cdef class Launcher:
    """Runs a program whose buffers are the inputs, a state, the outputs, and the rest.

    `snapshots` maps an input's position to the bytes that the program was prepared from, or to the
    array itself if nobody can write to it.
    """

    cdef Program program
    cdef list inputs, outputs, refusals

    def __init__(
        self, Program program not None, inputs, outputs, refusals, tensor_class, dict snapshots
    ):
        self.program, self.refusals = program, list(refusals)
        self.inputs = [Slot(type, tensor_class, snapshots.get(k)) for k, type in enumerate(inputs)]
        self.outputs = [Slot(type, tensor_class) for type in outputs]

    cpdef list launch(self, tuple tensors, out, list state, list rest, int threads):
        """Return the outputs, or None if the tensors or `out` are not exactly what is expected."""
        cdef Py_ssize_t count = self.program.buffers
        cdef char** addresses
        if len(tensors) != len(self.inputs):
            return None
        if len(tensors) + len(state) + len(self.outputs) + len(rest) != count:
            raise ValueError(f"the program takes {count} buffers")
        addresses = <char**>PyMem_Malloc(count * (sizeof(char*) + sizeof(Py_ssize_t)))
        if addresses == NULL:
            raise MemoryError
        try:
            return self.run(
                tensors, out, state, rest, threads,
                Buffers(addresses, <Py_ssize_t*>(addresses + count), 0),
            )
        finally:
            PyMem_Free(addresses)

    cdef list run(self, tuple tensors, out, list state, list rest, int threads, Buffers buffers):
        # The arguments and `results` keep every array alive, and so its memory where it is.
        cdef list results = [None] * len(self.outputs)
        cdef Extent written = Extent(NULL, 0)
        cdef Extent extent
        cdef Slot slot
        cdef Py_ssize_t position, refused
        if out is not None:
            slot = <Slot>self.outputs[0]
            if not slot.has_storage(out) or not slot.locate(out, PyBUF_WRITABLE, &written):
                return None
        for position in range(len(tensors)):
            if not (<Slot>self.inputs[position]).read(tensors[position], &extent):
                return None
            if overlap(extent, written):
                return None
            add(&buffers, extent)
        for array in state:
            add(&buffers, extent_of(array))
        for position in range(len(results)):
            slot = <Slot>self.outputs[position]
            if position == 0 and out is not None:
                array = out if slot.tensor_class is None else out.view()
                add(&buffers, written)
            else:
                array = empty(slot.shape, slot.storage)
                add(&buffers, extent_of(array))
            results[position] = slot.wrap(array)
        for array in rest:
            add(&buffers, extent_of(array))
        if type(self.program) is Program:
            refused = self.program.run_on(buffers.addresses, buffers.nbytes, threads, NULL)
        else:  # a subclass may have a `run` of its own
            refused = self.program.run(views_of(buffers, self.program.inputs), threads)
        if refused >= 0:
            raise InvalidParameterError(self.refusals[refused])
        return results


cdef inline void add(Buffers* buffers, Extent extent) noexcept:
    buffers.addresses[buffers.count], buffers.nbytes[buffers.count] = extent.start, extent.nbytes
    buffers.count += 1


cdef list views_of(Buffers buffers, Py_ssize_t inputs):
    cdef Py_ssize_t k
    return [
        PyMemoryView_FromMemory(
            buffers.addresses[k], buffers.nbytes[k], PyBUF_READ if k < inputs else PyBUF_WRITE
        )
        for k in range(buffers.count)
    ]


cdef inline bint overlap(Extent a, Extent b) noexcept:
    return a.start < b.start + b.nbytes and b.start < a.start + a.nbytes


cdef inline Extent extent_of(array) except *:
    # Of a dense, writable array of xnnq's own, or a memoryview of one.
    cdef Py_buffer view
    if type(array) is memoryview:
        view = PyMemoryView_GET_BUFFER(array)[0]
    else:
        PyObject_GetBuffer(array, &view, PyBUF_WRITABLE)
        PyBuffer_Release(&view)
    return Extent(<char*>view.buf, view.len)


cdef bint holds(Extent now, snapshot) except -1:
    if not isinstance(snapshot, bytes) or len(snapshot) != now.nbytes:
        return False
    return memcmp(<char*>snapshot, now.start, now.nbytes) == 0


@cython.final
cdef class Lock:
    """As threading.Lock in a `with` block, but ten times as quick to take from Cython."""

    cdef PyThread_type_lock lock

    def __cinit__(self):
        self.lock = PyThread_allocate_lock()
        if self.lock == NULL:
            raise MemoryError

    def __dealloc__(self):
        if self.lock != NULL:
            PyThread_free_lock(self.lock)

    cdef int acquire(self) except -1:
        if PyThread_acquire_lock(self.lock, NOWAIT_LOCK):
            return 0
        while True:
            with nogil:
                if PyThread_acquire_lock_timed(self.lock, -1, True) == PY_LOCK_ACQUIRED:
                    return 0
            PyErr_CheckSignals()  # one has ended the wait

    def __enter__(self):
        self.acquire()

    def __exit__(self, *_):
        PyThread_release_lock(self.lock)


cdef class Runner:
    """The fields of a Runtime that a run reads. Runtime derives from this."""

    cdef Launcher launcher
    cdef public list _output_names, _state, _next_state
    cdef public object _workspace
    cdef public Lock _lock
    cdef public int _threads
    # Views of the state, and of the next state and the workspace, for even and for odd runs. They
    # give their addresses ten times as fast as arrays do.
    cdef list views, other_views

    def _use_launcher(self, Launcher launcher):
        """Call this again if the state's arrays or the workspace are replaced."""
        self.launcher = self.views = self.other_views = None
        if launcher is not None:
            now, then = bytes_of(self._state), bytes_of(self._next_state)
            workspace = bytes_of([self._workspace])
            self.views, self.other_views = [now, then + workspace], [then, now + workspace]
            self.launcher = launcher

    def _run_again(self, tuple inputs):
        cdef Lock lock = self._lock
        lock.acquire()
        try:
            return advance(self, inputs)
        finally:
            PyThread_release_lock(lock.lock)

    def _advance(self, tuple inputs):
        """Return the outputs by name, or None if the inputs are not like the launcher's."""
        return advance(self, inputs)


cdef dict advance(Runner runner, tuple inputs):
    cdef Launcher launcher = runner.launcher
    cdef list views = runner.views
    cdef Py_ssize_t position
    if launcher is None:
        return None
    results = launcher.launch(inputs, None, views[0], views[1], runner._threads)
    if results is None:
        return None
    runner._state, runner._next_state = runner._next_state, runner._state
    runner.views, runner.other_views = runner.other_views, runner.views
    return {name: results[position] for position, name in enumerate(runner._output_names)}


cdef list bytes_of(list arrays):
    return [memoryview(array.reshape(-1).view(np.uint8)) for array in arrays]


cdef bint describe_option(list key, option, option_class) except -1:
    cdef double number
    if option is None or type(option) is int or type(option) is str:
        key.append(option)
        return True
    # By type too: 1, 1.0 and True are equal, and so are the two zeros.
    key.append(type(option))
    if isinstance(option, (tuple, list)):
        key.append(len(option))
        for item in option:
            if not describe_option(key, item, option_class):
                return False
        return True
    if type(option) is ndarray:  # by its contents, which the caller may change
        if option.dtype.kind not in "fiu" or option.size > MOST_KEYED_NUMBERS:
            return False
        key += option.dtype, option.shape, option.tobytes()
        return True
    key.append(option)
    if isinstance(option, (int, str)):
        return True
    if isinstance(option, (float, numpy_number)):
        number = option if type(option) is float else option.real
        key.append(signbit(number))
        return number == number
    return isinstance(option, option_class)


@cython.final
cdef class Entry:
    """The plan of an eager call. `nbytes` is roughly the memory that it holds."""

    cdef Launcher launcher
    cdef readonly object first_output
    cdef readonly Py_ssize_t nbytes
    cdef Py_ssize_t workspace_nbytes

    def __init__(self, Launcher launcher not None, first_output, workspace_nbytes, nbytes):
        self.launcher, self.first_output = launcher, first_output
        self.workspace_nbytes, self.nbytes = workspace_nbytes, nbytes

    cpdef list launch(self, tuple tensors, out):
        rest = [aligned_empty((self.workspace_nbytes,))] if self.workspace_nbytes else NO_WORKSPACE
        return self.launcher.launch(tensors, out, NO_STATE, rest, 0)


@cython.final
cdef class Calls:
    """Finds eager calls in `entries` by their raw arguments.

    Options are None, numbers, strings, sequences of them, small arrays, or the immutable
    `option_class`.
    """

    cdef dict entries
    cdef object option_class

    def __init__(self, dict entries not None, option_class):
        self.entries, self.option_class = entries, option_class

    cpdef tuple key(self, tuple options, tuple tensors):
        """All that decides a call's plan, or None if an argument may change without notice."""
        cdef list key = []
        for option in options:
            if not describe_option(key, option, self.option_class):
                return None
        for tensor in tensors:
            if type(tensor) is ndarray:
                key.append(tensor.dtype)
                key.append(tensor.shape)
            elif isinstance(tensor, Codes):
                key.append((<Codes>tensor)._type._key)
            else:
                return None
        return tuple(key)

    def replay(self, tuple options, tuple tensors, out):
        """The outputs, if the same call has been checked and planned before, and else None."""
        cdef Entry entry = self.entries.get(self.key(options, tensors))
        return None if entry is None else entry.launch(tensors, out)
