"""Runs steps one after another, each spread over threads."""
from cpython.buffer cimport PyBUF_SIMPLE, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.mem cimport PyMem_Calloc, PyMem_Free, PyMem_Malloc
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy, memset

from ..parallel.fallback cimport team_size
from ..parallel.team cimport APART, Deal, Team, now, run_with_team, share, should_disband
from ..threads cimport usable_threads
from .float_control cimport restore, standardize
from .interrupts cimport (
    Watch, begin_watch, get_watch, is_stopped, must_stop, raise_from_handler, set_watch,
)

from threading import get_ident, main_thread

# Waking a thread takes microseconds, so each one must be given much more than that to do.
NANOSECONDS_PER_THREAD = 15000.0
# Threads that are in a run already take up a step for this share of that.
cdef double AWAKE_SHARE = 0.08


cdef enum:
    CONSTANT = -1  # in place of a buffer's index; the offset is then an address
    # By the steps' own estimates, which may be ten times too low.
    LONG_NANOSECONDS = 5_000_000  # a longer program can be interrupted
    BRIEF_NANOSECONDS = 2000  # a shorter one keeps the GIL, which costs more to hand over
    SLICE_NANOSECONDS = 20_000_000  # between slices of this much work for each thread
    FEWEST_TILES = 12  # in a thread's slice; an LSTM is slower on fewer rows
    BRIEF_NBYTES = 65536  # in a brief program's buffers, since a plain copy has no estimate


cdef class Step:
    """Immutable work, cut into tiles that may run in any order and on any thread.

    Operands are the inputs, then the outputs. `run` does the tiles from `first` up to `last`, with
    `scratch_nbytes` of aligned memory to itself. It returns True to refuse the data that it met.
    """

    cdef bint run(
        self, Py_ssize_t first, Py_ssize_t last, char** operands, char* scratch
    ) noexcept nogil:
        return False


cdef class Copy(Step):
    def __init__(self, Py_ssize_t nbytes):
        self.operand_nbytes = (nbytes, nbytes)
        self.tiles = nbytes

    cdef bint run(
        self, Py_ssize_t first, Py_ssize_t last, char** operands, char* scratch
    ) noexcept nogil:
        memcpy(operands[1] + first, operands[0] + first, last - first)
        return False


cdef class Fill(Step):
    """Sets every byte of its one operand."""

    cdef int byte

    def __init__(self, Py_ssize_t nbytes, int byte):
        self.operand_nbytes, self.tiles, self.byte = (nbytes,), nbytes, byte

    cdef bint run(
        self, Py_ssize_t first, Py_ssize_t last, char** operands, char* scratch
    ) noexcept nogil:
        memset(operands[0] + first, self.byte, last - first)
        return False


cdef struct Job:
    # What every thread of a run reads.
    char** buffers
    char* scratch
    Py_ssize_t scratch_nbytes  # for each thread
    Watch* watch


cdef struct Run:
    # A run that is spread, watched or timed, and how far it has come.
    Job job
    char apart[APART]
    Instruction* instructions
    Py_ssize_t index, end, tile
    bint has_stopped  # a step has refused its data, or a signal handler has raised
    int threads  # that it has now
    double* seconds
    int64_t timed_until


cdef inline bint run_tiles(
    const Instruction* instruction, Py_ssize_t first, Py_ssize_t last, char** buffers, char* scratch
) noexcept nogil:
    cdef char* operands[MAX_OPERANDS]
    cdef int k
    for k in range(instruction.operands):
        if instruction.buffer[k] == CONSTANT:
            operands[k] = <char*>instruction.offset[k]
        else:
            operands[k] = buffers[instruction.buffer[k]] + instruction.offset[k]
    return first < last and (<Step>instruction.step).run(first, last, operands, scratch)


cdef bint work(
    void* run, const void* instruction, Py_ssize_t first, Py_ssize_t last, int seat
) noexcept nogil:
    cdef const Job* job = &(<Run*>run).job
    cdef char* scratch = job.scratch + seat * job.scratch_nbytes
    cdef Watch* own = get_watch()
    cdef bint stops
    set_watch(<Watch*>job.watch)  # for a step that is itself a program
    stops = run_tiles(<const Instruction*>instruction, first, last, <char**>job.buffers, scratch)
    set_watch(own)
    return stops


cdef inline bint is_running(const Run* run) noexcept nogil:
    return run.index < run.end and not run.has_stopped


cdef void run_slice(Run* run, Team* team) noexcept nogil:
    # The next step, or the next part of a long one.
    cdef Instruction* instruction = run.instructions + run.index
    cdef int threads = min(run.threads, instruction.most_threads)
    cdef Py_ssize_t tiles = (<Step>instruction.step).tiles
    cdef double nanoseconds = (<Step>instruction.step).nanoseconds
    cdef Py_ssize_t size = tiles
    cdef int64_t time
    if nanoseconds > SLICE_NANOSECONDS and tiles:
        size = 1 + <Py_ssize_t>(tiles / nanoseconds * SLICE_NANOSECONDS)
        size = min(threads * round_up(size, FEWEST_TILES), tiles - run.tile)
    if threads == 1:
        run.has_stopped = work(run, instruction, run.tile, run.tile + size, 0)
    else:
        run.has_stopped = share(
            team, Deal(instruction, run.tile, run.tile + size, threads), nanoseconds * size / tiles
        )
    if run.seconds != NULL:
        time = now()
        run.seconds[run.index] += 1e-9 * (time - run.timed_until)
        run.timed_until = time
    run.tile += size
    if run.tile == tiles and not run.has_stopped:
        run.index, run.tile = run.index + 1, 0


cdef void lead(void* job, Team* team) noexcept nogil:
    cdef Run* run = <Run*>job
    cdef Instruction* instruction
    while is_running(run) and not should_disband(team):
        instruction = run.instructions + run.index
        if instruction.most_threads == 1:
            if (<Step>instruction.step).nanoseconds > LONG_NANOSECONDS:
                return
        run_slice(run, team)


cdef void run_in_slices(Run* run, int threads) noexcept nogil:
    # A team forms at the first step that can use one, and usually stays to the end.
    cdef uint64_t control
    while is_running(run):
        if run.job.watch != NULL and must_stop(run.job.watch, 1e-9 * now()):
            run.has_stopped = True
            return
        if threads > 1 and run.instructions[run.index].most_threads > 1:
            run.threads = team_size(threads, now())
            if run.threads > 1 and run_with_team(run.threads, run, lead, work):
                continue
        run.threads, control = 1, standardize()
        run_slice(run, NULL)
        restore(control)


cdef class Program:
    """Steps, each with a place for every operand. Threads may share a program.

    A run takes `inputs` read-only buffers, then `outputs` writable ones. A place is a (buffer,
    offset) pair, or a constant array. The last `atomic_steps` run while the GIL is held, so that
    neither a signal handler nor a fork can see them half done.
    """

    def __cinit__(self, list calls, Py_ssize_t inputs, Py_ssize_t outputs, int atomic_steps=0):
        if not 0 <= atomic_steps <= len(calls):
            raise ValueError(f"there are not {atomic_steps} steps")
        self.atomic_steps = atomic_steps
        self.kept_alive = []
        self.inputs = inputs
        self.buffers = inputs + outputs
        self.most_threads = 1
        self.instructions = <Instruction*>PyMem_Calloc(len(calls) + 1, sizeof(Instruction))
        self.needed_nbytes = <Py_ssize_t*>PyMem_Calloc(self.buffers + 1, sizeof(Py_ssize_t))
        if self.instructions == NULL or self.needed_nbytes == NULL:
            raise MemoryError
        for step, places in calls:
            self.append(step, list(places))
        share_out(self)

    def __dealloc__(self):
        PyMem_Free(self.instructions)
        PyMem_Free(self.needed_nbytes)

    cdef append(self, Step step, list places):
        cdef Instruction* instruction = self.instructions + self.length
        cdef Py_ssize_t k, buffer, offset, nbytes
        cdef Py_buffer view
        if not len(places) == len(step.operand_nbytes) <= MAX_OPERANDS:
            raise ValueError(f"{step} takes {len(step.operand_nbytes)} operands, not {len(places)}")
        for k, place in enumerate(places):
            nbytes = step.operand_nbytes[k]
            if not isinstance(place, tuple):
                PyObject_GetBuffer(place, &view, PyBUF_SIMPLE)
                PyBuffer_Release(&view)  # an array's memory stays where it is while it is kept
                if view.len < nbytes:
                    raise ValueError(f"constant {k} is smaller than {step} needs")
                buffer, offset = CONSTANT, <Py_ssize_t>view.buf
            else:
                buffer, offset = <tuple>place
                if not 0 <= buffer < self.buffers or offset < 0 or offset + nbytes < 0:
                    raise ValueError(f"there is no offset {offset} in buffer {buffer}")
                self.needed_nbytes[buffer] = max(self.needed_nbytes[buffer], offset + nbytes)
            instruction.buffer[k] = buffer
            instruction.offset[k] = offset
        instruction.step = <PyObject*>step
        instruction.operands = len(places)
        self.scratch_nbytes = max(self.scratch_nbytes, round_up(step.scratch_nbytes, ALIGNMENT))
        self.nanoseconds += step.nanoseconds + 20
        self.kept_alive.append((step, places))
        self.length += 1

    def run(self, list buffers, int threads=0, seconds=None):
        """Run every step, and return -1, or the index of the step that refused its data.

        `seconds` is a float64 array, to which the time of each step is added.
        """
        cdef double* times = NULL if seconds is None else self.address_of_times(seconds)
        cdef Py_ssize_t count = len(buffers)
        cdef Py_ssize_t held = 0
        cdef Py_buffer* views
        cdef char** addresses
        cdef Py_ssize_t* nbytes
        if count != self.buffers:
            raise ValueError(f"the program takes {self.buffers} buffers, not {count}")
        views = <Py_buffer*>PyMem_Malloc(
            count * (sizeof(Py_buffer) + sizeof(char*) + sizeof(Py_ssize_t))
        )
        if views == NULL:
            raise MemoryError
        addresses = <char**>(views + count)
        nbytes = <Py_ssize_t*>(addresses + count)
        try:
            for buffer in buffers:
                PyObject_GetBuffer(
                    buffer, views + held, PyBUF_SIMPLE if held < self.inputs else PyBUF_WRITABLE
                )
                addresses[held], nbytes[held] = <char*>views[held].buf, views[held].len
                held += 1
            return self.run_on(addresses, nbytes, threads, times)
        finally:
            while held:
                held -= 1
                PyBuffer_Release(views + held)
            PyMem_Free(views)

    cdef Py_ssize_t run_on(
        self, char** buffers, const Py_ssize_t* nbytes, int threads, double* seconds
    ) except -2:
        # `run`, for a caller that knows where the buffers are, and keeps them alive.
        cdef Py_ssize_t free = self.length - self.atomic_steps
        cdef Py_ssize_t total = 0
        cdef Py_ssize_t index, refused
        cdef char* memory
        cdef char* scratch
        for index in range(self.buffers):
            if nbytes[index] < self.needed_nbytes[index]:
                raise ValueError(f"buffer {index} is smaller than its steps need")
            total += self.needed_nbytes[index]
        threads = min(usable_threads(threads), self.most_threads) if self.most_threads > 1 else 1
        memory = <char*>PyMem_Malloc(ALIGNMENT + threads * self.scratch_nbytes)
        if memory == NULL:
            raise MemoryError
        scratch = memory + -<size_t>memory % ALIGNMENT
        try:
            if self.nanoseconds < BRIEF_NANOSECONDS and total < BRIEF_NBYTES and threads == 1:
                refused = self.execute(0, free, buffers, scratch, 1, seconds, True)
            elif self.nanoseconds > LONG_NANOSECONDS and get_ident() == main_thread().ident:
                refused = execute_watched(self, free, buffers, scratch, threads, seconds)
            else:
                with nogil:
                    refused = self.execute(0, free, buffers, scratch, threads, seconds, True)
            if refused < 0 and self.atomic_steps:
                refused = self.execute(free, self.length, buffers, scratch, threads, seconds, False)
            return refused
        finally:
            PyMem_Free(memory)

    cdef double* address_of_times(self, double[::1] seconds) except NULL:
        if seconds.shape[0] <= self.length:
            raise ValueError(f"there must be room for more than {self.length} times")
        return &seconds[0]

    cdef Py_ssize_t execute(
        self, Py_ssize_t first, Py_ssize_t last, char** buffers, char* scratch, int threads,
        double* seconds, bint may_stop,
    ) noexcept nogil:
        cdef Watch* watch = (
            get_watch() if may_stop and self.nanoseconds > LONG_NANOSECONDS else NULL
        )
        cdef Instruction* instruction
        cdef uint64_t control
        cdef Run run
        if threads > 1 or watch != NULL or seconds != NULL:
            run.job = Job(buffers, scratch, self.scratch_nbytes, watch)
            run.instructions, run.index, run.end, run.tile = self.instructions, first, last, 0
            run.has_stopped, run.seconds = False, seconds
            run.timed_until = 0 if seconds == NULL else now()
            run_in_slices(&run, threads)
            return run.index if run.has_stopped else -1
        control = standardize()
        while first < last:
            instruction = self.instructions + first
            if run_tiles(instruction, 0, (<Step>instruction.step).tiles, buffers, scratch):
                break
            first += 1
        restore(control)
        return first if first < last else -1


cdef share_out(Program program):
    # The steps that can be shared must together be worth waking each thread for.
    cdef double least = NANOSECONDS_PER_THREAD
    cdef double shared = 0
    cdef Py_ssize_t index
    cdef Step step
    cdef int threads
    for index in range(program.length):
        step = <Step>program.instructions[index].step
        threads = <int>max(
            1.0, min(step.nanoseconds / (AWAKE_SHARE * least), <double>step.tiles, 4096.0)
        )
        program.instructions[index].most_threads = threads
        program.most_threads = max(program.most_threads, threads)
        shared += step.nanoseconds if threads > 1 else 0
    program.most_threads = <int>max(1.0, min(shared / least, <double>program.most_threads))


cdef Py_ssize_t execute_watched(
    Program program, Py_ssize_t steps, char** buffers, char* scratch, int threads, double* seconds
) except -2:
    cdef Watch* outer = get_watch()  # a signal handler may itself start a run
    cdef Watch watch
    cdef Py_ssize_t refused
    begin_watch(&watch)
    set_watch(&watch)
    with nogil:
        refused = program.execute(0, steps, buffers, scratch, threads, seconds, True)
    set_watch(outer)
    if is_stopped(&watch):
        raise_from_handler()
    return refused


def run_step(Step step, list inputs, list outputs, int threads=0):
    """Run one step, and return whether it refused its data."""
    places = [(index, 0) for index in range(len(inputs) + len(outputs))]
    return Program([(step, places)], len(inputs), len(outputs)).run(inputs + outputs, threads) >= 0
