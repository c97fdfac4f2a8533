import shutil
import sys
from pathlib import Path

import pytest

import fastms
from fastms.core import INSTRUCTION_SET, INSTRUCTION_SETS
from fastms.core._cpu import instruction_sets


@pytest.mark.parametrize("name", [name for name in INSTRUCTION_SETS if name != INSTRUCTION_SET])
def test_core_and_parity_hold_on_the_other_instruction_sets(run_python, name):
    run_python(
        f"""
        import sys, pytest
        from fastms.core import compiled
        assert compiled.__name__.endswith("_{name}")
        tests = ["tests/core", "tests/estimators/test_mean_shift_parity.py"]
        sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", "-m", "not resources", *tests]))
        """,
        FASTMS_ISA=name,
    )


def test_unknown_instruction_set_is_refused_at_import(run_python):
    run_python(
        """
        import pytest
        with pytest.raises(ImportError, match="FASTMS_ISA is 'mmx'"):
            import fastms
        """,
        FASTMS_ISA="mmx",
    )


@pytest.mark.parametrize("n_missing", range(1, len(INSTRUCTION_SETS)))
def test_import_chooses_among_the_modules_that_were_built(run_python, tmp_path, n_missing):
    missing, built = INSTRUCTION_SETS[:n_missing], INSTRUCTION_SETS[n_missing:]
    left_out = shutil.ignore_patterns(*(f"_{name}.*" for name in missing))
    shutil.copytree(Path(fastms.__file__).parent, tmp_path / "fastms", ignore=left_out)
    chosen = f"import fastms; assert fastms.core.compiled.__name__.endswith('_{built[0]}')"
    run_python(chosen, cwd=tmp_path, FASTMS_ISA="")
    run_python(
        f"""
        import pytest
        with pytest.raises(ImportError, match="this build runs only .'{built[0]}'"):
            import fastms
        """,
        cwd=tmp_path,
        FASTMS_ISA=missing[0],
    )


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS hides AVX-512 until its first use")
def test_processor_has_the_instruction_sets_that_numpy_finds():
    features = pytest.importorskip("numpy._core._multiarray_umath").__cpu_features__
    found = instruction_sets()
    assert ("avx2" in found) == (features["AVX2"] and features["FMA3"])
    assert ("avx512" in found) == features["AVX512_SKX"]
