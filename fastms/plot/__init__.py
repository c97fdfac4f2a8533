"""Pictures. Each function takes and returns a matplotlib Axes; matplotlib loads on first use."""

from fastms.plot.lines import lines

__all__ = ["lines"]
