# Union-find over pairs of nodes, taken in order. The least node of a component is its root.
# Requires: vectors


cdef inline Size find_root(int64_t* links, Size node) noexcept nogil:
    while links[node] != node:
        links[node] = links[links[node]]
        node = links[node]
    return node


cdef inline void unite(int64_t* links, Size a, Size b) noexcept nogil:
    a, b = find_root(links, a), find_root(links, b)
    links[max(a, b)] = min(a, b)


cdef Size number_components(int64_t* links, Size n) noexcept nogil:
    """Replace links by components, in the order of their roots, and count those. -1 is no node."""
    cdef Size i, count = 0
    # A link leads to a lesser node, which has its number already.
    for i in range(n):
        if links[i] == i:
            links[i], count = count, count + 1
        elif links[i] >= 0:
            links[i] = links[links[i]]
    return count


def join_pairs(const int64_t[:, :] pairs not None, Size n):
    """The two roots that each pair found, the lesser first, and each of n nodes' component.

    Components are numbered in the order of their roots.
    """
    cdef Size i, a, b
    cdef int64_t[:, ::1] roots = np.empty((pairs.shape[0], 2), dtype=np.int64)
    cdef int64_t[::1] links = np.arange(n, dtype=np.int64)
    if pairs.shape[1] != 2:
        raise ValueError("Pairs have two columns.")
    for i in range(pairs.shape[0]):
        if not (0 <= pairs[i, 0] < n and 0 <= pairs[i, 1] < n):
            raise ValueError("A pair names a node that does not exist.")
        a, b = find_root(&links[0], pairs[i, 0]), find_root(&links[0], pairs[i, 1])
        roots[i, 0], roots[i, 1] = min(a, b), max(a, b)
        links[max(a, b)] = min(a, b)
    if n:
        number_components(&links[0], n)
    return roots.base, links.base


def joining_rows(const int64_t[:, :] pairs not None, const int64_t[:, :] queries not None, Size n):
    """For each queried pair of nodes, how many of `pairs` it takes, in order, to connect them.

    That is one more than there are, if they stay apart.
    """
    cdef Size i, a, b, count, never = pairs.shape[0] + 1
    # Union by size with no compression, so that each link keeps the count at which it was made.
    cdef int64_t[::1] links = np.arange(n, dtype=np.int64), sizes = np.ones(n, dtype=np.int64)
    cdef int64_t[::1] made = np.full(n, never, dtype=np.int64)
    cdef int64_t[::1] counts = np.empty(queries.shape[0], dtype=np.int64)
    for given in np.asarray(pairs), np.asarray(queries):
        if given.shape[1] != 2 or given.min(initial=0) < 0 or given.max(initial=-1) >= n:
            raise ValueError("A pair does not name two nodes that exist.")
    for i in range(pairs.shape[0]):
        a, b = pairs[i, 0], pairs[i, 1]
        while links[a] != a:
            a = links[a]
        while links[b] != b:
            b = links[b]
        if a != b:
            if sizes[a] < sizes[b]:
                a, b = b, a
            links[b], made[b], sizes[a] = a, i + 1, sizes[a] + sizes[b]
    for i in range(queries.shape[0]):
        a, b, count = queries[i, 0], queries[i, 1], 0
        while a != b and count < never:
            if made[a] > made[b]:
                a, b = b, a
            a, count = links[a], made[a]
        counts[i] = count
    return counts.base
