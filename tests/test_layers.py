"""Imports point down only."""

import ast
from pathlib import Path

import fastms

LAYERS = ["core", "data", "engines", "densities", "modes", "tree", "flow"]
LAYERS += ["bandwidth", "selection", "estimators", "image", "plot"]


def test_no_layer_imports_a_higher_one():
    root, upward = Path(fastms.__file__).parent, []
    for rank, layer in enumerate(LAYERS):
        for path in (root / layer).rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_text("utf-8"))):
                package, _, rest = (getattr(node, "module", None) or "").partition(".")
                if package == "fastms" and rest.partition(".")[0] in LAYERS[rank + 1 :]:
                    upward.append((path.name, rest))
    assert upward == []
