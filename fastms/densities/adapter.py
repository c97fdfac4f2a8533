"""From what a user passes as a density to a `Density`."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from fastms._types import Floats
from fastms._validation import check_count, check_positive
from fastms.densities.protocol import Density, Local

NEEDED = ("n_features_in_", "length_scale", "score_samples", "gradient")
# For objects that hold a density, by the attribute that shows it.
HINTS = {"density_": " Pass model.density_.", "covariances_": " Use MixtureDensity.from_sklearn."}
DIFFERENCE = 1e-4  # in length scales
MOST_HALVINGS = 40
# Below this, f has lost digits to underflow, and ∇f / f cannot be formed.
LOG_SMALLEST = -680.0


def as_density(density: Any) -> Density:
    """The density itself if it is one, or one that calls its public methods."""
    if isinstance(density, BaseEstimator):
        check_is_fitted(density)
    if not isinstance(density, Density):
        if missing := [name for name in NEEDED if not hasattr(density, name)]:
            kind = f"{type(density).__module__}.{type(density).__name__}"
            hint = "".join(text for name, text in HINTS.items() if hasattr(density, name))
            raise TypeError(
                "density must be a fitted fastms.KernelDensity, a MixtureDensity, or an object "
                f"with {', '.join(NEEDED)}; this {kind} lacks {', '.join(missing)}.{hint}"
            )
        density = FromMethods(density)
    check_count("The density's n_features_in_", getattr(density, "n_features_in_", None), 1)
    check_positive("The density's length_scale", density.length_scale)
    return density


class FromMethods(Density):
    """An object with `score_samples` and `gradient`, and perhaps `hessian` and `shift`."""

    def __init__(self, wrapped: Any) -> None:
        self.wrapped = wrapped
        self.n_features_in_ = wrapped.n_features_in_
        if hasattr(wrapped, "feature_names_in_"):
            self.feature_names_in_ = wrapped.feature_names_in_

    @property
    def length_scale(self) -> float:
        return self.wrapped.length_scale

    def evaluate(self, points: Floats, order: int) -> Local:
        log_density = self._log_density(points)
        if order == 0:
            return Local(log_density)
        gradient = self._over_density("gradient", points, log_density, 1)
        if hasattr(self.wrapped, "shift"):
            shift = self._call("shift", points, 1)
            shift[log_density == -np.inf] = 0
        else:
            shift = self._rising_step(points, log_density, gradient)
        if order == 1:
            return Local(log_density, shift, gradient)
        if hasattr(self.wrapped, "hessian"):
            hessian = self._over_density("hessian", points, log_density, 2)
            hessian -= gradient[:, :, None] * gradient[:, None, :]
        else:
            hessian = self._differences(points)
            hessian[log_density == -np.inf] = 0
        return Local(log_density, shift, gradient, hessian)

    def _call(self, method: str, points: Floats, rank: int) -> Floats:
        shape = (len(points),) + (self.n_features_in_,) * rank
        if not len(points):
            return np.empty(shape)
        values = np.array(getattr(self.wrapped, method)(points), dtype=np.float64)
        if values.shape != shape:
            raise ValueError(f"The density's {method} gave shape {values.shape}, not {shape}.")
        return values

    def _log_density(self, points: Floats) -> Floats:
        values = self._call("score_samples", points, 0)
        if not (values < np.inf).all():
            raise ValueError(
                "The density's score_samples gave NaN or +inf; where f is 0, give -inf."
            )
        return np.where(values < LOG_SMALLEST, -np.inf, values)

    def _over_density(self, method: str, points: Floats, log_density: Floats, rank: int) -> Floats:
        values = self._call(method, points, rank)
        positive = log_density > -np.inf
        values[~positive] = 0
        if not np.isfinite(values).all():
            raise ValueError(f"The density's {method} gave NaN or infinity where f is positive.")
        return (values.T * np.exp(-np.where(positive, log_density, 0))).T

    def _differences(self, points: Floats) -> Floats:
        n, d = points.shape
        offsets = DIFFERENCE * self.length_scale * np.eye(d)
        probes = np.array([points[:, None] + offsets, points[:, None] - offsets])
        spans = np.einsum("nii->ni", probes[0] - probes[1])
        flat = probes.reshape(-1, d)
        ahead, behind = self._over_density("gradient", flat, self._log_density(flat), 1).reshape(
            2, n, d, d
        )
        hessian = (ahead - behind) / spans[:, :, None]
        return (hessian + hessian.swapaxes(1, 2)) / 2

    def _rising_step(self, points: Floats, log_density: Floats, gradient: Floats) -> Floats:
        """A Gaussian kernel's mean shift, cut to one length scale and halved until f rises."""
        scale = self.length_scale
        step = gradient * scale
        step *= scale / np.maximum(np.linalg.norm(step, axis=1), 1)[:, None]
        rows = np.arange(len(points))
        for _ in range(MOST_HALVINGS):
            promised = np.einsum("ij,ij->i", step[rows], gradient[rows])
            enough = log_density[rows] + promised / 4 - 1e-12
            rows = rows[self._log_density(points[rows] + step[rows]) < enough]
            if not len(rows):
                break
            step[rows] /= 2
        return step
