import pytest

from fastms.core import INSTRUCTION_SET, INSTRUCTION_SETS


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
