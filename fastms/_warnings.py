"""Warnings that point at the user's own line, however deep they arise."""

import os
import warnings

import sklearn

# scikit-learn's frames lie between, in `fit_predict` and in pipelines.
LIBRARIES = tuple(os.path.dirname(path) + os.sep for path in (__file__, sklearn.__file__))


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    warnings.warn(message, category, skip_file_prefixes=LIBRARIES)
