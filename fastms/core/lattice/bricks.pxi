# A sparse lattice of up to three dimensions.
#
# Space is cut into cells of a third of a bandwidth, and cells into bricks of 17 a side. A point
# touches the 8 nodes a side of a B-spline of degree 7, so a brick holds 24 nodes a side: bricks
# overlap, and no stencil crosses from one to another. They are found by hashing their keys, which
# are whole numbers held as doubles, never -0, or near the origin in a directory.
# Requires: base

cdef enum:
    CELLS_PER_UNIT = 3
    CELLS = 17
    TAPS = 8
    SIDE = 24
    DIRECTORY_BITS = 15  # shared among the axes
    NODE_CODES = 1 << 14  # more than a brick has nodes

BRICK_CELLS, BRICK_SIDE, CELLS_PER_BANDWIDTH = CELLS, SIDE, CELLS_PER_UNIT

# In cells. Farther out, doubles no longer place a point within its cell.
cdef double LATTICE_EXTENT = 2.0 ** 46
# Adding this rounds a smaller number to a whole one, which the sum's low bits then hold.
cdef double ROUNDER = 1.5 * 2.0 ** 52

cdef struct Index:
    double* keys  # (capacity, d)
    int32_t* slots  # a brick's number plus one
    int32_t* directory  # the same, indexed directly by a small key
    Size count, capacity
    int shift

cdef struct Places:
    Size nodes[BATCH]  # the first that each point touches, counted through all bricks, or -1
    double within[3 * BATCH]  # its position in its cell, from 0 to 1 along each axis

# SPLINE[j][p][i] is the coefficient of t^p in derivative (0, 1, 2, 6, 4)[j] of node i's weight.
ctypedef double[TAPS][TAPS] Polynomials
cdef double[5 * TAPS * TAPS + 8] spline_room
cdef Polynomials* SPLINE = <Polynomials*>aligned(&spline_room[0])
cdef enum:
    SIXTH = 3
    FOURTH = 4


cdef int tabulate_spline() except -1:
    cdef Size i, j, k, p
    for j, order in enumerate((0, 1, 2, 6, 4)):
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
for _d, _i in np.ndindex(3, 12):
    NODE_STRIDES[_d + 1][_i] = pow(SIDE, _d - _i % (_d + 1))
    ENTRY_STRIDES[_d + 1][_i] = NODE_CODES << (directory_bits(_d + 1) * (_d - _i % (_d + 1)))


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
