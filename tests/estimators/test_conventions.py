"""Every estimator takes the same inputs, refuses the same, and keeps scikit-learn's conventions."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastms
from tests.estimators.every import ESTIMATORS, answers, every_estimator, fit_answers
from tests.estimators.parity import blobs

# Whole numbers, so that every type holds them exactly.
X = (10 * blobs(120, 2) + 120).round()
X.flags.writeable = False
BANDWIDTH = 13.3


def unaligned(X):
    return np.frombuffer(b"." + X.tobytes(), offset=1).reshape(X.shape)


FORMS = {
    "list": np.ndarray.tolist,
    "int64": lambda X: X.astype(np.int64),
    "uint8": lambda X: X.astype(np.uint8),
    "float16": lambda X: X.astype(np.float16),
    "float32": lambda X: X.astype(np.float32),
    "object": lambda X: X.astype(object),
    "big-endian": lambda X: X.astype(">f8"),
    "unaligned": unaligned,
    "Fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed strides": lambda X: X[::-1].copy()[::-1],
    "nothing masked": np.ma.array,
    "pandas": pd.DataFrame,
    "nullable pandas": lambda X: pd.DataFrame(X).astype({0: "Int64", 1: "Float64"}),
    "Polars": pl.DataFrame,
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks([estimator() for estimator in ESTIMATORS])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@every_estimator
@pytest.mark.parametrize("form", FORMS)
def test_any_form_of_the_data_gives_the_same_answer(estimator, form):
    found = fit_answers(estimator, FORMS[form](X), bandwidth=BANDWIDTH)
    expected = fit_answers(estimator, X, bandwidth=BANDWIDTH)
    if form == "float32":  # centres may come back in the input's type
        found, expected = found.astype(np.float32), expected.astype(np.float32)
    assert_array_equal(found, expected)


@every_estimator
@pytest.mark.parametrize("form", ["list", "uint8", "float32", "unaligned", "reversed strides"])
def test_any_form_of_the_weights_gives_the_same_answer(estimator, form):
    weights = np.arange(len(X)) % 3.0
    found, expected = (
        answers(estimator(bandwidth=BANDWIDTH).fit(X, sample_weight=given), X)
        for given in (FORMS[form](weights), weights)
    )
    assert_array_equal(found, expected)


@every_estimator
def test_input_is_not_changed(estimator):
    data, weights = X.copy(), np.arange(len(X)) % 3.0
    answers(estimator().fit(data, sample_weight=weights), data)
    assert_array_equal(data, X)
    assert_array_equal(weights, np.arange(len(X)) % 3)


@every_estimator
def test_changing_the_input_afterwards_changes_no_answer(estimator):
    data = X.copy()
    model = estimator(bandwidth=BANDWIDTH).fit(data)
    data[:] = 0
    assert_array_equal(answers(model, X), fit_answers(estimator, X, bandwidth=BANDWIDTH))


@every_estimator
def test_feature_names_are_recorded(estimator):
    model = estimator(bandwidth=BANDWIDTH).fit(pd.DataFrame(X, columns=["x", "y"]))
    assert list(model.feature_names_in_) == ["x", "y"]
    assert not hasattr(model.fit(X), "feature_names_in_")


@every_estimator
def test_works_in_a_cloned_pipeline(estimator):
    pipeline = clone(make_pipeline(StandardScaler(), estimator(bandwidth=0.5))).fit(X)
    scaled = pipeline[0].transform(X)
    assert_array_equal(answers(pipeline[-1], scaled), fit_answers(estimator, scaled, bandwidth=0.5))


@every_estimator
def test_pickle_gives_the_same_answers_and_holds_nothing_compiled(estimator):
    model = estimator(bandwidth=BANDWIDTH).fit(X)
    expected = answers(model, X + 0.3)
    stored = pickle.dumps(model)
    assert b"fastms.core" not in stored
    assert_array_equal(answers(pickle.loads(stored), X + 0.3), expected)


@every_estimator
def test_progress_is_shown_only_on_request(estimator, capsys):
    estimator(bandwidth=BANDWIDTH).fit(X)
    assert capsys.readouterr() == ("", "")
    estimator(bandwidth=BANDWIDTH, verbose=True).fit(X)
    assert estimator.__name__ in capsys.readouterr().err


BAD_DATA = {
    "NaN": np.where(X[5, 1] == X, np.nan, X),
    "infinity": np.where(X[5, 1] == X, -np.inf, X),
    "0 sample": np.empty((0, 2)),
    "0 feature": np.empty((5, 0)),
    "Sparse": sparse.csr_array(X),
    "masked": np.ma.masked_greater(X, 120),
    "Complex": X + 1j,
    r"reshape\(-1, 1\)": X[:, 0],
    r"reshape\(-1, 3\)": np.zeros((8, 8, 3)),
}


@every_estimator
@pytest.mark.parametrize("cause", BAD_DATA)
def test_bad_data_is_refused_with_its_cause(estimator, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        estimator(bandwidth=1).fit(BAD_DATA[cause])


@every_estimator
@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        ([1, -1, 1], "negative"),
        ([1, np.nan, 1], "NaN"),
        ([1, np.inf, 1], "infinity"),
        ([0, 0, 0], "non-zero"),
        ([1, 1], "shape"),
    ],
)
def test_bad_weights_are_refused_with_their_cause(estimator, weights, cause):
    with pytest.raises(ValueError, match=f"sample_weight.*{cause}"):
        estimator(bandwidth=1).fit(X[:3], sample_weight=weights)


@every_estimator
@pytest.mark.parametrize("bandwidth", [0, -1, np.nan, np.inf])
def test_bandwidth_must_be_positive_and_finite(estimator, bandwidth):
    with pytest.raises(ValueError, match="bandwidth must be a positive, finite number"):
        estimator(bandwidth=bandwidth).fit(X)


@every_estimator
@pytest.mark.parametrize("n_jobs", [0, 1.5, "all"])
def test_bad_n_jobs_is_refused(estimator, n_jobs):
    with pytest.raises(ValueError, match="n_jobs"):
        estimator(n_jobs=n_jobs).fit(X)


@every_estimator
def test_failed_fit_leaves_the_earlier_fit(estimator):
    model = estimator(bandwidth=BANDWIDTH).fit(X)
    expected = answers(model, X)
    with pytest.raises(ValueError, match="sample_weight"):
        model.fit(np.ones((4, 3)), sample_weight=[1, 1, 1, -1])
    assert model.n_features_in_ == 2
    assert_array_equal(answers(model, X), expected)


@pytest.mark.parametrize(
    "call",
    [
        fastms.cluster_tree,
        fastms.gradient_lines,
        lambda kde, frame: fastms.climb_to_level(kde, frame, 0.01),
        lambda kde, frame: fastms.project_to_level(kde, frame, 0.01),
        lambda kde, frame: fastms.MeanShift(bandwidth=1, seeds=frame).fit(frame[["a", "b"]]),
    ],
)
def test_swapped_columns_are_refused_wherever_points_meet_a_fit(call):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)), columns=["a", "b"])
    kde = fastms.KernelDensity(1.0).fit(frame)
    call(kde, frame)
    with pytest.raises(ValueError, match="same order"):
        call(kde, frame[["b", "a"]])


@pytest.mark.parametrize("row", [0, 70_000, -1])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_one_bad_value_among_many_is_refused(row, value):
    X = np.ones((100_001, 3))
    X[row, 2] = value
    with pytest.raises(ValueError, match=r"NaN|infinity"):
        fastms.KernelDensity(1.0).fit(X)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (fastms.ModalClustering(BANDWIDTH, max_iter=1), "still moving"),
        (fastms.ModalClustering(BANDWIDTH, n_clusters=99), "has only"),
        (fastms.BlurringMeanShift(BANDWIDTH, max_iter=1), "still moving"),
        (fastms.MeanShift(bandwidth=BANDWIDTH, max_iter=0), "still moving"),
        (fastms.MeanShift(bandwidth=0.1, bin_seeding=True), "Binning"),
    ],
)
@pytest.mark.parametrize("method", ["fit", "fit_predict"])
def test_warning_points_at_the_users_line(model, message, method):
    with pytest.warns(Warning, match=message) as caught:
        getattr(clone(model), method)(np.unique(X, axis=0))
    assert {warning.filename for warning in caught} == {__file__}
