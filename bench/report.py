"""From pytest-benchmark's JSON to Markdown tables, the scaling plot and the docs."""

import json
import re
from collections import defaultdict
from decimal import ROUND_DOWN, Context
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).parent.parent
SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


class Results(NamedTuple):
    machine: dict[str, Any]
    rows: list[dict[str, Any]]


def read(paths: list[Path]) -> Results:
    """The rows of these runs. A row that was run again replaces the earlier one."""
    runs = [json.loads(path.read_text()) for path in paths]
    rows = {
        record["fullname"]: record["extra_info"]
        | {"table": record["group"], "seconds": record["stats"]["median"]}
        for run in runs
        for record in run["benchmarks"]
    }
    return Results(runs[-1]["machine_info"], list(rows.values()))


def rounded(value: float) -> str:
    """To two significant figures."""
    return f"{float(f'{value:.2g}'):,.10g}"


def duration(seconds: float) -> str:
    units = [(7200, 3600, "h"), (120, 60, "min"), (1, 1, "s"), (1e-3, 1e-3, "ms"), (0, 1e-6, "µs")]
    size, unit = next((size, unit) for least, size, unit in units if seconds >= least)
    return f"{rounded(seconds / size)} {unit}"


def title(row: dict[str, Any]) -> str:
    """The row's title, with "blobs-2e4x8" set as "blobs 2·10⁴ × 8"."""
    text = re.sub(r"blobs-(\w+)x(\d+)", r"blobs \1 × \2", row["title"])
    text = re.sub(r"\b(\d)e(\d+) ×", lambda m: f"{m[1]}·10{m[2].translate(SUPERSCRIPTS)} ×", text)
    return text.replace(" 1·10", " 10")


def contender_cells(entry: dict[str, Any]) -> list[str]:
    peak, share = entry["peak_bytes"], entry["agreement"]
    return [
        duration(entry["seconds"]) + "†" * entry.get("extrapolated", False),
        "" if peak is None else f"{peak / 1e6:,.0f} MB",
        # Rounded down, so that only full agreement reads as 100%.
        "" if share is None else f"{int(share * 10_000 + 1e-6) / 100:g}%",
    ]


def ratio_cells(row: dict[str, Any], peer: dict[str, Any]) -> list[str]:
    ratio, target = peer["seconds"] / row["seconds"], peer["target"]
    verdict = "" if target is None else f"{rounded(target)}×"
    shown = Context(prec=2, rounding=ROUND_DOWN).create_decimal_from_float(ratio)  # never flatters
    return [f"{rounded(float(shown))}×", verdict + " **missed**" * (ratio < (target or 0))]


def markdown(header: list[str], lines: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(line)} |" for line in [header, ["---"] * len(header), *lines])


def table(rows: list[dict[str, Any]]) -> str:
    lines = []
    for row in rows:
        notes = "; ".join(row["notes"])
        lines.append([title(row), "**fastms**", *contender_cells(row), "", "", notes])
        lines += [
            ["", peer["name"], *contender_cells(peer), *ratio_cells(row, peer), ""]
            for peer in row["peers"]
        ]
    header = ["Workload", "Software", "Time", "Memory", "Agreement", "fastms is faster by"]
    return markdown([*header, "Target", "Notes"], lines)


def hardware(machine: dict[str, Any]) -> str:
    settings = ", ".join(f"{name} {value}" for name, value in machine["fastms"].items())
    return f"Measured on {machine['cpu']['brand_raw']}: {settings}."


def tables(results: Results) -> str:
    groups = defaultdict(list)
    for row in results.rows:
        groups[row["table"]].append(row)
    sections = [f"### {name}\n\n{table(rows)}" for name, rows in groups.items()]
    return "\n\n".join([f"{hardware(results.machine)} † marks an extrapolated time.", *sections])


def headline(results: Results) -> str:
    lines = []
    for row in results.rows:
        if row["headline"]:
            others = (
                f"{peer['name']} {contender_cells(peer)[0]} ({ratio_cells(row, peer)[0]})"
                for peer in row["peers"]
            )
            estimator = f"`{row['table'].split('`')[1]}`"
            lines.append([estimator, title(row), duration(row["seconds"]), ", ".join(others)])
    return markdown(["Estimator", "Data", "fastms", "Peers († extrapolated)"], lines)


def draw_scaling(results: Results, path: Path) -> None:
    from matplotlib.figure import Figure

    panels: dict[str, dict[str, list]] = defaultdict(lambda: defaultdict(list))
    for row in sorted((row for row in results.rows if "series" in row), key=lambda row: row["n"]):
        for entry in [row | {"name": "fastms", "extrapolated": False}, *row["peers"]]:
            point = row["n"], entry["seconds"], entry["extrapolated"]
            panels[row["series"]][entry["name"].strip("`")].append(point)

    figure = Figure(figsize=(4.5 * len(panels), 3.6), layout="constrained")
    all_axes = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, (series, curves) in zip(all_axes, sorted(panels.items()), strict=True):
        for name, points in curves.items():
            sizes, seconds, _ = zip(*points, strict=True)
            (line,) = axes.loglog(sizes, seconds, "o-", label=name)
            for n, time, extrapolated in points:
                if extrapolated:
                    axes.plot(n, time, "o", color=line.get_color(), markerfacecolor="white")
        axes.set(title=series, xlabel="points in the plane")
        axes.grid(alpha=0.3)
        axes.legend(frameon=False)
    all_axes[0].set_ylabel("seconds (hollow: extrapolated)")
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, dpi=90)


def replace_between_markers(page: Path, text: str) -> None:
    start, end = "<!-- measured -->", "<!-- /measured -->"
    before, rest = page.read_text("utf-8").split(start)
    page.write_text(f"{before}{start}\n\n{text}\n\n{end}{rest.split(end)[1]}", "utf-8")


def publish(results: Results) -> None:
    draw_scaling(results, ROOT / "docs/figures/scaling.png")
    plot = "![Time against the number of points](figures/scaling.png)"
    replace_between_markers(ROOT / "docs/benchmarks.md", f"{plot}\n\n{tables(results)}")
    replace_between_markers(ROOT / "README.md", headline(results))
