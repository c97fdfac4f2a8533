# The nearest tagged point to each query, and the nearest with another tag.
#
# Most of a tree of trails leads to one mode, so a subtree of the best tag so far is skipped unless
# it may hold a nearer point.

cdef enum:
    NO_TAG = -2

cdef struct RivalJob:
    Points* tree
    const double* tags  # of each node: the one that all its points have, or -1
    Points* queries  # in a tree of their own, so that neighbours are searched in turn
    double reach2, ratio2, farthest2
    double* found  # (m, 3): the tag, its distance, and the rival's

cdef struct Rivals:
    double tag, gap2, rival2
    double passed2  # the least distance of what was skipped while nothing was within reach


cdef inline double rival_bound(RivalJob* job, Rivals* best) noexcept nogil:
    return min(best.rival2, job.ratio2 * best.gap2)


cdef inline bint may_matter(RivalJob* job, Size node, double least2, Rivals* best) noexcept nogil:
    if least2 <= best.gap2:
        return True
    if best.tag == NO_TAG:
        best.passed2 = min(best.passed2, least2)
        return False
    return least2 <= rival_bound(job, best) and job.tags[node] != best.tag


cdef inline void search_leaf(
    RivalJob* job, Node* node, const double* query, Rivals* best
) noexcept nogil:
    cdef const double* columns = job.tree.columns
    cdef Size k, lane, i = node.start, d = job.tree.d, stride = job.tree.column_stride
    cdef vd gap, total, tags
    cdef double[8] gaps2
    cdef unsigned chosen, same
    cdef double tag
    while i < node.end:
        total, tags = splat_d(0), load(columns + d * stride + i)
        for k in range(d):
            gap = load(columns + k * stride + i) - splat_d(query[k])
            total = fma_d(gap, gap, total)
        chosen = le_d(total, splat_d(best.gap2))
        if chosen:
            chosen = ALL_LANES
        elif best.tag == NO_TAG:
            best.passed2 = min(best.passed2, best.gap2)
        else:
            same = le_d(tags, splat_d(best.tag)) & le_d(splat_d(best.tag), tags)
            chosen = le_d(total, splat_d(rival_bound(job, best))) & ~same
        chosen &= first_bits(node.end - i)
        store(gaps2, total)
        while chosen:
            lane, chosen = lowest_bit(chosen), chosen & (chosen - 1)
            tag = columns[d * stride + i + lane]
            if gaps2[lane] < best.gap2:
                if tag != best.tag and best.tag != NO_TAG:
                    best.rival2 = best.gap2
                best.tag, best.gap2 = tag, gaps2[lane]
            elif best.tag == NO_TAG:
                best.passed2 = min(best.passed2, gaps2[lane])
            elif tag != best.tag:
                best.rival2 = min(best.rival2, gaps2[lane])
        i += LANES_D


cdef void search_rivals(
    RivalJob* job, Size number, const double* query, Rivals* best
) noexcept nogil:
    cdef Node* node = job.tree.nodes + number
    if node.child == 0:
        search_leaf(job, node, query, best)
        return
    cdef double left = box_distance2(job.tree, node.child, query, False)
    cdef double right = box_distance2(job.tree, node.child + 1, query, False)
    cdef Size nearer = right < left
    if may_matter(job, node.child + nearer, min(left, right), best):
        search_rivals(job, node.child + nearer, query, best)
    if may_matter(job, node.child + 1 - nearer, max(left, right), best):
        search_rivals(job, node.child + 1 - nearer, query, best)


cdef void rivals_task(void* data, Size task, Worker* _worker) noexcept nogil:
    cdef RivalJob* job = <RivalJob*>data
    cdef Size i, d = job.tree.d
    cdef Rivals best
    cdef const double* query
    cdef double* out
    for i in range(task * 64, min(task * 64 + 64, job.queries.n)):
        query, out = job.queries.rows + i * (d + 1), job.found + 3 * job.queries.origins[i]
        best = Rivals(NO_TAG, job.reach2, job.farthest2, INFINITY)
        search_rivals(job, 0, query, &best)
        if best.tag != NO_TAG and best.passed2 < rival_bound(job, &best):
            search_rivals(job, 0, query, &best)
        out[0], out[2] = max(best.tag, -1), sqrt(rival_bound(job, &best))
        out[1] = sqrt(best.gap2) if best.tag >= 0 else INFINITY


cdef double share_tags(Points* tree, Size number, double* tags) noexcept nogil:
    cdef Node* node = tree.nodes + number
    cdef Size i, d = tree.d
    cdef double tag = tree.rows[node.start * (d + 1) + d]
    if node.child:
        tag = share_tags(tree, node.child, tags)
        if share_tags(tree, node.child + 1, tags) != tag:
            tag = -1
    for i in range(node.start, node.start if node.child else node.end):
        if tree.rows[i * (d + 1) + d] != tag:
            tag = -1
    tags[number] = tag
    return tag


@cython.final
@cython.auto_pickle(False)
cdef class TaggedPoints:
    """Points with tags from 0 up."""

    cdef Tree points
    cdef double[::1] tags

    def __init__(self, points, tags):
        self.points = Tree(points, np.asarray(tags, dtype=np.float64), 96, summed=False)
        self.points.keep_columns()
        keep_boxes(self.points)
        self.tags = np.empty(self.points.tree.n_nodes)
        share_tags(&self.points.tree, 0, &self.tags[0])

    def nearest(
        self, const double[:, ::1] queries not None, double reach, double ratio, double farthest
    ):
        """The nearest tag within `reach` (or -1), its distance, and that of any other tag.

        The last is capped at `ratio` times the second, and at `farthest`.
        """
        cdef Points* tree = &self.points.tree
        cdef Size m = queries.shape[0]
        if queries.shape[1] != tree.d:
            raise ValueError("The queries do not match the points.")
        found = np.empty((m, 3))
        cdef RivalJob job
        cdef Tree ordered
        if m:
            ordered = Tree(queries, None, 64 if tree.n * tree.d > 1 << 16 else m, summed=False)
            job = RivalJob(
                tree, &self.tags[0], &ordered.tree, reach * reach, ratio * ratio,
                farthest * farthest, <double*>address(found),
            )
            run(rivals_task, &job, vectors_for(m, 64), 200.0 * m * tree.d)
        return found[:, 0].astype(np.int64), found[:, 1], found[:, 2]
