# An 8-ary tree of bounding boxes over the kd-tree, for single queries, where boxes prune better
# than balls. A wide node's children partition its rows and are tested in one vector. 0 is the root.
# Requires: base, kdtree

cdef enum:
    ARITY = 8

cdef struct WideNode:
    double log_masses[ARITY]  # lower bounds; 0 in a tree without sums
    Size starts[ARITY]
    Size ends[ARITY]
    Size below[ARITY]  # each child's own wide node, or 0 in a leaf
    Size size

cdef struct Runs:
    Points* sources
    const double* centre
    double reach2
    double log_heavy  # a node of less mass has a shorter reach
    int64_t* edges  # the start and end of each run of rows
    Size n_edges, size


cdef Size choose_children(Points* tree, Size number, Size* members) noexcept nogil:
    """Choose the children. Sizes go in powers of 5.5, so that the lowest wide nodes are full."""
    cdef Size i, largest, count, most, size = 1
    cdef double small = RUN_ROWS
    while 5.5 * small < tree.nodes[number].end - tree.nodes[number].start:
        small *= 5.5
    members[0] = number
    while size < ARITY:
        largest, most = -1, <Size>small
        for i in range(size):
            count = tree.nodes[members[i]].end - tree.nodes[members[i]].start
            if count > most and tree.nodes[members[i]].child:
                largest, most = i, count
        if largest < 0:
            break
        for i in range(size, largest + 1, -1):
            members[i] = members[i - 1]
        members[largest] = tree.nodes[members[largest]].child
        members[largest + 1], size = members[largest] + 1, size + 1
    return size


cdef inline bint is_inner(Node* node) noexcept nogil:
    return node.child != 0 and node.end - node.start > RUN_ROWS


cdef Size count_wide(Points* tree, Size number) noexcept nogil:
    cdef Size[ARITY] members
    cdef Size i, count = 1
    for i in range(choose_children(tree, number, &members[0])):
        if is_inner(tree.nodes + members[i]):
            count += count_wide(tree, members[i])
    return count


cdef Size fit_wide(Points* tree, Size number, Size at, double* corners) noexcept nogil:
    """Make wide node `at` of this node, and those below it. Return the next number that is free."""
    cdef Size[ARITY] members
    cdef WideNode* wide = <WideNode*>tree.wide_nodes + at
    cdef Size i, k, lane, d = tree.d, free_at = at + 1
    cdef double* box = tree.boxes + 2 * ARITY * d * at
    cdef const double* other
    cdef Node* node
    memset(wide, 0, sizeof(WideNode))
    for k in range(2 * ARITY * d):
        box[k] = -INFINITY if k // ARITY % 2 else INFINITY
    wide.size = choose_children(tree, number, &members[0])
    for lane in range(wide.size):
        node = tree.nodes + members[lane]
        wide.starts[lane], wide.ends[lane] = node.start, node.end
        if tree.sums:
            wide.log_masses[lane] = log_below(tree.sums[members[lane] * (d + 1) + d])
        if is_inner(node):
            wide.below[lane], other = free_at, tree.boxes + 2 * ARITY * d * free_at
            free_at = fit_wide(tree, members[lane], free_at, corners)
            for k in range(d):
                corners[k], corners[d + SLACK + k] = INFINITY, -INFINITY
                for i in range(2 * ARITY * k, 2 * ARITY * k + ARITY):
                    corners[k] = min(corners[k], other[i])
                    corners[d + SLACK + k] = max(corners[d + SLACK + k], other[i + ARITY])
        else:
            fit_rows(tree, node, corners, corners + d + SLACK)
        for k in range(d):
            box[2 * ARITY * k + lane] = corners[k]
            box[2 * ARITY * k + ARITY + lane] = corners[d + SLACK + k]
    return free_at


cdef inline void fit_rows(Points* tree, Node* node, double* lows, double* highs) noexcept nogil:
    cdef Size i, k
    cdef vd low, high, values
    for k in range(vectors_for(tree.d, LANES_D)):
        low, high = splat_d(INFINITY), splat_d(-INFINITY)
        for i in range(node.start, node.end):
            values = load(tree.rows + i * (tree.d + 1) + k * LANES_D)
            low, high = min_d(low, values), max_d(high, values)
        store(lows + k * LANES_D, low)
        store(highs + k * LANES_D, high)


cdef int keep_boxes(KDTree owner) except -1:
    """Give a tree its boxes. The GIL keeps other threads from seeing half of them."""
    cdef Points* tree = &owner.tree
    if tree.boxes:
        return 0
    cdef double[::1] corners = np.empty(2 * (tree.d + SLACK))
    tree.n_wide = count_wide(tree, 0)
    tree.wide_nodes = owner.own(tree.n_wide * sizeof(WideNode) // 8)
    tree.boxes = <double*>aligned(owner.own(2 * ARITY * tree.d * tree.n_wide))
    fit_wide(tree, 0, 0, &corners[0])
    return 0


cdef inline void box_distances(
    vd* gaps2, Points* tree, Size at, const double* point
) noexcept nogil:
    """The squared distances from a point to the boxes of a wide node."""
    cdef Size k, v
    cdef const double* box = tree.boxes + 2 * ARITY * tree.d * at
    cdef vd value, gap
    for v in range(ARITY // LANES_D):
        gaps2[v] = splat_d(0)
    for k in range(tree.d):
        value = splat_d(point[k])
        for v in range(ARITY // LANES_D):
            gap = max_d(value, load(box + v * LANES_D))
            gap = value - min_d(gap, load(box + ARITY + v * LANES_D))
            gaps2[v] = fma_d(gap, gap, gaps2[v])
        box += 2 * ARITY


cdef inline void add_run(int64_t* edges, Size* n_edges, Size start, Size end) noexcept nogil:
    cdef Size n = n_edges[0], fresh = n == 0 or edges[n - 1] != start
    edges[n] = start
    n += 2 * fresh
    edges[n - 1], n_edges[0] = end, n


cdef void add_runs(Runs* runs, Size at) noexcept nogil:
    cdef WideNode* wide = <WideNode*>runs.sources.wide_nodes + at
    cdef vd[ARITY] gaps2
    cdef vd deficit, reach2, zero = splat_d(0)
    cdef Size v, lane
    cdef unsigned chosen = 0
    box_distances(&gaps2[0], runs.sources, at, runs.centre)
    for v in range(ARITY // LANES_D):
        deficit = max_d(splat_d(runs.log_heavy) - load(&wide.log_masses[v * LANES_D]), zero)
        reach2 = max_d(splat_d(runs.reach2) - deficit - deficit, zero)
        chosen |= le_d(gaps2[v], reach2) << (v * LANES_D)
    chosen &= (1u << wide.size) - 1
    while chosen:
        lane, chosen = lowest_bit(chosen), chosen & (chosen - 1)
        if wide.below[lane]:
            add_runs(runs, wide.below[lane])
        else:
            runs.size += wide.ends[lane] - wide.starts[lane]
            add_run(runs.edges, &runs.n_edges, wide.starts[lane], wide.ends[lane])


cdef inline Runs new_runs(Points* sources, int64_t* edges) noexcept nogil:
    return Runs(sources, NULL, 0, -INFINITY, edges, 0, 0)


cdef Size find_runs(Runs* runs, const double* centre, double reach) noexcept nogil:
    """List the runs of rows that may lie within `reach`. Return how many rows they hold."""
    runs.centre, runs.reach2, runs.n_edges, runs.size = centre, reach * reach, 0, 0
    add_runs(runs, 0)
    return runs.size
