# Grouping equal rows, or rows in the same bin, by hashing. Groups are numbered as they appear.
# Requires: tuning, vectors, parallel

cdef enum:
    GROUP_BITS = 40  # a slot holds its group's number plus one, under the top bits of its hash

cdef struct GroupJob:
    const double* points
    const uint8_t* wanted
    Size n, d, n_groups
    double bin_size
    uint64_t* slots
    uint64_t slot_mask
    double* keys  # (n + HASH_AHEAD, d): the groups' rows, then those being looked up
    int64_t* groups


cdef inline uint64_t mix(uint64_t state, uint64_t word) noexcept nogil:
    state = (state ^ word ^ (word >> 32)) * 0x9E3779B97F4A7C15ULL
    return state ^ (state >> 29)


cdef inline void group_rows_in(GroupJob* job, Size d, Worker* worker) noexcept nogil:
    cdef uint64_t[HASH_AHEAD] hashes
    cdef int64_t[HASH_AHEAD] rows
    cdef uint64_t word, slot, top, state
    cdef Size i, k, group, count, row = 0, n_groups = 0, rounds = 0
    cdef double* key
    cdef double* pending
    cdef double value
    cdef bint same
    while row < job.n:
        rounds += 1
        if rounds % 256 == 0 and stopped(worker):
            return
        count = 0
        while count < HASH_AHEAD and row < job.n:
            rows[count], job.groups[row] = row, -1
            count += job.wanted == NULL or job.wanted[row] != 0
            row += 1
        pending = job.keys + n_groups * d
        for i in range(count):
            state = 0
            for k in range(d):
                value = job.points[rows[i] * d + k]
                value = (rint(value / job.bin_size) if job.bin_size else value) + 0.0  # no -0
                pending[i * d + k] = value
                state = mix(state, bits_of(value))
            hashes[i] = mix(state, 0)
            prefetch(job.slots + (hashes[i] & job.slot_mask))
        for i in range(count):
            key, slot, top = pending + i * d, hashes[i] & job.slot_mask, hashes[i] >> GROUP_BITS
            while True:
                word = job.slots[slot]
                if word == 0:
                    group = n_groups
                    n_groups += 1
                    job.slots[slot] = top << GROUP_BITS | n_groups
                    for k in range(d):
                        job.keys[group * d + k] = key[k]
                    break
                if word >> GROUP_BITS == top:
                    group, same = word - (top << GROUP_BITS) - 1, True
                    for k in range(d):
                        same &= job.keys[group * d + k] == key[k]
                    if same:
                        break
                slot = (slot + 1) & job.slot_mask
            job.groups[rows[i]] = group
    job.n_groups = n_groups


cdef void group_task(void* data, Size _task, Worker* worker) noexcept nogil:
    cdef GroupJob* job = <GroupJob*>data
    if job.d == 2:
        group_rows_in(job, 2, worker)
    elif job.d == 3:
        group_rows_in(job, 3, worker)
    else:
        group_rows_in(job, job.d, worker)


def hash_rows(const double[:, ::1] points not None):
    """A number in (0, 1) for each row, which looks random and depends on its values alone."""
    cdef double[::1] draws = np.empty(points.shape[0])
    cdef uint64_t state
    cdef Size i, k
    with nogil:
        for i in range(points.shape[0]):
            state = 1
            for k in range(points.shape[1]):
                state = mix(state, bits_of(points[i, k]))
            draws[i] = ((mix(mix(state, 0), 0) >> 12) + 0.5) / 2.0 ** 52
    return draws.base


def hash_magnitudes(const double[:, ::1] points not None):
    """As `hash_rows`, but neither the order nor the signs of the columns matter."""
    cdef double[::1] draws = np.empty(points.shape[0])
    cdef uint64_t total
    cdef Size i, k
    with nogil:
        for i in range(points.shape[0]):
            total = 0
            for k in range(points.shape[1]):
                total += mix(1, bits_of(points[i, k]) << 1)
            draws[i] = ((mix(mix(total, 0), 0) >> 12) + 0.5) / 2.0 ** 52
    return draws.base


def group_rows(
    const double[:, ::1] points not None, double bin_size=0, const uint8_t[::1] wanted=None
):
    """The distinct rows, or distinct round(row / bin_size), and each row's place among them.

    Rows that are not `wanted` get -1.
    """
    cdef Size n = points.shape[0], d = points.shape[1]
    if wanted is not None and wanted.shape[0] != n:
        raise ValueError("The mask does not match the points.")
    keys, groups = np.empty((n + HASH_AHEAD, d)), np.empty(n, dtype=np.int64)
    if n == 0:
        return keys[:0], groups
    slots = np.zeros(1 << int(2 * n).bit_length(), dtype=np.uint64)
    cdef GroupJob job = GroupJob(
        &points[0, 0], NULL, n, d, 0, bin_size,
        <uint64_t*>address(slots), len(slots) - 1, <double*>address(keys),
        <int64_t*>address(groups),
    )
    if wanted is not None:
        job.wanted = &wanted[0]
    run(group_task, &job, 1, 0)
    return keys[:job.n_groups], groups


cdef struct RelabelJob:
    const int64_t* table
    const int64_t* labels
    int64_t* out
    Size n, n_labels


cdef void relabel_task(void* data, Size task, Worker* _worker) noexcept nogil:
    cdef RelabelJob job = (<RelabelJob*>data)[0]
    cdef Size i
    for i in range(task * HUGE_PAGE, min((task + 1) * HUGE_PAGE, job.n)):
        job.out[i] = job.table[job.labels[i]] if 0 <= job.labels[i] < job.n_labels else -1


def relabel(const int64_t[::1] table not None, const int64_t[::1] labels not None, out=None):
    """table[labels], with -1 left as it is. `out` may be `labels`."""
    cdef Size n = labels.shape[0]
    out = np.empty(n, dtype=np.int64) if out is None else out
    cdef int64_t[::1] target = out
    if target.shape[0] != n:
        raise ValueError("The output does not match the labels.")
    cdef RelabelJob job
    if table.shape[0] == 0:
        out.fill(-1)
    elif n:
        job = RelabelJob(&table[0], &labels[0], &target[0], n, table.shape[0])
        run(relabel_task, &job, vectors_for(n, HUGE_PAGE), n)
    return out


def best_in_runs(
    const int64_t[:] keys, const int64_t[::1] order, const double[:] scores, Size count
):
    """The rows of the `count` highest scores of each key. `order` sorts the keys.

    They come by key and then by falling score. A tie goes to the first row.
    """
    cdef Size i, at, row, start = 0, end = 0, n = order.shape[0]
    cdef int64_t[::1] best = np.empty(n, dtype=np.int64)
    if keys.shape[0] != n or scores.shape[0] != n:
        raise ValueError("The keys, the order and the scores do not match.")
    for i in range(n):
        row = order[i]
        if i and keys[row] != keys[order[i - 1]]:
            start = end
        at, end = end, min(end + 1, start + count)
        while at > start and (
            scores[row] > scores[best[at - 1]]
            or (scores[row] == scores[best[at - 1]] and row < best[at - 1])
        ):
            if at < end:
                best[at] = best[at - 1]
            at -= 1
        if at < end:
            best[at] = row
    return best.base[:end]
