# Apart from the core, whose start-up code already uses the wider instructions.

cdef extern from "base/cpu.h":
    bint has_avx2()
    bint has_avx512()


def instruction_sets():
    """Those that this processor can run, widest first."""
    return ["avx512"] * has_avx512() + ["avx2"] * has_avx2() + ["baseline"]
