"""From starting points to modes."""
