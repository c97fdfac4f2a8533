"""Seeded samples that have one cluster, on which the default's test of chance is calibrated."""

import numpy as np

FEW_FEATURES = [
    *[("normal", d) for d in (1, 2, 3)],
    *[("uniform", d) for d in (1, 2, 3)],
    ("pareto", 1),
    *[(law, 2) for law in ("lognormal", "cauchy", "ellipse", "strip", "road")],
    *[(shape, 2) for shape in ("ring", "thin ring", "arc", "spiral")],
]
MANY_FEATURES = [
    *[("normal", d) for d in (5, 12, 50, 500)],
    *[("uniform", d) for d in (4, 8, 30)],
    *[(law, d) for law in ("lognormal", "ellipsoid", "helix") for d in (6, 60)],
    *[("banana", d) for d in (4, 20)],
]
TURN = np.array([[0.8, 0.6], [-0.6, 0.8]])


def draw(kind: tuple[str, int], n: int, seed: int) -> np.ndarray:
    name, d = kind
    random = np.random.default_rng([seed, n, d, *name.encode()])
    along, noise = random.random(n), random.normal(size=(n, d))
    match name:
        case "normal":
            return noise
        case "uniform":
            return random.random((n, d))
        case "pareto":
            return random.pareto(1.5, (n, d))
        case "lognormal":
            return np.exp(noise)
        case "cauchy":
            return noise / np.abs(random.normal(size=(n, 1)))
        case "ellipse":
            return noise * [1, 0.03] @ TURN
        case "strip":
            return random.random((n, 2)) * [10, 1] @ TURN
        case "road":
            return np.column_stack([100 * along, noise[:, 0]])
        case "ring" | "thin ring":
            return _circle(2 * np.pi * along) + (0.05 if name == "ring" else 0.003) * noise
        case "arc":
            return _circle(np.pi * along) + 0.05 * noise
        case "spiral":
            angles = 4 * np.pi * np.sqrt(0.1 + 0.9 * along)
            return angles[:, None] * _circle(angles) + 0.3 * noise
        case "ellipsoid":
            return noise / np.arange(1, d + 1) ** 0.7 @ _axes(random, d, d)
        case "helix":
            curve = np.column_stack([3 * _circle(4 * along), 4 * along])
            return curve @ _axes(random, 3, d) + 0.2 * noise
        case "banana":
            noise[:, 0] *= 3
            noise[:, 1] += noise[:, 0] ** 2 / 3
            return noise
    raise ValueError(f"Unknown kind of sample: {name}.")


def _circle(angles: np.ndarray) -> np.ndarray:
    return np.column_stack([np.cos(angles), np.sin(angles)])


def _axes(random: np.random.Generator, k: int, d: int) -> np.ndarray:
    return np.linalg.qr(random.normal(size=(d, k)))[0].T
