"""Bandwidths: checks on given ones, and the rules that choose one."""

from fastms.bandwidth.resolve import resolve_bandwidth, select_bandwidth

__all__ = ["resolve_bandwidth", "select_bandwidth"]
