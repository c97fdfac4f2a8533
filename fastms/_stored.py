"""Pickles: plain values and arrays under a format number, and nothing compiled."""

from functools import cached_property
from typing import Any, TypeVar

FORMAT = 1

S = TypeVar("S", bound="Stored")


class Stored:
    """Mixin for what users pickle. Override the two hooks to leave out what can be rebuilt."""

    def _pack(self, state: dict[str, Any]) -> None:
        """Turn a copy of the attributes into plain values, in place."""

    def _unpack(self, state: dict[str, Any]) -> None:
        """Undo `_pack`, in place."""

    def __getstate__(self) -> dict[str, Any]:
        state = dict(vars(self), format=FORMAT)
        self._pack(state)
        return state

    def __setstate__(self, stored: dict[str, Any]) -> None:
        state = dict(stored)
        if (found := state.pop("format")) > FORMAT:
            raise ValueError(
                f"This {type(self).__name__} was stored in format {found}, but this release of "
                f"fastms reads formats up to {FORMAT}. Upgrade fastms to load it."
            )
        self._unpack(state)
        vars(self).update(state)


def restored(kind: type[S], stored: dict[str, Any]) -> S:
    """The object whose `__getstate__()` was stored, so that the pickle need not name its class."""
    instance = kind.__new__(kind)
    instance.__setstate__(stored)
    return instance


class Uncached:
    """Mixin for what travels to workers: its cached properties are left out, and rebuilt there."""

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in vars(self).items()
            if not isinstance(getattr(type(self), name, None), cached_property)
        }
