# Boxes around a tree's nodes. For a single query they bound distances more tightly than balls,
# and give the runs of rows that it may reach.

cdef enum:
    RUN_ROWS = 160  # a node this small is taken whole

cdef struct Runs:
    Points* sources
    const double* centre
    double reach2
    double log_heavy  # a node of less mass has a shorter reach
    int64_t* edges  # the start and end of each run of rows
    Size n_edges, size


cdef void fit_boxes(Points* tree, Size number) noexcept nogil:
    cdef Node* node = tree.nodes + number
    cdef Size i, k, d = tree.d
    cdef double* low = tree.boxes + 2 * d * number
    cdef double* high = low + d
    cdef const double* other
    if node.child:
        fit_boxes(tree, node.child)
        fit_boxes(tree, node.child + 1)
        other = tree.boxes + 2 * d * node.child
        for k in range(d):
            low[k], high[k] = min(other[k], other[2 * d + k]), max(other[d + k], other[3 * d + k])
        return
    for k in range(d):
        low[k], high[k] = INFINITY, -INFINITY
    for i in range(node.start, node.end):
        other = tree.rows + i * (d + 1)
        for k in range(d):
            low[k], high[k] = min(low[k], other[k]), max(high[k], other[k])


cdef int keep_boxes(Tree tree) except -1:
    """Give a tree its boxes. The GIL keeps other threads from seeing half of them."""
    if tree.tree.boxes == NULL:
        tree.tree.boxes = tree.own(2 * tree.tree.d * tree.tree.n_nodes)
        fit_boxes(&tree.tree, 0)
    return 0


cdef inline double box_distance2(
    Points* tree, Size number, const double* point, bint to_far_corner
) noexcept nogil:
    """From a point, which needs SLACK, to the nearest or farthest place in a node's box."""
    cdef Size k = 0, d = tree.d
    cdef const double* low = tree.boxes + 2 * d * number
    cdef vd below, above, gap, total = splat_d(0)
    while k < d:
        below, above = load(low + k) - load(point + k), load(point + k) - load(low + d + k)
        gap = min_d(below, above) if to_far_corner else max_d(max_d(below, above), splat_d(0))
        gap = keep_lanes(first_bits(d - k), gap)
        total = fma_d(gap, gap, total)
        k += LANES_D
    return sum_lanes(total)


cdef inline void add_run(int64_t* edges, Size* n_edges, const Node* node) noexcept nogil:
    if n_edges[0] == 0 or edges[n_edges[0] - 1] != node.start:
        edges[n_edges[0]] = node.start
        n_edges[0] += 2
    edges[n_edges[0] - 1] = node.end


cdef void add_runs(Runs* runs, Size number) noexcept nogil:
    cdef Node* node = runs.sources.nodes + number
    cdef Size d = runs.sources.d, count = node.end - node.start
    cdef double reach2 = runs.reach2
    if runs.log_heavy > -INFINITY:
        reach2 -= 2 * max(runs.log_heavy - log_below(runs.sources.sums[number * (d + 1) + d]), 0.0)
    if box_distance2(runs.sources, number, runs.centre, False) > max(reach2, 0.0):
        return
    if node.child and count > RUN_ROWS and (
        count < 4 * RUN_ROWS
        or box_distance2(runs.sources, number, runs.centre, True) > 1.3 * reach2
    ):
        add_runs(runs, node.child)
        add_runs(runs, node.child + 1)
        return
    runs.size += count
    add_run(runs.edges, &runs.n_edges, node)


cdef Size find_runs(Runs* runs, const double* centre, double reach) noexcept nogil:
    runs.centre, runs.reach2, runs.n_edges, runs.size = centre, reach * reach, 0, 0
    add_runs(runs, 0)
    return runs.size
