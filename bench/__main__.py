"""Run the benchmarks and print their tables. Other arguments, such as -k, go to pytest."""

import argparse
import sys
from pathlib import Path

import pytest

from bench import own_data, report

BENCH = Path(__file__).parent


def main() -> int:
    parser = argparse.ArgumentParser("python -m bench", description=__doc__, allow_abbrev=False)
    parser.add_argument("--json", type=Path, default=BENCH.parent / ".benchmarks/latest.json")
    parser.add_argument("--publish", action="store_true", help="rewrite the docs' tables and plot")
    parser.add_argument("--saved", type=Path, nargs="+", help="report these results; run nothing")
    parser.add_argument("--data", type=Path, help="time your own points, from a .npy or text file")
    options, for_pytest = parser.parse_known_args()

    status = 0
    if not options.saved:
        if options.data:
            try:
                print(f"Read {options.data}: {own_data.read(options.data)}")
            except ValueError as error:
                sys.exit(str(error))
            for_pytest += [f"--data={options.data}", "-k", "own_data"]
        options.json.parent.mkdir(parents=True, exist_ok=True)
        options.json.write_text("")  # so that a run of nothing does not report the previous one
        status = pytest.main(
            [str(BENCH), "--benchmark-quiet", f"--benchmark-json={options.json}", *for_pytest]
        )
        if not options.json.stat().st_size:
            return status
    results = report.read(options.saved or [options.json])
    print(f"\n{report.tables(results)}")
    if options.publish and status == 0:
        report.publish(results)
    return status


if __name__ == "__main__":
    sys.exit(main())
