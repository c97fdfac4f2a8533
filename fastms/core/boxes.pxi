# Boxes around a tree's nodes. For a single query they bound distances more tightly than balls.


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
    """Give a tree its columns and boxes. The GIL keeps other threads from seeing half of them."""
    tree.keep_columns()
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
