"""The examples in the README, the docs and the docstrings run, and the links hold."""

import doctest
import pkgutil
import re
from importlib import import_module
from pathlib import Path

import pytest

import fastms

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^( *)```python\n(.*?)^\1```", re.DOTALL | re.MULTILINE)


def script(page):
    """The page's Python blocks, each on its own lines so that a traceback points into the page."""
    text = page.read_text("utf-8")
    lines = []
    for block in BLOCK.finditer(text):
        lines += [""] * (text.count("\n", 0, block.start(2)) - len(lines))
        lines += [line.removeprefix(block[1]) for line in block[2].splitlines()]
    return "\n".join(lines)


@pytest.mark.parametrize("page", list(filter(script, PAGES)), ids=lambda page: page.name)
def test_python_blocks_run(page, run_python, tmp_path):
    # A process of its own, because an example may patch scikit-learn or start workers.
    run_python(
        f"exec(compile({script(page)!a}, {str(page)!a}, 'exec'))", cwd=tmp_path, MPLBACKEND="agg"
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_to_files_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`.*?`", "", page.read_text("utf-8"))
    targets = re.findall(r"\]\((?!\w+:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_api_page_lists_every_public_name():
    page = (ROOT / "docs/api.md").read_text("utf-8")
    listed = set(re.findall(r"^\.\. auto\w+:: ([\w.]+)", page, re.MULTILINE))
    modules = fastms.image, fastms.plot
    inner = {f"{module.__name__}.{name}" for module in modules for name in module.__all__}
    assert listed == set(fastms.__all__) - {"__version__", "image", "plot"} | inner


def test_docstring_examples_print_what_they_show():
    found = pkgutil.walk_packages(fastms.__path__, "fastms.")
    # A compiled module may need instructions that this processor lacks.
    modules = [import_module(each.name) for each in found if ".core._" not in each.name]
    results = [doctest.testmod(module) for module in modules]
    assert sum(result.attempted for result in results) > 0
    assert sum(result.failed for result in results) == 0
