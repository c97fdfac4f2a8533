# The whole core. Each instruction set compiles it from its own wrapper.

include "vectors.pxi"
include "team.pxi"
include "tree.pxi"
include "walk.pxi"
include "tile.pxi"
include "window.pxi"
include "smooth.pxi"
include "nearest.pxi"
include "ranks.pxi"
include "merge.pxi"
include "groups.pxi"
