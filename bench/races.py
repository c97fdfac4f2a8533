"""A whole fit beside its peers, for the named workloads and for a user's own array."""

from functools import partial

import sklearn.cluster
from sklearn.metrics import pairwise_distances_argmin

import fastms
from bench import peers
from bench.agreement import exact_ends, matched_share, rows_to_check, same_fit, shuffled
from bench.row import Row

# Above this, nearly every point has a bin of its own and mlpack takes minutes.
MLPACK_MAX_FEATURES = 8


def beside_mlpack(row: Row, X, radius, exact_labels=None, target=None) -> None:
    if X.shape[1] <= MLPACK_MAX_FEATURES:
        score = None if exact_labels is None else partial(matched_share, exact=exact_labels)
        call = partial(peers.mlpack_labels, X, radius)
        row.peer("mlpack", call, needs="mlpack", target=target, agreement=score)


def race_flat(row: Row, title, X, radius, *, sklearn_target=None, mlpack_target=None) -> None:
    """`MeanShift` from every point, checked against scikit-learn on the seeds that it finishes."""
    model = row.time(title, lambda: fastms.MeanShift(bandwidth=radius).fit(X))
    order = shuffled(len(X))

    def fit_theirs(count, n_jobs):
        seeds = None if count == len(X) else X[order[:count]]
        return sklearn.cluster.MeanShift(bandwidth=radius, seeds=seeds, n_jobs=n_jobs).fit(X)

    variants = [partial(fit_theirs, n_jobs=n_jobs) for n_jobs in (1, -1)]
    if theirs := row.slow_peer("scikit-learn", variants, len(X), target=sklearn_target):
        whole = theirs.seeds is None
        ours = model if whole else fastms.MeanShift(bandwidth=radius, seeds=theirs.seeds).fit(X)
        row.agrees(same_fit(ours, theirs))
    beside_mlpack(row, X, radius, model.labels_, mlpack_target)


def time_basins(row: Row, title, X, bandwidth, kernel="gaussian", exact=False):
    """Time `ModalClustering` and check it; return a function that scores a peer's labels."""
    estimator = partial(fastms.ModalClustering, bandwidth=bandwidth, kernel=kernel, exact=exact)
    model = row.time(title, lambda: estimator().fit(X))
    checked = rows_to_check(len(X))
    basins = pairwise_distances_argmin(exact_ends(X, X[checked], bandwidth, kernel), model.modes_)
    row.agrees((model.basins_[checked] == basins).mean())
    row.note(f"{len(model.modes_):,} modes; {len(checked):,} points checked")
    return lambda labels: matched_share(labels[checked], basins)


def beside_numpy(row: Row, X, sigma, target=None) -> None:
    order = shuffled(len(X))

    def climb(count):
        return peers.numpy_ends(X, sigma, X[order[:count]])

    if len(X) < 200_000:
        row.slow_peer("NumPy", [climb], len(X), least=768, target=target)
    else:  # even the least part that keeps BLAS busy takes many seconds
        row.peer("NumPy", partial(climb, 768), scale=len(X) / 768, target=target)
