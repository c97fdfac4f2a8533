"""The contract on real data, and R's ks. All but the photograph need FASTMS_DATA."""

import numpy as np
import pytest
import skimage
from numpy.testing import assert_allclose
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import scale

from fastms import KernelDensity, ModalClustering
from tests import reference
from tests.modes.agreement import contract, share_like_exact
from tests.samples import public

every_ks_file = pytest.mark.parametrize("name", ["faithful", "iris3", "crabs"])


@every_ks_file
def test_normal_scale_rule_is_that_of_ks(name):
    ks = public(f"ks/{name}")
    assert_allclose(KernelDensity("normal").fit(ks["X"]).bandwidth_, ks["H_normal"], rtol=1e-10)


@every_ks_file
@pytest.mark.parametrize("method", ["density", "gradient", "hessian"])
def test_values_are_those_of_ks(name, method):
    ks = public(f"ks/{name}")
    found = getattr(KernelDensity(ks["H"]).fit(ks["X"]), method)(ks["X"])
    assert_allclose(found, ks[method].reshape(found.shape), atol=1e-10 * np.abs(found).max())


@every_ks_file
@pytest.mark.parametrize("exact", [False, True])
def test_modes_and_labels_are_those_of_ks(name, exact):
    ks = public(f"ks/{name}")
    model = ModalClustering(ks["H"], exact=exact).fit(ks["X"])
    assert adjusted_rand_score(model.labels_, ks["labels"]) == 1
    places = np.unique(ks["labels"], return_inverse=True)[1]
    assert_allclose(model.modes_[model.labels_], ks["modes"][places], atol=1e-5)


def colours():
    return skimage.color.rgb2lab(skimage.data.astronaut()).reshape(-1, 3)


def real(name):
    return public(f"real/{name}")["X"].astype(float)


# The data, a bandwidth, and how many climbs are checked.
SETS = {
    "colours": (colours, 2.0, 1000),
    "cytometry, narrow": (lambda: scale(real("cyto_hipc_1228")), 0.3, 1000),
    "cytometry, wide": (lambda: scale(real("cyto_hipc_1228")), 0.6, 600),
    "digits": (lambda: real("digits_usps")[:3000], 1500.0, 400),
    "cities": (lambda: real("geo_cities500"), 0.01, 50_000),
    "microscopy": (lambda: real("smlm_thunderstorm3d"), 50.0, 5000),
    "stamps": (lambda: real("oned_stamps"), 0.0015, 485),
}


@pytest.mark.parametrize("name", SETS)
def test_contract_holds_on_real_data(name):
    load, h, n_checked = SETS[name]
    X = np.random.default_rng(0).permutation(load())
    model = ModalClustering(h).fit(X)
    assert len(model.modes_) > 1
    assert share_like_exact(model, X, None, n_checked) >= contract(X)
    expected = reference.values(X, X[:20], h).log_density
    assert_allclose(model.density_.score_samples(X[:5000])[:20], expected, rtol=0, atol=1e-4)
