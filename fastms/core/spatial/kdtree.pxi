# A kd-tree whose nodes are bounded by balls. Sources and queries both use it.
#
# A node is split at its mean along the feature of greatest variance. The build moves columns
# between two buffers with stable partitions, so the tree does not depend on the thread count.
# Requires: base

cdef struct Node:
    Size start, end
    Size child  # the first of two, or 0 in a leaf
    double radius
    Size axis  # along which the children lie on either side of the centre

cdef struct Points:
    Size n, d
    double* rows  # (n, d + 1): a point and its weight, in tree order
    int64_t* origins  # each row's place in the input
    Node* nodes
    double* centres  # (nodes, d)
    double* sums  # (nodes, d + 1): sum of w x, and of w
    int64_t n_nodes
    double* columns  # (d + 1, column_stride): the rows transposed, once they are needed
    Size column_stride
    float* float_columns  # the same about the root's centre, if float32 holds them well
    void* wide_nodes  # the 8-ary tree of boxes.pxi, once it is needed
    double* boxes  # (n_wide, d, 2, ARITY): their low and high corners
    Size n_wide
    # If kernels differ in width: (2, column_stride), each row's precision and its kernel's height.
    double* shapes
    float* float_shapes
    double steepest  # the greatest precision

cdef struct Build:
    Points* tree
    const double* points
    const double* weights
    double* columns[2]  # each (d + 1, stride); the last column holds input row numbers
    Size stride, leaf_size
    Size most_bounded  # a larger node is only split, and gets no radius
    double leaf_radius
    const int64_t* frontier  # (tasks, 2): a node, and the buffer that holds it
    bint to_leaves


cdef void transpose_input(void* job, Size task, Worker* _worker) noexcept nogil:
    cdef Build* build = <Build*>job
    cdef Size i, k, first = task * ROWS_PER_TASK, d = build.tree.d
    cdef Size last, end = end_row(task, build.tree.n)
    while first < end:
        last = min(first + 64, end)
        for k in range(d):
            for i in range(first, last):
                build.columns[0][k * build.stride + i] = build.points[i * d + k]
        for i in range(first, last):
            build.columns[0][d * build.stride + i] = i
        first = last


cdef inline Size find_centre(
    const double* columns, Size stride, Size count, Size d, double* centre, Size every
) noexcept nogil:
    """Set the mean of one vector in `every`. Return the feature of greatest variance, or -1."""
    cdef Size i, k, used, widest = -1
    cdef double total, scatter, greatest = 0
    cdef vd gap, base, sums, squares
    for k in range(d):
        base, sums, squares = splat_d(columns[0]), splat_d(0), splat_d(0)
        i = used = 0
        while i + every * LANES_D < count:
            gap = load(columns + i) - base
            sums, squares = sums + gap, fma_d(gap, gap, squares)
            i, used = i + every * LANES_D, used + LANES_D
        gap = first_lanes(load(columns + i) - base, count - i)
        used += min(count - i, LANES_D)
        total = sum_lanes(sums + gap)
        scatter = sum_lanes(fma_d(gap, gap, squares))
        if scatter < INFINITY:
            scatter -= total * total / used
        centre[k] = columns[0] + total / used
        if scatter > greatest:
            widest, greatest = k, scatter
        columns += stride
    return widest


cdef inline double find_radius(
    const double* columns, Size stride, Size count, Size d, const double* centre
) noexcept nogil:
    cdef Size i = 0, k
    cdef vd total, farthest = splat_d(0)
    cdef double[8] lanes
    while i < count:
        total = first_lanes(column_distance2(columns + i, stride, centre, d), count - i)
        # Not max_d: about a centre that is NaN the radius must be NaN, so that nothing is pruned.
        farthest = if_le_d(total, farthest, farthest, total)
        i += LANES_D
    store(lanes, farthest)
    for k in range(1, LANES_D):
        lanes[0] = max(lanes[0], lanes[k])
    return sqrt(lanes[0]) * (1 + MARGIN)


cdef inline unsigned goes_left(const double* key, vd pivot, bint ties_left) noexcept nogil:
    return le_d(load(key), pivot) if ties_left else ALL_LANES ^ le_d(pivot, load(key))


cdef inline Size count_left(
    const double* key, Size count, double pivot, bint ties_left
) noexcept nogil:
    cdef Size i = 0, left = 0
    while i < count:
        left += count_lanes(goes_left(key + i, splat_d(pivot), ties_left) & first_bits(count - i))
        i += LANES_D
    return left


cdef inline Size partition(
    const double* source, double* target, Size stride, Size count, Size d, Size axis, double pivot
) noexcept nogil:
    """Copy the columns, with the points up to the pivot first. Return how many those are."""
    cdef const double* key = source + axis * stride
    cdef Size i = 0, k, left = 0, right, n_left = count_left(key, count, pivot, True)
    cdef bint ties_left = n_left < count  # a mean can round to the largest value
    cdef unsigned chosen, present
    cdef bint has_room
    cdef vd values
    if not ties_left:
        n_left = count_left(key, count, pivot, False)
    right = n_left
    while i < count:
        present = first_bits(count - i)
        chosen = goes_left(key + i, splat_d(pivot), ties_left) & present
        # Some processors are slow to store part of a vector, so that is left to the ends.
        has_room = left + LANES_D <= n_left and right + LANES_D <= count
        for k in range(d + 1):
            values = load(source + k * stride + i)
            if has_room:
                store(target + k * stride + left, pack_lanes(chosen, values))
                store(target + k * stride + right, pack_lanes(chosen ^ present, values))
            else:
                compress(target + k * stride + left, chosen, values)
                compress(target + k * stride + right, chosen ^ present, values)
        left += count_lanes(chosen)
        right += count_lanes(chosen ^ present)
        i += LANES_D
    return n_left


cdef inline void write_leaf(Build* build, Node* node, const double* columns, Size d) noexcept nogil:
    cdef Size i, k, origin
    cdef double* row = build.tree.rows + node.start * (d + 1)
    for i in range(node.end - node.start):
        for k in range(d):
            row[k] = columns[k * build.stride + i]
        origin = <Size>columns[d * build.stride + i]
        row[d] = build.weights[origin] if build.weights else 1
        build.tree.origins[node.start + i] = origin
        row += d + 1


cdef inline Size split_node(Build* build, Size number, int side, Size d) noexcept nogil:
    """Bound a node. Return the size of its first child, or 0 after writing it as a leaf."""
    cdef Node* node = build.tree.nodes + number
    cdef const double* columns = build.columns[side] + node.start
    cdef double* centre = build.tree.centres + number * d
    cdef Size n_left, count = node.end - node.start
    cdef Size axis = -1
    node.radius = INFINITY
    if count > build.most_bounded:
        axis = find_centre(columns, build.stride, count, d, centre, count // (64 * LANES_D) + 1)
    if axis < 0:
        axis = find_centre(columns, build.stride, count, d, centre, 1)
        node.radius = find_radius(columns, build.stride, count, d, centre)
    node.axis = axis
    if axis >= 0 and (count > build.leaf_size or node.radius > build.leaf_radius):
        n_left = partition(
            columns, build.columns[1 - side] + node.start, build.stride, count, d, axis,
            centre[axis],
        )
        if 0 < n_left < count:
            return n_left
    if count > build.most_bounded:
        node.radius = find_radius(columns, build.stride, count, d, centre)
    write_leaf(build, node, columns, d)
    return 0


cdef void grow(Build* build, Size number, int side, Worker* worker) noexcept nogil:
    cdef Node* nodes = build.tree.nodes
    cdef Size n_left, child, d = build.tree.d, start = nodes[number].start, end = nodes[number].end
    if (end - start) * d > 20000 and stopped(worker):
        return
    if d == 2:
        n_left = split_node(build, number, side, 2)
    elif d == 3:
        n_left = split_node(build, number, side, 3)
    else:
        n_left = split_node(build, number, side, d)
    if n_left == 0:
        return
    if worker.next_node == worker.end_node:
        child = NODES_PER_CLAIM if build.to_leaves else 2
        worker.next_node = fetch_add(&build.tree.n_nodes, child)
        worker.end_node = worker.next_node + child
    child = nodes[number].child = worker.next_node
    worker.next_node += 2
    nodes[child] = Node(start, start + n_left, 0, 0, 0)
    nodes[child + 1] = Node(start + n_left, end, 0, 0, 0)
    if build.to_leaves:
        grow(build, child, 1 - side, worker)
        grow(build, child + 1, 1 - side, worker)


cdef void grow_task(void* job, Size task, Worker* worker) noexcept nogil:
    cdef Build* build = <Build*>job
    grow(build, build.frontier[2 * task], <int>build.frontier[2 * task + 1], worker)


cdef void sum_nodes(Points* tree, Size number) noexcept nogil:
    cdef Node* node = tree.nodes + number
    cdef Size i, width = tree.d + 1
    cdef double* sums = tree.sums + number * width
    if node.child:
        sum_nodes(tree, node.child)
        sum_nodes(tree, node.child + 1)
        for i in range(width):
            sums[i] = tree.sums[node.child * width + i] + tree.sums[(node.child + 1) * width + i]
    else:
        memset(sums, 0, width * sizeof(double))
        for i in range(node.start, node.end):
            add_weighted(sums, tree.rows + i * width, tree.d)


cdef reused(list memory, Size slot, Size size):
    """An array of doubles, kept in `memory` if given. Reuse saves page faults."""
    if memory is None:
        return np.empty(size)
    if not size <= len(memory[slot]) <= 8 * size:
        memory[slot] = np.empty(size)
    return memory[slot]


@cython.final
@cython.auto_pickle(False)
cdef class KDTree:
    """Weighted points, in a kd-tree. It keeps its own copy, and never changes.

    `shapes` gives each point the precision and the height of `sums/kernels.pxi`.
    """

    cdef Points tree
    cdef list arrays
    cdef list spare  # the memory of the last tree of queries, for the next one
    cdef double lightest, heaviest

    def __init__(
        self,
        const double[:, ::1] points not None,
        const double[::1] weights=None,
        Size leaf_size=16,
        double leaf_radius=INFINITY,
        bint summed=True,
        Size most_bounded=0,
        list memory=None,
        const double[:, ::1] shapes=None,
    ):
        cdef Size i, n = points.shape[0], d = points.shape[1]
        if n == 0 or d == 0:
            raise ValueError("A tree needs at least one point and one feature.")
        cdef int n_threads = team_size(20.0 * n * d)
        # A walk may give each query a node of its own. Only the nodes in use are touched.
        cdef Size most_nodes = 3 * n + NODES_PER_CLAIM * n_threads
        self.arrays = []
        self.tree.n, self.tree.d, self.tree.n_nodes = n, d, 1
        cdef Size size = n * (d + 2) + most_nodes * (sizeof(Node) // 8 + d) + 2 * SLACK
        self.arrays.append(reused(memory, 0, size))
        self.tree.rows = <double*>address(self.arrays[0])
        self.tree.origins = <int64_t*>self.tree.rows + n * (d + 1) + SLACK
        self.tree.nodes = <Node*>(self.tree.origins + n)
        self.tree.centres = <double*>(self.tree.nodes + most_nodes)
        memset(self.tree.rows + n * (d + 1), 0, 8 * SLACK)
        self.tree.nodes[0] = Node(0, n, 0, 0, 0)

        cdef Build build
        build.tree, build.points, build.weights = &self.tree, &points[0, 0], optional(weights, n)
        build.leaf_size, build.leaf_radius = leaf_size, leaf_radius
        build.most_bounded = most_bounded or n
        build.stride = padded_stride(n)
        columns = reused(memory, 1, 2 * (d + 1) * build.stride)
        build.columns[0] = <double*>address(columns)
        build.columns[1] = build.columns[0] + (d + 1) * build.stride
        run_rows(transpose_input, &build, n, 4 * d)
        self.grow_all(&build, n_threads)

        self.lightest = self.heaviest = build.weights[0] if build.weights else 1
        if summed:
            self.tree.sums = self.own(self.tree.n_nodes * (d + 1))
            with nogil:
                sum_nodes(&self.tree, 0)
                for i in range(n if build.weights else 0):
                    self.lightest = min(self.lightest, build.weights[i])
                    self.heaviest = max(self.heaviest, build.weights[i])
        self.tree.steepest = 1
        if shapes is not None:
            self.keep_shapes(shapes)

    cdef int keep_shapes(self, const double[:, ::1] shapes) except -1:
        cdef Size i, k, n = self.tree.n, stride = padded_stride(self.tree.n)
        if shapes.shape[0] != n or shapes.shape[1] != 2:
            raise ValueError("The shapes do not match the points.")
        self.tree.shapes, self.tree.column_stride = self.own(2 * stride), stride
        self.tree.float_shapes = <float*>self.own(stride)
        memset(self.tree.float_shapes + 2 * stride, 0, 8 * SLACK)
        for i in range(stride):
            for k in range(2):
                self.tree.shapes[k * stride + i] = shapes[self.tree.origins[min(i, n - 1)], k]
                self.tree.float_shapes[k * stride + i] = <float>self.tree.shapes[k * stride + i]
            self.tree.steepest = max(self.tree.steepest, self.tree.shapes[i])
        return 0

    cdef double* own(self, Size count) except NULL:
        self.arrays.append(np.empty(count + SLACK))
        return <double*>address(self.arrays[len(self.arrays) - 1])

    cdef int keep_columns(self) except -1:
        cdef Size i, k, width = self.tree.d + 1, stride = padded_stride(self.tree.n)
        if self.tree.columns:
            return 0
        cdef double* columns = self.own(width * stride)
        for i in range(stride):
            for k in range(width):
                columns[k * stride + i] = self.tree.rows[min(i, self.tree.n - 1) * width + k]
        self.tree.columns, self.tree.column_stride = columns, stride
        return 0

    cdef int grow_all(self, Build* build, int n_threads) except -1:
        """Split the largest nodes a level at a time until the threads have a subtree each."""
        cdef Node* nodes = self.tree.nodes
        cdef Size number, grain = self.tree.n // (3 * n_threads) if n_threads > 1 else self.tree.n
        cdef list large = [], small = [], fresh = [(0, 0)]
        while True:
            for number, side in fresh:
                is_large = nodes[number].end - nodes[number].start > grain
                (large if is_large else small).append((number, side))
            build.to_leaves = not large
            frontier = np.array(large or small, dtype=np.int64)
            build.frontier = <int64_t*>address(frontier)
            run(grow_task, build, len(frontier), 20.0 * self.tree.n * self.tree.d)
            if not large:
                return 0
            fresh = []
            for number, side in large:
                if nodes[number].child:
                    fresh += [(nodes[number].child, 1 - side), (nodes[number].child + 1, 1 - side)]
            large = []
