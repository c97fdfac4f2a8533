# Weighted quickselect: the least value v at which the weights of the values <= v reach a target.
# Requires: vectors


cdef inline Size keep_between(
    const double* values, const double* weights, Size count, double low, double high,
    double* kept_values, double* kept_weights, double* wanted,
) noexcept nogil:
    """Keep the values in (low, high], and take the weight of the lower ones off `wanted`."""
    cdef Size i = 0, n_kept = 0
    cdef vd value, weight, below = splat_d(0)
    cdef vd first_value = load(values), first_weight = load(weights)
    cdef unsigned chosen
    while i < count:
        value, weight = load(values + i), keep_lanes(first_bits(count - i), load(weights + i))
        below = below + if_le_d(value, splat_d(low), weight, splat_d(0))
        chosen = between_d(splat_d(low), value, splat_d(high)) & first_bits(count - i)
        store(kept_values + n_kept, pack_lanes(chosen, value))
        store(kept_weights + n_kept, pack_lanes(chosen, weight))
        n_kept += count_lanes(chosen)
        i += LANES_D
    if n_kept == 0:  # the input may be the output, and is then wanted again
        store(kept_values, first_value)
        store(kept_weights, first_weight)
    wanted[0] -= sum_lanes(below)
    return n_kept


cdef inline double weight_up_to(
    const double* values, const double* weights, Size count, double low, double high,
    double* up_to_high,
) noexcept nogil:
    cdef Size i = 0
    cdef vd value, weight, zero = splat_d(0), lower_sum = zero, upper_sum = zero
    while i < count:
        value, weight = load(values + i), keep_lanes(first_bits(count - i), load(weights + i))
        lower_sum = lower_sum + if_le_d(value, splat_d(low), weight, zero)
        upper_sum = upper_sum + if_le_d(value, splat_d(high), weight, zero)
        i += LANES_D
    up_to_high[0] = sum_lanes(upper_sum)
    return sum_lanes(lower_sum)


cdef double select_by_weight(
    const double* values, const double* weights, double* room, Size count, double wanted,
    double low, double high,
) noexcept nogil:
    """The least value at which the weight so far reaches `wanted`. It likely is in (low, high].

    `room` holds twice the sum of `count` and SLACK.
    """
    cdef double a, b, c, below, up_to, left, pivot = 0
    cdef double* kept_weights = room + count + SLACK
    cdef Size before
    cdef bint at_pivot = False
    while count:
        if not low < high:
            a, b, c = values[count // 6], values[count // 2], values[count * 5 // 6]
            pivot = max(min(a, b), min(max(a, b), c))
            low, high, at_pivot = nextafter(pivot, -1), pivot, True
        below = weight_up_to(values, weights, count, low, high, &up_to)
        if below >= wanted:
            low, high = -1, low
        elif up_to < wanted:
            low, high = high, INFINITY
        elif at_pivot:
            break
        before, left = count, wanted
        count = keep_between(values, weights, count, low, high, room, kept_weights, &left)
        if count or at_pivot:
            values, weights, wanted = room, kept_weights, left
        else:
            count = before  # rounding put `wanted` past an end, and the pivots will find that end
        if count > 64 and 2 * count < before and low >= 0 and high < INFINITY and not at_pivot:
            # The values that are left are about evenly spread.
            a, b = low + (high - low) * wanted / (up_to - below), (high - low) * 1.5 / sqrt(count)
            low, high = a - b - 0.02 * (high - low), a + b + 0.02 * (high - low)
        else:
            low = high = 0
    return pivot


cdef inline double select_near(
    const double* values, const double* weights, double* room, Size count, double wanted,
    double guess, double error,
) noexcept nogil:
    """The radius that holds `wanted`, from squared distances; likely within `error` of `guess`."""
    cdef double low = max(guess - error, 0.0), high = guess + error
    return sqrt(select_by_weight(values, weights, room, count, wanted, low * low, high * high))
