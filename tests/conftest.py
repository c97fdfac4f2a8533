import os
import subprocess
import sys
import textwrap

import pytest

# As it was at the start: a Dask cluster leaves OMP_NUM_THREADS=1 in the process that starts it.
ENVIRONMENT = dict(os.environ)


@pytest.fixture(scope="session")
def run_python(pytestconfig):
    """Run code in a new interpreter, with added environment variables; return what it prints."""

    def run(code, *, cwd=pytestconfig.rootpath, timeout=1800, **variables):
        done = subprocess.run(
            [sys.executable, "-c", textwrap.dedent(code)],
            cwd=cwd,
            env=ENVIRONMENT | variables,
            timeout=timeout,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run
