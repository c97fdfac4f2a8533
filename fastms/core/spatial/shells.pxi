# Pruning: of the sources that a query node inherits, sum the near ones and drop the far ones.
#
# What is left is a shell of tree nodes and single points. The points are listed by number or, with
# few features, copied into columns and pruned a vector at a time.
# Requires: base, kdtree, boxes

cdef struct Span:
    double inner, outer  # a negative inner distance sums nothing

cdef struct Shell:
    double* inside  # (d + 1): sum of w x and of w, over the sources that count for every query
    int64_t* nodes
    int64_t* points
    double* columns  # (d + 1, stride), in place of `points`
    Size n_nodes, n_points, stride
    Size size  # the points, with those under the nodes
    double kept  # the share of its parent's size
    Span span  # that made it

cdef struct Prune:
    Points* sources
    const double* centre
    Span span
    double finest  # nodes larger than this are opened
    bint in_columns
    Shell* shell
    int64_t* edges  # the start and end of each run of opened rows
    Size n_edges, n_opened
    bint unweighted  # each weight is 1, and only a column's last vector holds them
    int64_t* kept_edges  # of runs that lie wholly in a listed shell, and need no test
    Size n_kept_edges


cdef inline void prune_node_in(Prune* prune, Size number, Size d) noexcept nogil:
    cdef Node* node = prune.sources.nodes + number
    cdef Size k, count = node.end - node.start
    cdef double gap2 = distance2(prune.sources.centres + number * d, prune.centre, d)
    cdef double outer = prune.span.outer + node.radius, inner = prune.span.inner - node.radius
    cdef double within = prune.span.outer - node.radius if prune.span.inner < 0 else 0
    cdef bint small = prune.in_columns and count <= OPENED_ROWS
    cdef bint is_kept = not prune.in_columns and gap2 < within * fabs(within)
    if gap2 > outer * outer:
        return
    if gap2 < inner * fabs(inner):
        for k in range(d + 1):
            prune.shell.inside[k] += prune.sources.sums[number * (d + 1) + k]
    elif (node.radius <= prune.finest or (is_kept and prune.finest >= 0)) and not small:
        prune.shell.nodes[prune.shell.n_nodes] = number
        prune.shell.n_nodes += 1
        prune.shell.size += count
    elif is_kept:
        add_run(prune.kept_edges, &prune.n_kept_edges, node.start, node.end)
        prune.n_opened += count
    elif node.child and not small:
        prune_node(prune, node.child)
        prune_node(prune, node.child + 1)
    else:
        add_run(prune.edges, &prune.n_edges, node.start, node.end)
        prune.n_opened += count


cdef void prune_node(Prune* prune, Size number) noexcept nogil:
    if prune.sources.d == 2:
        prune_node_in(prune, number, 2)
    elif prune.sources.d == 3:
        prune_node_in(prune, number, 3)
    else:
        prune_node_in(prune, number, prune.sources.d)


cdef inline void prune_listed_in(
    Prune* prune, const int64_t* points, Size first, Size end, Size d
) noexcept nogil:
    cdef const double* row
    cdef const double* rows = prune.sources.rows
    cdef const double* centre = prune.centre
    cdef double gap2, outer2 = prune.span.outer * prune.span.outer
    cdef double inner2 = prune.span.inner * fabs(prune.span.inner)
    cdef int64_t* kept = prune.shell.points
    cdef Size i, number, n_kept = prune.shell.n_points
    for i in range(first, end):
        kept[n_kept] = number = points[i] if points else i
        row = rows + number * (d + 1)
        gap2 = distance2(row, centre, d)
        if gap2 <= inner2:
            add_weighted(prune.shell.inside, row, d)
        else:
            n_kept += gap2 <= outer2
    prune.shell.n_points = n_kept


cdef void prune_listed(Prune* prune, const int64_t* points, Size first, Size end) noexcept nogil:
    """Prune points[first:end], or with NULL those rows themselves."""
    if prune.sources.d == 2:
        prune_listed_in(prune, points, first, end, 2)
    else:
        prune_listed_in(prune, points, first, end, prune.sources.d)


cdef inline void list_run(Shell* shell, Size first, Size end) noexcept nogil:
    cdef int64_t* points = shell.points + shell.n_points
    cdef Size i
    for i in range(end - first):
        points[i] = first + i
    shell.n_points += end - first


cdef inline Size prune_vector(
    const double* columns, Size stride, Size count, const vd* centre, vd inner2, vd outer2,
    vd* sums, double* out, Size out_stride, Size d, bint unweighted,
) noexcept nogil:
    """Prune the first `count` lanes. Return how many stay in the shell."""
    cdef vd[FEW_FEATURES + 1] values
    cdef vd gap, gap2, weight
    cdef Size k
    for k in range(d + 1):
        values[k] = splat_d(1) if unweighted and k == d else load(columns + k * stride)
    for k in range(d):
        gap = values[k] - centre[k]
        gap2 = fma_d(gap, gap, gap2) if k else gap * gap
    if count < LANES_D:
        gap2 = if_le_d(load(LANE_NUMBERS), splat_d(count - 1), gap2, splat_d(NAN))
    cdef unsigned chosen = between_d(inner2, gap2, outer2)
    weight = if_le_d(gap2, inner2, values[d], splat_d(0))
    sums[d] = sums[d] + weight
    for k in range(d + 1):
        if k < d:
            sums[k] = fma_d(weight, values[k], sums[k])
        if k < d or not unweighted:
            store(out + k * out_stride, pack_lanes(chosen, values[k]))
    return count_lanes(chosen)


cdef inline void prune_columns_as(
    Prune* prune, Shell* parent, Size d, bint unweighted
) noexcept nogil:
    cdef vd[FEW_FEATURES + 1] centre, sums
    cdef vd inner2 = splat_d(prune.span.inner * fabs(prune.span.inner))
    cdef vd outer2 = splat_d(prune.span.outer * prune.span.outer)
    cdef const double* columns = parent.columns
    cdef double* out = prune.shell.columns
    cdef Size k, i = 0, end = parent.n_points, stride = parent.stride, edge = 0
    cdef Size out_stride = prune.shell.stride
    for k in range(d + 1):
        centre[k], sums[k] = splat_d(prune.centre[min(k, d - 1)]), splat_d(0)
    while True:
        while i + LANES_D < end:
            out += prune_vector(
                columns + i, stride, LANES_D, &centre[0], inner2, outer2, &sums[0], out,
                out_stride, d, unweighted,
            )
            i += LANES_D
        if i < end:
            out += prune_vector(
                columns + i, stride, end - i, &centre[0], inner2, outer2, &sums[0], out,
                out_stride, d, unweighted,
            )
        if edge == prune.n_edges:
            break
        i, end, edge = prune.edges[edge], prune.edges[edge + 1], edge + 2
        columns, stride = prune.sources.columns, prune.sources.column_stride
    prune.shell.n_points = out - prune.shell.columns
    for k in range(d + 1):
        store(out + k * out_stride, splat_d(0))  # a last vector reads weights of 0
        prune.shell.inside[k] += sum_lanes(sums[k])
    for k in range(1, min(prune.shell.n_points, LANES_D) + 1 if unweighted else 0):
        out[d * out_stride - k] = 1


cdef inline void prune_columns_in(Prune* prune, Shell* parent, Size d) noexcept nogil:
    if prune.unweighted:
        prune_columns_as(prune, parent, d, True)
    else:
        prune_columns_as(prune, parent, d, False)


cdef void prune_columns(Prune* prune, Shell* parent) noexcept nogil:
    """Prune the parent's points and the opened runs."""
    cdef Size d = prune.sources.d
    if d == 1:
        prune_columns_in(prune, parent, 1)
    elif d == 2:
        prune_columns_in(prune, parent, 2)
    elif d == 3:
        prune_columns_in(prune, parent, 3)
    elif d == 4:
        prune_columns_in(prune, parent, 4)
    elif d == 5:
        prune_columns_in(prune, parent, 5)
    else:
        prune_columns_in(prune, parent, 6)


cdef bint narrow(Prune* prune, Shell* parent, Worker* worker) noexcept nogil:
    """Fill `sift.shell` from its parent's, in acquired memory that starts at `inside`."""
    cdef Shell* shell = prune.shell
    cdef Size i, width = prune.sources.d + 1, room = width + prune.sources.n_nodes
    cdef double* scratch = <double*>reserve(worker, FOR_WALK, 8 * (3 * room + 4))
    if scratch == NULL:
        return False
    memcpy(scratch, parent.inside, 8 * width)
    shell[0] = Shell(scratch, <int64_t*>scratch + width, NULL, NULL, 0, 0, 0, 0, 1, prune.span)
    prune.edges, prune.n_edges, prune.n_opened = <int64_t*>scratch + room, 0, 0
    prune.kept_edges, prune.n_kept_edges = prune.edges + room + 2, 0
    for i in range(parent.n_nodes):
        prune_node(prune, parent.nodes[i])

    room = 8 * vectors_for(width + shell.n_nodes, 8)
    shell.stride = padded_stride(parent.n_points + prune.n_opened)
    shell.inside = <double*>acquire(
        worker, 8 * (room + shell.stride * (width if prune.in_columns else 1))
    )
    if shell.inside == NULL:
        return False
    memcpy(shell.inside, scratch, 8 * (width + shell.n_nodes))
    shell.nodes = <int64_t*>shell.inside + width
    if prune.in_columns:
        shell.columns = shell.inside + room
        prune_columns(prune, parent)
    else:
        shell.points = <int64_t*>shell.inside + room
        prune_listed(prune, parent.points, 0, parent.n_points)
        for i in range(0, prune.n_edges, 2):
            prune_listed(prune, NULL, prune.edges[i], prune.edges[i + 1])
        for i in range(0, prune.n_kept_edges, 2):
            list_run(shell, prune.kept_edges[i], prune.kept_edges[i + 1])
    shell.size += shell.n_points
    shell.kept = shell.size / (parent.size + 1e-9)
    return True
