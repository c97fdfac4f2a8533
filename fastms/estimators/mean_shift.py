"""scikit-learn's mean shift, with its parameters and its answers."""

from functools import partial
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClusterMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from fastms._types import Floats, Indices
from fastms._validation import (
    check_count,
    check_flag,
    check_points,
    check_points_for,
    check_positive,
)
from fastms._warnings import warn
from fastms.core import compiled, threads
from fastms.data.dataset import Dataset
from fastms.data.sample import Sample, as_rows, safe_unit
from fastms.engines.kernels import EPANECHNIKOV
from fastms.estimators.base import Estimator, warn_unconverged
from fastms.estimators.inputs import fit_data, map_queries
from fastms.modes.centres import NearestCentre, merge_ends
from fastms.modes.flat import climb_flat
from fastms.modes.seeds import bin_rows, binning_failed, frequent
from fastms.modes.windows import Windows

# A climb ends with a step of at most this share of the bandwidth.
STOP = 1e-3


class MeanShift(ClusterMixin, Estimator):
    """Mean shift with a flat window; each point is labelled by its nearest centre.

    Parameters
    ----------
    bandwidth : float, default=None
        The window's radius. By default, that of `estimate_bandwidth`.
    seeds : array-like of shape (m, d), default=None
        Where the climbs start. By default, at every point or at the bin seeds.
    bin_seeding : bool, default=False
        Start from the occupied nodes of a grid whose spacing is the bandwidth.
    min_bin_freq : int, default=1
        The weight that a bin needs to give a seed.
    cluster_all : bool, default=True
        If False, points farther than the bandwidth from every centre are labelled −1.
    n_jobs : int, default=None
        The most threads to use. By default, every permitted core.
    max_iter : int, default=300
        The most iterations after the first step of a climb.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (k, d)
        The centre with the heaviest window comes first.
    labels_ : ndarray of shape (n,)
    bandwidth_ : float
    n_iter_ : int
        The iterations of the longest climb.

    References
    ----------
    Cheng (1995), Mean Shift, Mode Seeking, and Clustering.

    Comaniciu and Meer (2002), Mean Shift: A Robust Approach Toward Feature Space Analysis.

    Examples
    --------
    >>> MeanShift(bandwidth=2).fit([[0], [1], [10]], sample_weight=[3, 1, 1]).cluster_centers_
    array([[ 0.25],
           [10.  ]])
    """

    # scikit-learn's class takes no weights, so pipelines written for it route none here.
    __metadata_request__fit: ClassVar = {"sample_weight": False}
    _private = ("_nearest",)

    def __init__(
        self,
        *,
        bandwidth: float | None = None,
        seeds: ArrayLike | None = None,
        bin_seeding: bool = False,
        min_bin_freq: int = 1,
        cluster_all: bool = True,
        n_jobs: int | None = None,
        max_iter: int = 300,
        verbose: bool | int = False,
    ) -> None:
        self.bandwidth = bandwidth
        self.seeds = seeds
        self.bin_seeding = bin_seeding
        self.min_bin_freq = min_bin_freq
        self.cluster_all = cluster_all
        self.n_jobs = n_jobs
        self.max_iter = max_iter
        self.verbose = verbose

    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Find the centres and label X.

        Parameters
        ----------
        X : array-like of shape (n, d)
        y : ignored
        sample_weight : array-like of shape (n,), default=None
            A weight counts as that many copies of its row.

        Returns
        -------
        self
        """
        with self._fitting():
            self._check_parameters()
            with fit_data(self, X, sample_weight, EPANECHNIKOV, exact=True) as dataset:
                self._fit_checked(dataset)
        return self

    def _fit_checked(self, dataset: Dataset) -> None:
        windows = Windows(dataset)
        self.bandwidth_ = self._choose_bandwidth(windows)
        centres = self._find_centres(windows)
        self._nearest = NearestCentre(centres, self.bandwidth_)
        single = dataset.source.dtype == np.float32
        self.cluster_centers_ = centres.astype(np.float32 if single else np.float64)
        label = partial(_label, self._nearest, not self.cluster_all)
        self.labels_ = windows.source.per_row(label, np.int64)

    def predict(self, X: ArrayLike) -> Indices:
        """The nearest centre of each row, however far it is.

        Parameters
        ----------
        X : array-like of shape (n, d)

        Returns
        -------
        ndarray of shape (n,)
        """
        check_is_fitted(self)
        of_rows = partial(_predict, self._current_centres())
        with threads.limit(self.n_jobs):
            return map_queries(self, X, of_rows, np.int64)

    def _current_centres(self) -> NearestCentre:
        """What the fit built, unless the user has since changed `cluster_centers_`."""
        shown = np.asarray(self.cluster_centers_)
        built = getattr(self, "_nearest", None)
        if built and np.array_equal(built.centres.astype(shown.dtype, copy=False), shown):
            return built
        n_features = getattr(self, "n_features_in_", None)
        return NearestCentre(check_points(shown, n_features, "cluster_centers_"), 0.0)

    def _check_parameters(self) -> None:
        if self.bandwidth is not None:
            check_positive("bandwidth", self.bandwidth)
        check_count("min_bin_freq", self.min_bin_freq, 1)
        check_count("max_iter", self.max_iter, 0)
        check_flag("bin_seeding", self.bin_seeding)
        check_flag("cluster_all", self.cluster_all)

    def _choose_bandwidth(self, windows: Windows) -> float:
        if self.bandwidth is not None:
            return float(self.bandwidth)
        sample = windows.counted_sample()
        bandwidth = _mean_neighbour_distance(sample, 0.3)
        if bandwidth == 0 and len(sample.points) > 1:
            warn(
                "The estimated bandwidth is 0, because each point and its copies make up the "
                "nearest 30% of the data. Every distinct point becomes a cluster. Pass a "
                "bandwidth, or use ModalClustering."
            )
        return bandwidth

    def _choose_seeds(self, windows: Windows) -> Floats | None:
        """The seeds, or None for every point."""
        if self.seeds is not None:
            return check_points_for(self, self.seeds, "seeds")
        if not self.bin_seeding or self.bandwidth_ == 0:
            return None
        bins = windows.bins()
        kept = frequent(bins, self.min_bin_freq)
        if not kept.n:
            raise ValueError(
                f"No bin holds min_bin_freq={self.min_bin_freq} points; the fullest holds "
                f"{bins.all_weights().max():g}. Lower min_bin_freq or raise the bandwidth."
            )
        if binning_failed(kept, windows.dataset.tally.n_positive, self.bandwidth_):
            return None
        seeds = kept.points
        if seeds.shape[1] > 3:  # from four features on, a bin's corners lie outside its window
            empty = windows.sums(windows.framed(seeds))[:, -1] == 0
            if empty.any():
                seeds[empty] = windows.nearest_members(seeds[empty])
        return seeds

    def _find_centres(self, windows: Windows) -> Floats:
        windows.set_bandwidth(self.bandwidth_)
        seeds, tolerance = self._choose_seeds(windows), STOP * windows.radius
        climb_from = partial(
            climb_flat, windows.sums, tolerance=tolerance, max_steps=self.max_iter + 1
        )
        ends, n_steps, converged = windows.climb(climb_from, seeds, tolerance)
        if not ends.n:
            raise ValueError(
                f"No point was within bandwidth={self.bandwidth_:f} of any seed. Move the seeds "
                "or raise the bandwidth."
            )
        if not converged:
            warn_unconverged(self.max_iter)
        self.n_iter_ = n_steps - 1
        centres = merge_ends(ends, windows.radius)
        return centres if windows.frame is None else windows.frame.points(centres)

    def _export(self) -> dict[str, Any]:
        return {"centres": self._nearest.centres}

    def _import(self, model: dict[str, Any]) -> None:
        self._nearest = NearestCentre(model["centres"], self.bandwidth_)


def _label(centres: NearestCentre, within_radius: bool, block: Sample) -> Indices:
    return centres.labels(block.points, within_radius=within_radius)


def _predict(centres: NearestCentre, data: np.ndarray) -> Indices:
    return centres.labels(as_rows(data))


def mean_shift(
    X: ArrayLike,
    *,
    bandwidth: float | None = None,
    seeds: ArrayLike | None = None,
    bin_seeding: bool = False,
    min_bin_freq: int = 1,
    cluster_all: bool = True,
    max_iter: int = 300,
    n_jobs: int | None = None,
    sample_weight: ArrayLike | None = None,
    verbose: bool | int = False,
) -> tuple[np.ndarray, Indices]:
    """Fit a `MeanShift`. The parameters are those of that class and of its `fit`.

    Returns
    -------
    cluster_centers : ndarray of shape (k, d)
    labels : ndarray of shape (n,)
    """
    model = MeanShift(
        bandwidth=bandwidth,
        seeds=seeds,
        bin_seeding=bin_seeding,
        min_bin_freq=min_bin_freq,
        cluster_all=cluster_all,
        max_iter=max_iter,
        n_jobs=n_jobs,
        verbose=verbose,
    ).fit(X, sample_weight=sample_weight)
    return model.cluster_centers_, model.labels_


def estimate_bandwidth(
    X: ArrayLike,
    *,
    quantile: float = 0.3,
    n_samples: int | None = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> np.float64:
    """The mean radius that a point needs to enclose the share `quantile` of the data.

    Parameters
    ----------
    X : array-like of shape (n, d)
    quantile : float, default=0.3
    n_samples : int, default=None
        If given, the data is that many rows.
    random_state : int, RandomState or None, default=0
        It draws those rows.
    n_jobs : int, default=None

    Returns
    -------
    float
    """
    if not isinstance(quantile, Real) or not 0 <= quantile <= 1:
        raise ValueError(f"quantile must be a number from 0 to 1, got {quantile!r}.")
    with threads.limit(n_jobs):
        rows = check_points(X)
        if n_samples is not None:
            check_count("n_samples", n_samples, 1)
            rows = rows[check_random_state(random_state).permutation(len(rows))[:n_samples]]
        return np.float64(_mean_neighbour_distance(Sample(rows).distinct[0], quantile))


def _mean_neighbour_distance(sample: Sample, quantile: float) -> float:
    total = len(sample.points) if sample.weights is None else round(sample.weights.sum())
    unit = safe_unit(0, sample.points)
    scaled = Sample(sample.points / unit, sample.weights)
    # Slightly less, so that fractional weights that add up to the count reach it despite rounding.
    count = max(1, int(total * quantile)) * (1 - 1e-12)
    radii = compiled.enclosing_radii(scaled.kdtree, scaled.points, count)
    return float(np.average(radii, weights=sample.weights)) * unit


def get_bin_seeds(X: Any, bin_size: float, min_bin_freq: int = 1) -> Any:
    """The nodes of a grid of spacing `bin_size` to which at least `min_bin_freq` rows round.

    Parameters
    ----------
    X : array-like of shape (n, d)
    bin_size : float
    min_bin_freq : int, default=1

    Returns
    -------
    ndarray of shape (m, d)
        X itself if `bin_size` is 0, or if every row has a bin of its own.
    """
    if bin_size == 0:
        return X
    rows = check_points(X)
    kept = frequent(bin_rows(check_positive("bin_size", bin_size), Sample(rows)), min_bin_freq)
    return X if binning_failed(kept, len(rows), bin_size) else kept.points
