"""The constants that calibrate the default rule, which docs/default.md states.

`python -m bench.calibrate` measures the first three on seeded samples that have one cluster.
"""

# What a first split needs, in nats; and a projected valley and a background, in standard errors.
FIRST_EVIDENCE = 1.75
PROJECTED_ERRORS = 2.45
BACKGROUND_ERRORS = 5.5
# Significances are scaled so that a split at exactly the threshold has this one.
SIGNIFICANCE = 3.0

# How many modes of z standard errors chance gives; see `chance.py`.
CHANCE_SCALE, DIMENSION_POWER, BORDER_POWER = 0.195, 1.15, 0.33
ERROR_POWER, WINDOW_POWER = 1.55, 1.2
MOST_ROOM, ERRORS_A_FALL = 4.0, 15.0  # caps on the gain from D and B, and on z
LEAST_WINDOWS, LEAST_DIMENSION = 4.5, 0.75
EVEN_SCALE = 0.65  # of chance, among evenly spaced rows
# Nats that each kept mode costs, what it costs more in the test, and the gain of many together.
CUT_COST, TEST_COST, MANY_MODES_GAIN = 1.8, 1.4, 0.06
LEAD_GAIN = 0.11  # of the lead over the first mode that is merged
SURE_MARGIN, DEPTH_GAIN = 5.0, 0.5  # in comparing layers: the most that a mode adds, and depth
LATER_EVIDENCE = 0.5  # that a piece needs, beside the log of its tries
LINE_TRIES = 1.6  # the power of a part's tries on a line, where chance leaves wide gaps more often
# The `bend` of a convex part, and the nats that a bent or a long one needs more.
CONVEX_BEND, BENT_COST, LONG_COST = 0.28, 2.8, 2.0
NORMAL_BEND = 0.1  # the most in a part that looks normal
GAP_FALL, GAP_EVIDENCE = 2.2, 6.0  # a valley this deep, in log density, is a gap, given these nats
# Under `n_clusters`, a group below this share of the mean size gives way to a clear cluster.
STRAY_SHARE, CLEAR_SIGNIFICANCE = 0.15, 3.5

# Columns whose spreads differ by more are also tried, or are taken, in units of their spreads.
UNEQUAL_SPREADS, UNRELATED_SPREADS = 2.5, 5.0
MOST_COMPONENTS = 40
NEIGHBOURS = 10  # in the graph of many dimensions
FIRM_LINK = 0.12  # groups that share this much of their links are merged without a test
# A point with less agreement among its neighbours is torn. Centres may miss a share of the others.
AGREEMENT, ROUND_MISSES = 0.75, 0.05

# A far outlier is this many times sparser than all but a few rows of its cluster.
OUTLIER_RATIO, OUTLIER_QUANTILE = 16.0, 0.93
BACKGROUND_DEPTH = 0.3  # in log count, by which a background bends the histogram of spacings
BACKGROUND_SLOPE = -0.3  # of that histogram's log after the bend; a tail falls faster
SURE_SIGNIFICANCE = 5.0  # that a cluster needs if it is hardly denser than the background
BACKGROUND_SPACING = 1.6  # the least ratio of a background's spacing to a cluster's
