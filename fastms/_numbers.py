"""The one refusal of input that NumPy would turn into numbers, but not in one way only."""

import datetime
from collections.abc import Iterator
from typing import Any

import numpy as np

NUMERIC_KINDS = "biuf"
# The types of value, what they are called, and how to make numbers of them.
CAUSES: list[tuple[tuple[type, ...], str, str]] = [
    (
        (np.datetime64, datetime.date, datetime.time),
        "dates or times",
        "Convert them to numbers in a unit of your choice, with one origin for the fit and the "
        "queries, as in (t - np.datetime64('2020-01-01')) / np.timedelta64(1, 's').",
    ),
    (
        (np.timedelta64, datetime.timedelta),
        "durations",
        "Convert them to numbers in a unit of your choice, as in t / np.timedelta64(1, 's').",
    ),
    ((str, bytes), "text", "Drop it, encode it, or parse it, as in column.astype(float)."),
    ((type(np.ma.masked),), "masked values", "Drop those rows or fill them."),
    ((list, tuple, np.ndarray), "lists or intervals", "Give each of their parts a column."),
]


def refuse_non_numbers(values: Any, name: str) -> None:
    """Refuse dates, durations, text, masked values and lists, naming their first column."""
    if type(values) is np.ndarray and values.dtype.kind in NUMERIC_KINDS:
        return
    for label, column in _doubtful_columns(values):
        found = _types_in(column)
        for types, cause, advice in CAUSES:
            if any(issubclass(each, types) for each in found):
                place = name if label is None else f"Column {label!r} of {name}"
                raise ValueError(f"{place} holds {cause}, but must hold numbers. {advice}")


def _doubtful_columns(values: Any) -> Iterator[tuple[Any, Any]]:
    """Columns that may hold other things, with their labels. A whole frame would lose its types."""
    if hasattr(values, "iloc") and values.ndim == 2:  # pandas
        for place, (label, dtype) in enumerate(values.dtypes.items()):
            if dtype.kind not in NUMERIC_KINDS:
                yield label, values.iloc[:, place]
    elif hasattr(type(values), "schema"):  # Polars and Arrow, but not a row named "schema"
        for label in getattr(values, "column_names", None) or values.columns:
            yield label, values[label]
    elif np.ma.is_masked(array := _as_array(values)) or array.dtype.kind not in NUMERIC_KINDS:
        if array.ndim == 2:
            yield from enumerate(array.T)
        else:
            yield getattr(values, "name", None), array


def _as_array(values: Any) -> np.ndarray:
    if not isinstance(values, list | tuple):
        return np.asanyarray(values)
    if any(issubclass(each, np.ma.MaskedArray) for each in set(map(type, values))):
        return np.ma.stack(values)
    try:
        array = np.asarray(values)
    except ValueError:  # rows of unequal length, which the caller refuses
        return np.empty(0)
    # One string among numbers makes NumPy turn them all into strings.
    return np.array(values, dtype=object) if array.dtype.kind in "US" else array


def _types_in(column: Any) -> set[type]:
    if np.ma.is_masked(column := np.asanyarray(column)):
        return {type(np.ma.masked)}
    if column.dtype != object:
        return {column.dtype.type}
    found = set(map(type, column.flat))
    # pandas's periods are dates and its intervals are pairs, though of no such types.
    alike = {"to_timestamp": datetime.date, "closed_left": tuple}
    return found | {kind for name, kind in alike.items() for each in found if hasattr(each, name)}
