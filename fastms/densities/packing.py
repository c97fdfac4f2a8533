"""A standardised density as a pickle holds it: plain values, and no class that is internal."""

from typing import Any

from fastms._stored import restored
from fastms.densities.adapter import FromMethods, as_density
from fastms.densities.field import KernelField
from fastms.densities.protocol import Density, Rescaled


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
