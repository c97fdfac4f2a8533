"""What a released wheel must have, and a build from source may lack. cibuildwheel runs it."""

from itertools import permutations

import pytest

from fastms.core import INSTRUCTION_SETS, compiled
from fastms.core._cpu import instruction_sets

PARALLEL_WORK = {
    "fastms": "import fastms; fastms.MeanShift(bandwidth=1).fit(X)",
    "sklearn": "import sklearn.cluster; sklearn.cluster.KMeans(8).fit(X)",
    "torch": "import torch; torch.ones(10**7).exp().sum()",
}


def test_it_has_openmp():
    assert compiled.openmp_threads()


def test_it_has_every_instruction_set_of_the_processor():
    assert instruction_sets() == INSTRUCTION_SETS


@pytest.mark.parametrize("order", list(permutations(PARALLEL_WORK)), ids="-".join)
def test_it_shares_a_process_with_other_copies_of_openmp(run_python, order):
    pytest.importorskip("torch")
    data = "import time, numpy; X = numpy.random.default_rng(0).normal(size=(50_000, 2))"
    # Copies of the runtime collide when their threads fall asleep or wake.
    steps = [f"{PARALLEL_WORK[name]}; time.sleep(0.3)" for name in order]
    run_python("\n".join([data, *steps, *steps]))
