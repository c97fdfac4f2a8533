"""Densities: the one door to the kernel sums."""
