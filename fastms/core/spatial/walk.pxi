# The one dual-tree traversal (Gray and Moore 2000): down a tree of queries, pruning the sources.
#
# At each query node the job gives two distances from the node's centre. Sources within the inner
# one count for all its queries and are summed once, sources beyond the outer one count for none,
# and the shell between goes on. At the bottom the job finishes the queries against that shell.
# Tasks start from the root of the sources, and do not depend on the thread count.
# Requires: base, kdtree, boxes, shells

cdef enum Plan:
    UNDECIDED
    SPLIT
    TOGETHER
    FINISHED

ctypedef Span (*Reach)(Walk* walk, Size node, Shell* shell, Worker* worker) noexcept nogil
ctypedef void (*Finish)(Walk* walk, Size node, Shell* shell, Worker* worker) noexcept nogil
ctypedef Plan (*Bypass)(Walk* walk, Size node, Worker* worker) noexcept nogil
ctypedef bint (*Accept)(Node* node, Shell* shell) noexcept nogil
ctypedef bint (*Foresee)(Walk* walk, Node* node, Shell* parent) noexcept nogil

cdef struct Walk:
    Points* sources
    Points* queries
    Reach reach
    Finish finish
    Bypass bypass  # if given, it plans each node, and may finish it without a shell
    Accept accept  # if given, it may finish a larger group, once that has its own shell
    Foresee takes_whole  # the same, but it decides from the parent's shell
    Size group_size  # queries finished together
    double tight_radius  # a group this small gains nothing from a split
    double largest_radius  # a group this large is always split
    bint opens_nodes  # a pruned shell holds only points
    bint needs_points  # and so does the first one
    bint in_columns
    bint unweighted  # as in `Prune`
    bint may_go_singly  # a group that is wide for its reach is finished query by query
    const int64_t* tasks


cdef Walk new_walk(KDTree sources, Reach reach, Finish finish, Size group_size) noexcept:
    return Walk(
        &sources.tree, NULL, reach, finish, NULL, NULL, NULL, group_size, 0, INFINITY, False,
        False, False, False, False, NULL,
    )


cdef int allow_singly(Walk* walk, KDTree sources, Size n_queries) except -1:
    """With many features, the ball around a few queries already holds most of the sources."""
    if sources.tree.n > 2 * SINGLE_START and n_queries > 256:
        keep_boxes(sources)
        walk.may_go_singly = True
    return 0


cdef int use_columns(Walk* walk, KDTree sources) except -1:
    """Hold the shells in columns, if there are few enough features."""
    if sources.tree.d <= FEW_FEATURES:
        sources.keep_columns()
        walk.in_columns, walk.group_size = True, MOST_GROUP_SIZE
    return 0


cdef inline bint is_group(Walk* walk, Node* node, Shell* shell) noexcept nogil:
    """Whether to finish these queries together. A split costs one more pruning."""
    cdef Size count = node.end - node.start
    cdef Node* children
    cdef double kept
    if node.child == 0 or (walk.takes_whole and walk.takes_whole(walk, node, shell)):
        return True
    if count > walk.group_size or node.radius > walk.largest_radius:
        return False
    if walk.in_columns:
        kept = min(shell.kept, 0.9)
        return count * (1 - kept) * shell.size < column_split_cost(shell.n_points, shell.n_nodes)
    if node.radius <= walk.tight_radius:
        return True
    if walk.sources.d > FEW_FEATURES and walk.bypass == NULL:
        # A shell shrinks with the cross-section of the queries' ball.
        children = walk.queries.nodes + node.child
        kept = children[0].radius * children[1].radius / (node.radius * node.radius)
        return not wide_split_pays(count, kept)
    return not split_pays(count, shell.size, shell.kept, walk.sources.d)


cdef Size node_of_row(Points* queries, Size row) noexcept nogil:
    """Make a node of one query, in the room after the tree's own."""
    cdef Size d = queries.d, number = queries.n_nodes + row
    queries.nodes[number] = Node(row, row + 1, 0, 0, 0)
    memcpy(queries.centres + number * d, queries.rows + row * (d + 1), 8 * d)
    return number


cdef bint finish_singly(Walk* walk, Node* group, Size shell_size, Worker* worker) noexcept nogil:
    """Finish each query against the runs in its own reach. Give up once that does not pay."""
    cdef Points* sources = walk.sources
    cdef Size i, row, number, saved = 0, width = sources.d + 1
    cdef double* memory = <double*>acquire(worker, 8 * (width + sources.n_nodes + 2 + sources.n))
    if memory == NULL:
        return True
    cdef int64_t root = 0
    cdef Runs runs = new_runs(sources, <int64_t*>memory + width)
    cdef Shell everything = Shell(memory, &root, NULL, NULL, 1, 0, 0, sources.n, 1, Span(0, 0))
    cdef Shell shell = everything
    cdef Prune prune = Prune(
        sources, NULL, Span(0, 0), -1, False, &shell, NULL, 0, 0, False, NULL, 0
    )
    shell.points, shell.n_nodes = runs.edges + sources.n_nodes + 2, 0
    for row in range(group.start, group.end):
        number = node_of_row(walk.queries, row)
        prune.centre = walk.queries.centres + number * sources.d
        prune.span = walk.reach(walk, number, &everything, worker)
        find_runs(&runs, prune.centre, prune.span.outer)
        saved += shell_size - SINGLE_START - SINGLE_SOURCE * runs.size
        if saved < 0 or stopped(worker):
            break
        memset(memory, 0, 8 * width)
        shell.n_points = 0
        for i in range(0, runs.n_edges, 2):
            prune_listed(&prune, NULL, runs.edges[i], runs.edges[i + 1])
        shell.size = shell.n_points
        walk.finish(walk, number, &shell, worker)
    release(worker, memory)
    return saved >= 0


cdef void visit(Walk* walk, Size number, Shell* parent, Worker* worker) noexcept nogil:
    cdef Node* node = walk.queries.nodes + number
    cdef Plan plan = walk.bypass(walk, number, worker) if walk.bypass else UNDECIDED
    cdef bint last = is_group(walk, node, parent) if plan == UNDECIDED else plan == TOGETHER
    cdef Size d = walk.queries.d
    cdef Shell shell
    cdef Prune prune
    if plan == FINISHED or stopped(worker):
        return
    if last and walk.may_go_singly and finish_singly(walk, node, parent.size, worker):
        return
    prune.sources, prune.shell, prune.in_columns = walk.sources, &shell, walk.in_columns
    prune.centre, prune.unweighted = walk.queries.centres + number * d, walk.unweighted
    prune.span = walk.reach(walk, number, parent, worker)
    prune.finest = node.radius / 2 if walk.in_columns and d <= 3 else node.radius
    if last or walk.opens_nodes:
        prune.finest = -1
    if not narrow(&prune, parent, worker):
        return
    if last or shell.size == 0 or (walk.accept and walk.accept(node, &shell)):
        walk.finish(walk, number, &shell, worker)
    else:
        for number in range(node.child, node.child + 2):
            node = walk.queries.nodes + number
            # Skip a level: the shell would hardly shrink, so four prunings beat six.
            if walk.in_columns and not is_group(walk, node, &shell):
                visit(walk, node.child, &shell, worker)
                visit(walk, node.child + 1, &shell, worker)
            else:
                visit(walk, number, &shell, worker)
    release(worker, shell.inside)


cdef void walk_task(void* job, Size task, Worker* worker) noexcept nogil:
    cdef Walk* walk = <Walk*>job
    cdef Points* sources = walk.sources
    cdef Size i, width = sources.d + 1, n_points = sources.n if walk.needs_points else 0
    cdef Size n_listed = 0 if walk.in_columns else n_points
    cdef int64_t root = 0
    cdef double* memory = <double*>acquire(worker, 8 * (width + n_listed))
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
    release(worker, memory)


cdef int list_tasks(Points* tree, Size number, Size grain, list tasks) except -1:
    cdef Node* node = tree.nodes + number
    if node.child and node.end - node.start > grain:
        list_tasks(tree, node.child, grain, tasks)
        list_tasks(tree, node.child + 1, grain, tasks)
    else:
        tasks.append(number)
    return 0


cdef int run_walk(
    Walk* walk, const double[:, ::1] points, const double[::1] values, list memory=None
) except -1:
    """Walk for each row of `points`. The tree of queries holds `values` as weights."""
    cdef Size m = points.shape[0], n = walk.sources.n, d = walk.sources.d
    if points.shape[1] != d:
        raise ValueError(f"The queries have {points.shape[1]} features, and the sources {d}.")
    if m == 0:
        return 0
    cdef Size grain = max(m // 16, min(walk.group_size, max(16, m // 3)))
    # A task that opens every node reads all the sources in reach, so such tasks must stay few.
    grain = min(grain, max(<Size>MOST_QUERIES_PER_TASK, m // 64 if walk.opens_nodes else 0))
    if <double>m * n * d < LEAST_SHARED_WORK:
        grain = m
    cdef Size leaf_size = 1 if 64 * m < n else min(walk.group_size, grain)
    if walk.bypass or walk.in_columns:
        leaf_size = min(leaf_size, 8 if walk.bypass else 32 if d <= 3 else 16)
    elif d <= 16:
        leaf_size = min(leaf_size, 80)
    cdef KDTree queries = KDTree(
        points, values, leaf_size, walk.largest_radius, False, max(grain, 1024), memory
    )
    cdef list tasks = []
    list_tasks(&queries.tree, 0, grain, tasks)
    task_array = np.array(tasks, dtype=np.int64)
    walk.queries, walk.tasks = &queries.tree, <int64_t*>address(task_array)
    return run(walk_task, walk, len(tasks), <double>m * n * d)
