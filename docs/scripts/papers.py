"""Draw the figures of docs/papers.md and print its numbers: python docs/scripts/papers.py"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy.integrate import solve_ivp

import fastms

FIGURES = Path(__file__).parents[1] / "figures"
LINE = fastms.MixtureDensity([0.7, 0.3], [[0], [3]], [1, 0.3**2])
PLANE = fastms.MixtureDensity([0.7, 0.3], [[0, 0], [3, 0]], [[1, 1], [1.5**2, 0.5**2]])
START = np.array([[1.8, -1.0]])
VIEW = {"xlim": (-2.8, 6), "ylim": (-2.5, 2.5), "aspect": "equal"}


def panels(count, height=2.9):
    return plt.subplots(1, count, figsize=(10, height), layout="constrained")


def save(figure, name):
    figure.savefig(FIGURES / f"papers_{name}.png", dpi=90)


def sample(n, seed):
    rng = np.random.default_rng(seed)
    parts = (rng.random(n) < PLANE.weights[1]).astype(np.int8)
    return PLANE.means[parts] + np.sqrt(PLANE.covariances)[parts] * rng.standard_normal((n, 2))


def farther_mode():
    figure, (left, right) = panels(2)
    left.set(xlim=(-3, 4.5), title="Figure 1: from 1.8, a = 0.1")
    lines = fastms.gradient_lines(LINE, [[1.8]], "log_gradient", 0.1)
    fastms.plot.lines(lines, left, density=LINE)
    right.set(**VIEW, title="Figure 2: from (1.8, −1), a = 0.1")
    lines = fastms.gradient_lines(PLANE, START, "log_gradient", 0.1)
    fastms.plot.lines(lines, right, density=PLANE)
    save(figure, "farther_mode")


def level_sets():
    figure, (left, middle, right) = panels(3, 2.5)
    xs = np.linspace(-3, 4.5, 600)[:, None]
    tree = fastms.cluster_tree(LINE, xs)
    left.plot(xs, LINE.density(xs), color="0.6", linewidth=1)
    for level in (0.02, 0.06, 0.13, 0.2, 0.26, 0.33):
        labels = tree.level_set(level)
        inside = labels >= 0
        colours = [f"C{label}" for label in labels[inside]]
        left.scatter(xs[inside], np.full(inside.sum(), level), s=3, c=colours, marker="s")
    left.set(title="Figure 1: clusters by level", xlabel="feature 0", ylabel="density")

    tree = fastms.cluster_tree(PLANE, PLANE.means)
    levels = [0.005, 0.015, 0.03, 0.045, 0.06, tree.saddle_heights[1], 0.085, 0.11]
    angles = np.linspace(0, 2 * np.pi, 18, endpoint=False) + 0.1
    ring = np.column_stack([1.5 + 4 * np.cos(angles), 2.2 * np.sin(angles)])
    middle.set(**VIEW, title="Figures 2 and 3: levels and lines")
    lines = fastms.gradient_lines(PLANE, ring, "gradient")
    fastms.plot.lines(lines, middle, density=PLANE, levels=levels)

    right.set(**VIEW, title="Repeated projection, η = 0.015")
    starts = fastms.project_to_level(PLANE, ring, 0.005)
    lines = fastms.gradient_lines(PLANE, starts, "projection", 0.015)
    fastms.plot.lines(lines, right, density=PLANE, levels=0.005 + 0.015 * np.arange(8))
    save(figure, "level_sets")


def distance_from(flow, duration):
    """The greatest distance of a line from the true flow from START, as a function."""

    def field(_, x):
        gradient = PLANE.gradient([x])[0]
        return gradient if flow == "gradient" else gradient / PLANE.density([x])

    times = np.linspace(0, duration, 300)
    exact = solve_ivp(field, (0, duration), START[0], "DOP853", times, rtol=1e-10, atol=1e-12).y.T
    return lambda lines: np.linalg.norm([lines.at(t)[0] for t in times] - exact, axis=1).max()


def draw_rate(ax, title, label, sizes, errors, bound):
    slope = np.polyfit(np.log(sizes), np.log(errors), 1)[0]
    ax.loglog(sizes, errors, "o-", label=f"measured: slope {slope:.2f}")
    ax.loglog(
        sizes, errors[0] * (sizes / sizes[0]) ** bound, "--", label=f"bound: slope {bound:.2f}"
    )
    ax.set(title=title, xlabel=label)
    ax.legend(loc="lower right")
    print(f"{title}: slope {slope:.2f}, bound {bound:.2f}")


def rates():
    figure, (left, middle, right) = panels(3)
    mode = fastms.gradient_lines(PLANE, START).ends
    curvatures = -np.linalg.eigvalsh(PLANE.hessian(mode)[0])
    delta = curvatures.min() / curvatures.sum()
    left.set_ylabel("greatest distance from the flow")

    distance, steps = distance_from("gradient", 150), 2.0 ** np.arange(1, -6, -1)
    errors = [distance(fastms.gradient_lines(PLANE, START, "gradient", a)) for a in steps]
    draw_rate(left, "Theorem 1", "step a", steps, errors, delta)

    shares, errors = 10.0 ** np.arange(-1, -6, -1), []
    for share in shares:
        weights = [*(1 - share) * PLANE.weights, share]
        near = fastms.MixtureDensity(
            weights, [*PLANE.means, [1, 0.5]], [*PLANE.covariances, [1, 1]]
        )
        errors.append(distance(fastms.gradient_lines(near, START, "gradient")))
    draw_rate(middle, "Theorem 2", "weight of a third component", shares, errors, delta)

    distance, sizes, errors = distance_from("log_gradient", 15), 10 ** np.arange(3, 8), []
    for n in sizes:
        estimates = (fastms.KernelDensity("rate").fit(sample(n, seed)) for seed in range(5))
        lines = [fastms.gradient_lines(kde, START, "log_gradient", 0.01) for kde in estimates]
        errors.append(np.mean([distance(line) for line in lines]))
    label = "log n / n, for n from 10⁷ to 10³"
    draw_rate(right, "Theorem 3", label, np.log(sizes) / sizes, errors, 2 * delta / (2 + 6))
    save(figure, "rates")


def partitions():
    """How many of 2,000 sample points each scheme sends to another mode than the flow does."""
    starts = sample(2000, 0)
    estimate = fastms.KernelDensity(0.3).fit(sample(5000, 1))
    schemes = [("gradient", 0.5), ("log_gradient", 0.01), ("level", 2e-5), ("projection", 2e-4)]
    for name, density in ("mixture", PLANE), ("estimate", estimate):
        modes = fastms.gradient_lines(density, starts, "log_gradient").ends
        for flow, step in [*schemes, ("mean_shift", None)]:
            lines = fastms.gradient_lines(density, starts, flow, step)
            elsewhere = np.linalg.norm(lines.ends - modes, axis=1) > 0.01
            print(
                f"{name}, {flow}, step {step}: {np.mean(elsewhere & lines.converged):.2%} differ, "
                f"{np.mean(~lines.converged):.2%} not converged"
            )


if __name__ == "__main__":
    plt.rcParams.update({"font.size": 9, "axes.titlesize": 10})
    farther_mode()
    level_sets()
    rates()
    partitions()
