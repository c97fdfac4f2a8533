"""Draw the pictures that pages make with their own code: python docs/scripts/pages.py [PAGE ...]

A page's Python blocks run in order. An image straight after a block is that block's figure.
"""

import os
import re
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt
from PIL import Image

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```\n(?:\n!\[[^]]*\]\(([^)]+)\))?", re.DOTALL | re.MULTILINE)
STYLE = {
    "font.size": 9,
    "axes.titlesize": 10,
    "figure.figsize": (5.6, 3.9),
    "figure.constrained_layout.use": True,
}


def save(path):
    plt.savefig(path, dpi=90)
    plt.close("all")
    # A palette makes the file much smaller.
    Image.open(path).convert("RGB").quantize(kmeans=1).save(path)


def draw(page):
    blocks, namespace = BLOCK.findall(page.read_text("utf-8")), {}
    if any(image for _, image in blocks):
        for code, image in blocks:
            exec(code, namespace)
            if image:
                save(page.parent / image)


if __name__ == "__main__":
    plt.rcParams.update(STYLE)
    pages = [Path(name).resolve() for name in sys.argv[1:]] or PAGES
    with TemporaryDirectory() as folder:  # for the files that the examples write
        os.chdir(folder)
        for page in pages:
            draw(page)
        os.chdir(ROOT)
