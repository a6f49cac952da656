"""Memory that touches a page that faults, and a scheduler that gives steps nothing else."""

import ctypes
import mmap
import sys
from functools import cache
from operator import attrgetter
from pathlib import Path

import numpy as np

import xnnq
from xnnq import _kernels
from xnnq._kernels import scheduler
from xnnq._kernels.gemm.bands import Band
from xnnq._kernels.gemm.tiling import OutputStage
from xnnq._kernels.lstm.recurrence import Cell, Layer

SIDES = ("start", "end")

_mprotect = ctypes.CDLL(None).mprotect
_mprotect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_Run = ctypes.PYFUNCTYPE(
    ctypes.c_int, ctypes.py_object, *[ctypes.c_ssize_t] * 2, *[ctypes.c_void_p] * 2
)


def _between_faults(pages):
    memory = np.frombuffer(mmap.mmap(-1, (pages + 2) * mmap.PAGESIZE), np.uint8)
    for page in (0, pages + 1):
        assert _mprotect(memory.ctypes.data + page * mmap.PAGESIZE, mmap.PAGESIZE, 0) == 0
    return memory[mmap.PAGESIZE : -mmap.PAGESIZE]


@cache
def _reused(pages, slot):
    return _between_faults(pages)


def fenced(array, side, slot=None):
    """A copy of `array`. With a `slot`, it is good until the next one in that slot."""
    pages = max(-(-array.nbytes // mmap.PAGESIZE), 1)
    memory = _between_faults(pages) if slot is None else _reused(pages, slot)
    start = len(memory) - array.nbytes if side == "end" else 0
    result = np.ndarray(array.shape, array.dtype, memory, start)
    result[...] = array
    return result


def kernel_classes():
    """The steps, and the parts that steps call, as {"folder.module.Class": class}."""
    root = Path(_kernels.__file__).parent
    names = [".".join(p.relative_to(root).with_suffix("").parts) for p in root.rglob("*.pyi")]
    modules = {name: attrgetter(name)(_kernels) for name in filter(_kernels.has, sorted(names))}
    return {
        f"{name}.{kind.__name__}": kind
        for name, module in modules.items()
        for kind in vars(module).values()
        if isinstance(kind, type) and issubclass(kind, (scheduler.Step, OutputStage, Cell, Layer))
    }


class Fences:
    """From now on, every operand, table and scratch area of a step lies against a faulting page.

    Steps run one at a time, each on copies that are exactly as long as it declares. `used` gathers
    the names of the steps that ran, and of their parts.
    """

    def __init__(self, monkeypatch, side):
        self.side, self.used = side, set()
        self._program = scheduler.Program
        classes = kernel_classes()
        stand_ins = {id(kind): self._step_class(name, kind) for name, kind in classes.items()}
        program = stand_ins[id(scheduler.Program)] = self._program_class()

        def run_step(step, inputs, outputs, threads=0):
            places = [(index, 0) for index in range(len(inputs) + len(outputs))]
            return program([(step, places)], len(inputs), len(outputs)).run(inputs + outputs) >= 0

        stand_ins[id(scheduler.run_step)] = run_step
        for name in xnnq.__all__:  # a layer that is imported later would keep the stand-ins
            getattr(xnnq, name)
        for name, module in list(sys.modules.items()):
            for key, value in list(vars(module).items()) if name.startswith("xnnq.") else ():
                if id(value) in stand_ins:
                    monkeypatch.setattr(module, key, stand_ins[id(value)])
        _kernels.use_variant(_kernels.variant)  # forgets the plans

    def _step_class(self, name, kind):
        def initialize(step, *arguments, **options):
            step.names, step.tables = {name}, []
            kind.__init__(step, *self._with_fences(arguments, step), **options)

        # The first entry of a step's table of C methods is `run`.
        run = ctypes.c_void_p.from_address(_capsule_pointer(kind.__pyx_vtable__, None)).value
        return type(kind.__name__, (kind,), {"__init__": initialize, "run": _Run(run)})

    def _with_fences(self, value, step):
        if isinstance(value, np.ndarray):
            step.tables.append((value, fenced(value, self.side).view(_Table)))
            step.tables[-1][1].side = self.side
            return step.tables[-1][1]
        if isinstance(value, list | tuple):
            items = [self._with_fences(item, step) for item in value]
            return value._make(items) if hasattr(value, "_make") else type(value)(items)
        if isinstance(value, Band):
            for name in ("pixels", "taps", "planes"):
                setattr(value, name, self._with_fences(getattr(value, name), step))
        if hasattr(value, "tables"):
            step.names |= value.names
        return value

    def _program_class(fences):
        class Program(fences._program):
            def __init__(self, calls, inputs, outputs, atomic_steps=0):
                self.calls = calls

            def run(self, buffers, threads=0):
                memories = [np.asarray(buffer).reshape(-1).view(np.uint8) for buffer in buffers]
                for index, (step, places) in enumerate(self.calls):
                    operands = [
                        memories[p[0]][p[1] :]
                        if isinstance(p, tuple)
                        else p.reshape(-1).view(np.uint8)
                        for p in places
                    ]
                    if step.tiles and fences._run(step, operands):
                        return index
                return -1

        return Program

    def _run(self, step, memories):
        operands = [m[:nbytes] for m, nbytes in zip(memories, step.operand_nbytes, strict=True)]
        copies = [fenced(operand, self.side, slot) for slot, operand in enumerate(operands)]
        addresses = (ctypes.c_void_p * len(copies))(*(copy.ctypes.data for copy in copies))
        places = [(0, 0)] * len(operands)
        nbytes = self._program([(step, places)], 0, 1).scratch_nbytes
        # The sides disagree if a result depends on scratch memory that was never written.
        junk = np.full(nbytes, 0xA5 if self.side == "end" else 0xFF, np.uint8)
        middle = step.tiles // 2
        for first, last in [(middle, step.tiles), (0, middle)][: step.tiles]:  # as two threads do
            scratch = fenced(junk, self.side, "scratch")
            if step.run(step, first, last, addresses, scratch.ctypes.data):
                return True
        for original, copy in (*zip(operands, copies, strict=True), *step.tables):
            if original.tobytes() != copy.tobytes():
                original[...] = copy  # raises if it is read-only
        self.used |= step.names
        return False


class _Table(np.ndarray):
    """Fences the conversions that a step keeps of it too."""

    def __array_finalize__(self, source):
        self.side = getattr(source, "side", None)

    def astype(self, dtype):
        return fenced(np.asarray(self).astype(dtype), self.side)
