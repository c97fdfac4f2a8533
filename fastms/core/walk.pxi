# The one traversal: down a tree of queries, handing on the sources that are still undecided.
#
# At each query node the job gives two distances from the node's centre. Sources within the inner
# one count for all its queries and are summed once, sources beyond the outer one count for none,
# and only the shell between goes on. At the bottom the job finishes the queries against that
# shell. Tasks start from the root of the sources, and are cut without regard to the thread count.

cdef enum:
    MOST_QUERIES_PER_TASK = 4096
    POINTS_PER_SIFT = 256

cdef struct Shell:
    double* inside  # (d + 1): sum of w x and of w, over the sources that count for every query
    int64_t* nodes
    int64_t* points
    Size n_nodes, n_points
    Size size  # the points, with those under the nodes
    bint shrinking  # the last step dropped a good share

cdef struct Span:
    double inner, outer  # a negative inner distance sums nothing

ctypedef Span (*Reach)(Walk* walk, Size node, Shell* shell, Worker* worker) noexcept nogil
ctypedef void (*Finish)(Walk* walk, Size node, Shell* shell, Worker* worker) noexcept nogil
ctypedef bint (*Bypass)(Walk* walk, Size node, Worker* worker) noexcept nogil

cdef struct Walk:
    Points* sources
    Points* queries
    Reach reach
    Finish finish
    Bypass bypass  # if given, it may finish a node's queries without a shell
    Size group_size  # queries finished together
    double tight_radius  # a group this small gains nothing from a split
    double largest_radius  # a group this large is always split
    bint needs_points  # `reach` wants the shell without nodes
    const int64_t* tasks

cdef struct Sift:
    Points* sources
    const double* centre
    Span span
    double finest  # nodes larger than this are opened
    Shell* shell
    int64_t* leaves  # opened leaves, written backwards from here
    Size n_leaves


cdef Walk new_walk(Tree sources, Reach reach, Finish finish, Size group_size) noexcept:
    return Walk(&sources.tree, NULL, reach, finish, NULL, group_size, 0, INFINITY, False, NULL)


cdef void sift_node(Sift* sift, Size number) noexcept nogil:
    cdef Size k, d = sift.sources.d
    cdef Node* node = sift.sources.nodes + number
    cdef double gap = sqrt(distance2(sift.sources.centres + number * d, sift.centre, d))
    if gap > sift.span.outer + node.radius:
        return
    if gap + node.radius <= sift.span.inner:
        for k in range(d + 1):
            sift.shell.inside[k] += sift.sources.sums[number * (d + 1) + k]
    elif node.radius <= sift.finest:
        sift.shell.nodes[sift.shell.n_nodes] = number
        sift.shell.n_nodes += 1
        sift.shell.size += node.end - node.start
    elif node.child:
        sift_node(sift, node.child)
        sift_node(sift, node.child + 1)
    else:
        sift.n_leaves += 1
        sift.leaves[-sift.n_leaves] = number


cdef inline void sift_points_in(
    Sift* sift, const int64_t* points, Size count, Size d
) noexcept nogil:
    cdef int64_t[POINTS_PER_SIFT] within
    cdef double[FEW_FEATURES + 1] held, part
    cdef const double* rows = sift.sources.rows
    cdef const double* centre = sift.centre
    cdef double* sums = sift.shell.inside
    cdef int64_t* kept = sift.shell.points
    cdef double gap2, outer2 = sift.span.outer * sift.span.outer
    cdef double inner2 = sift.span.inner * sift.span.inner if sift.span.inner >= 0 else -1
    cdef Size i, k, point, n_within, first = 0, n_kept = sift.shell.n_points
    if d <= FEW_FEATURES:
        for k in range(d):
            held[k], part[k] = centre[k], 0
        centre, sums, part[d] = &held[0], &part[0], 0
    while first < count:
        n_within = 0
        for i in range(first, min(first + POINTS_PER_SIFT, count)):
            point = points[i]
            gap2 = distance2(rows + point * (d + 1), centre, d)
            kept[n_kept] = within[n_within] = point
            n_within += gap2 <= inner2
            n_kept += <int>(gap2 <= outer2) - <int>(gap2 <= inner2)
        for i in range(n_within):
            add_weighted(sums, rows + within[i] * (d + 1), d)
        first += POINTS_PER_SIFT
    sift.shell.n_points = n_kept
    if d <= FEW_FEATURES:
        for k in range(d + 1):
            sift.shell.inside[k] += part[k]


cdef void sift_points(Sift* sift, const int64_t* points, Size count) noexcept nogil:
    cdef Size d = sift.sources.d
    if d == 1:
        sift_points_in(sift, points, count, 1)
    elif d == 2:
        sift_points_in(sift, points, count, 2)
    elif d == 3:
        sift_points_in(sift, points, count, 3)
    elif d == 4:
        sift_points_in(sift, points, count, 4)
    elif d == 5:
        sift_points_in(sift, points, count, 5)
    elif d == 6:
        sift_points_in(sift, points, count, 6)
    else:
        sift_points_in(sift, points, count, d)


cdef bint narrow(Sift* sift, Shell* parent, Worker* worker) noexcept nogil:
    """Fill `sift.shell` from its parent's, in one allocation that starts at `inside`."""
    cdef Shell* shell = sift.shell
    cdef Node* node
    cdef Size i, j, width = sift.sources.d + 1, n_opened = 0
    cdef Size room = width + sift.sources.n_nodes
    cdef double* scratch = <double*>reserve(worker, FOR_WALK, 8 * room)
    if scratch == NULL:
        return False
    memcpy(scratch, parent.inside, 8 * width)
    shell[0] = Shell(scratch, <int64_t*>scratch + width, NULL, 0, 0, 0, False)
    sift.leaves, sift.n_leaves = <int64_t*>scratch + room, 0
    for i in range(parent.n_nodes):
        sift_node(sift, parent.nodes[i])
    for i in range(1, sift.n_leaves + 1):
        node = sift.sources.nodes + sift.leaves[-i]
        n_opened += node.end - node.start

    room = width + shell.n_nodes
    shell.inside = <double*>allocate(worker, 8 * (room + parent.n_points + n_opened + 1))
    if shell.inside == NULL:
        return False
    memcpy(shell.inside, scratch, 8 * room)
    shell.nodes, shell.points = <int64_t*>shell.inside + width, <int64_t*>shell.inside + room
    sift_points(sift, parent.points, parent.n_points)
    cdef int64_t* opened = shell.points + shell.n_points
    for i in range(1, sift.n_leaves + 1):
        node = sift.sources.nodes + sift.leaves[-i]
        for j in range(node.start, node.end):
            opened[0] = j
            opened += 1
    sift_points(sift, opened - n_opened, n_opened)
    shell.size += shell.n_points
    shell.shrinking = sift.sources.d <= 4 or shell.size < 0.75 * parent.size
    return True


cdef inline bint is_group(Walk* walk, Node* node, Shell* shell) noexcept nogil:
    """Whether to finish these queries together. A few far apart do better alone."""
    cdef Size count = node.end - node.start
    if node.child == 0:
        return True
    if count > walk.group_size or node.radius > walk.largest_radius:
        return False
    return node.radius <= walk.tight_radius or not shell.shrinking or shell.size < 256 * count


cdef void visit(Walk* walk, Size number, Shell* parent, Worker* worker) noexcept nogil:
    cdef Node* node = walk.queries.nodes + number
    cdef bint last = is_group(walk, node, parent)
    cdef Shell shell
    cdef Sift sift
    if stopped(worker) or (walk.bypass and walk.bypass(walk, number, worker)):
        return
    sift.sources, sift.shell = walk.sources, &shell
    sift.centre = walk.queries.centres + number * walk.queries.d
    sift.span = walk.reach(walk, number, parent, worker)
    sift.finest = -1 if last or walk.needs_points else node.radius
    if not narrow(&sift, parent, worker):
        return
    if last or shell.size == 0:
        walk.finish(walk, number, &shell, worker)
    else:
        visit(walk, node.child, &shell, worker)
        visit(walk, node.child + 1, &shell, worker)
    free(shell.inside)


cdef void walk_task(void* job, Size task, Worker* worker) noexcept nogil:
    cdef Walk* walk = <Walk*>job
    cdef Size i, width = walk.sources.d + 1, n = walk.sources.n
    cdef Size n_points = n if walk.needs_points else 0
    cdef int64_t root = 0
    cdef double* memory = <double*>allocate(worker, 8 * (width + n_points))
    if memory == NULL:
        return
    cdef Shell everything = Shell(
        memory, &root, <int64_t*>memory + width, n_points == 0, n_points, n, width <= 5
    )
    memset(memory, 0, 8 * width)
    for i in range(n_points):
        everything.points[i] = i
    visit(walk, walk.tasks[task], &everything, worker)
    free(memory)


cdef int list_tasks(Points* tree, Size number, Size grain, list tasks) except -1:
    cdef Node* node = tree.nodes + number
    if node.child and node.end - node.start > grain:
        list_tasks(tree, node.child, grain, tasks)
        list_tasks(tree, node.child + 1, grain, tasks)
    else:
        tasks.append(number)
    return 0


cdef int run_walk(Walk* walk, const double[:, ::1] points, const double[::1] tags) except -1:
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
    if walk.bypass:
        leaf_size = min(leaf_size, 8)
    cdef Tree queries = Tree(points, tags, leaf_size, walk.largest_radius, False)
    cdef list tasks = []
    list_tasks(&queries.tree, 0, grain, tasks)
    task_array = np.array(tasks, dtype=np.int64)
    walk.queries, walk.tasks = &queries.tree, <int64_t*>address(task_array)
    return run(walk_task, walk, len(tasks), <double>m * n * d)


cdef struct Probe:
    double gap  # to a source near the point, though perhaps not the nearest
    double log_sum  # a lower bound on the Gaussian sum anywhere within the given radius


cdef Probe probe(Points* tree, const double* point, double radius) noexcept nogil:
    """Bounds from one descent of the sources, always into the nearer child."""
    cdef Size i, d = tree.d, number = 0, nearest = 0
    cdef double left, right, far
    cdef Probe found = Probe(INFINITY, -INFINITY)
    while tree.nodes[number].child:
        number = tree.nodes[number].child
        left = distance2(tree.centres + number * d, point, d)
        right = distance2(tree.centres + (number + 1) * d, point, d)
        number += right < left
        if radius >= 0:
            far = sqrt(min(left, right)) + radius + tree.nodes[number].radius
            found.log_sum = max(found.log_sum, log(tree.sums[number * (d + 1) + d]) - far * far / 2)
    for i in range(tree.nodes[number].start, tree.nodes[number].end):
        left = distance2(tree.rows + i * (d + 1), point, d)
        if left < found.gap:
            found.gap, nearest = left, i
    found.gap = sqrt(found.gap)
    if radius >= 0:
        far = found.gap + radius
        found.log_sum = max(found.log_sum, log(tree.rows[nearest * (d + 1) + d]) - far * far / 2)
    return found
