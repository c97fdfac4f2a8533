import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV

from fastms import BlurringMeanShift, KernelDensity, MeanShift, ModalClustering, select_bandwidth
from fastms.selection import choice
from tests.estimators.groups import every_width, groups, with_outlier


@every_width
@pytest.mark.parametrize("n", [900, 30_000])
@pytest.mark.parametrize("cut", [{}, {"n_clusters": 5}, {"significance": 2}], ids=str)
def test_passed_back_it_gives_the_same_fit_without_a_search(d, n, cut, monkeypatch):
    model = ModalClustering(**cut).fit(X := with_outlier(d, n))
    monkeypatch.delattr(choice, "search")
    bandwidth = pickle.loads(pickle.dumps(model.bandwidth_))
    again = clone(ModalClustering(bandwidth, significance=model.significance_)).fit(X)
    assert_array_equal(again.labels_, model.labels_)
    assert_allclose(again.modes_, model.modes_, atol=1e-6)
    assert_allclose(again.probabilities_, model.probabilities_, rtol=1e-9)


@every_width
def test_it_gives_its_clusters_on_another_sample(d):
    X, truth = groups(d, 5000, seed=1)
    labels = ModalClustering(select_bandwidth(groups(d)[0])).fit_predict(X)
    assert adjusted_rand_score(truth, labels) > 0.97


@pytest.mark.parametrize("with_first", [False, True])
def test_on_other_clusters_it_is_only_a_bandwidth(with_first):
    X, truth = groups(2)
    bandwidth, other = select_bandwidth(X), X + 100
    if with_first:
        other, truth = np.vstack([X, other]), np.append(truth, truth + 3)
    labels = ModalClustering(bandwidth, significance=3).fit_predict(other)
    assert adjusted_rand_score(truth, labels) > 0.9


@every_width
def test_a_factor_gives_coarser_or_finer_clusters(d):
    bandwidth = select_bandwidth(X := groups(d)[0])
    models = [ModalClustering(bandwidth * f).fit(X) for f in (0.3, 1, 1.1, 2, 10, 1000)]
    counts = [len(model.cluster_centers_) for model in models]
    assert counts[0] > counts[1] == counts[2] == 3 >= counts[3] >= counts[4] >= counts[5] == 1
    for model in models:
        assert_array_equal(model.predict(X), model.labels_)
        assert_array_equal(ModalClustering(model.bandwidth_).fit_predict(X), model.labels_)


def test_a_grid_search_tries_its_multiples():
    X, truth = groups(2)
    grid = {"bandwidth": list(map(select_bandwidth(X).__mul__, [0.2, 1, 100]))}
    search = GridSearchCV(ModalClustering(), grid, scoring="adjusted_rand_score", cv=3).fit(
        X, truth
    )
    assert search.best_params_["bandwidth"].factor == 1
    assert "AutoBandwidth" in repr(search.best_estimator_)
    assert str(pd.DataFrame(search.cv_results_))


@pytest.mark.parametrize("units", [1, [1, 1000]])
def test_in_arithmetic_it_is_its_typical_value(units):
    bandwidth = select_bandwidth(groups(2)[0] * units)
    typical = bandwidth.typical
    assert np.ndim(typical) == np.ndim(units)
    uses = [
        *(lambda h: h + 1, lambda h: 1 - h, lambda h: h**2, lambda h: 1 / h, lambda h: -h),
        *(lambda h: h * h, lambda h: h / h, lambda h: -2 * h, lambda h: np.float64(2) * h),
        *(lambda h: h / 2, lambda h: h > 0.1, lambda h: h < 0.1, lambda h: h == typical),
        *(lambda h: np.ones((3, 2)) / h, lambda h: np.arange(1, 3) * h, lambda h: np.round(h, 2)),
        *(np.sqrt, np.mean, np.shape, np.atleast_1d, np.max),
    ]
    for use in uses:
        assert_allclose(np.asarray(use(bandwidth), float), np.asarray(use(typical), float))
    assert bandwidth.tolist() == np.asarray(typical).tolist()
    assert (np.float64(2) * bandwidth).factor == (bandwidth / 0.5).factor == 2
    assert f"{bandwidth:.3f}" == f"{round(bandwidth, 3):.3f}" == f"{float(bandwidth):.3f}"
    assert "for 3 clusters" in f"{bandwidth}"


def test_other_estimators_take_it():
    bandwidth = select_bandwidth(X := groups(2)[0])
    assert MeanShift(bandwidth=8 * bandwidth).fit(X).bandwidth_ == pytest.approx(
        8 * float(bandwidth)
    )
    assert len(BlurringMeanShift(4 * bandwidth).fit(X).cluster_centers_) == 3
    narrow, wide = (KernelDensity(bandwidth * factor).fit(X).length_scale for factor in (1, 2))
    assert wide == pytest.approx(2 * narrow)


@pytest.mark.parametrize("estimator", [ModalClustering, KernelDensity])
def test_other_features_are_refused(estimator):
    with pytest.raises(ValueError, match="chosen for 2 features, but X has 6"):
        estimator(select_bandwidth(groups(2)[0])).fit(groups(6)[0])
