# Boxes around a tree's nodes. For a single query they bound distances more tightly than balls,
# and give the runs of rows that it may reach.
#
# A fan is up to eight nodes that partition one above them, so that a query meets their boxes in
# the lanes. Fan 0 partitions the root.

cdef enum:
    RUN_ROWS = 64  # a node this small is taken whole
    FAN = 8

cdef struct Fan:
    double log_masses[FAN]  # from below; 0 in a tree without sums
    Size starts[FAN]
    Size ends[FAN]
    Size below[FAN]  # each node's own fan, or 0 if it is taken whole
    Size size

cdef struct Runs:
    Points* sources
    const double* centre
    double reach2
    double log_heavy  # a node of less mass has a shorter reach
    int64_t* edges  # the start and end of each run of rows
    Size n_edges, size


cdef Size fan_out(Points* tree, Size number, Size* members) noexcept nogil:
    """Split the largest member while there is room. The top fans give way, so the low ones fill."""
    cdef Size i, largest, count, most, size = 1
    cdef double small = RUN_ROWS
    while 5.5 * small < tree.nodes[number].end - tree.nodes[number].start:
        small *= 5.5
    members[0] = number
    while size < FAN:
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


cdef inline bint has_fan(Node* node) noexcept nogil:
    return node.child != 0 and node.end - node.start > RUN_ROWS


cdef Size count_fans(Points* tree, Size number) noexcept nogil:
    cdef Size[FAN] members
    cdef Size i, count = 1
    for i in range(fan_out(tree, number, &members[0])):
        if has_fan(tree.nodes + members[i]):
            count += count_fans(tree, members[i])
    return count


cdef Size fit_fan(Points* tree, Size number, Size at, double* corners) noexcept nogil:
    """Make fan `at` of this node, and those below it. Return the next number that is free."""
    cdef Size[FAN] members
    cdef Fan* fan = <Fan*>tree.fans + at
    cdef Size i, k, lane, d = tree.d, free_at = at + 1
    cdef double* box = tree.boxes + 2 * FAN * d * at
    cdef const double* other
    cdef Node* node
    memset(fan, 0, sizeof(Fan))
    for k in range(2 * FAN * d):
        box[k] = -INFINITY if k // FAN % 2 else INFINITY
    fan.size = fan_out(tree, number, &members[0])
    for lane in range(fan.size):
        node = tree.nodes + members[lane]
        fan.starts[lane], fan.ends[lane] = node.start, node.end
        if tree.sums:
            fan.log_masses[lane] = log_below(tree.sums[members[lane] * (d + 1) + d])
        if has_fan(node):
            fan.below[lane], other = free_at, tree.boxes + 2 * FAN * d * free_at
            free_at = fit_fan(tree, members[lane], free_at, corners)
            for k in range(d):
                corners[k], corners[d + SLACK + k] = INFINITY, -INFINITY
                for i in range(2 * FAN * k, 2 * FAN * k + FAN):
                    corners[k] = min(corners[k], other[i])
                    corners[d + SLACK + k] = max(corners[d + SLACK + k], other[i + FAN])
        else:
            fit_rows(tree, node, corners, corners + d + SLACK)
        for k in range(d):
            box[2 * FAN * k + lane] = corners[k]
            box[2 * FAN * k + FAN + lane] = corners[d + SLACK + k]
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


cdef int keep_boxes(Tree owner) except -1:
    """Give a tree its fans. The GIL keeps other threads from seeing half of them."""
    cdef Points* tree = &owner.tree
    if tree.boxes:
        return 0
    cdef double[::1] corners = np.empty(2 * (tree.d + SLACK))
    tree.n_fans = count_fans(tree, 0)
    tree.fans = owner.own(tree.n_fans * sizeof(Fan) // 8)
    tree.boxes = <double*>((<size_t>owner.own(2 * FAN * tree.d * tree.n_fans) + 63) & ~(<size_t>63))
    fit_fan(tree, 0, 0, &corners[0])
    return 0


cdef inline void box_distances(
    vd* gaps2, Points* tree, Size at, const double* point
) noexcept nogil:
    """The squared distances from a point to the boxes of a fan."""
    cdef Size k, v
    cdef const double* box = tree.boxes + 2 * FAN * tree.d * at
    cdef vd value, gap
    for v in range(FAN // LANES_D):
        gaps2[v] = splat_d(0)
    for k in range(tree.d):
        value = splat_d(point[k])
        for v in range(FAN // LANES_D):
            gap = max_d(value, load(box + v * LANES_D))
            gap = value - min_d(gap, load(box + FAN + v * LANES_D))
            gaps2[v] = fma_d(gap, gap, gaps2[v])
        box += 2 * FAN


cdef inline void add_run(int64_t* edges, Size* n_edges, Size start, Size end) noexcept nogil:
    cdef Size n = n_edges[0], fresh = n == 0 or edges[n - 1] != start
    edges[n] = start
    n += 2 * fresh
    edges[n - 1], n_edges[0] = end, n


cdef void add_runs(Runs* runs, Size at) noexcept nogil:
    cdef Fan* fan = <Fan*>runs.sources.fans + at
    cdef vd[FAN] gaps2
    cdef vd lightness, reach2, zero = splat_d(0)
    cdef Size v, lane
    cdef unsigned chosen = 0
    box_distances(&gaps2[0], runs.sources, at, runs.centre)
    for v in range(FAN // LANES_D):
        lightness = max_d(splat_d(runs.log_heavy) - load(&fan.log_masses[v * LANES_D]), zero)
        reach2 = max_d(splat_d(runs.reach2) - lightness - lightness, zero)
        chosen |= le_d(gaps2[v], reach2) << (v * LANES_D)
    chosen &= (1u << fan.size) - 1
    while chosen:
        lane, chosen = lowest_bit(chosen), chosen & (chosen - 1)
        if fan.below[lane]:
            add_runs(runs, fan.below[lane])
        else:
            runs.size += fan.ends[lane] - fan.starts[lane]
            add_run(runs.edges, &runs.n_edges, fan.starts[lane], fan.ends[lane])


cdef Size find_runs(Runs* runs, const double* centre, double reach) noexcept nogil:
    runs.centre, runs.reach2, runs.n_edges, runs.size = centre, reach * reach, 0, 0
    add_runs(runs, 0)
    return runs.size
