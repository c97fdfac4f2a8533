"""From what a user passes as `bandwidth` to a number, a vector or a matrix."""

from collections.abc import Callable
from functools import partial
from typing import Any

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from fastms._validation import check_data, check_weights
from fastms.bandwidth import rules
from fastms.bandwidth.adaptive import adaptive_rule
from fastms.bandwidth.checks import check_bandwidth
from fastms.bandwidth.local import LocalBandwidth
from fastms.bandwidth.plugin import plugin_rule
from fastms.bandwidth.rules import for_kernel
from fastms.data.dataset import Dataset
from fastms.data.source import HeldSource
from fastms.densities.estimate import KernelEstimate
from fastms.densities.space import Space
from fastms.densities.spaces import check_space
from fastms.engines.kernels import Kernel, kernel_named
from fastms.selection.choice import choose
from fastms.tree.cuts import check_cut

RULES: dict[str, Callable[[Dataset, Space], Any]] = {
    "plugin": plugin_rule,
    "plugin_gradient": partial(plugin_rule, order=1),
    "adaptive": adaptive_rule,
    "normal": rules.normal_rule,
    "rate": rules.rate_rule,
    "scott": rules.scott_rule,
    "silverman": rules.silverman_rule,
}


def select_bandwidth(
    X: ArrayLike,
    method: str = "auto",
    *,
    kernel: str = "gaussian",
    sample_weight: ArrayLike | None = None,
    metric: str = "euclidean",
    period: Any = None,
    bounds: Any = None,
) -> Any:
    """The bandwidth that a rule gives for X.

    Parameters
    ----------
    X : array-like of shape (n, d)
    method : str, default="auto"
        "auto" finds the clusters, and gives each its own bandwidth. "plugin" is best for the
        density, and "plugin_gradient" for its gradient. "adaptive" also gives each row a scale.
        "normal" is the matrix that is best for the gradient of a normal density. "rate" is
        (log n / n)^(1 / (d + 6)) times each feature's standard deviation. "scott" and "silverman"
        are those of SciPy's `gaussian_kde`.
    kernel : {"gaussian", "epanechnikov", "biweight", "triweight"}, default="gaussian"
    sample_weight : array-like of shape (n,), default=None
        A weight counts as that many copies of its row.
    metric, period, bounds
        As for `KernelDensity`.

    Returns
    -------
    float, ndarray, AdaptiveBandwidth or AutoBandwidth
        A value that `bandwidth=` accepts.

    Examples
    --------
    >>> select_bandwidth([[0.0], [1.0], [2.0], [3.0]], "rate").round(3)
    array([1.11])
    """
    data = check_data(named := BaseEstimator(), X, reset=True)
    dataset = Dataset(HeldSource(data, check_weights(sample_weight, len(data))))
    names = getattr(named, "feature_names_in_", None)
    space = check_space(dataset.d, metric, period, bounds, names).for_rows(dataset)
    return _by_rule(method, dataset, kernel_named(kernel), space)


def resolve_bandwidth(
    bandwidth: Any, dataset: Dataset, kernel: Kernel, space: Space | None = None
) -> Any:
    """The checked value, or the named rule's."""
    space = space or Space.plain(dataset.d)
    if isinstance(bandwidth, str):
        return _by_rule(bandwidth, dataset, kernel, space)
    if isinstance(bandwidth, LocalBandwidth):
        bandwidth._check_space(space)
        return bandwidth
    space.check_bandwidth(bandwidth := check_bandwidth(bandwidth, dataset.d))
    return bandwidth


def _by_rule(name: Any, dataset: Dataset, kernel: Kernel, space: Space) -> Any:
    if not isinstance(name, str) or name not in ("auto", *RULES):
        names = ", ".join(map(repr, ["auto", *RULES]))
        raise ValueError(f"Unknown bandwidth rule {name!r}; the rules are {names}.")
    if name == "auto":
        return choose(dataset, kernel, check_cut(), space).bandwidth
    found = for_kernel(RULES[name](dataset, space), space.dimension, kernel)
    return found if name == "adaptive" else space.unembed_bandwidth(found)


def fit_estimate(
    dataset: Dataset, bandwidth: Any, kernel: Kernel, exact: bool, space: Space
) -> KernelEstimate:
    """At a resolved bandwidth."""
    if isinstance(bandwidth, LocalBandwidth):
        dataset, bandwidth = bandwidth._applied(dataset), bandwidth.typical
    return KernelEstimate.fit(dataset, bandwidth, kernel, exact, space)
