# A sparse lattice of up to three dimensions, and the spreading and smoothing of mass on it.
#
# Space is cut into cells of a third of a bandwidth, and cells into bricks of 17 a side. A point
# touches the 8 nodes a side of a B-spline of degree 7, so a brick holds 24 nodes a side: all that
# its own cells touch. Bricks overlap, and no stencil crosses from one to another. Bricks are
# found by hashing their keys, which are whole numbers held as doubles, never -0. Those near the
# origin are also in a directory, which is quicker.

cdef enum:
    CELLS_PER_UNIT = 3
    CELLS = 17
    TAPS = 8
    SIDE = 24
    BATCH = 64  # points that are placed together
    DIRECTORY_BITS = 15  # shared among the axes
    NODE_CODES = 1 << 14  # more than a brick has nodes
    NEIGHBOURS = 5  # the bricks along an axis from which one is smoothed

BRICK_CELLS, BRICK_SIDE, CELLS_PER_BANDWIDTH = CELLS, SIDE, CELLS_PER_UNIT

# In cells. Farther out, doubles no longer place a point within its cell.
cdef double LATTICE_EXTENT = 2.0 ** 46
# Adding this rounds a smaller number to a whole one, which the sum's low bits then hold.
cdef double ROUNDER = 1.5 * 2.0 ** 52

cdef struct Index:
    double* keys  # (capacity, d)
    int32_t* slots  # a brick's number plus one
    int32_t* directory  # the same, at the place that a small key spells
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

# By dimension, then by position in a run of points.
cdef double[4][12] NODE_STRIDES, ENTRY_STRIDES


cdef void tabulate_strides() noexcept:
    cdef Size d, i, later_axes
    for d in range(1, 4):
        for i in range(12):
            later_axes = d - 1 - i % d
            NODE_STRIDES[d][i] = pow(SIDE, later_axes)
            ENTRY_STRIDES[d][i] = NODE_CODES << (directory_bits(d) * later_axes)


tabulate_strides()


cdef inline Size brick_size(Size d) noexcept nogil:
    return SIDE * (SIDE if d > 1 else 1) * (SIDE if d > 2 else 1)


cdef inline void spline_weights(double* weights, const vd* table, double within) noexcept nogil:
    cdef Size p, v, width = TAPS // LANES_D
    cdef vd t = splat_d(within), total
    for v in range(width):
        total = table[(TAPS - 1) * width + v]
        for p in range(TAPS - 2, -1, -1):
            total = fma_d(total, t, table[p * width + v])
        store(weights + v * LANES_D, total)


cdef inline int directory_bits(Size d) noexcept nogil:
    return DIRECTORY_BITS // d


cdef inline bint place(
    Places* places, Index* index, const double* points, Size count, Size d, bint add
) noexcept nogil:
    """Place up to BATCH points. With `add`, return whether all their bricks found room."""
    cdef double[3 * BATCH] keys, codes
    cdef double[8] rest
    cdef vd cells, cell, key, code, rounder = splat_d(ROUNDER)
    cdef double half = 1 << (directory_bits(d) - 1)
    cdef const int32_t* directory = index.directory
    cdef uint64_t total
    cdef Size i, k, brick
    for i in range(vectors_for(count * d, LANES_D)):
        k = i * LANES_D
        prefetch(points + k + 2 * BATCH * d)
        if k + LANES_D <= count * d:
            cells = load(points + k)
        else:
            store(rest, splat_d(0))
            memcpy(rest, points + k, 8 * (count * d - k))
            cells = load(rest)
        cells = cells * splat_d(CELLS_PER_UNIT)
        cell = (cells - splat_d(0.5) + rounder) - rounder
        key = ((cell - splat_d(CELLS // 2)) * splat_d(1.0 / CELLS) + rounder) - rounder
        store(keys + k, key)
        store(places.within + k, cells - cell)
        # A point's codes add up to its node within the brick, and above that its directory entry.
        code = if_le_d(
            key * key, splat_d((half - 1) * (half - 1)),
            (key + splat_d(half)) * load(&ENTRY_STRIDES[d][k % d]),
            splat_d(NODE_CODES << DIRECTORY_BITS),
        )
        # Beyond the extent, rounding could leave any number here.
        cell = min_d(max_d(cell - key * splat_d(CELLS), splat_d(0)), splat_d(CELLS))
        store(codes + k, fma_d(cell, load(&NODE_STRIDES[d][k % d]), code + rounder))
    for i in range(count):
        total, brick = 0, -1
        for k in range(d):
            total += bits_of(codes[i * d + k]) - bits_of(ROUNDER)
        if total < NODE_CODES << DIRECTORY_BITS:
            brick = directory[total // NODE_CODES] - 1
        if brick < 0 and within_extent(points + i * d, d, add):
            brick = find_brick(index, &keys[i * d], d, add)
            if add and brick < 0:
                return False
        places.nodes[i] = brick * brick_size(d) + total % NODE_CODES if brick >= 0 else -1
    return True


cdef inline bint within_extent(const double* point, Size d, bint spreading) noexcept nogil:
    """Points are spread a little farther out than they are read."""
    cdef Size k
    cdef bint inside = True
    for k in range(d):
        inside &= fabs(point[k] * CELLS_PER_UNIT) <= LATTICE_EXTENT * (2 if spreading else 1)
    return inside


cdef inline void enter_brick(Index* index, const double* key, Size d) noexcept nogil:
    """Put the newest brick in the directory, if it lies near the origin."""
    cdef Size k, entry = 0, half = 1 << (directory_bits(d) - 1)
    for k in range(d):
        if not fabs(key[k]) < half:
            return
        entry = 2 * half * entry + half + <Size>key[k]
    index.directory[entry] = <int32_t>index.count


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
    enter_brick(index, key, d)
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
        self.slots = np.zeros((<Size>1 << bits) + (1 << DIRECTORY_BITS), dtype=np.int32)
        cdef int32_t* slots = <int32_t*>address(self.slots)
        self.index = Index(
            <double*>address(self.all_keys), slots, slots + (<Size>1 << bits), 0, capacity,
            64 - bits,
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
    # Copies, which the compiler knows that no store below can change.
    cdef vd[TAPS * TAPS] table
    cdef double* masses = slab.masses
    cdef uint8_t* occupied = slab.occupied
    cdef const double* weights = job.weights
    for i in range(TAPS * TAPS // LANES_D):
        table[i] = (<vd*>SPLINE)[i]
    if not place(&places, &slab.index, job.points + first * d, end - first, d, True):
        slab.overflowed = True
        return
    for at in range(end - first):
        weight = weights[first + at] if weights else 1
        if weight == 0 or places.nodes[at] < 0:
            continue
        occupied[places.nodes[at]] = 1
        nodes = masses + places.nodes[at]
        for k in range(d):
            spline_weights(&taps[k][0], &table[0], places.within[at * d + k])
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
