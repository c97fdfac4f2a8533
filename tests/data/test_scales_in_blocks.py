"""`sample_scale` for memory maps and Dask arrays."""

import pickle

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastms import KernelDensity, ModalClustering
from fastms.core import tuning
from fastms.data.dask_source import DaskSource
from fastms.data.dataset import Dataset
from fastms.data.source import ArraySource, HeldSource
from fastms.densities.estimate import KernelEstimate
from fastms.densities.stored import restored_estimate
from fastms.engines.kernels import GAUSSIAN
from tests import reference
from tests.samples import with_scales


@pytest.fixture(params=["map", "dask"])
def lazy(request, mapped, monkeypatch):
    monkeypatch.setattr(tuning, "BLOCK_VALUES", 4000)
    if request.param == "map":
        return mapped
    return lambda array: da.from_array(array, chunks=2500 if array.ndim == 2 else 1700)


@pytest.mark.parametrize(
    ("kind", "d", "kernel", "h"),
    [
        ("tenfold", 2, "gaussian", 0.4),
        ("far apart", 1, "gaussian", 0.5),
        ("two", 5, "gaussian", 1.3),
        ("two", 2, "epanechnikov", 2.5),
    ],
)
def test_a_fit_is_that_of_the_arrays(lazy, kind, d, kernel, h):
    X, scales = with_scales(kind, 6000, d)
    order, weights = np.argsort(scales), np.arange(6000.0) % 3  # so that blocks lack some scales
    X, scales = X[order], scales[order]
    expected = ModalClustering(h, kernel, n_clusters=3).fit(X, None, weights, scales)
    model = ModalClustering(h, kernel, n_clusters=3).fit(lazy(X), None, weights, lazy(scales))
    assert np.mean(np.asarray(model.labels_) == expected.labels_) >= 0.999
    assert_allclose(model.tree_.significances[:3], expected.tree_.significances[:3], rtol=1e-2)
    Q = np.vstack([X[::200], 3 * X[::200]])
    wanted = reference.values(X, Q, h, kernel, weights, scales).log_density
    for kde in model.density_, pickle.loads(pickle.dumps(model)).density_:
        assert_allclose(kde.score_samples(Q), wanted, rtol=0, atol=1e-4)


def test_a_bad_scale_in_a_late_block_is_refused(lazy):
    X, scales = with_scales("tenfold", 6000, 2)
    scales[-1] = 0
    with pytest.raises(ValueError, match="sample_scale must be positive"):
        KernelDensity(1.0).fit(lazy(X), sample_scale=lazy(scales))


def test_a_changed_file_of_scales_is_refused(mapped):
    X, scales = with_scales("tenfold", 6000, 2)
    kde = KernelDensity(1.0).fit(mapped(X), sample_scale=(file := mapped(scales, "r+")))
    file[7] *= 2
    with pytest.raises(ValueError, match="behind sample_scale has changed"):
        kde.score_samples([[1e3, 1e3]])


def by_first_feature(block):
    return block.with_scales(1 + np.abs(block.points[:, 0]))


@pytest.mark.parametrize("source", [HeldSource, ArraySource, DaskSource])
def test_a_transform_can_add_scales(source, monkeypatch):
    monkeypatch.setattr(tuning, "MOST_STORED_BYTES", 0)  # so that a pickle refers to a Dask array
    X, _ = with_scales("two", 6000, 2)
    rows = source(da.from_array(X, (2500, 2)) if source is DaskSource else X)
    estimate = KernelEstimate.fit(Dataset(rows.transformed(by_first_feature)), 0.3, GAUSSIAN, False)
    loaded = restored_estimate(pickle.loads(pickle.dumps(estimate.exported())))
    expected = reference.values(X, X[:30], 0.3, scales=1 + np.abs(X[:, 0])).log_density
    for each in estimate, loaded:
        found = each.frame.evaluate(each.evaluate, X[:30], 0).log_density
        assert_allclose(found, expected, rtol=0, atol=1e-4)
    assert_array_equal(loaded.frame.scale, estimate.frame.scale)
