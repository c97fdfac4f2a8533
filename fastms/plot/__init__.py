"""Pictures. Each function takes and returns a matplotlib Axes; matplotlib loads on first use."""

__all__: list[str] = []
