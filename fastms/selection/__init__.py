"""The default rule, and the step from any `bandwidth` argument to a value."""

from fastms.selection.adaptive import AdaptiveBandwidth
from fastms.selection.resolve import resolve_bandwidth, select_bandwidth

__all__ = ["AdaptiveBandwidth", "resolve_bandwidth", "select_bandwidth"]
