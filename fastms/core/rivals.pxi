# The nearest tagged point to each query, and the nearest with another tag.
#
# Most of a tree of trails leads to one mode, so a subtree of the best tag so far is skipped unless
# it may hold a nearer point.

cdef struct RivalJob:
    Points* tree
    const double* tags  # of each node: the one that all its points have, or -1
    const double* queries
    Size m
    double reach, ratio, farthest
    double* found  # (m, 3): the tag, its distance, and the rival's

cdef struct Rivals:
    double tag, gap, rival
    double passed  # the least distance of what was skipped while nothing was within reach

cdef enum:
    NO_TAG = -2


cdef inline double rival_bound(RivalJob* job, Rivals* best) noexcept nogil:
    return min(best.rival, job.ratio * best.gap)


cdef void search_rivals(
    RivalJob* job, Size number, const double* query, double least, Rivals* best
) noexcept nogil:
    cdef Points* tree = job.tree
    cdef Node* node = tree.nodes + number
    cdef Size i, d = tree.d
    cdef double left, right, gap, tag
    if least > best.gap and (
        best.tag == NO_TAG or job.tags[number] == best.tag or least > rival_bound(job, best)
    ):
        if best.tag == NO_TAG:
            best.passed = min(best.passed, least)
        return
    if node.child:
        i = node.child
        left = sqrt(distance2(tree.centres + i * d, query, d))
        right = sqrt(distance2(tree.centres + (i + 1) * d, query, d))
        if right < left:
            search_rivals(job, i + 1, query, right - tree.nodes[i + 1].radius, best)
        search_rivals(job, i, query, left - tree.nodes[i].radius, best)
        if not right < left:
            search_rivals(job, i + 1, query, right - tree.nodes[i + 1].radius, best)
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


cdef void rivals_task(void* data, Size task, Worker* worker) noexcept nogil:
    cdef RivalJob* job = <RivalJob*>data
    cdef Size i, d = job.tree.d
    cdef Rivals best
    cdef double* query = <double*>reserve(worker, FOR_TILE, 8 * (d + SLACK))
    for i in range(task * 64, min(task * 64 + 64, job.m) if query else 0):
        memcpy(query, job.queries + i * d, 8 * d)
        best = Rivals(NO_TAG, job.reach, job.farthest, INFINITY)
        search_rivals(job, 0, query, 0, &best)
        if best.tag != NO_TAG and best.passed < rival_bound(job, &best):
            search_rivals(job, 0, query, 0, &best)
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
        if m:
            job = RivalJob(
                tree, &self.tags[0], &queries[0, 0], m, reach, ratio, farthest,
                <double*>address(found),
            )
            run(rivals_task, &job, vectors_for(m, 64), 200.0 * m * tree.d)
        return found[:, 0].astype(np.int64), found[:, 1], found[:, 2]
