"""Gradient lines of any density, and moves between its level sets."""
