"""The core is one translation unit, so no compiler checks which of its files use which."""

import re
from pathlib import Path

import pytest

CORE = Path(__file__).parents[2] / "fastms" / "core"
pytestmark = pytest.mark.skipif(not (CORE / "all.pxi").exists(), reason="needs the sources")


def code_of(text):
    return re.sub(r'"""[\s\S]*?"""|"[^"\n]*"|#.*', "", text)


def defined_names(code):
    """Functions, types, enum members and constants at the top level."""
    names = re.findall(r"^(?:def|cp?def (?:class|struct|enum)|ctypedef fused) (\w+)", code, re.M)
    names += re.findall(r"^cdef [^=(\n]*?(\w+)\(", code, re.M)
    names += re.findall(r"^ctypedef .*?(\w+)(?:\)\(.*)?$", code, re.M)
    for line in re.findall(r"^cdef [^(\n]*=.*|^cp?def enum.*(?:\n(?: .*)?)+", code, re.M):
        names += re.findall(r"\b([A-Z][A-Z_]+)\b(?= =|\s*$)", line, re.M)
    return set(names)


def requirements(sources):
    """For each file, the others whose names it uses."""
    codes = {name: code_of(text) for name, text in sources.items()}
    defined = {name: defined_names(code) for name, code in codes.items()}
    found = {}
    for name, code in codes.items():
        # A name in lower case may be a local variable, unless it is called or is a task.
        used = re.findall(r"(?<![.\w])([A-Z]\w*|(?<!def )\w+(?=\()|\w+_\w+|v[df]|vec)\b", code)
        found[name] = {other for other in codes if defined[other] & set(used)} - {name}
    return found


@pytest.fixture(scope="module")
def sources():
    names = re.findall(r'include "(.*)\.pxi"', (CORE / "all.pxi").read_text())
    return {name: (CORE / f"{name}.pxi").read_text() for name in names}


def test_every_file_is_included(sources):
    assert {CORE / f"{name}.pxi" for name in sources} == set(CORE.glob("*/*.pxi"))


def test_files_use_only_earlier_ones(sources):
    order = list(sources)
    for name, used in requirements(sources).items():
        assert used <= set(order[: order.index(name)]), name


def test_files_say_what_they_require(sources):
    for name, used in requirements(sources).items():
        folder = name.split("/")[0]
        short = {other.removeprefix(f"{folder}/") for other in used}
        expected = {"base" if other.startswith("base/") else other for other in short}
        stated = re.search(r"^# Requires: ((?:.*,\n)*.*)", sources[name], re.M)[1]
        assert set(re.findall(r"[\w/]+", stated)) == (expected or {"nothing"}), name
