"""What a report of a fault or a timing should say about the installation."""

import platform
from importlib.metadata import version

from fastms import core
from fastms.core import threads

__version__ = "0.1.0"


def show_config() -> None:
    """Print the instruction set, OpenMP's state, the thread count and the versions in use."""
    openmp_limit = core.compiled.openmp_threads()
    rows = {
        "fastms": __version__,
        "instruction set": f"{core.INSTRUCTION_SET} (of {', '.join(core.INSTRUCTION_SETS)})",
        "OpenMP": "yes" if openmp_limit else "no",
        "threads": threads.permitted(openmp_limit),
        "Python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        **{name: version(name) for name in ("numpy", "scipy", "scikit-learn")},
    }
    for name, value in rows.items():
        print(f"{name:>16}: {value}")
