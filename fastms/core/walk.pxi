# The one traversal: down a tree of queries, handing on the sources that are still undecided.
#
# At each query node the job gives two distances from the node's centre. Sources within the inner
# one count for all its queries and are summed once, sources beyond the outer one count for none,
# and only the shell between goes on. At the bottom the job finishes the queries against that
# shell. Tasks start from the root of the sources, and are cut without regard to the thread count.

cdef enum:
    MOST_QUERIES_PER_TASK = 4096
    # What a query costs by itself, in sources of a panel: to start, and for each source it tests.
    PARTED_START = 800
    PARTED_SOURCE = 12

cdef enum Plan:
    UNDECIDED
    SPLIT
    TOGETHER
    FINISHED

ctypedef Span (*Reach)(Walk* walk, Size node, Shell* shell, Worker* worker) noexcept nogil
ctypedef void (*Finish)(Walk* walk, Size node, Shell* shell, Worker* worker) noexcept nogil
ctypedef Plan (*Bypass)(Walk* walk, Size node, Worker* worker) noexcept nogil

cdef struct Walk:
    Points* sources
    Points* queries
    Reach reach
    Finish finish
    Bypass bypass  # if given, it plans each node, and may finish it without a shell
    Size group_size  # queries finished together
    double tight_radius  # a group this small gains nothing from a split
    double largest_radius  # a group this large is always split
    bint needs_points  # `reach` wants the shell without nodes
    bint in_columns
    bint unweighted  # as in `Sift`
    bint may_part  # a group that is wide for its reach is finished query by query
    const int64_t* tasks


cdef Walk new_walk(Tree sources, Reach reach, Finish finish, Size group_size) noexcept:
    return Walk(
        &sources.tree, NULL, reach, finish, NULL, group_size, 0, INFINITY, False, False, False,
        False, NULL,
    )


cdef int allow_parting(Walk* walk, Tree sources, Size n_queries) except -1:
    """With many features, the ball around a few queries already holds most of the sources."""
    if sources.tree.n > 2 * PARTED_START and n_queries > 256:
        keep_boxes(sources)
        walk.may_part = True
    return 0


cdef int use_columns(Walk* walk, Tree sources) except -1:
    """Hold the shells in columns, if there are few enough features."""
    if sources.tree.d <= FEW_FEATURES:
        sources.keep_columns()
        walk.in_columns, walk.group_size = True, 256
    return 0


cdef inline bint is_group(Walk* walk, Node* node, Shell* shell) noexcept nogil:
    """Whether to finish these queries together. A few far apart do better alone."""
    cdef Size count = node.end - node.start
    cdef Node* children
    cdef double kept
    if node.child == 0:
        return True
    if count > walk.group_size or node.radius > walk.largest_radius:
        return False
    if walk.in_columns:
        # What a split may save, against its price; both in pairs of a query and a source.
        return (
            count * (1 - min(shell.kept, 0.9)) * shell.size
            < 6 * shell.n_points + 100 * shell.n_nodes + 2000
        )
    if walk.sources.d > FEW_FEATURES and walk.bypass == NULL:
        # Gathering a source costs as much as 40 lanes. A shell shrinks with the ball's section.
        children = walk.queries.nodes + node.child
        kept = children[0].radius * children[1].radius / (node.radius * node.radius)
        return count * (1 - kept) < 40 or node.radius <= walk.tight_radius
    return (
        node.radius <= walk.tight_radius or shell.size < 256 * count
        or (walk.sources.d > 4 and shell.kept > 0.75)
    )


cdef Size node_of_row(Points* queries, Size row) noexcept nogil:
    """Make a node of one query, in the room after the tree's own."""
    cdef Size d = queries.d, number = queries.n_nodes + row
    queries.nodes[number] = Node(row, row + 1, 0, 0, 0)
    memcpy(queries.centres + number * d, queries.rows + row * (d + 1), 8 * d)
    return number


cdef bint finish_parted(Walk* walk, Node* group, Size shell_size, Worker* worker) noexcept nogil:
    """Finish each query against the runs in its own reach. Give up once that does not pay."""
    cdef Points* sources = walk.sources
    cdef Size i, row, number, saved = 0, width = sources.d + 1
    cdef double* memory = <double*>borrow(worker, 8 * (width + sources.n_nodes + 2 + sources.n))
    if memory == NULL:
        return True
    cdef int64_t root = 0
    cdef Runs runs = Runs(sources, NULL, 0, -INFINITY, <int64_t*>memory + width, 0, 0)
    cdef Shell everything = Shell(memory, &root, NULL, NULL, 1, 0, 0, sources.n, 1, Span(0, 0))
    cdef Shell shell = everything
    cdef Sift sift = Sift(sources, NULL, Span(0, 0), -1, False, &shell, NULL, 0, 0, False)
    shell.points, shell.n_nodes = runs.edges + sources.n_nodes + 2, 0
    for row in range(group.start, group.end):
        number = node_of_row(walk.queries, row)
        sift.centre = walk.queries.centres + number * sources.d
        sift.span = walk.reach(walk, number, &everything, worker)
        find_runs(&runs, sift.centre, sift.span.outer)
        saved += shell_size - PARTED_START - PARTED_SOURCE * runs.size
        if saved < 0 or stopped(worker):
            break
        memset(memory, 0, 8 * width)
        shell.n_points = 0
        for i in range(0, runs.n_edges, 2):
            sift_listed(&sift, NULL, runs.edges[i], runs.edges[i + 1])
        shell.size = shell.n_points
        walk.finish(walk, number, &shell, worker)
    give_back(worker, memory)
    return saved >= 0


cdef void visit(Walk* walk, Size number, Shell* parent, Worker* worker) noexcept nogil:
    cdef Node* node = walk.queries.nodes + number
    cdef Plan plan = walk.bypass(walk, number, worker) if walk.bypass else UNDECIDED
    cdef bint last = is_group(walk, node, parent) if plan == UNDECIDED else plan == TOGETHER
    cdef Shell shell
    cdef Sift sift
    if plan == FINISHED or stopped(worker):
        return
    if last and walk.may_part and finish_parted(walk, node, parent.size, worker):
        return
    sift.sources, sift.shell, sift.in_columns = walk.sources, &shell, walk.in_columns
    sift.centre, sift.unweighted = walk.queries.centres + number * walk.queries.d, walk.unweighted
    sift.span = walk.reach(walk, number, parent, worker)
    sift.finest = -1 if last or walk.needs_points else node.radius * (0.5 if walk.in_columns else 1)
    if not narrow(&sift, parent, worker):
        return
    if last or shell.size == 0:
        walk.finish(walk, number, &shell, worker)
    else:
        for number in range(node.child, node.child + 2):
            node = walk.queries.nodes + number
            # Four sifts of this shell cost less than two, and then four of slightly smaller ones.
            if walk.in_columns and not is_group(walk, node, &shell):
                visit(walk, node.child, &shell, worker)
                visit(walk, node.child + 1, &shell, worker)
            else:
                visit(walk, number, &shell, worker)
    give_back(worker, shell.inside)


cdef void walk_task(void* job, Size task, Worker* worker) noexcept nogil:
    cdef Walk* walk = <Walk*>job
    cdef Points* sources = walk.sources
    cdef Size i, width = sources.d + 1, n_points = sources.n if walk.needs_points else 0
    cdef Size n_listed = 0 if walk.in_columns else n_points
    cdef int64_t root = 0
    cdef double* memory = <double*>borrow(worker, 8 * (width + n_listed))
    if memory == NULL:
        return
    cdef Shell everything = Shell(
        memory, &root, <int64_t*>memory + width, sources.columns, n_points == 0,
        n_points, sources.column_stride, sources.n, 0 if walk.in_columns else 1, Span(0, 0),
    )
    memset(memory, 0, 8 * width)
    for i in range(n_listed):
        everything.points[i] = i
    visit(walk, walk.tasks[task], &everything, worker)
    give_back(worker, memory)


cdef int list_tasks(Points* tree, Size number, Size grain, list tasks) except -1:
    cdef Node* node = tree.nodes + number
    if node.child and node.end - node.start > grain:
        list_tasks(tree, node.child, grain, tasks)
        list_tasks(tree, node.child + 1, grain, tasks)
    else:
        tasks.append(number)
    return 0


cdef int run_walk(
    Walk* walk, const double[:, ::1] points, const double[::1] tags, list memory=None
) except -1:
    """Walk for each row of `points`. A row's tag stands in its weight's place."""
    cdef Size m = points.shape[0], n = walk.sources.n, d = walk.sources.d
    if points.shape[1] != d:
        raise ValueError(f"The queries have {points.shape[1]} features, and the sources {d}.")
    if m == 0:
        return 0
    cdef Size grain = max(m // 16, min(walk.group_size, max(16, m // 3)))
    grain = min(grain, <Size>MOST_QUERIES_PER_TASK)
    if <double>m * n * d < LEAST_SHARED_WORK:
        grain = m
    cdef Size leaf_size = 1 if 64 * m < n else min(walk.group_size, grain)
    if walk.bypass or walk.in_columns:
        leaf_size = min(leaf_size, 8 if walk.bypass else 32 if d <= 3 else 16)
    elif d <= 16:
        leaf_size = min(leaf_size, 80)
    cdef Tree queries = Tree(
        points, tags, leaf_size, walk.largest_radius, False, max(grain, 1024), memory
    )
    cdef list tasks = []
    list_tasks(&queries.tree, 0, grain, tasks)
    task_array = np.array(tasks, dtype=np.int64)
    walk.queries, walk.tasks = &queries.tree, <int64_t*>address(task_array)
    return run(walk_task, walk, len(tasks), <double>m * n * d)


cdef struct Probe:
    double gap  # to a source near the point, though perhaps not the nearest
    double log_sum  # a lower bound on the Gaussian sum anywhere within the given radius


cdef void descend(
    Probe* found, Points* tree, const double* point, double radius, bint by_planes
) noexcept nogil:
    """Improve the bounds by one descent: to the point's side of each split, or the nearer child."""
    cdef Size i, d = tree.d, number = 0, nearest = 0
    cdef double far, gap2, least2 = INFINITY
    cdef Node* node = tree.nodes
    while node.child:
        if by_planes:
            number = node.child + (point[node.axis] > tree.centres[number * d + node.axis])
        else:
            gap2 = distance2(tree.centres + node.child * d, point, d)
            number = node.child + (distance2(tree.centres + (node.child + 1) * d, point, d) < gap2)
        node = tree.nodes + number
        if radius >= 0 and node.radius < 8:
            far = sqrt(distance2(tree.centres + number * d, point, d)) + radius + node.radius
            far = log_below(tree.sums[number * (d + 1) + d]) - far * far / 2
            found.log_sum = max(found.log_sum, far)
    for i in range(node.start, node.end):
        gap2 = distance2(tree.rows + i * (d + 1), point, d)
        if gap2 < least2:
            least2, nearest = gap2, i
    found.gap = min(found.gap, sqrt(least2))
    if radius >= 0:
        far = sqrt(least2) + radius
        far = log_below(tree.rows[nearest * (d + 1) + d]) - far * far / 2
        found.log_sum = max(found.log_sum, far)


cdef Probe probe(Points* tree, const double* point, double radius) noexcept nogil:
    """The planes find a point that is a source; the nearer children do better for far ones."""
    cdef Probe found = Probe(INFINITY, -INFINITY)
    descend(&found, tree, point, radius, True)
    if found.gap > 0 and found.log_sum < -2:
        descend(&found, tree, point, radius, False)
    return found
