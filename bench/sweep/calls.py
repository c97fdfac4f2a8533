"""Every public call, as something to prepare and something to time."""

import pickle
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from scipy.spatial.distance import cdist

import fastms
from bench.workloads import Workload

FEW = 100  # starts of the calls that follow lines
COMPONENTS = 6
ANY, LOW = range(1, 10**6), range(1, 4)


class Case:
    """Some rows, a kernel, and a multiple of the sensible bandwidth."""

    def __init__(self, workload: Workload, kernel: str, factor: float) -> None:
        self.X, self.kernel = workload.X, kernel
        self.radius, self.sigma = factor * workload.radius, factor * workload.sigma
        self.bandwidth = self.sigma if kernel == "gaussian" else 1.2 * self.radius
        self.few = self.X[:: max(len(self.X) // FEW, 1)][:FEW]

    @cached_property
    def density(self) -> fastms.KernelDensity:
        return fastms.KernelDensity(self.bandwidth, self.kernel).fit(self.X)

    @cached_property
    def mixture(self) -> fastms.MixtureDensity:
        spread = np.tile(np.eye(self.X.shape[1]) * (2 * self.sigma) ** 2, (COMPONENTS, 1, 1))
        weights = np.full(COMPONENTS, 1 / COMPONENTS)
        return fastms.MixtureDensity(weights, self.few[:COMPONENTS], spread)

    @cached_property
    def model(self) -> fastms.ModalClustering:
        return fastms.ModalClustering(self.bandwidth, self.kernel).fit(self.X)

    @cached_property
    def default(self) -> fastms.ModalClustering:
        return fastms.ModalClustering(kernel=self.kernel).fit(self.X)

    @cached_property
    def photograph(self) -> np.ndarray:
        """The rows as pixels, in an order that puts like ones side by side."""
        side = int(len(self.X) ** 0.5)
        return self.X[np.argsort(self.X[: side**2, 0] // 8, kind="stable")].reshape(side, side, -1)

    @cached_property
    def lines(self) -> fastms.GradientLines:
        return fastms.gradient_lines(self.density, self.few)

    @cached_property
    def level(self) -> float:
        return float(np.median(self.density.score_samples(self.few)))

    def bound(self, flops: float) -> float:
        n, d = self.X.shape
        others = self.X[-1 :: -max(n // 2000, 1)]
        share = np.mean(cdist(self.few, others) < 4 * self.sigma) if d > 3 else 0
        return 3e-4 + 1e-8 * n * d + float(share) * n * n * (4 * d + 24) / flops


class Call(NamedTuple):
    run: Callable[[Case, Any], object]
    prepare: Callable[[Case], Any] = lambda case: None  # not timed
    varies: tuple[str, ...] = ("form", "bandwidth", "kernel")
    features: range = ANY  # the numbers of them that it takes


def _density(method: str) -> Call:
    return Call(lambda c, kde: getattr(kde, method)(c.X), lambda c: c.density)


def _mixture(run: Callable[[Case, Any], object]) -> Call:
    return Call(run, lambda c: c.mixture, ())


def _flat(**options: Any) -> Callable[[Case], fastms.MeanShift]:
    return lambda c: fastms.MeanShift(bandwidth=c.radius, **options).fit(c.X)


def _level(function: Callable[..., object]) -> Call:
    return Call(lambda c, level: function(c.density, c.few, log_level=level), lambda c: c.level)


def _lines(flow: str) -> Call:
    return Call(lambda c, kde: fastms.gradient_lines(kde, c.few, flow), lambda c: c.density)


def _tree(run: Callable[[Case, Any], object]) -> Call:
    return Call(run, lambda c: (c.level, c.model.tree_)[1], ("bandwidth",))


def _plot(function: Callable[..., object], subject: Callable[[Case], Any], d: range) -> Call:
    def prepare(case: Case) -> tuple[Any, Any]:
        return subject(case), Figure().add_subplot()

    return Call(lambda c, prepared: function(*prepared), prepare, (), d)


def _rule(name: str) -> Call:
    return Call(lambda c, _: fastms.KernelDensity(name).fit(c.X), varies=("form",))


def _in_space(
    space: str, run: Callable[[Any, np.ndarray], object], estimator: Any = fastms.ModalClustering
) -> Call:
    """A period or bounds that just hold the first feature, or directions from outside the rows."""

    def prepare(case: Case) -> tuple[Any, np.ndarray]:
        X, others = case.X - case.X.min(axis=0), [None] * (case.X.shape[1] - 1)
        if space == "cosine":
            X += 3 * X.std(axis=0) + case.sigma
            return estimator(case.sigma / np.linalg.norm(X.mean(axis=0)), metric=space), X
        end = X[:, 0].max() + case.sigma
        first = end if space == "period" else (0, end)
        return estimator(case.sigma, **{space: [first, *others]}), X

    return Call(lambda c, prepared: run(*prepared), prepare, (), ANY[space == "cosine" :])


def _scores(kde: fastms.KernelDensity, X: np.ndarray) -> np.ndarray:
    return kde.fit(X).score_samples(X)


def _image(function: Callable[..., object]) -> Call:
    return Call(lambda c, pixels: function(pixels, 5, c.radius), lambda c: c.photograph, FLAT)


FLAT, RULE = ("form", "bandwidth"), ("form",)
CALLS = {
    "MeanShift.fit": Call(lambda c, _: _flat()(c), varies=FLAT),
    "MeanShift.fit bins": Call(lambda c, _: _flat(bin_seeding=True)(c), varies=FLAT),
    "MeanShift.predict": Call(lambda c, model: model.predict(c.X), _flat(), ("bandwidth",)),
    "mean_shift": Call(lambda c, _: fastms.mean_shift(c.X), varies=()),
    "get_bin_seeds": Call(lambda c, _: fastms.get_bin_seeds(c.X, c.radius), varies=FLAT),
    "estimate_bandwidth": Call(lambda c, _: fastms.estimate_bandwidth(c.X), varies=RULE),
    "select_bandwidth normal": Call(lambda c, _: fastms.select_bandwidth(c.X, "normal"), varies=()),
    "select_bandwidth auto": Call(lambda c, _: fastms.select_bandwidth(c.X), varies=()),
    "ModalClustering()": Call(lambda c, _: c.default, varies=("form", "kernel")),
    "ModalClustering(n_clusters)": Call(
        lambda c, _: fastms.ModalClustering(n_clusters=8).fit(c.X), varies=()
    ),
    "default predict": Call(lambda c, model: model.predict(c.X + 1e-9), lambda c: c.default, ()),
    "default membership": Call(lambda c, model: model.membership(c.X), lambda c: c.default, ()),
    "default tree_": Call(lambda c, model: model.tree_, lambda c: c.default, ()),
    "ModalClustering.fit sample_scale": Call(
        lambda c, scales: fastms.ModalClustering(c.sigma).fit(c.X, sample_scale=scales),
        lambda c: np.random.default_rng(0).uniform(0.7, 2, len(c.X)),
        (),
    ),
    **{
        f"ModalClustering.fit {space}": _in_space(space, lambda model, X: model.fit(X))
        for space in ("period", "cosine")
    },
    **{
        f"score_samples {space}": _in_space(space, _scores, fastms.KernelDensity)
        for space in ("period", "cosine", "bounds")
    },
    **{
        f"KernelDensity.fit {rule}": _rule(rule)
        for rule in ("plugin", "plugin_gradient", "adaptive")
    },
    "sample": Call(lambda c, kde: kde.sample(len(c.X), 0), lambda c: c.density, ("kernel",)),
    "leave_one_out": Call(lambda c, kde: kde.leave_one_out(), lambda c: c.density),
    "grid": Call(lambda c, kde: kde.grid(64), lambda c: c.density, ("bandwidth", "kernel"), LOW),
    "KernelDensity.fit": Call(lambda c, _: c.density, varies=RULE),
    "score_samples": _density("score_samples"),
    "density": _density("density")._replace(varies=()),
    "gradient": _density("gradient")._replace(varies=("kernel",)),
    "shift": _density("shift")._replace(varies=()),
    "hessian": Call(lambda c, kde: kde.hessian(c.few), lambda c: c.density),
    "MixtureDensity.score_samples": _mixture(lambda c, mixture: mixture.score_samples(c.X)),
    "MixtureDensity.gradient": _mixture(lambda c, mixture: mixture.gradient(c.X)),
    "MixtureDensity.shift": _mixture(lambda c, mixture: mixture.shift(c.X)),
    "MixtureDensity.hessian": _mixture(lambda c, mixture: mixture.hessian(c.few)),
    "cluster_tree mixture": _mixture(lambda c, mixture: fastms.cluster_tree(mixture, c.X)),
    "ModalClustering.fit": Call(lambda c, _: c.model),
    "ModalClustering.fit exact": Call(
        lambda c, _: fastms.ModalClustering(c.bandwidth, exact=True).fit(c.X), varies=()
    ),
    "ModalClustering.predict": Call(
        lambda c, model: model.predict(c.X), lambda c: c.model, ("bandwidth", "kernel")
    ),
    "ModalClustering.predict one": Call(
        lambda c, model: model.predict(c.X[:1]), lambda c: c.model, ("kernel",)
    ),
    "pickle": Call(lambda c, model: pickle.loads(pickle.dumps(model)), lambda c: c.model, ()),
    "tree_": Call(lambda c, model: model.tree_, lambda c: c.model),
    "cluster_tree": Call(lambda c, kde: fastms.cluster_tree(kde, c.X), lambda c: c.density, ()),
    "tree_.cut": _tree(lambda c, tree: tree.cut(prominence=0.1)),
    "tree_.level_set": _tree(lambda c, tree: tree.level_set(log_level=c.level)),
    "tree_.polygons": _tree(lambda c, tree: tree.polygons(log_level=c.level))._replace(
        features=range(2, 3)
    ),
    "tree_.to_linkage": _tree(lambda c, tree: tree.to_linkage()),
    "BlurringMeanShift.fit": Call(
        lambda c, _: fastms.BlurringMeanShift(c.bandwidth, kernel=c.kernel).fit(c.X)
    ),
    "gradient_lines mean_shift": _lines("mean_shift"),
    "gradient_lines log_gradient": _lines("log_gradient"),
    "gradient_lines gradient": _lines("gradient")._replace(varies=()),
    "gradient_lines level": _lines("level")._replace(varies=()),
    "lines.at": Call(lambda c, lines: lines.at(2), lambda c: c.lines, ()),
    "climb_to_level": _level(fastms.climb_to_level),
    "project_to_level": _level(fastms.project_to_level),
    "ridges": Call(
        lambda c, kde: fastms.ridges(kde, c.X).curves(), lambda c: c.density, (), range(2, 6)
    ),
    "mean_shift_filter": _image(fastms.image.mean_shift_filter),
    "segment": _image(fastms.image.segment),
    "plot.basins": _plot(fastms.plot.basins, lambda c: c.model, ANY),
    "plot.density": _plot(fastms.plot.density, lambda c: c.density, range(1, 3)),
    "plot.tree": _plot(fastms.plot.tree, lambda c: c.model.tree_, ANY),
    "plot.persistence": _plot(fastms.plot.persistence, lambda c: c.model.tree_, ANY),
    "plot.lines": _plot(fastms.plot.lines, lambda c: c.lines, range(1, 3)),
}
