"""Models stored by earlier releases still load, and name nothing that may be renamed."""

import io
import lzma
import pickle
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastms
from fastms import _stored
from fastms.core import tuning
from fastms.densities.adapter import NEEDED
from tests import reference
from tests.estimators.every import ESTIMATORS, answers, every_estimator
from tests.samples import mixture, ring
from tests.stored import examples

FOLDER = Path(__file__).with_name("stored")
PUBLIC = [*ESTIMATORS, fastms.ClusterTree, fastms.GradientLines, fastms.MixtureDensity]
PUBLIC += [fastms.AdaptiveBandwidth, fastms.AutoBandwidth, fastms.ClusterPolygon, fastms.Ridges]
PYTHONS_OWN = [getattr, object, SimpleNamespace]
pytestmark = pytest.mark.filterwarnings("error")


class PublicUnpickler(pickle.Unpickler):
    def find_class(self, module, name):
        found = super().find_class(module, name)
        assert module.partition(".")[0] == "numpy" or found in PUBLIC + PYTHONS_OWN, (module, name)
        return found


def tree_answers(tree):
    """The tree's arrays and cuts, as one vector. The last two need its density."""
    arrays = tree.modes, tree.saddles, tree.parents, tree.sizes, tree.to_linkage()
    cuts = tree.cut(n_clusters=3), tree.cut(significance=1), tree.level_set(tree.heights[0] / 2)
    return np.concatenate([np.ravel(part) for part in (*arrays, *cuts)])


def loaded(stored):
    return PublicUnpickler(io.BytesIO(stored)).load()


@pytest.mark.parametrize(
    "path", sorted(FOLDER.glob("*/*.xz")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_stored_object_gives_its_stored_answers(path):
    stored, expected = pickle.loads(lzma.decompress(path.read_bytes()))
    found = examples.answers(pickle.loads(stored))
    for name, value in expected.items():
        if value.dtype.kind == "f":
            assert_allclose(found[name], value, rtol=1e-7, atol=1e-10, err_msg=name)
        else:
            assert_array_equal(found[name], value, err_msg=name)


@every_estimator
def test_estimator_of_the_first_format_gives_its_stored_answers(estimator):
    path = FOLDER / "format1" / f"{estimator.__name__}.pickle"
    model, queries, expected = loaded(path.read_bytes())
    assert type(model) is estimator
    assert_allclose(answers(model, queries), expected, rtol=1e-10, atol=1e-14)


def test_tree_of_the_first_format_gives_its_stored_answers():
    tree, expected = loaded((FOLDER / "format1" / "ClusterTree.pickle").read_bytes())
    assert_allclose(tree_answers(tree), expected, rtol=1e-10, atol=1e-14)


def test_moment_summary_of_the_first_format_gives_the_answers_of_its_rows():
    model, queries, expected = loaded((FOLDER / "format1" / "digest.pickle").read_bytes())
    assert_allclose(model.score_samples(queries), expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize("kind", ["estimate", "mixture", "own"])
def test_tree_of_any_density_names_nothing_internal(kind):
    X = mixture(200, 2)
    density = fastms.MixtureDensity([1, 2], X[:2], [0.5, 0.3])
    if kind == "estimate":
        density = fastms.KernelDensity(0.6).fit(X)
    if kind == "own":
        density = SimpleNamespace(**{name: getattr(density, name) for name in NEEDED})
    tree = fastms.cluster_tree(density, X)
    level = tree.heights[0] / 2
    assert_array_equal(loaded(pickle.dumps(tree)).level_set(level), tree.level_set(level))


def test_tree_of_a_memory_map_is_stored_as_a_plain_tree(tmp_path, monkeypatch):
    monkeypatch.setattr(tuning, "EASILY_LOADED", 0)
    np.save(tmp_path / "X.npy", mixture(500, 2))
    tree = fastms.ModalClustering(0.6).fit(np.load(tmp_path / "X.npy", mmap_mode="r")).tree_
    copy = loaded(pickle.dumps(tree))
    assert_array_equal(copy.cut(significance=2), tree.cut(significance=2))
    with pytest.raises(ValueError, match="stored without"):
        copy.level_set(0.01)


@pytest.mark.parametrize("flow", ["gradient", "level", "mean_shift"])
def test_gradient_lines_name_nothing_internal(flow):
    lines = fastms.gradient_lines(fastms.MixtureDensity([1], [0], [1]), [[1.0], [2.0]], flow)
    assert_array_equal(loaded(pickle.dumps(lines)).at(0.05), lines.at(0.05))


@pytest.mark.parametrize("space", [{"metric": "geographic"}, {"period": [5, None]}])
def test_other_spaces_and_their_results_name_nothing_internal(space):
    X = mixture(200, 2)
    model = fastms.ModalClustering("adaptive", **space).fit(X)
    polygon = model.tree_.polygons(model.tree_.heights[0] / 2)[0]
    lines = fastms.gradient_lines(model.density_, X[:2], "log_gradient")
    copies = loaded(pickle.dumps((model, model.tree_, polygon, lines)))
    assert_array_equal(copies[0].density_.hessian(X), model.density_.hessian(X))
    assert_array_equal(copies[1].significances, model.tree_.significances)
    assert copies[2].__geo_interface__ == polygon.__geo_interface__
    assert_array_equal(copies[3].curve(0), lines.curve(0))


def test_ridges_name_nothing_internal():
    X = np.array(ring(200, 10))
    found = fastms.ridges(fastms.KernelDensity(1.0).fit(X), X)
    copy = loaded(pickle.dumps(found))
    assert_array_equal(copy.strengths, found.strengths)
    assert_array_equal(copy.curves()[0], found.curves()[0])


def test_stored_clustering_can_still_be_cut():
    model = loaded((FOLDER / "format1" / "ModalClustering.pickle").read_bytes())[0]
    assert_array_equal(model.tree_.cut(n_clusters=3), model.labels_)


@pytest.mark.parametrize("kernel", reference.POWERS)
@pytest.mark.parametrize(("n", "d"), [(5000, 2), (400, 5)])
def test_well_used_model_is_stored_as_arrays_alone(kernel, n, d):
    X = mixture(n, d)
    model = fastms.ModalClustering("normal", kernel, prominence=0.01).fit(X)
    expected = model.predict(X[:300]), model.density_.hessian(X[:300])
    copy = loaded(pickle.dumps(model))
    assert_array_equal(copy.predict(X[:300]), expected[0])
    assert_array_equal(copy.density_.hessian(X[:300]), expected[1])


def test_stored_model_remembers_its_plateaus():
    X = [*ring(200, 10), (0, 0)]
    model = fastms.ModalClustering(1.0).fit(X)
    assert_array_equal(loaded(pickle.dumps(model)).predict(X), model.labels_)


@every_estimator
def test_unfitted_estimator_keeps_its_parameters(estimator):
    assert loaded(pickle.dumps(estimator(bandwidth=2.5))).bandwidth == 2.5


@every_estimator
def test_newer_format_is_refused_clearly(estimator, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(_stored, "FORMAT", _stored.FORMAT + 1)
        stored = pickle.dumps(estimator(bandwidth=1.0).fit(mixture(20, 2)))
    with pytest.raises(ValueError, match=f"format {_stored.FORMAT + 1}.*Upgrade fastms"):
        pickle.loads(stored)


def test_attributes_that_a_user_added_are_kept():
    model = fastms.MeanShift(bandwidth=1.0).fit(mixture(20, 2))
    model.note, model._private_note = "a", "b"
    copy = loaded(pickle.dumps(model))
    assert (copy.note, copy._private_note) == ("a", "b")


def test_every_format_has_its_fixtures():
    folders = {path.parent.name for path in FOLDER.glob("*/*.xz")}
    assert folders == {f"format{number}" for number in range(1, _stored.FORMAT + 1)}
