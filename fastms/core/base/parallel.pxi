# The one parallel region: numbered tasks, taken in turn by a team of threads.
#
# A task's result must not depend on which thread runs it. Long tasks must call `stopped` often:
# that is where the calling thread checks for Ctrl-C and redraws the progress bar.
# Requires: tuning, vectors

from cpython.exc cimport PyErr_CheckSignals
from cpython.time cimport PyTime_AsSecondsDouble, PyTime_MonotonicRaw
from cython.parallel cimport parallel, threadid

from fastms import _progress
from fastms.core import threads

cdef double serial_until = 0  # see SHORT_WORK

cdef enum Scratch:
    FOR_WALK
    FOR_TILE
    N_SCRATCH

cdef struct Team:
    int64_t n_tasks, taken, finished, stop, busy_microseconds
    double next_check
    void* errors  # a list, for what a signal handler raises

cdef struct Buffer:
    Buffer* next
    Size capacity

cdef struct Worker:
    Team* team
    bint is_main
    char* scratch[2]
    Size capacity[2]
    Buffer* spare  # released memory, the latest first
    Size next_node, end_node  # its own run of tree nodes

ctypedef void (*Task)(void* job, Size task, Worker* worker) noexcept nogil


def openmp_threads():
    """OpenMP's present limit for this thread, or 0 in a build without OpenMP."""
    return omp_get_max_threads() if HAS_OPENMP else 0


cdef int team_size(double work) except -1:
    if work < LEAST_SHARED_WORK:
        return 1
    return threads.permitted(omp_get_max_threads())


cdef int poll_user() except -1:
    PyErr_CheckSignals()
    _progress.tick()
    return 0


cdef void check_signals(Team* team) noexcept with gil:
    try:
        poll_user()
    except BaseException as error:
        (<list>team.errors).append(error)
        fetch_add(&team.stop, 1)


cdef inline double clock() noexcept nogil:
    return PyTime_AsSecondsDouble(PyTime_MonotonicRaw())


cdef bint stopped(Worker* worker) noexcept nogil:
    cdef double now
    if worker.is_main:
        now = clock()
        if now > worker.team.next_check:
            if worker.team.next_check:
                check_signals(worker.team)
            worker.team.next_check = now + SECONDS_BETWEEN_SIGNAL_CHECKS
    return read_shared(&worker.team.stop) != 0


cdef void* allocate(Worker* worker, Size size) noexcept nogil:
    """Memory to be freed by the caller. On NULL, return: `run` raises MemoryError."""
    cdef void* memory = malloc(size)
    if memory == NULL:
        fetch_add(&worker.team.stop, 1)
    return memory


cdef void* reserve(Worker* worker, Scratch use, Size size) noexcept nogil:
    """Aligned memory that the worker keeps between tasks, or NULL as from `allocate`."""
    if size >= worker.capacity[<int>use]:
        free(worker.scratch[<int>use])
        worker.scratch[<int>use] = <char*>allocate(worker, size + size // 2 + 128)
        worker.capacity[<int>use] = size + size // 2 if worker.scratch[<int>use] else 0
    return aligned(worker.scratch[<int>use])


cdef void* acquire(Worker* worker, Size size) noexcept nogil:
    """Aligned memory for one level of a recursion, or NULL as from `allocate`."""
    cdef Buffer* buffer = worker.spare
    if buffer:
        worker.spare = buffer.next
    if buffer == NULL or buffer.capacity < size:
        free(buffer)
        buffer = <Buffer*>allocate(worker, size + size // 2 + 128)
        if buffer == NULL:
            return NULL
        buffer.capacity = size + size // 2
    cdef Buffer** memory = <Buffer**>((<size_t>buffer + 96) & ~(<size_t>63))
    (memory - 1)[0] = buffer
    return memory


cdef void release(Worker* worker, void* memory) noexcept nogil:
    cdef Buffer* buffer = (<Buffer**>memory - 1)[0]
    buffer.next, worker.spare = worker.spare, buffer


cdef void work_in(Team* team, Task task, void* job, bint is_main) noexcept nogil:
    cdef Worker worker
    cdef Size number
    cdef Buffer* buffer
    cdef double start = clock()
    memset(&worker, 0, sizeof(Worker))
    worker.team, worker.is_main = team, is_main
    while not stopped(&worker):
        number = fetch_add(&team.taken, 1)
        if number >= team.n_tasks:
            break
        task(job, number, &worker)
        fetch_add(&team.finished, 1)
    for number in range(N_SCRATCH):
        free(worker.scratch[number])
    while worker.spare:
        buffer, worker.spare = worker.spare, worker.spare.next
        free(buffer)
    fetch_add(&team.busy_microseconds, <int64_t>(1e6 * (clock() - start)))
    # At OpenMP's barrier the calling thread could not check for signals.
    while is_main and read_shared(&team.finished) < team.n_tasks and not stopped(&worker):
        yield_core()


cdef int run(Task task, void* job, Size n_tasks, double work) except -1:
    """Run tasks 0 to n_tasks - 1 without the GIL."""
    global serial_until
    cdef list errors = []
    cdef double lost, start = clock()
    cdef Team team = Team(n_tasks, 0, 0, 0, 0, 0, <void*>errors)
    cdef int n_threads = min(team_size(work), n_tasks) if n_tasks > 1 else 1
    poll_user()
    if n_threads == 1 or (start < serial_until and work < SHORT_WORK):
        with nogil:
            work_in(&team, task, job, True)
    else:
        with nogil, parallel(num_threads=n_threads):
            work_in(&team, task, job, threadid() == 0)
        lost = clock() - start - 1e-6 * team.busy_microseconds
        if lost > 1e-3:
            serial_until = clock() + min(10 * lost, 0.2)
    if team.stop:
        raise errors[0] if errors else MemoryError("Could not allocate working memory.")
    return 0


cdef int run_rows(Task task, void* job, Size n_rows, double work_per_row) except -1:
    """Run one task for each ROWS_PER_TASK rows."""
    return run(task, job, vectors_for(n_rows, ROWS_PER_TASK), n_rows * work_per_row)


cdef inline Size end_row(Size task, Size n_rows) noexcept nogil:
    return min((task + 1) * ROWS_PER_TASK, n_rows)
