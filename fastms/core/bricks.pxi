# A sparse lattice of up to three dimensions, and the spreading and smoothing of mass on it.
#
# Space is cut into cells of a third of a bandwidth, and cells into bricks of 17 a side. A point
# touches the 8 nodes a side of a B-spline of degree 7, so a brick holds 24 nodes a side: all that
# its own cells touch. Bricks overlap, and no stencil crosses from one to another. Bricks are
# found by hashing their keys, which are whole numbers held as doubles, never -0.

cdef enum:
    CELLS_PER_UNIT = 3
    CELLS = 17
    TAPS = 8
    SIDE = 24
    BATCH = 64  # points that are placed together
    NEIGHBOURS = 5  # the bricks along an axis from which one is smoothed

BRICK_CELLS, BRICK_SIDE, CELLS_PER_BANDWIDTH = CELLS, SIDE, CELLS_PER_UNIT

# In cells. Farther out, doubles no longer place a point within its cell.
cdef double LATTICE_EXTENT = 2.0 ** 46
# Adding this rounds a smaller number to a whole one, which the sum's low bits then hold.
cdef double ROUNDER = 1.5 * 2.0 ** 52

cdef struct Index:
    double* keys  # (capacity, d)
    int32_t* slots  # a brick's number plus one
    Size count, capacity
    int shift

cdef struct Places:
    Size nodes[BATCH]  # the first that each point touches, counted through all bricks, or -1
    double within[3 * BATCH]  # its position in its cell, from 0 to 1 along each axis

# SPLINE[j][p][i] is the coefficient of t^p in derivative (0, 1, 2, 6)[j] of node i's weight.
ctypedef double[TAPS][TAPS] Polynomials
cdef double[4 * TAPS * TAPS + 8] spline_room
cdef Polynomials* SPLINE = <Polynomials*>((<size_t>&spline_room[0] + 63) & ~(<size_t>63))
cdef enum:
    SIXTH = 3


cdef int tabulate_spline() except -1:
    cdef Size i, j, k, p
    for j, order in enumerate((0, 1, 2, 6)):
        for i in range(TAPS):
            for p in range(TAPS):
                # The spline is the eighth difference of x^7 / 7!, cut off below x = 0.
                total = sum([
                    (-1 if k % 2 else 1) * comb(8, k) * int(7 - i - k) ** int(7 - order - p)
                    for k in range(TAPS - i if p + order <= 7 else 0)
                ])
                SPLINE[j][p][i] = (
                    total * int(CELLS_PER_UNIT) ** order
                    / (factorial(p) * factorial(max(7 - order - p, 0)))
                )
    return 0


tabulate_spline()


cdef inline Size brick_size(Size d) noexcept nogil:
    return SIDE * (SIDE if d > 1 else 1) * (SIDE if d > 2 else 1)


cdef inline void spline_weights(double* weights, int table, double within) noexcept nogil:
    cdef Size p, v
    cdef vd t = splat_d(within), t2 = t * t, total
    for v in range(TAPS // LANES_D):
        total = spline_pair(table, TAPS - 2, v, t)
        for p in range(TAPS - 4, -1, -2):
            total = fma_d(total, t2, spline_pair(table, p, v, t))
        store(weights + v * LANES_D, total)


cdef inline vd spline_pair(int table, Size p, Size v, vd t) noexcept nogil:
    return fma_d(
        load(&SPLINE[table][p + 1][v * LANES_D]), t, load(&SPLINE[table][p][v * LANES_D])
    )


cdef inline bint place(
    Places* places, Index* index, const double* points, Size count, Size d, bint add
) noexcept nogil:
    """Place up to BATCH points. With `add`, return whether all their bricks found room."""
    cdef double[3 * BATCH] keys, corners
    cdef double[8] rest
    cdef vd cells, cell, key, rounder = splat_d(ROUNDER), zero = splat_d(0)
    # Points are spread a little farther out than they are read.
    cdef double extent = LATTICE_EXTENT * (2 if add else 1)
    cdef unsigned inside = ALL_LANES, lanes_inside
    cdef Size i, k, node, brick
    for i in range(vectors_for(count * d, LANES_D)):
        k = i * LANES_D
        if k + LANES_D <= count * d:
            cells = load(points + k)
        else:
            store(rest, zero)
            memcpy(rest, points + k, 8 * (count * d - k))
            cells = load(rest)
        cells = cells * splat_d(CELLS_PER_UNIT)
        lanes_inside = le_d(cells * cells, splat_d(extent * extent))
        inside &= lanes_inside
        cell = (cells - splat_d(0.5) + rounder) - rounder
        key = ((cell - splat_d(CELLS // 2)) * splat_d(1.0 / CELLS) + rounder) - rounder
        store(keys + k, key)
        store(corners + k, cell - key * splat_d(CELLS) + rounder)
        store(places.within + k, cells - cell)
    for i in range(count):
        places.nodes[i], node = -1, 0
        for k in range(d if inside != ALL_LANES else 0):
            node |= not fabs(points[i * d + k] * CELLS_PER_UNIT) <= extent
        if node:
            continue
        brick = find_brick(index, &keys[i * d], d, add)
        if brick >= 0:
            for k in range(d):
                node = node * SIDE + <uint8_t>bits_of(corners[i * d + k])
            places.nodes[i] = brick * brick_size(d) + node
        elif add:
            return False
    return True


cdef inline Size find_brick(Index* index, const double* key, Size d, bint add) noexcept nogil:
    """The brick's number, or -1 if it is absent and cannot be added."""
    cdef uint64_t slot = 0, differ
    cdef Size k, brick
    for k in range(d):
        slot = (slot + bits_of(key[k] + ROUNDER)) * 0x9E3779B97F4A7C15ULL
    slot >>= index.shift
    while index.slots[slot]:
        brick, differ = index.slots[slot] - 1, 0
        for k in range(d):
            differ |= bits_of(index.keys[brick * d + k]) ^ bits_of(key[k])
        if not differ:
            return brick
        slot = (slot + 1) & (~(<uint64_t>0) >> index.shift)
    if not add or index.count == index.capacity:
        return -1
    for k in range(d):
        index.keys[index.count * d + k] = key[k]
    index.count += 1
    index.slots[slot] = <int32_t>index.count
    return index.count - 1


@cython.final
@cython.auto_pickle(False)
cdef class Bricks:
    """Numbers for distinct keys, in the order given, with room for `spare` more."""

    cdef Index index
    cdef Size d
    cdef object all_keys, slots

    def __init__(self, const double[:, ::1] keys not None, Size spare=0):
        cdef Size i, capacity = keys.shape[0] + spare
        self.d = keys.shape[1]
        if not 1 <= self.d <= 3 or capacity >= 1 << 30:
            raise ValueError("A lattice has one to three features, and fewer than 2^30 bricks.")
        cdef int bits = int(8 * capacity + 1023).bit_length()
        self.all_keys = np.empty((capacity, self.d))
        self.slots = np.zeros(<Size>1 << bits, dtype=np.int32)
        self.index = Index(
            <double*>address(self.all_keys), <int32_t*>address(self.slots), 0, capacity, 64 - bits
        )
        for i in range(keys.shape[0]):
            find_brick(&self.index, &keys[i, 0], self.d, True)

    def find(self, const double[:, ::1] keys not None):
        """The number of each key, or -1."""
        self.check(keys.shape[1], self.index.count * brick_size(self.d))
        cdef int64_t[::1] found = np.empty(keys.shape[0], dtype=np.int64)
        cdef Size i
        for i in range(keys.shape[0]):
            found[i] = find_brick(&self.index, &keys[i, 0], self.d, False)
        return found.base

    cdef int check(self, Size d, Size n_nodes) except -1:
        if d != self.d or n_nodes != self.index.count * brick_size(d):
            raise ValueError("The points or the values do not match the bricks.")
        return 0


cdef struct Slab:
    Index index
    double* masses
    uint8_t* occupied
    bint overflowed

cdef struct SpreadJob:
    const double* points
    const double* weights
    Size n, d, n_slabs
    Slab* slabs


cdef inline void spread_rows(
    SpreadJob* job, Slab* slab, Size first, Size end, Size d
) noexcept nogil:
    cdef Places places
    cdef double[3][TAPS] taps
    cdef double* nodes
    cdef double* row
    cdef double weight
    cdef vd last, plane
    cdef Size at, i, j, k, v
    if not place(&places, &slab.index, job.points + first * d, end - first, d, True):
        slab.overflowed = True
        return
    for at in range(end - first):
        weight = job.weights[first + at] if job.weights else 1
        if weight == 0 or places.nodes[at] < 0:
            continue
        slab.occupied[places.nodes[at]] = 1
        nodes = slab.masses + places.nodes[at]
        for k in range(d):
            spline_weights(&taps[k][0], 0, places.within[at * d + k])
        for v in range(TAPS // LANES_D):
            last = load(&taps[d - 1][v * LANES_D]) * splat_d(weight)
            for i in range(TAPS if d == 3 else 1):
                plane = last * splat_d(taps[0][i]) if d == 3 else last
                for j in range(TAPS if d > 1 else 1):
                    row = nodes + (i * SIDE + j) * SIDE + v * LANES_D
                    store(row, fma_d(plane, splat_d(taps[d - 2][j] if d > 1 else 1), load(row)))


cdef void spread_task(void* data, Size task, Worker* worker) noexcept nogil:
    cdef SpreadJob* job = <SpreadJob*>data
    cdef Slab slab = job.slabs[task]
    cdef Size last, first = job.n * task // job.n_slabs, end = job.n * (task + 1) // job.n_slabs
    while first < end and not slab.overflowed and (first // BATCH % 128 or not stopped(worker)):
        last = min(first + BATCH, end)
        if job.d == 1:
            spread_rows(job, &slab, first, last, 1)
        elif job.d == 2:
            spread_rows(job, &slab, first, last, 2)
        else:
            spread_rows(job, &slab, first, last, 3)
        first = last
    job.slabs[task] = slab


def spread(
    const double[:, ::1] points not None, const double[::1] weights, Size n_slabs, Size room
):
    """For each of `n_slabs` runs of rows: its bricks' keys, masses, and occupied cells.

    It returns None if a run needs more than `room` bricks.
    """
    cdef Size i, n = points.shape[0], d = points.shape[1]
    cdef Slab[64] slabs
    if n == 0 or not 1 <= n_slabs <= 64:
        raise ValueError("Spreading needs some points, and 1 to 64 slabs.")
    indexes = [Bricks(np.empty((0, d)), room) for i in range(n_slabs)]
    masses = [np.zeros((room, brick_size(d))) for i in range(n_slabs)]
    occupied = [np.zeros((room, brick_size(d)), dtype=bool) for i in range(n_slabs)]
    for i in range(n_slabs):
        slabs[i] = Slab(
            (<Bricks>indexes[i]).index, <double*>address(masses[i]),
            <uint8_t*>address(occupied[i]), False,
        )
    cdef SpreadJob job = SpreadJob(&points[0, 0], optional(weights, n), n, d, n_slabs, &slabs[0])
    run(spread_task, &job, n_slabs, 20.0 * n * d * d)
    parts = []
    for i in range(n_slabs):
        if slabs[i].overflowed:
            return None
        n = slabs[i].index.count
        parts.append(((<Bricks>indexes[i]).all_keys[:n], masses[i][:n], occupied[i][:n]))
    return parts


def add_bricks(
    double[:, ::1] masses not None,
    uint8_t[:, ::1] occupied not None,
    const int64_t[::1] places not None,
    const double[:, ::1] more_masses not None,
    const uint8_t[:, ::1] more_occupied not None,
):
    """Add brick i of the second lattice to brick `places[i]` of the first."""
    cdef Size i, k, size = masses.shape[1]
    cdef const uint8_t* flags
    cdef uint8_t* all_flags
    with nogil:
        for i in range(places.shape[0]):
            for k in range(size):
                masses[places[i], k] += more_masses[i, k]
            flags, all_flags = &more_occupied[i, 0], &occupied[places[i], 0]
            for k in range(size):
                all_flags[k] |= flags[k]


cdef struct SmoothAxisJob:
    const double* values
    const int64_t* neighbours
    const double* panels  # (NEIGHBOURS, SIDE / lanes, SIDE, lanes)
    double* out
    Size n, size, per_task
    int width


cdef void smooth_axis_task(void* data, Size task, Worker* _worker) noexcept nogil:
    cdef SmoothAxisJob* job = <SmoothAxisJob*>data
    cdef vd[SIDE * 4] part
    cdef Size rest = job.size // SIDE, columns = min(rest, <Size>SIDE)
    cdef Size brick, source, chunk, side, panel, c, v, lanes = job.width * LANES_D
    cdef double* out
    cdef double* at
    for brick in range(task * job.per_task, min((task + 1) * job.per_task, job.n)):
        for chunk in range(rest // columns):
            out = job.out + brick * job.size + chunk * columns * SIDE
            memset(out, 0, 8 * columns * SIDE)
            for side in range(NEIGHBOURS):
                source = job.neighbours[brick * NEIGHBOURS + side]
                for panel in range(SIDE // lanes if source >= 0 else 0):
                    products(
                        &part[0], <const vd*>(job.panels + (side * SIDE + panel * lanes) * SIDE),
                        <const vd*>(job.values + source * job.size + chunk * columns), SIDE, rest,
                        columns, job.width,
                    )
                    for c in range(columns):
                        for v in range(job.width):
                            at = out + c * SIDE + panel * lanes + v * LANES_D
                            store(at, load(at) + part[c * job.width + v])


def smooth_axis(const double[:, ::1] values not None, const int64_t[:, ::1] neighbours, filters):
    """Filter along the bricks' first axis, which becomes their last.

    Row i of the result sums, over the five bricks in `neighbours[i]` (-1 for none), that brick
    times its matrix in `filters`, which has a row for each node in and a column for each out.
    """
    cdef Size n = neighbours.shape[0], size = values.shape[1]
    cdef int width = 3 if PANEL == 4 else 2
    out = np.empty((n, size))
    if n == 0:
        return out
    if neighbours.shape[1] != NEIGHBOURS or np.max(neighbours) >= values.shape[0]:
        raise ValueError("The neighbours do not match the bricks.")
    panels = filters.reshape(NEIGHBOURS, SIDE, -1, width * LANES_D).swapaxes(1, 2).copy()
    cdef SmoothAxisJob job = SmoothAxisJob(
        &values[0, 0], &neighbours[0, 0], <double*>address(panels), <double*>address(out), n, size,
        max(1, min(n // 8, (1 << 18) // size)), width,
    )
    run(smooth_axis_task, &job, vectors_for(n, job.per_task), 10.0 * n * size)
    return out
