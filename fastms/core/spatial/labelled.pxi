# The nearest labelled point to each query, and the nearest with another label. A subtree that has
# only the best label so far is skipped, unless it may hold a nearer point.
# Requires: base, kdtree, boxes, nearest

cdef enum:
    NO_LABEL = -2

cdef struct LabelJob:
    Points* tree
    const double* labels  # (n_wide, ARITY), of each node: the one that all its points have, or -1
    const double* queries
    const int64_t* origins  # if the queries are a tree's rows, so that neighbours come in turn
    Size m
    double reach2, ratio2, farthest2
    double* found  # (m, 4): the label, its distance, that of another label, and the latter's row

cdef struct Match:
    double label, gap2, other2
    double skipped2  # the least distance of what was skipped while nothing was within reach
    Size row, other_row


cdef inline double other_bound(LabelJob* job, Match* best) noexcept nogil:
    return best.other2 if job.ratio2 == INFINITY else min(best.other2, job.ratio2 * best.gap2)


cdef inline unsigned may_matter(LabelJob* job, Match* best, vd gaps2, vd labels) noexcept nogil:
    cdef unsigned same, chosen = le_d(gaps2, splat_d(best.gap2))
    if best.label == NO_LABEL:
        return chosen
    same = le_d(labels, splat_d(best.label)) & le_d(splat_d(best.label), labels)
    return chosen | (le_d(gaps2, splat_d(other_bound(job, best))) & ~same)


cdef inline void search_rows(
    LabelJob* job, Size i, Size end, const double* query, Match* best
) noexcept nogil:
    cdef const double* columns = job.tree.columns
    cdef Size k, lane, d = job.tree.d, stride = job.tree.column_stride
    cdef vd gap, total, other, labels
    cdef double[8] gaps2
    cdef unsigned chosen
    cdef double label
    while i < end:
        total, other, labels = splat_d(0), splat_d(0), load(columns + d * stride + i)
        for k in range(d):  # two alternating sums halve the latency
            gap = load(columns + k * stride + i) - splat_d(query[k])
            total, other = other, fma_d(gap, gap, total)
        total = total + other
        chosen = may_matter(job, best, total, labels)
        if best.label == NO_LABEL:
            if chosen & first_bits(end - i):
                chosen = ALL_LANES
            else:
                best.skipped2 = min(best.skipped2, best.gap2)
        chosen &= first_bits(end - i)
        store(gaps2, total)
        while chosen:
            lane, chosen = lowest_bit(chosen), chosen & (chosen - 1)
            label = columns[d * stride + i + lane]
            if gaps2[lane] < best.gap2:
                if label != best.label and best.label != NO_LABEL:
                    best.other2, best.other_row = best.gap2, best.row
                best.label, best.gap2, best.row = label, gaps2[lane], i + lane
            elif best.label == NO_LABEL:
                best.skipped2 = min(best.skipped2, gaps2[lane])
            elif label != best.label and gaps2[lane] < best.other2:
                best.other2, best.other_row = gaps2[lane], i + lane
        i += LANES_D


cdef void search_labels(LabelJob* job, Size at, const double* query, Match* best) noexcept nogil:
    """Search the children of a wide node, nearest first."""
    cdef WideNode* wide = <WideNode*>job.tree.wide_nodes + at
    cdef vd[ARITY] gaps2
    cdef Size v, lane
    cdef unsigned chosen, pending = (1u << wide.size) - 1
    box_distances(&gaps2[0], job.tree, at, query)
    while True:
        chosen = 0
        for v in range(ARITY // LANES_D):
            chosen |= may_matter(
                job, best, gaps2[v], load(job.labels + at * ARITY + v * LANES_D)
            ) << (v * LANES_D)
        if not chosen & pending:
            break
        lane = least_lane(<double*>gaps2, chosen & pending)
        pending ^= 1u << lane
        if wide.below[lane]:
            search_labels(job, wide.below[lane], query, best)
        else:
            search_rows(job, wide.starts[lane], wide.ends[lane], query, best)
    if pending and best.label == NO_LABEL:
        best.skipped2 = min(best.skipped2, get(&gaps2[0], least_lane(<double*>gaps2, pending)))


cdef void labels_task(void* data, Size task, Worker* _worker) noexcept nogil:
    cdef LabelJob* job = <LabelJob*>data
    cdef Size i, stride = job.tree.d + (job.origins != NULL)
    cdef Match best
    cdef const double* query
    cdef double* out
    for i in range(task * SEARCHES_PER_TASK, min((task + 1) * SEARCHES_PER_TASK, job.m)):
        query = job.queries + i * stride
        out = job.found + 4 * (job.origins[i] if job.origins else i)
        best = Match(NO_LABEL, job.reach2, job.farthest2, INFINITY, -1, -1)
        search_labels(job, 0, query, &best)
        if best.label != NO_LABEL and best.skipped2 < other_bound(job, &best):
            search_labels(job, 0, query, &best)
        out[0], out[2] = max(best.label, -1), sqrt(other_bound(job, &best))
        out[1] = sqrt(best.gap2) if best.label >= 0 else INFINITY
        out[3] = job.tree.origins[best.other_row] if best.other_row >= 0 else -1


cdef double label_nodes(Points* tree, Size at, double* labels) noexcept nogil:
    """Label the children of a wide node. Return the label that they all have, or -1."""
    cdef WideNode* wide = <WideNode*>tree.wide_nodes + at
    cdef const double* of_rows = tree.columns + tree.d * tree.column_stride
    cdef Size i, lane
    cdef double label, shared = of_rows[wide.starts[0]]
    for lane in range(wide.size):
        if wide.below[lane]:
            label = label_nodes(tree, wide.below[lane], labels)
        else:
            label = of_rows[wide.starts[lane]]
            for i in range(wide.starts[lane], wide.ends[lane]):
                label = label if of_rows[i] == label else -1
        labels[at * ARITY + lane], shared = label, shared if shared == label else -1
    return shared


@cython.final
@cython.auto_pickle(False)
cdef class LabelledPoints:
    """Points with labels from 0 up."""

    cdef KDTree points
    cdef double[::1] labels

    def __init__(self, points, labels):
        self.points = KDTree(points, np.asarray(labels, dtype=np.float64), RUN_ROWS, summed=False)
        self.points.keep_columns()
        keep_boxes(self.points)
        self.labels = np.zeros(self.points.tree.n_wide * ARITY)
        label_nodes(&self.points.tree, 0, &self.labels[0])

    def nearest(
        self, const double[:, ::1] queries not None, double reach, double ratio, double farthest
    ):
        """The nearest label within `reach` (or -1), its distance, and that of any other label.

        That is capped at `ratio` times the first, and at `farthest`. Last comes the point that has
        the other label, which is the nearest one unless a cap applied, or -1.
        """
        cdef Points* tree = &self.points.tree
        cdef Size m = queries.shape[0]
        if queries.shape[1] != tree.d:
            raise ValueError("The queries do not match the points.")
        found = np.empty((m, 4))
        cdef LabelJob job
        cdef KDTree ordered
        if m:
            job = LabelJob(
                tree, &self.labels[0], &queries[0, 0], NULL, m, reach * reach, ratio * ratio,
                farthest * farthest, <double*>address(found),
            )
            if tree.n * tree.d > 1 << 16 and tree.n > 1024:
                ordered = KDTree(queries, None, 64, summed=False)
                job.queries, job.origins = ordered.tree.rows, ordered.tree.origins
            run(labels_task, &job, vectors_for(m, SEARCHES_PER_TASK), 200.0 * m * tree.d)
        return found[:, 0].astype(np.int64), found[:, 1], found[:, 2], found[:, 3].astype(np.int64)
