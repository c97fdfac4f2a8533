# The nearest tagged point to each query, and the nearest with another tag.
#
# Most of a tree of trails leads to one mode, so a subtree of the best tag so far is skipped unless
# it may hold a nearer point.

cdef struct RivalJob:
    Points* tree
    const double* tags  # of each node: the one that all its points have, or -1
    Points* queries  # in a tree of their own, so that neighbours are searched in turn
    double reach, ratio, farthest
    double* found  # (m, 3): the tag, its distance, and the rival's

cdef struct Rivals:
    double tag, gap, rival
    double passed  # the least distance of what was skipped while nothing was within reach

cdef enum:
    NO_TAG = -2


cdef inline double rival_bound(RivalJob* job, Rivals* best) noexcept nogil:
    return min(best.rival, job.ratio * best.gap)


cdef struct Pending:
    Size node
    double least  # distance to any of its points


cdef inline bint may_matter(RivalJob* job, Pending pending, Rivals* best) noexcept nogil:
    if pending.least <= best.gap:
        return True
    if best.tag == NO_TAG:
        best.passed = min(best.passed, pending.least)
        return False
    return pending.least <= rival_bound(job, best) and job.tags[pending.node] != best.tag


cdef void search_rivals(
    RivalJob* job, Size number, const double* query, Rivals* best
) noexcept nogil:
    if job.tree.d == 2:
        search_node(job, number, query, best, 2)
    elif job.tree.d == 3:
        search_node(job, number, query, best, 3)
    else:
        search_node(job, number, query, best, job.tree.d)


cdef inline void search_node(
    RivalJob* job, Size number, const double* query, Rivals* best, Size d
) noexcept nogil:
    cdef Points* tree = job.tree
    cdef Node* node = tree.nodes + number
    cdef Size i
    cdef double gap, tag
    cdef Pending[2] sides
    if node.child:
        for i in range(2):
            gap = sqrt(distance2(tree.centres + (node.child + i) * d, query, d))
            sides[i] = Pending(node.child + i, gap - tree.nodes[node.child + i].radius)
        i = sides[1].least < sides[0].least
        if may_matter(job, sides[i], best):
            search_rivals(job, sides[i].node, query, best)
        if may_matter(job, sides[1 - i], best):
            search_rivals(job, sides[1 - i].node, query, best)
        return
    for i in range(node.start, node.end):
        gap, tag = distance2(tree.rows + i * (d + 1), query, d), tree.rows[i * (d + 1) + d]
        if gap < best.gap * best.gap:
            if tag != best.tag and best.tag != NO_TAG:
                best.rival = best.gap
            best.tag, best.gap = tag, sqrt(gap)
        elif best.tag == NO_TAG:
            best.passed = best.gap
        elif gap < best.rival * best.rival and tag != best.tag:
            best.rival = sqrt(gap)


cdef void rivals_task(void* data, Size task, Worker* _worker) noexcept nogil:
    cdef RivalJob* job = <RivalJob*>data
    cdef Size at, i, d = job.tree.d
    cdef Rivals best
    cdef const double* query
    for at in range(task * 64, min(task * 64 + 64, job.queries.n)):
        query, i = job.queries.rows + at * (d + 1), job.queries.origins[at]
        best = Rivals(NO_TAG, job.reach, job.farthest, INFINITY)
        search_rivals(job, 0, query, &best)
        if best.tag != NO_TAG and best.passed < rival_bound(job, &best):
            search_rivals(job, 0, query, &best)
        job.found[3 * i], job.found[3 * i + 1], job.found[3 * i + 2] = (
            max(best.tag, -1), best.gap if best.tag >= 0 else INFINITY, rival_bound(job, &best)
        )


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
        self.points = Tree(points, np.asarray(tags, dtype=np.float64), summed=False)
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
                tree, &self.tags[0], &ordered.tree, reach, ratio, farthest,
                <double*>address(found),
            )
            run(rivals_task, &job, vectors_for(m, 64), 200.0 * m * tree.d)
        return found[:, 0].astype(np.int64), found[:, 1], found[:, 2]
