"""Draw the pictures that pages make with their own code: python docs/scripts/pages.py

A page's Python blocks run in order. An image straight after a block is that block's figure.
"""

import re
from pathlib import Path

import matplotlib.pyplot as plt
from PIL import Image

DOCS = Path(__file__).parents[1]
PAGES = "choosing.md", "examples.md"
BLOCK = re.compile(r"^```python\n(.*?)^```\n(?:\n!\[[^]]*\]\(([^)]+)\))?", re.DOTALL | re.MULTILINE)


def save(path):
    plt.savefig(path, dpi=90)
    plt.close()
    # A palette makes the file much smaller.
    Image.open(path).convert("RGB").quantize(kmeans=1).save(path)


if __name__ == "__main__":
    plt.rcParams.update({"font.size": 9, "axes.titlesize": 10})
    for page in PAGES:
        namespace = {}
        for code, image in BLOCK.findall((DOCS / page).read_text("utf-8")):
            exec(code, namespace)
            if image:
                save(DOCS / image)
