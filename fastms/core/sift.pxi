# Sifting: of the sources that a query node inherits, sum the near ones and drop the far ones.
#
# What is left is a shell of tree nodes and single points. The points are listed by number, or
# with few features copied into columns, which are sifted a vector at a time.

cdef enum:
    OPENED_ROWS = 96  # into columns, a node this small is cheaper as points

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

cdef struct Sift:
    Points* sources
    const double* centre
    Span span
    double finest  # nodes larger than this are opened
    bint in_columns
    Shell* shell
    int64_t* edges  # the start and end of each run of opened rows
    Size n_edges, n_opened
    bint unweighted  # each weight is 1, and only a column's last vector holds them


cdef inline void sift_node_in(Sift* sift, Size number, Size d) noexcept nogil:
    cdef Node* node = sift.sources.nodes + number
    cdef Size k, count = node.end - node.start
    cdef double gap2 = distance2(sift.sources.centres + number * d, sift.centre, d)
    cdef double outer = sift.span.outer + node.radius, inner = sift.span.inner - node.radius
    cdef bint small = sift.in_columns and count <= OPENED_ROWS
    if gap2 > outer * outer:
        return
    if gap2 < inner * fabs(inner):
        for k in range(d + 1):
            sift.shell.inside[k] += sift.sources.sums[number * (d + 1) + k]
    elif node.radius <= sift.finest and not small:
        sift.shell.nodes[sift.shell.n_nodes] = number
        sift.shell.n_nodes += 1
        sift.shell.size += count
    elif node.child and not small:
        sift_node(sift, node.child)
        sift_node(sift, node.child + 1)
    else:
        add_run(sift.edges, &sift.n_edges, node.start, node.end)
        sift.n_opened += count


cdef void sift_node(Sift* sift, Size number) noexcept nogil:
    if sift.sources.d == 2:
        sift_node_in(sift, number, 2)
    elif sift.sources.d == 3:
        sift_node_in(sift, number, 3)
    else:
        sift_node_in(sift, number, sift.sources.d)


cdef inline void sift_listed_in(
    Sift* sift, const int64_t* points, Size first, Size end, Size d
) noexcept nogil:
    cdef const double* row
    cdef double gap2, outer2 = sift.span.outer * sift.span.outer
    cdef double inner2 = sift.span.inner * fabs(sift.span.inner)
    cdef int64_t* kept = sift.shell.points
    cdef Size i, n_kept = sift.shell.n_points
    for i in range(first, end):
        kept[n_kept] = points[i] if points else i
        row = sift.sources.rows + kept[n_kept] * (d + 1)
        gap2 = distance2(row, sift.centre, d)
        if gap2 <= inner2:
            add_weighted(sift.shell.inside, row, d)
        else:
            n_kept += gap2 <= outer2
    sift.shell.n_points = n_kept


cdef void sift_listed(Sift* sift, const int64_t* points, Size first, Size end) noexcept nogil:
    """Sift points[first:end], or with NULL those rows themselves."""
    if sift.sources.d == 2:
        sift_listed_in(sift, points, first, end, 2)
    else:
        sift_listed_in(sift, points, first, end, sift.sources.d)


cdef inline Size sift_vector(
    const double* columns, Size stride, Size count, const vd* centre, vd inner2, vd outer2,
    vd* sums, double* out, Size out_stride, Size d, bint unweighted,
) noexcept nogil:
    """Sift the first `count` lanes. Return how many stay in the shell."""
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


cdef inline void sift_columns_as(Sift* sift, Shell* parent, Size d, bint unweighted) noexcept nogil:
    cdef vd[FEW_FEATURES + 1] centre, sums
    cdef vd inner2 = splat_d(sift.span.inner * fabs(sift.span.inner))
    cdef vd outer2 = splat_d(sift.span.outer * sift.span.outer)
    cdef const double* columns = parent.columns
    cdef double* out = sift.shell.columns
    cdef Size k, i = 0, end = parent.n_points, stride = parent.stride, edge = 0
    cdef Size out_stride = sift.shell.stride
    for k in range(d + 1):
        centre[k], sums[k] = splat_d(sift.centre[min(k, d - 1)]), splat_d(0)
    while True:
        while i + LANES_D < end:
            out += sift_vector(
                columns + i, stride, LANES_D, &centre[0], inner2, outer2, &sums[0], out,
                out_stride, d, unweighted,
            )
            i += LANES_D
        if i < end:
            out += sift_vector(
                columns + i, stride, end - i, &centre[0], inner2, outer2, &sums[0], out,
                out_stride, d, unweighted,
            )
        if edge == sift.n_edges:
            break
        i, end, edge = sift.edges[edge], sift.edges[edge + 1], edge + 2
        columns, stride = sift.sources.columns, sift.sources.column_stride
    sift.shell.n_points = out - sift.shell.columns
    for k in range(d + 1):
        store(out + k * out_stride, splat_d(0))  # a last vector reads weights of 0
        sift.shell.inside[k] += sum_lanes(sums[k])
    for k in range(1, min(sift.shell.n_points, LANES_D) + 1 if unweighted else 0):
        out[d * out_stride - k] = 1


cdef inline void sift_columns_in(Sift* sift, Shell* parent, Size d) noexcept nogil:
    if sift.unweighted:
        sift_columns_as(sift, parent, d, True)
    else:
        sift_columns_as(sift, parent, d, False)


cdef void sift_columns(Sift* sift, Shell* parent) noexcept nogil:
    """Sift the parent's points and the opened runs."""
    cdef Size d = sift.sources.d
    if d == 1:
        sift_columns_in(sift, parent, 1)
    elif d == 2:
        sift_columns_in(sift, parent, 2)
    elif d == 3:
        sift_columns_in(sift, parent, 3)
    elif d == 4:
        sift_columns_in(sift, parent, 4)
    elif d == 5:
        sift_columns_in(sift, parent, 5)
    else:
        sift_columns_in(sift, parent, 6)


cdef bint narrow(Sift* sift, Shell* parent, Worker* worker) noexcept nogil:
    """Fill `sift.shell` from its parent's, in borrowed memory that starts at `inside`."""
    cdef Shell* shell = sift.shell
    cdef Size i, width = sift.sources.d + 1, room = width + sift.sources.n_nodes
    cdef double* scratch = <double*>reserve(worker, FOR_WALK, 8 * (2 * room + 2))
    if scratch == NULL:
        return False
    memcpy(scratch, parent.inside, 8 * width)
    shell[0] = Shell(scratch, <int64_t*>scratch + width, NULL, NULL, 0, 0, 0, 0, 1, sift.span)
    sift.edges, sift.n_edges, sift.n_opened = <int64_t*>scratch + room, 0, 0
    for i in range(parent.n_nodes):
        sift_node(sift, parent.nodes[i])

    room = 8 * vectors_for(width + shell.n_nodes, 8)
    shell.stride = padded_stride(parent.n_points + sift.n_opened)
    shell.inside = <double*>borrow(
        worker, 8 * (room + shell.stride * (width if sift.in_columns else 1))
    )
    if shell.inside == NULL:
        return False
    memcpy(shell.inside, scratch, 8 * (width + shell.n_nodes))
    shell.nodes = <int64_t*>shell.inside + width
    if sift.in_columns:
        shell.columns = shell.inside + room
        sift_columns(sift, parent)
    else:
        shell.points = <int64_t*>shell.inside + room
        sift_listed(sift, parent.points, 0, parent.n_points)
        for i in range(0, sift.n_edges, 2):
            sift_listed(sift, NULL, sift.edges[i], sift.edges[i + 1])
    shell.size += shell.n_points
    shell.kept = shell.size / (parent.size + 1e-9)
    return True
