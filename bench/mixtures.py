"""Normal mixtures whose densities are known, and the integrated squared error of an estimate."""

import numpy as np

import fastms


def _line(*components):
    weights, means, deviations = np.array(components, dtype=float).T
    return fastms.MixtureDensity(weights, means[:, None], deviations**2)


def marron_wand():
    """The 15 mixtures of Marron and Wand (1992), Exact Mean Integrated Squared Error."""
    pair = (-1, 2 / 3), (1, 2 / 3)
    return [
        _line((1, 0, 1)),
        _line((0.2, 0, 1), (0.2, 0.5, 2 / 3), (0.6, 13 / 12, 5 / 9)),
        _line(*((1 / 8, 3 * ((2 / 3) ** k - 1), (2 / 3) ** k) for k in range(8))),
        _line((2 / 3, 0, 1), (1 / 3, 0, 0.1)),
        _line((0.1, 0, 1), (0.9, 0, 0.1)),
        _line(*((0.5, *each) for each in pair)),
        _line((0.5, -1.5, 0.5), (0.5, 1.5, 0.5)),
        _line((0.75, 0, 1), (0.25, 1.5, 1 / 3)),
        _line((0.45, -1.2, 0.6), (0.45, 1.2, 0.6), (0.1, 0, 0.25)),
        _line((0.5, 0, 1), *((0.1, k / 2 - 1, 0.1) for k in range(5))),
        _line(*((0.49, *each) for each in pair), *((1 / 350, (k - 3) / 2, 0.01) for k in range(7))),
        _line((0.5, 0, 1), *((2.0 ** (1 - k) / 31, k + 0.5, 2.0**-k / 10) for k in range(-2, 3))),
        _line(
            *((0.46, *each) for each in pair),
            *((1 / 300, -k / 2, 0.01) for k in (1, 2, 3)),
            *((7 / 300, k / 2, 0.07) for k in (1, 2, 3)),
        ),
        _line(*((2 ** (5 - k) / 63, (65 - 96 / 2**k) / 21, 32 / 63 / 2**k) for k in range(6))),
        _line(
            *((2 / 7, (12 * k - 15) / 7, 2 / 7) for k in range(3)),
            *((1 / 21, 2 * k / 7, 1 / 21) for k in (8, 9, 10)),
        ),
    ]


def unequal_widths(d, rng):
    """Four turned and stretched components, whose widths run from 0.25 to 1."""
    turns = np.linalg.qr(rng.normal(size=(4, d, d)))[0]
    widths = np.geomspace(0.25, 1, 4)[:, None] * rng.uniform(0.7, 1.4, (4, d))
    covariances = np.einsum("kij,kj,klj->kil", turns, widths**2, turns)
    return fastms.MixtureDensity(rng.dirichlet([8] * 4), rng.uniform(-3, 3, (4, d)), covariances)


def draw(mixture, n, rng):
    k, d = mixture.means.shape
    covariances = np.asarray(mixture.covariances)
    if covariances.ndim < 3:
        covariances = covariances.reshape(k, -1, 1) * np.eye(d)
    which = rng.choice(k, n, p=mixture.weights)
    offsets = np.einsum(
        "nij,nj->ni", np.linalg.cholesky(covariances)[which], rng.normal(size=(n, d))
    )
    return mixture.means[which] + offsets


def squared_error(mixture, axes, values):
    """∫ (estimate − truth)², from the estimate's values on a regular grid."""
    nodes = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))
    cell = np.prod([axis[1] - axis[0] for axis in axes])
    return cell * np.square(values.ravel() - mixture.density(nodes)).sum()
