"""The compiled core, in the widest instruction set that was built and that the processor has.

The environment variable FASTMS_ISA forces one. Arrays go in as C-ordered float64.
"""

import os
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

from fastms.core._cpu import instruction_sets

INSTRUCTION_SETS = [name for name in instruction_sets() if find_spec(f"fastms.core._{name}")]
INSTRUCTION_SET = os.environ.get("FASTMS_ISA") or INSTRUCTION_SETS[0]
if INSTRUCTION_SET not in INSTRUCTION_SETS:
    raise ImportError(
        f"FASTMS_ISA is {INSTRUCTION_SET!r}, but this build runs only {INSTRUCTION_SETS} "
        "on this processor."
    )

if TYPE_CHECKING:
    import fastms.core._baseline as compiled
else:
    compiled = import_module(f"fastms.core._{INSTRUCTION_SET}")

__all__ = ["INSTRUCTION_SET", "INSTRUCTION_SETS", "compiled"]
