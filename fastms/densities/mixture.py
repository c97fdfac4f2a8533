"""A Gaussian mixture, f = Σ wₖ N(μₖ, Σₖ), as a density.

With responsibilities rₖ and pulls gₖ = Σₖ⁻¹ (μₖ − x):

    ∇ log f = g = Σ rₖ gₖ
    ∇² log f = Σ rₖ [(gₖ − g)(gₖ − g)ᵀ − Σₖ⁻¹]
    shift = (Σ rₖ Σₖ⁻¹)⁻¹ g, an EM step, which never lowers f

Every term starts from μₖ − x, so a large common offset cancels first.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import solve_triangular
from sklearn.utils.validation import check_is_fitted

from fastms._stored import Stored
from fastms._types import Floats
from fastms._validation import refuse_unreadable
from fastms.core import threads, tuning
from fastms.densities.frame import Frame
from fastms.densities.protocol import Density, Local
from fastms.densities.standard import N_PROBES, StandardDensity

FEW_FEATURES = 8
SOLVED = 1e-14  # a relative residual that a direct solution would not improve on


class MixtureDensity(Stored, Density):
    """A mixture of k Gaussians in d dimensions, with the methods of `KernelDensity`.

    Parameters
    ----------
    weights : array-like of shape (k,)
        Non-negative. They are scaled to sum to 1.
    means : array-like of shape (k, d), or (k,) in one dimension
    covariances : array-like of shape (k, d, d), (k, d) or (k,)
        For each component a matrix, one variance a feature, or one variance.

    Examples
    --------
    >>> mix = MixtureDensity([0.7, 0.3], [[0.0], [3.0]], [1.0, 0.3**2])
    >>> mix.density([[0.0]]).round(5)
    array([0.27926])
    """

    feature_names_in_: np.ndarray
    _private = ("_centres", "_whiteners", "_precisions", "_log_peaks", "_narrowest")

    def __init__(self, weights: ArrayLike, means: ArrayLike, covariances: ArrayLike) -> None:
        self.weights = _check_weights(weights)
        self.means = _check_means(means, len(self.weights))
        self.covariances = _check_covariances(covariances, *self.means.shape)
        self.n_features_in_ = self.means.shape[1]
        self._import({})

    @threads.serial_blas()
    def _import(self, model: dict[str, Any]) -> None:
        d, present = self.n_features_in_, np.flatnonzero(self.weights)
        frames = [Frame(self.means[k], _root(self.covariances[k], k)) for k in present.tolist()]
        self._centres = self.means[present]
        # L⁻ᵀ and Σ⁻¹ of each component: (k, d, d), or (k, d) where they are diagonal.
        self._whiteners = np.array([frame.whitener for frame in frames])
        self._precisions = (
            self._whiteners**2 if self._diagonal else self._whiteners @ self._transposed
        )
        log_volumes = np.array([frame.log_volume for frame in frames])
        self._log_peaks = np.log(self.weights[present]) - log_volumes - d / 2 * np.log(2 * np.pi)
        steepest = self._precisions if self._diagonal else np.linalg.eigvalsh(self._precisions)
        self._narrowest = float(steepest.max() ** -0.5)

    @classmethod
    def from_sklearn(cls, gmm: Any) -> MixtureDensity:
        """The density of a fitted `GaussianMixture`, of any `covariance_type`.

        A `BayesianGaussianMixture` gives the mixture of its fitted weights, means and
        covariances, which is not quite the density that its `score_samples` reports.

        Parameters
        ----------
        gmm : GaussianMixture or BayesianGaussianMixture

        Returns
        -------
        MixtureDensity
        """
        if not hasattr(gmm, "covariance_type"):
            raise TypeError(f"gmm must be a GaussianMixture, got {type(gmm).__name__}.")
        check_is_fitted(gmm)
        covariances = gmm.covariances_
        if gmm.covariance_type == "tied":
            covariances = np.broadcast_to(covariances, (len(gmm.weights_), *covariances.shape))
        mixture = cls(gmm.weights_, gmm.means_, covariances)
        if hasattr(gmm, "feature_names_in_"):
            mixture.feature_names_in_ = gmm.feature_names_in_
        return mixture

    def __repr__(self) -> str:
        return f"<MixtureDensity: {len(self.weights)} components in {self.n_features_in_}-D>"

    @property
    def length_scale(self) -> float:
        """The smallest standard deviation of any component in any direction."""
        return self._narrowest

    @property
    def _diagonal(self) -> bool:
        return self.covariances.ndim == 2

    @property
    def _transposed(self) -> Floats:
        return self._whiteners if self._diagonal else self._whiteners.swapaxes(1, 2)

    @threads.serial_blas()
    def standardised(self) -> StandardDensity:
        """Coordinates that whiten the mean precision, so that no feature's unit matters."""
        origin = self.means[self.weights.argmax()]
        present = self.weights > 0
        precision = self._precisions.mean(axis=0)
        if self._diagonal:
            scale = precision**-0.5
            covariances = self.covariances[present] / scale**2
        else:
            # P = U Uᵀ with U upper triangular gives the lower triangular L = U⁻ᵀ.
            upper = np.linalg.cholesky(precision[::-1, ::-1])[::-1, ::-1]
            scale = solve_triangular(upper, np.eye(len(upper))).T
            covariances = upper.T @ self.covariances[present] @ upper
        weights = self.weights[present]
        unit = MixtureDensity(weights, self._centres, covariances).length_scale
        frame = Frame(origin, scale * unit)
        means = frame.to_standard(self._centres)
        return StandardMixture(frame, MixtureDensity(weights, means, covariances / unit**2))

    def evaluate(self, points: Floats, order: int) -> Local:
        m, d = points.shape
        shapes = [(m,), (m, d), (m, d), (m, d, d)][: (1, 3, 4)[order]]
        results = [np.empty(shape) for shape in shapes]
        for block in self._blocks(m):
            parts = self._evaluate_block(points[block], order)
            for result, part in zip(results, parts, strict=False):
                result[block] = part
        return Local(*results)

    def _blocks(self, n_rows: int) -> list[slice]:
        rows = max(
            1 if self._diagonal else tuning.MIXTURE_ROWS, tuning.CACHE_VALUES // self._centres.size
        )
        return [slice(first, first + rows) for first in range(0, n_rows, rows)]

    @threads.serial_blas()
    def _lengths(self, vectors: Floats) -> Floats:
        white = _times(self._transposed, vectors)
        return np.sqrt(np.einsum("kin,kin->kn", white, white))

    @threads.serial_blas()
    def _evaluate_block(self, points: Floats, order: int) -> Local:
        # Points run along the last axis, so that NumPy's inner loops are long.
        with np.errstate(over="ignore", invalid="ignore"):
            offsets = self._centres[:, :, None] - np.ascontiguousarray(points.T)
            white = _times(self._transposed, offsets)
            log_terms = self._log_peaks[:, None] - np.einsum("kin,kin->kn", white, white) / 2
        # A squared distance that overflows is a component that contributes nothing.
        lost = ~np.isfinite(log_terms)
        if lost.any():
            log_terms[lost] = -np.inf
            white.transpose(0, 2, 1)[lost] = offsets.transpose(0, 2, 1)[lost] = 0
        largest = log_terms.max(axis=0)
        positive = largest > -np.inf
        shares = np.exp(log_terms - np.where(positive, largest, 0))
        shares[:, ~positive] = 1
        total = shares.sum(axis=0)
        log_density = largest + np.log(total)
        if order == 0:
            return Local(log_density)

        shares /= total
        pulls = _times(self._whiteners, white)
        gradient = np.einsum("kn,kin->ni", shares, pulls, order="F")
        shift = self._shift(shares, offsets, gradient)
        if order == 1:
            return Local(log_density, shift, gradient)

        spread = (pulls - gradient.T) * np.sqrt(shares)[:, None, :]
        hessian = spread.T @ spread.transpose(2, 0, 1)
        precision = self._mean_precision(shares)
        hessian -= precision[:, :, None] * np.eye(points.shape[1]) if self._diagonal else precision
        hessian[~positive] = 0
        return Local(log_density, shift, gradient, hessian)

    def _mean_precision(self, shares: Floats) -> Floats:
        mean = shares.T @ self._precisions.reshape(len(shares), -1)
        return mean.reshape(-1, *self._precisions.shape[1:])

    def _shift(self, shares: Floats, offsets: Floats, gradient: Floats) -> Floats:
        if self._diagonal:
            return gradient / self._mean_precision(shares)
        if (d := gradient.shape[1]) <= FEW_FEATURES:
            return self._solve(shares, gradient)
        # The mean offset is the answer where one covariance rules, as is usual in many dimensions.
        shift = np.einsum("kn,kin->in", shares, offsets)
        images = np.einsum("kn,kin->ni", shares, _times(self._precisions, shift))
        units = np.einsum("kii->i", self._precisions) ** -0.5
        residuals, sizes = (np.abs(v * units).max(axis=1) for v in (images - gradient, gradient))
        mixed = np.flatnonzero(~(residuals <= SOLVED * sizes))
        shift, step = shift.T, 1 + tuning.CACHE_VALUES // d**2
        for rows in np.split(mixed, np.arange(step, len(mixed), step)):
            shift[rows] = self._solve(shares[:, rows], gradient[rows])
        return shift

    def _solve(self, shares: Floats, gradient: Floats) -> Floats:
        shift = np.linalg.solve(self._mean_precision(shares), gradient[:, :, None])
        return shift[:, :, 0].astype(np.float64, copy=False)


class StandardMixture(StandardDensity):
    def __init__(self, frame: Frame, mixture: MixtureDensity) -> None:
        self.frame, self.d, self._mixture = frame, mixture.n_features_in_, mixture

    def evaluate(self, points: Floats, order: int, share: float | None = None) -> Local:
        return self._mixture.evaluate(points, order)

    def overreach(self, points: Floats, shifts: Floats, moves: Floats) -> Floats:
        """In each component's own metric, the limit is 1 and half the way to its mean."""
        mixture, shares = self._mixture, np.empty(len(points))
        for block in mixture._blocks(len(points)):
            offsets = mixture._centres[:, :, None] - np.ascontiguousarray(points[block].T)
            steps = np.broadcast_to(np.ascontiguousarray(moves[block].T), offsets.shape)
            limits = 1 + mixture._lengths(offsets) / 2
            shares[block] = (mixture._lengths(steps) / limits).max(axis=0)
        return shares

    def covering_points(self, known: Floats) -> Floats:
        return np.vstack([known[:: 1 + len(known) // N_PROBES], self._mixture.means])

    def exported(self) -> dict[str, Any]:
        frame = self.frame.origin, self.frame.scale
        return {"kind": "mixture", "frame": frame, "mixture": self._mixture}


def _times(factors: Floats, vectors: Floats) -> Floats:
    """Each component's matrix, or diagonal, times its (d, n) vectors."""
    return factors[:, :, None] * vectors if factors.ndim == 2 else factors @ vectors


def _finite(name: str, values: ArrayLike) -> Floats:
    refuse_unreadable(values, name)
    try:
        array = np.array(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array of numbers.") from error
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite.")
    return array


def _check_weights(values: ArrayLike) -> Floats:
    weights = _finite("weights", values)
    if weights.ndim != 1 or weights.size == 0:
        raise ValueError(f"weights must be one number a component, got shape {weights.shape}.")
    if weights.min() < 0 or weights.max() == 0:
        raise ValueError("weights must not be negative, nor all zero.")
    return weights / weights.sum()


def _check_means(values: ArrayLike, k: int) -> Floats:
    means = _finite("means", values)
    if means.ndim not in (1, 2) or len(means) != k or means.size == 0:
        raise ValueError(f"means has shape {means.shape}; {k} weights need ({k}, n_features).")
    return means.reshape(k, -1)


def _check_covariances(values: ArrayLike, k: int, d: int) -> Floats:
    """(k, d) variances or (k, d, d) symmetric matrices."""
    covariances = _finite("covariances", values)
    if covariances.shape not in ((k,), (k, d), (k, d, d)):
        raise ValueError(
            f"covariances has shape {covariances.shape}, expected {(k, d, d)} for matrices, "
            f"{(k, d)} for one variance a feature, or {(k,)} for one a component."
        )
    if covariances.ndim == 1:
        covariances = np.repeat(covariances[:, None], d, axis=1)
    variances = covariances if covariances.ndim == 2 else np.einsum("kii->ki", covariances)
    if variances.min() <= 0:
        raise ValueError("covariances must be positive definite, but a variance is not positive.")
    if covariances.ndim == 2:
        return covariances
    mirrored = covariances.swapaxes(1, 2)
    deviations = np.sqrt(variances)
    # Loose enough for matrices that were computed in float32.
    slack = 1e-5 * deviations[:, :, None] * deviations[:, None, :]
    if (np.abs(covariances - mirrored) > slack).any():
        raise ValueError("covariances must be symmetric.")
    return (covariances + mirrored) / 2


def _root(covariance: Floats, component: int) -> Floats:
    """L with L Lᵀ = Σ."""
    if covariance.ndim == 1:
        return np.sqrt(covariance)
    try:
        return np.linalg.cholesky(covariance).astype(np.float64)
    except np.linalg.LinAlgError:
        raise ValueError(f"covariances[{component}] must be positive definite.") from None
