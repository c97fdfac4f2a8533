"""Store each kind of object with its answers: `python -m tests.stored.write`.

Run it once for each new format number. The folders of earlier formats stay as they are.
"""

import io
import lzma
import pickle
from pathlib import Path
from unittest.mock import patch

import dask.array as da

from fastms._stored import FORMAT
from tests.stored.examples import answers, examples


class Portable(pickle.Pickler):
    def reducer_override(self, value):
        if not isinstance(value, da.Array):
            return NotImplemented
        return da.Array, (dict(value.dask), value.name, value.chunks, value.dtype)


def dumps(value):
    # Protocol 3 names modules in plain text. Every NumPy reads the name that NumPy 1 gave.
    Portable(stream := io.BytesIO(), protocol=3).dump(value)
    return stream.getvalue().replace(b"cnumpy._core.", b"cnumpy.core.")


def main():
    folder = Path(__file__).with_name(f"format{FORMAT}")
    folder.mkdir(exist_ok=True)
    for name, example in examples():
        most_bytes = 0 if name.endswith("graph") else 2**28
        with patch("fastms.core.tuning.MOST_STORED_BYTES", most_bytes):
            stored = dumps(example)
        both = dumps((stored, answers(pickle.loads(stored))))
        (folder / f"{name}.pickle.xz").write_bytes(lzma.compress(both))


if __name__ == "__main__":
    main()
