# The nearest tagged point to each query, and the nearest with another tag.
#
# Most of a tree of trails leads to one mode, so a subtree of the best tag so far is skipped unless
# it may hold a nearer point.

cdef enum:
    NO_TAG = -2

cdef struct RivalJob:
    Points* tree
    const double* tags  # (n_fans, FAN), of each node: the one that all its points have, or -1
    const double* queries
    const int64_t* origins  # if the queries are a tree's rows, so that neighbours come in turn
    Size m
    double reach2, ratio2, farthest2
    double* found  # (m, 3): the tag, its distance, and the rival's

cdef struct Rivals:
    double tag, gap2, rival2
    double passed2  # the least distance of what was skipped while nothing was within reach


cdef inline double rival_bound(RivalJob* job, Rivals* best) noexcept nogil:
    return min(best.rival2, job.ratio2 * best.gap2)


cdef inline unsigned may_matter(RivalJob* job, Rivals* best, vd gaps2, vd tags) noexcept nogil:
    cdef unsigned same, chosen = le_d(gaps2, splat_d(best.gap2))
    if best.tag == NO_TAG:
        return chosen
    same = le_d(tags, splat_d(best.tag)) & le_d(splat_d(best.tag), tags)
    return chosen | (le_d(gaps2, splat_d(rival_bound(job, best))) & ~same)


cdef inline void search_rows(
    RivalJob* job, Size i, Size end, const double* query, Rivals* best
) noexcept nogil:
    cdef const double* columns = job.tree.columns
    cdef Size k, lane, d = job.tree.d, stride = job.tree.column_stride
    cdef vd gap, total, other, tags
    cdef double[8] gaps2
    cdef unsigned chosen
    cdef double tag
    while i < end:
        total, other, tags = splat_d(0), splat_d(0), load(columns + d * stride + i)
        for k in range(d):  # two sums take turns, so that neither waits
            gap = load(columns + k * stride + i) - splat_d(query[k])
            total, other = other, fma_d(gap, gap, total)
        total = total + other
        chosen = may_matter(job, best, total, tags)
        if best.tag == NO_TAG:
            if chosen & first_bits(end - i):
                chosen = ALL_LANES
            else:
                best.passed2 = min(best.passed2, best.gap2)
        chosen &= first_bits(end - i)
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


cdef void search_rivals(RivalJob* job, Size at, const double* query, Rivals* best) noexcept nogil:
    """Search the nodes of a fan, nearest first."""
    cdef Fan* fan = <Fan*>job.tree.fans + at
    cdef vd[FAN] gaps2
    cdef Size v, lane
    cdef unsigned chosen, pending = (1u << fan.size) - 1
    box_distances(&gaps2[0], job.tree, at, query)
    while True:
        chosen = 0
        for v in range(FAN // LANES_D):
            chosen |= may_matter(
                job, best, gaps2[v], load(job.tags + at * FAN + v * LANES_D)
            ) << (v * LANES_D)
        if not chosen & pending:
            break
        lane = least_lane(<double*>gaps2, chosen & pending)
        pending ^= 1u << lane
        if fan.below[lane]:
            search_rivals(job, fan.below[lane], query, best)
        else:
            search_rows(job, fan.starts[lane], fan.ends[lane], query, best)
    if pending and best.tag == NO_TAG:
        best.passed2 = min(best.passed2, get(&gaps2[0], least_lane(<double*>gaps2, pending)))


cdef inline Size least_lane(const double* values, unsigned chosen) noexcept nogil:
    """Values are not negative, so their bits order them. The last three name the lane."""
    cdef uint64_t lane, key, least = ~(<uint64_t>0)
    for lane in range(FAN):
        key = (bits_of(values[lane]) & ~(<uint64_t>7)) | lane | (<uint64_t>(~chosen >> lane) << 63)
        least = min(least, key)
    return least & 7


cdef void rivals_task(void* data, Size task, Worker* _worker) noexcept nogil:
    cdef RivalJob* job = <RivalJob*>data
    cdef Size i, stride = job.tree.d + (job.origins != NULL)
    cdef Rivals best
    cdef const double* query
    cdef double* out
    for i in range(task * 64, min(task * 64 + 64, job.m)):
        query = job.queries + i * stride
        out = job.found + 3 * (job.origins[i] if job.origins else i)
        best = Rivals(NO_TAG, job.reach2, job.farthest2, INFINITY)
        search_rivals(job, 0, query, &best)
        if best.tag != NO_TAG and best.passed2 < rival_bound(job, &best):
            search_rivals(job, 0, query, &best)
        out[0], out[2] = max(best.tag, -1), sqrt(rival_bound(job, &best))
        out[1] = sqrt(best.gap2) if best.tag >= 0 else INFINITY


cdef double share_tags(Points* tree, Size at, double* tags) noexcept nogil:
    """Tag the nodes of a fan. Return the tag that they all have, or -1."""
    cdef Fan* fan = <Fan*>tree.fans + at
    cdef const double* of_rows = tree.columns + tree.d * tree.column_stride
    cdef Size i, lane
    cdef double tag, shared = of_rows[fan.starts[0]]
    for lane in range(fan.size):
        if fan.below[lane]:
            tag = share_tags(tree, fan.below[lane], tags)
        else:
            tag = of_rows[fan.starts[lane]]
            for i in range(fan.starts[lane], fan.ends[lane]):
                tag = tag if of_rows[i] == tag else -1
        tags[at * FAN + lane], shared = tag, shared if shared == tag else -1
    return shared


@cython.final
@cython.auto_pickle(False)
cdef class TaggedPoints:
    """Points with tags from 0 up."""

    cdef Tree points
    cdef double[::1] tags

    def __init__(self, points, tags):
        self.points = Tree(points, np.asarray(tags, dtype=np.float64), RUN_ROWS, summed=False)
        self.points.keep_columns()
        keep_boxes(self.points)
        self.tags = np.zeros(self.points.tree.n_fans * FAN)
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
            job = RivalJob(
                tree, &self.tags[0], &queries[0, 0], NULL, m, reach * reach, ratio * ratio,
                farthest * farthest, <double*>address(found),
            )
            if tree.n * tree.d > 1 << 16 and tree.n > 1024:
                ordered = Tree(queries, None, 64, summed=False)
                job.queries, job.origins = ordered.tree.rows, ordered.tree.origins
            run(rivals_task, &job, vectors_for(m, 64), 200.0 * m * tree.d)
        return found[:, 0].astype(np.int64), found[:, 1], found[:, 2]
