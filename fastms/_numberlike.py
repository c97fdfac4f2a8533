"""An object that stands for a number or a vector in arithmetic, in NumPy and in format strings."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np


def _on_value(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *operands: function(*map(plain, operands))


def _both_ways(function: Callable[[Any, Any], Any]) -> tuple[Callable[..., Any], ...]:
    return _on_value(function), _on_value(lambda right, left: function(left, right))


class NumberLike:
    """Everything is asked of `typical`, and gives a plain result. A subclass defines * and /."""

    typical: Any

    __add__, __radd__ = _both_ways(operator.add)
    __sub__, __rsub__ = _both_ways(operator.sub)
    __pow__, __rpow__ = _both_ways(operator.pow)
    __floordiv__, __rfloordiv__ = _both_ways(operator.floordiv)
    __rtruediv__ = _both_ways(operator.truediv)[1]
    __lt__, __gt__ = _both_ways(operator.lt)
    __le__, __ge__ = _both_ways(operator.le)
    __eq__, __ne__ = _on_value(operator.eq), _on_value(operator.ne)
    __neg__, __abs__ = _on_value(operator.neg), _on_value(operator.abs)
    __len__, __getitem__ = _on_value(len), _on_value(operator.getitem)
    __array_priority__ = 1  # so that a NumPy number on the left defers to `__rmul__`

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.typical, dtype)

    def __float__(self) -> float:
        """Of a vector, the geometric mean."""
        return float(np.exp(np.log(self.typical).mean()) if np.ndim(self.typical) else self.typical)

    def __int__(self) -> int:
        return int(float(self))

    def __round__(self, digits: int | None = None) -> float:
        return round(float(self), digits)

    def __bool__(self) -> bool:
        return True

    def __hash__(self) -> int:
        return hash(float(self))

    def __format__(self, spec: str) -> str:
        return format(float(self), spec) if spec else str(self)

    def __getattr__(self, name: str) -> Any:
        """An array's own attributes, such as `shape` and `tolist`."""
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return getattr(np.asarray(self), name)


def plain(value: Any) -> Any:
    """The typical value of a `NumberLike`, and anything else as it is."""
    return value.typical if isinstance(value, NumberLike) else value
