# The polygon that is kept of a line. A side grows for as long as it passes near every step.

cdef double SAG = 1e-5  # of a step from its chord; steps stray twice as far from the polygon


cdef bint add_vertex(Line* line, Size d) noexcept nogil:
    cdef Polygon* polygon = line.polygon
    cdef double* vertex
    cdef Size k
    if polygon.count == polygon.capacity:
        polygon.capacity = 2 * polygon.capacity + 64
        vertex = <double*>allocate(line.worker, 8 * polygon.capacity * (d + 1))
        if vertex == NULL:
            return False
        if polygon.count:
            memcpy(vertex, polygon.vertices, 8 * polygon.count * (d + 1))
        free(polygon.vertices)
        polygon.vertices = vertex
    vertex = polygon.vertices + polygon.count * (d + 1)
    for k in range(d):
        vertex[k], line.least_slopes[k], line.most_slopes[k] = line.place[k], -INFINITY, INFINITY
    vertex[d] = line.time
    polygon.count += 1
    return True


cdef inline bint extend_polygon(Line* line, double time, Size d) noexcept nogil:
    """Stretch the last side to the end of the coming move, or begin a new side."""
    cdef const double* vertex = line.polygon.vertices + (line.polygon.count - 1) * (d + 1)
    cdef double way, span = time - vertex[d], play = 2 * SAG / sqrt(d)
    cdef bint strays = False
    cdef Size k
    for k in range(d):
        way = line.place[k] + line.move[k] - vertex[k]
        strays |= (way < span * line.least_slopes[k]) | (way > span * line.most_slopes[k])
    if strays:
        if not add_vertex(line, d):
            return False
        vertex, span = line.place, time - line.time
    cdef double inverse = 1 / span
    for k in range(d if span > 0 else 0):
        way = line.place[k] + line.move[k] - vertex[k]
        line.least_slopes[k] = max(line.least_slopes[k], (way - play) * inverse)
        line.most_slopes[k] = min(line.most_slopes[k], (way + play) * inverse)
    line.time = time
    return True
