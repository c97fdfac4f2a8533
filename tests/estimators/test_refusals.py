"""Input that has no one meaning as numbers is refused alike wherever it is passed."""

import datetime

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from sklearn.mixture import GaussianMixture

import fastms
from tests.estimators.every import every_estimator
from tests.samples import mixture

X = mixture(40, 2)
X.flags.writeable = False
COUNT = np.arange(len(X))
DATES = COUNT.astype("datetime64[s]")
COLUMNS = {
    "dates": (DATES, "dates"),
    "missing dates": (np.where(COUNT == 3, np.datetime64("NaT", "s"), DATES), "dates"),
    "zoned dates": (pd.Series(DATES).dt.tz_localize("UTC"), "dates"),
    "periods": (pd.period_range("2020", periods=len(X), freq="D"), "dates"),
    "date objects": ([datetime.date(2020, 1, 1)] * len(X), "dates"),
    "durations": (DATES - DATES[0], "durations"),
    "text": (["north"] * len(X), "text"),
    "digits as text": (COUNT.astype(str), "text"),
    "one word": ([*X[1:, 0], "n/a"], "text"),
    "categories": (pd.Categorical(["a"] * len(X)), "text"),
    "bins": (pd.cut(COUNT, 3), "lists or intervals"),
    "vectors": (list(X), "lists or intervals"),
}
KDE = fastms.KernelDensity(1.0).fit(X)
MIXTURE = fastms.MixtureDensity([1], [[0, 0]], [1])
TAKE_POINTS = {
    "fit": fastms.ModalClustering().fit,
    "predict": fastms.MeanShift(bandwidth=2).fit(X).predict,
    "seeds": lambda points: fastms.MeanShift(bandwidth=2, seeds=points).fit(X),
    "score_samples": KDE.score_samples,
    "mixture": MIXTURE.density,
    "means": lambda points: fastms.MixtureDensity(np.ones(len(X)), points, np.ones(len(X))),
    "cluster_tree": lambda points: fastms.cluster_tree(KDE, points),
    "gradient_lines": lambda points: fastms.gradient_lines(KDE, points),
    "estimate_bandwidth": fastms.estimate_bandwidth,
    "get_bin_seeds": lambda points: fastms.get_bin_seeds(points, 1),
    "select_bandwidth": fastms.select_bandwidth,
}
every_call = pytest.mark.parametrize("call", TAKE_POINTS.values(), ids=TAKE_POINTS)


@every_call
@pytest.mark.parametrize(("column", "cause"), COLUMNS.values(), ids=COLUMNS)
def test_column_of_a_frame_is_named_with_its_cause(call, column, cause):
    with pytest.raises(ValueError, match=f"Column 'when' of \\w+ holds {cause}"):
        call(pd.DataFrame({"x": X[:, 0], "when": column}))


@every_call
@pytest.mark.parametrize(
    ("points", "message"),
    [
        (np.c_[DATES, DATES], r"Column 0 .* dates.*np.timedelta64\(1, 's'\)"),
        (np.c_[DATES, DATES] - DATES[0], "Column 0 .* durations"),
        (list(zip(X[:, 0], DATES, strict=True)), "Column 1 .* dates"),
        ([[x, "1"] for x in X[:, 0]], "Column 1 .* text"),
        (np.ma.masked_equal(X, X[3, 1]), "Column 1 .* masked"),
        (list(np.ma.masked_equal(X, X[3, 1])), "Column 1 .* masked"),
        (pl.DataFrame({"x": X[:, 0], "t": DATES.astype("M8[ms]")}), "Column 't' .* dates"),
        (pl.DataFrame({"x": X[:, 0], "t": ["1"] * len(X)}), "Column 't' .* text"),
    ],
    ids=["dates", "durations", "pairs", "list", "masked", "masked rows", "Polars", "Polars text"],
)
def test_other_containers_get_the_same_refusal(call, points, message):
    with pytest.raises(ValueError, match=message):
        call(points)


@every_estimator
@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        (np.ma.masked_equal(COUNT + 1, 3), "masked"),
        (DATES, "dates"),
        (pd.Series(DATES - DATES[0]), "durations"),
        (np.timedelta64(1, "ns"), "durations"),
        (["1"] * len(X), "text"),
    ],
)
def test_weights_get_the_same_refusal(estimator, weights, cause):
    for data in [X] if estimator is fastms.BlurringMeanShift else [X, da.from_array(X)]:
        with pytest.raises(ValueError, match=f"sample_weight holds {cause}"):
            estimator(bandwidth=1).fit(data, sample_weight=weights)


@every_call
def test_a_lazy_frame_is_told_to_collect(call):
    with pytest.raises(TypeError, match=r"lazy frame.*\.collect\(\)"):
        call(pl.DataFrame(X).lazy())


def test_lazy_arrays_get_the_same_refusal():
    with pytest.raises(ValueError, match="holds dates"):
        KDE.score_samples(da.from_array(np.c_[DATES, DATES]))
    weights = da.ma.masked_equal(da.from_array(COUNT + 1), 3)
    with pytest.raises(ValueError, match="sample_weight holds masked"):
        fastms.KernelDensity(1).fit(da.from_array(X), sample_weight=weights)


@every_estimator
def test_duration_is_no_bandwidth(estimator):
    with pytest.raises(ValueError, match="bandwidth"):
        estimator(bandwidth=np.timedelta64(5, "ns")).fit(X)


@every_call
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_bad_values_are_refused_even_if_scikit_learn_assumes_none(call, value, dtype):
    points = np.where(X[3, 1] == X, value, X).astype(dtype)
    with sklearn.config_context(assume_finite=True), pytest.raises(ValueError, match=r"NaN|finit"):
        call(points)


def test_lazy_rows_and_weights_are_checked_even_if_scikit_learn_assumes_them_finite():
    bad = np.where(COUNT == 3, np.nan, 1)
    with sklearn.config_context(assume_finite=True):
        for data, weights in (da.from_array(X * bad[:, None]), None), (X, bad):
            with pytest.raises(ValueError, match="NaN"):
                fastms.KernelDensity(1).fit(data, sample_weight=weights)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [np.finfo(float).min, 1e160])
@pytest.mark.parametrize(("n", "d"), [(600, 1), (600, 6), (60_000, 2)])
def test_row_that_marks_missing_data_with_a_huge_value_is_refused(value, n, d):
    data = mixture(n, d)
    data[7] = value
    with pytest.raises(ValueError, match="more than 1e150"):
        fastms.ModalClustering().fit(data)


@pytest.mark.parametrize("rule", ["normal", "rate"])
@pytest.mark.parametrize("units", [[1e-200, 1e-200], [1e-160, 1]])
def test_rule_refuses_a_variance_that_underflows(rule, units):
    with pytest.raises(ValueError, match="variance of feature 0 of X underflows"):
        fastms.select_bandwidth(X * units, rule)


def test_mixture_keeps_the_column_names_of_its_source():
    frame = pd.DataFrame(X, columns=["a", "b"])
    gmm = GaussianMixture(2, random_state=0).fit(frame)
    density = fastms.MixtureDensity.from_sklearn(gmm)
    np.testing.assert_allclose(density.score_samples(frame), gmm.score_samples(frame))
    for call in density.score_samples, lambda points: fastms.cluster_tree(density, points):
        with pytest.raises(ValueError, match="same order"):
            call(frame[["b", "a"]])


def test_weights_may_have_any_index():
    counts = pd.Series(COUNT + 1, index=["schema", "columns", *map(str, COUNT[2:])])
    kde = fastms.KernelDensity(1.0)
    expected = kde.fit(X, sample_weight=COUNT + 1).density(X)
    assert (kde.fit(X, sample_weight=counts).density(X) == expected).all()
