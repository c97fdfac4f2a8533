"""Every constant that decides what the default rule answers. docs/default.md has their reasons.

`python -m bench.calibrate` measures the first three on seeded samples that have one cluster.
"""

# The evidence that a first split needs, in nats, and the standard errors of a projected valley.
FIRST_EVIDENCE = 1.0
PROJECTED_ERRORS = 2.6
BACKGROUND_ERRORS = 3.0
# Significances are scaled so that a split at exactly the threshold has this one.
SIGNIFICANCE = 3.0

# How many modes of z standard errors chance gives; see `chance.py`.
CHANCE_SCALE, DIMENSION_POWER, BORDER_POWER = 0.183, 1.2, 0.3
ERROR_POWER, WINDOW_POWER = 1.6, 1.25
LEAST_WINDOWS, LEAST_DIMENSION = 5.0, 0.6
AXIS_SCALE, EVEN_SCALE = 0.8, 0.65  # along a convex part's axis, and for evenly spaced rows
# Nats that each kept mode costs, what it costs more in the test, and the gain of many together.
CUT_COST, TEST_COST, MANY_MODES_GAIN = 2.2, 1.2, 0.09
LEAD_GAIN = 0.15  # of the lead over the first mode that is merged
SURE_MARGIN = 1.4
LATER_EVIDENCE = 2.0
CONVEX_BEND, BENT_COST, LONG_COST = 0.28, 3.5, 1.0
GAP_FALL, GAP_EVIDENCE = 2.8, 2.0  # a valley this deep, in log density, is a gap

# Columns whose spreads differ by more are also tried, or are taken, in units of their spreads.
UNEQUAL_SPREADS, UNRELATED_SPREADS = 2.5, 5.0
MOST_COMPONENTS = 40
NEIGHBOURS = 10  # in the graph of many dimensions
FIRM_LINK = 0.12  # groups that share this much of their links are merged without a test

# A far outlier is this many times sparser than all but a few rows of its cluster.
OUTLIER_RATIO, OUTLIER_QUANTILE = 16.0, 0.93
BACKGROUND_SPACING = 1.6  # the least ratio of a background's spacing to a cluster's
