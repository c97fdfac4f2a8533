# The polyline that is kept of a line. A segment grows for as long as it passes near every step.
# Requires: base, line


cdef bint add_vertex(Line* line, Size d) noexcept nogil:
    cdef Polyline* polyline = line.polyline
    cdef double* vertex
    cdef Size k
    if polyline.count == polyline.capacity:
        polyline.capacity = 2 * polyline.capacity + 64
        vertex = <double*>allocate(line.worker, 8 * polyline.capacity * (d + 1))
        if vertex == NULL:
            return False
        if polyline.count:
            memcpy(vertex, polyline.vertices, 8 * polyline.count * (d + 1))
        free(polyline.vertices)
        polyline.vertices = vertex
    vertex = polyline.vertices + polyline.count * (d + 1)
    for k in range(d):
        vertex[k], line.least_slopes[k], line.most_slopes[k] = line.offset[k], -INFINITY, INFINITY
    vertex[d] = line.time
    polyline.count += 1
    return True


cdef inline bint extend_polyline(Line* line, double time, Size d) noexcept nogil:
    """Extend the last segment to the end of the coming move, or begin a new one."""
    cdef const double* vertex = line.polyline.vertices + (line.polyline.count - 1) * (d + 1)
    cdef double length, span = time - vertex[d], slack = 2 * line.job.chord_error / sqrt(d)
    cdef bint strays = False
    cdef Size k
    for k in range(d):
        length = line.offset[k] + line.move[k] - vertex[k]
        strays |= (length < span * line.least_slopes[k]) | (length > span * line.most_slopes[k])
    if strays:
        if not add_vertex(line, d):
            return False
        vertex, span = line.offset, time - line.time
    cdef double inverse = 1 / span
    for k in range(d if span > 0 else 0):
        length = line.offset[k] + line.move[k] - vertex[k]
        line.least_slopes[k] = max(line.least_slopes[k], (length - slack) * inverse)
        line.most_slopes[k] = min(line.most_slopes[k], (length + slack) * inverse)
    line.time = time
    return True
