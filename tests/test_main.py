from fastms.__main__ import main
from fastms.core import INSTRUCTION_SET


def test_demonstration_prints_the_clusters_the_time_and_the_configuration(capsys):
    main()
    printed = capsys.readouterr().out
    for name in "ModalClustering() with no parameters", "MeanShift(bandwidth=1.5)":
        assert f"{name} on 1,000,000 points: 8 clusters in" in printed
    assert f"instruction set: {INSTRUCTION_SET}" in printed
