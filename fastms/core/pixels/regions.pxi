# From filtered values to connected regions. Pixels are neighbours if they share a face.
#
# Neighbours with close values are joined. Then, round after round as in Borůvka's method, each
# region that is small or has a similar neighbour joins the neighbour whose mean is nearest its own.
# Requires: base

cdef struct Region:
    double size, gap2  # the latter to `nearest`
    int64_t nearest

cdef struct RegionJob:
    const void* values
    const uint8_t* mask
    bint in_floats
    Size shape[3]
    Size channels, n_regions, n_borders
    double join2, merge2, min_size
    int64_t* labels  # of pixels, or -1 outside the mask; at first, their union-find links
    int64_t* links  # of regions
    int64_t* borders  # pairs of regions that touch, with repeats
    Region* regions
    double* means


cdef inline double pixel_value(const RegionJob* job, Size pixel, Size k) noexcept nogil:
    cdef Size i = pixel * job.channels + k
    return (<const float*>job.values)[i] if job.in_floats else (<const double*>job.values)[i]


cdef inline Size earlier_pixel(const RegionJob* job, Size row, Size x, Size axis) noexcept nogil:
    """The neighbour before this pixel along an axis, or -1 if the image or the mask has none."""
    cdef Size height = job.shape[1], width = job.shape[2], pixel = row * width + x
    if axis == 0:
        pixel = pixel - height * width if row >= height else -1
    elif axis == 1:
        pixel = pixel - width if row % height else -1
    else:
        pixel = pixel - 1 if x else -1
    return pixel if pixel >= 0 and job.labels[pixel] >= 0 else -1


cdef void join_task(void* data, Size _task, Worker* worker) noexcept nogil:
    """Label the joined pixels, and count the pairs of neighbours that were not close."""
    cdef RegionJob* job = <RegionJob*>data
    cdef Size row, x, axis, k, other, pixel = -1
    cdef double gap2
    for row in range(job.shape[0] * job.shape[1]):
        if stopped(worker):
            return
        for x in range(job.shape[2]):
            pixel += 1
            job.labels[pixel] = -1 if job.mask and not job.mask[pixel] else pixel
            if job.labels[pixel] < 0:
                continue
            for axis in range(3):
                other, gap2 = earlier_pixel(job, row, x, axis), 0
                if other >= 0:
                    for k in range(job.channels):
                        gap2 += (pixel_value(job, pixel, k) - pixel_value(job, other, k)) ** 2
                    if gap2 <= job.join2:
                        unite(job.labels, pixel, other)
                    else:
                        job.n_borders += 1
    job.n_regions = number_components(job.labels, pixel + 1)


cdef inline void add_border(RegionJob* job, Size a, Size b) noexcept nogil:
    cdef int64_t* pair = job.borders + 2 * job.n_borders
    if a != b and not (job.n_borders and (pair - 2)[0] == a and (pair - 2)[1] == b):
        pair[0], pair[1] = a, b
        job.n_borders += 1


cdef void survey_regions(RegionJob* job, Worker* worker) noexcept nogil:
    """Each region's size and mean, and the borders."""
    cdef Size row, x, axis, k, other, label, pixel = -1, channels = job.channels
    job.n_borders = 0
    for row in range(job.shape[0] * job.shape[1]):
        if stopped(worker):
            return
        for x in range(job.shape[2]):
            pixel += 1
            label = job.labels[pixel]
            if label < 0:
                continue
            job.regions[label].size += 1
            for k in range(channels):
                job.means[label * channels + k] += pixel_value(job, pixel, k)
            for axis in range(3):
                other = earlier_pixel(job, row, x, axis)
                if other >= 0:
                    add_border(job, label, job.labels[other])
    for label in range(job.n_regions):
        job.links[label], job.regions[label].gap2 = label, INFINITY
        for k in range(channels):
            job.means[label * channels + k] /= job.regions[label].size


cdef inline void offer_neighbour(RegionJob* job, Size a, Size b, double gap2) noexcept nogil:
    cdef Region* region = job.regions + a
    if gap2 < region.gap2 and (gap2 <= job.merge2 or region.size < job.min_size):
        region.gap2, region.nearest = gap2, b


cdef inline void join_nearest(RegionJob* job, Size label) noexcept nogil:
    cdef Size a = find_root(job.links, label), b = find_root(job.links, job.regions[label].nearest)
    cdef Size k, channels = job.channels
    job.regions[label].gap2 = INFINITY
    if a == b:
        return
    a, b = min(a, b), max(a, b)
    job.links[b] = a
    job.regions[a].size += job.regions[b].size
    cdef double share = job.regions[b].size / job.regions[a].size
    cdef double* mean = job.means + a * channels
    for k in range(channels):
        mean[k] += share * (job.means[b * channels + k] - mean[k])


cdef bint merge_round(RegionJob* job, Worker* worker) noexcept nogil:
    """Every region chooses before any merges. Return whether another round is due."""
    cdef Size i, a, b, count = job.n_borders, channels = job.channels
    cdef double gap2
    cdef bint merged = False
    job.n_borders = 0
    for i in range(count):
        if i % ROWS_PER_TASK == 0 and stopped(worker):
            return False
        a = find_root(job.links, job.borders[2 * i])
        b = find_root(job.links, job.borders[2 * i + 1])
        if a != b:
            add_border(job, min(a, b), max(a, b))
            gap2 = ordered_distance2(job.means + a * channels, job.means + b * channels, channels)
            offer_neighbour(job, a, b, gap2)
            offer_neighbour(job, b, a, gap2)
    for i in range(2 * job.n_borders):
        if i % ROWS_PER_TASK == 0 and stopped(worker):
            return False
        if job.regions[job.borders[i]].gap2 < INFINITY:
            join_nearest(job, job.borders[i])
            merged = True
    return merged


cdef void merge_regions_task(void* data, Size _task, Worker* worker) noexcept nogil:
    cdef RegionJob* job = <RegionJob*>data
    cdef Size pixel, label
    survey_regions(job, worker)
    if stopped(worker):
        return
    while merge_round(job, worker):
        pass
    number_components(job.links, job.n_regions)
    for pixel in range(job.shape[0] * job.shape[1] * job.shape[2]):
        label = job.labels[pixel]
        job.labels[pixel] = 0 if label < 0 else job.links[label] + 1


def label_regions(values, mask, double join_gap, double merge_gap, double min_size):
    """Of a (depth, height, width, channels) volume: labels from 1, and 0 outside the mask."""
    cdef RegionJob job
    memset(&job, 0, sizeof(RegionJob))
    shape, job.channels = values.shape[:3], values.shape[3]
    if values.dtype not in ("f", "d") or (
        mask is not None and (mask.shape, mask.dtype) != (shape, bool)
    ):
        raise ValueError("Expected floats, and a truth value for each pixel.")
    for k in range(3):
        job.shape[k] = shape[k]
    labels = np.empty(shape, dtype=np.int64)
    job.values, job.in_floats = address(values), values.itemsize == 4
    if mask is not None:
        job.mask = <const uint8_t*>address(mask)
    job.labels, job.min_size = <int64_t*>address(labels), min_size
    job.join2, job.merge2 = join_gap * join_gap, merge_gap * merge_gap
    run(join_task, &job, 1, 0)

    links, borders = np.empty(job.n_regions, np.int64), np.empty((job.n_borders, 2), np.int64)
    regions = np.zeros(job.n_regions * sizeof(Region), np.uint8)
    means = np.zeros((job.n_regions, job.channels))
    job.links, job.borders = <int64_t*>address(links), <int64_t*>address(borders)
    job.regions, job.means = <Region*>address(regions), <double*>address(means)
    run(merge_regions_task, &job, 1, 0)
    return labels
