"""The default rule, and the step from any `bandwidth` argument to a value."""

from fastms.selection.auto_bandwidth import AutoBandwidth
from fastms.selection.resolve import resolve_bandwidth, select_bandwidth

__all__ = ["AutoBandwidth", "resolve_bandwidth", "select_bandwidth"]
