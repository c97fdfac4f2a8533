"""All the estimators, for the tests of what they must have in common."""

import numpy as np
import pytest

from fastms import BlurringMeanShift, KernelDensity, MeanShift, ModalClustering

ESTIMATORS = [MeanShift, ModalClustering, KernelDensity, BlurringMeanShift]
every_estimator = pytest.mark.parametrize("estimator", ESTIMATORS)


def answers(model, X) -> np.ndarray:
    """All that a fitted model says about X, as one vector."""
    parts = [getattr(model, name, []) for name in ("labels_", "cluster_centers_", "n_iter_")]
    for method in ("predict", "score_samples", "gradient"):
        if hasattr(model, method):
            parts.append(getattr(model, method)(X))
    return np.concatenate([np.ravel(part) for part in parts])


def fit_answers(estimator, X, **parameters) -> np.ndarray:
    return answers(estimator(**parameters).fit(X), X)
