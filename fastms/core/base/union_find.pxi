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
