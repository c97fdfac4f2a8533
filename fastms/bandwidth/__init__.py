"""Checks on a given bandwidth, and the rules that are formulas."""
