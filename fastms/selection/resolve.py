"""From what a user passes as `bandwidth` to a number, a vector or a matrix."""

from typing import Any

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from fastms._validation import check_data, check_weights
from fastms.bandwidth.checks import check_bandwidth
from fastms.bandwidth.moments import moments_of
from fastms.bandwidth.rules import RULES, for_kernel
from fastms.data.dataset import Dataset
from fastms.data.source import HeldSource
from fastms.densities.estimate import KernelEstimate
from fastms.engines.kernels import Kernel, kernel_named
from fastms.selection.auto_bandwidth import AutoBandwidth
from fastms.selection.choice import choose
from fastms.tree.cuts import check_cut


def select_bandwidth(
    X: ArrayLike,
    method: str = "auto",
    *,
    kernel: str = "gaussian",
    sample_weight: ArrayLike | None = None,
) -> Any:
    """The bandwidth that a rule gives for X.

    Parameters
    ----------
    X : array-like of shape (n, d)
    method : {"auto", "normal", "rate"}, default="auto"
        "auto" finds the clusters, and gives each a bandwidth. "normal" is the matrix that
        is best for the gradient of a normal density. "rate" is (log n / n)^(1 / (d + 6)) times
        each feature's standard deviation.
    kernel : {"gaussian", "epanechnikov", "biweight", "triweight"}, default="gaussian"
    sample_weight : array-like of shape (n,), default=None
        A weight counts as that many copies of its row.

    Returns
    -------
    float, ndarray or AutoBandwidth
        A value that `bandwidth=` accepts.

    Examples
    --------
    >>> select_bandwidth([[0.0], [1.0], [2.0], [3.0]], "rate").round(3)
    array([1.11])
    """
    data = check_data(BaseEstimator(), X, reset=True)
    dataset = Dataset(HeldSource(data, check_weights(sample_weight, len(data))))
    return _by_rule(method, dataset, kernel_named(kernel))


def resolve_bandwidth(bandwidth: Any, dataset: Dataset, kernel: Kernel) -> Any:
    """The checked value, or the named rule's."""
    if isinstance(bandwidth, str):
        return _by_rule(bandwidth, dataset, kernel)
    if isinstance(bandwidth, AutoBandwidth):
        bandwidth._check_features(dataset.d)
        return bandwidth
    return check_bandwidth(bandwidth, dataset.d)


def _by_rule(name: Any, dataset: Dataset, kernel: Kernel) -> Any:
    if not isinstance(name, str) or name not in ("auto", *RULES):
        names = ", ".join(map(repr, ["auto", *RULES]))
        raise ValueError(f"Unknown bandwidth rule {name!r}; the rules are {names}.")
    if name == "auto":
        return choose(dataset, kernel, check_cut()).bandwidth
    return for_kernel(RULES[name](moments_of(dataset)), dataset.d, kernel)


def fit_estimate(dataset: Dataset, bandwidth: Any, kernel: Kernel, exact: bool) -> KernelEstimate:
    """At a resolved bandwidth."""
    if isinstance(bandwidth, AutoBandwidth):
        dataset, bandwidth = bandwidth._scaled(dataset), bandwidth.typical
    return KernelEstimate.fit(dataset, bandwidth, kernel, exact)
