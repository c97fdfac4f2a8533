import sklearn.cluster

import fastms

NAMES = ["MeanShift", "mean_shift", "estimate_bandwidth", "get_bin_seeds"]


def names_in(module):
    return [getattr(module, name) for name in NAMES]


def test_patch_swaps_four_names_and_unpatch_restores_them():
    originals = names_in(sklearn.cluster)
    try:
        fastms.patch_sklearn()
        fastms.patch_sklearn()
        assert names_in(sklearn.cluster) == names_in(fastms)
    finally:
        fastms.unpatch_sklearn()
    assert names_in(sklearn.cluster) == originals
    fastms.unpatch_sklearn()
    assert names_in(sklearn.cluster) == originals


def test_scikit_learns_own_tests_pass_with_the_patch_on(run_python, tmp_path):
    # In an empty folder, so that it runs under scikit-learn's conftest.py and not our settings.
    printed = run_python(
        """
        import sys, fastms, pytest
        fastms.patch_sklearn()
        module = "sklearn.cluster.tests.test_mean_shift"
        status = pytest.main(["-q", "-p", "no:cacheprovider", "--pyargs", module])
        assert sys.modules[module].MeanShift is fastms.MeanShift
        sys.exit(status)
        """,
        cwd=tmp_path,
        SKLEARN_RUN_FLOAT32_TESTS="1",
        PYTEST_ADDOPTS="",
    )
    assert " passed" in printed
    assert "skipped" not in printed
