"""A standardised density as a pickle holds it: plain values, and no class that is internal."""

from copy import copy
from typing import Any

from fastms._stored import restored
from fastms.densities.adapter import FromMethods, as_density
from fastms.densities.field import KernelField
from fastms.densities.protocol import Density, Rescaled
from fastms.densities.rows import SpreadRows


def packed_field(field: Density) -> tuple[str, Any]:
    if isinstance(field, KernelField):
        return "kernel", field.__getstate__()
    if isinstance(field, Rescaled):
        given = field.original
        return "given", given.source if isinstance(given, FromMethods) else given
    return "standard", field


def unpacked_field(kind: str, stored: Any) -> Density:
    if kind == "kernel":
        return restored(KernelField, stored)
    return as_density(stored).standardised()[1] if kind == "given" else stored


def lenient(field: KernelField) -> KernelField:
    """A loaded field that refuses no query, for climbs and searches that only pass far out."""
    if not isinstance(field.rows, SpreadRows):
        return field
    rows = copy(field.rows)
    rows.strict = False
    return field.with_rows(rows)
