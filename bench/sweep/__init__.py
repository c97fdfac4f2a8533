"""Time every public call over sizes, dimensions, kernels and bandwidths, and rank the slow corners.

A call's gap is its time over a simple bound: 0.3 ms, 10 ns a value, and above three dimensions
one pass over the pairs within four deviations at the speed of `sgemm`. The size grows tenfold
for as long as the next call should fit in `--seconds`.
"""
