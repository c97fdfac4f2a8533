"""Shortcuts for many climbs. Each must first reproduce the labels of a validation sample."""

from fastms.modes.shortcuts.batches import Batches

__all__ = ["Batches"]
