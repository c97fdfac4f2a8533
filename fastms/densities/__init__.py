"""Densities: what users call, and the same in the standard coordinates that stages work in."""
