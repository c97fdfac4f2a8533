"""Pickles: plain values and arrays under a format number, and nothing compiled.

The state of a public object is {"format": FORMAT, "attributes": …, "model": …}. The attributes are
those that users see or have added. The model is what `_export` gives, so private names are free
to change. A change to what it gives needs a new format, and a migration to it.
"""

from functools import cached_property
from typing import Any

from fastms._migrations import MIGRATIONS

FORMAT = len(MIGRATIONS) + 1


class Stored:
    _private: tuple[str, ...] = ()  # what `_export` stands for; the first exists once it is fitted

    def _export(self) -> dict[str, Any]:
        return {}

    def _import(self, model: dict[str, Any]) -> None:
        """Set the private attributes. The others are there already."""

    def __getstate__(self) -> dict[str, Any]:
        attributes = {
            name: value for name, value in vars(self).items() if name not in self._private
        }
        fitted = self._private and self._private[0] in vars(self)
        return {
            "format": FORMAT,
            "attributes": attributes,
            "model": self._export() if fitted else None,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["format"] > FORMAT:
            raise ValueError(
                f"This {type(self).__name__} was stored in format {state['format']}, but this "
                f"release of fastms reads formats up to {FORMAT}. Upgrade fastms to load it."
            )
        kind = next(base for base in type(self).__mro__ if base.__module__.startswith("fastms."))
        for migrate in MIGRATIONS[state["format"] - 1 :]:
            state = migrate(kind.__name__, dict(state))
        vars(self).update(state["attributes"])
        if state["model"] is not None:
            self._import(state["model"])


class Uncached:
    """Mixin for what travels to workers: its cached properties are left out, and rebuilt there."""

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in vars(self).items()
            if not isinstance(getattr(type(self), name, None), cached_property)
        }
