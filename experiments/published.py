"""Writes the tables and pictures of the README and the docs from `experiments/results/`.

    python experiments/published.py

A table stands between the lines `<!-- table: NAME -->` and `<!-- end -->`.
"""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cells
import meta_table2
import meta_table3
import transfer_memory
import transfer_table1
from benchmarking import tables
from benchmarking.tables import markdown
from cells import RESULTS, Cell
from studies import STUDIES

from compjax.meta import reporting as meta_tables
from compjax.report import summaries
from compjax.report.runs import Run
from compjax.transfer.report import tables as transfer_tables

ROOT = Path(__file__).parents[1]
HEADLINE = [
    cells.meta("meta, row A, paper size", "A", "paper"),
    cells.meta("meta, row A, small model", "A", "quick"),
    cells.meta("meta, row B, small model", "B", "quick"),
    *(
        cells.meta(f"meta, row {row}, our align", row, "quick", "align", learner="align")
        for row in "BK"
    ),
    *(
        cells.transfer(f"transfer, {task}, {name}", task, name.split()[-1], "paper")
        for task in ("overlap", "words", "colored")
        for name in ("standard", "proposed", "our recombine")
    ),
]


def _read(name: str) -> dict[str, Any]:
    return json.loads((RESULTS / name).read_bytes())


def _runs(plan: Sequence[Cell]) -> list[Run]:
    return [run for cell in plan if (run := cell.run())]


def _results(plan: Sequence[Cell], before_search: bool = False) -> str:
    """The cells that have a result, and the names of those that have none."""
    runs, lacking = _runs(plan), "; ".join(cell.title for cell in plan if not cell.run())
    if not runs:
        return "None of these has been run yet."
    if runs[0].config["method"] == "meta":
        table = meta_tables.accuracies(runs).markdown()
    else:
        table = transfer_tables.accuracies(runs, before_search).markdown()
    return f"{table}\nNot run yet: {lacking}." if lacking else table


def headline() -> str:
    rows = (
        [
            run.name,
            len(run.result["seeds"]),
            summaries.ours(run, "test_accuracy"),
            summaries.papers(run, "test_accuracy"),
        ]
        for run in _runs(HEADLINE)
    )
    return markdown(["Run", "Seeds", "Ours", "The paper's"], rows)


def audit() -> str:
    found = _read("audit.json")

    def columns(each: dict[str, Any]) -> list[str]:
        tasks = f"{each['tasks']:,}" if each["tasks"] < 10**6 else f"{each['tasks']:.1e}"
        return [tasks, " / ".join(f"{each[name]:.1f}" for name in ("commands", "targets", "pairs"))]

    rows = (
        [row, *columns(each), *columns(found["identity"][row])]
        for row, each in found["meaning"].items()
    )
    reach = "Commands / targets / pairs"
    return markdown(["Row", "Tasks under `meaning`", reach, "Tasks under `identity`", reach], rows)


def memory() -> str:
    methods = {name: _read(f"memory-{name}.json")["cases"] for name in ("meta", "transfer")}
    rows = (
        [case, *(f"{each[case]['peak_mib']:,}" for each in methods.values())]
        for case in methods["meta"]
    )
    return markdown(["Peak MiB at `quick`", "meta, row A", "transfer, overlap"], rows)


def accelerator() -> str:
    if not (RESULTS / "accelerator.json").exists() or _read("accelerator.json")["rehearsal"]:
        return "No accelerator has been measured."
    return tables.accelerator(_read("accelerator.json"))


def data_size() -> str:
    one, ten = _read("data-size.json")["copies"].values()
    rows = (
        [
            name,
            *(
                f"{each[name]['seconds']:.0f} s, {each[name]['peak_mib']:,} MiB"
                for each in (one, ten)
            ),
        ]
        for name in one
    )
    return markdown(["Command", "SCAN's size", "Ten times that"], rows)


def cost() -> str:
    rows = (
        [f"{task}, {variant}", *(f"{each[name]['median']:.3g}" for name in each)]
        for task, variants in _read("transfer-cost.json")["tasks"].items()
        for variant, each in variants.items()
    )
    return markdown(["Run", "Minutes to train", "Milliseconds for a prediction"], rows)


def _costs(task: str) -> list[tuple[Run, float, float]]:
    """Each run, with a prediction's milliseconds before any search and after it."""
    timed = _read("transfer-cost.json")["tasks"][task]
    ms = {variant: each["prediction_ms"]["median"] for variant, each in timed.items()}
    runs = _runs([cells.transfer(variant, task, variant, "paper") for variant in ms])
    return [(run, ms["standard"], ms[run.name]) for run in runs]


def pages() -> dict[Path, str]:
    """Each page as it should stand."""
    report = _read("benchmark.json")

    quick, paper = meta_table2.plan("quick"), meta_table2.plan("paper") + meta_table3.plan("paper")
    made = {
        **{name: _results(study.plan(study.preset)) for name, study in STUDIES.items()},
        "headline": headline(),
        "table2": _results(quick),
        "table3": _results(meta_table3.plan("quick")),
        "paper-size": _results(paper),
        "paper-size-ablations": _results(STUDIES["ablations"].plan("paper")),
        "exposed": meta_tables.exposure(_runs(quick), ["pairs"]).markdown(),
        "audit": audit(),
        "table1": _results(transfer_table1.plan("paper"), before_search=True),
        "memory-sweep": _results(transfer_memory.plan("paper")),
        "cost": cost(),
        "speed-ups": tables.speed_ups(report),
        "benchmark": f"{tables.machine(report)}\n\n{tables.benchmark(report)}",
        "launches": tables.launches(_read("launches.json")),
        "accelerator": accelerator(),
        "memory": memory(),
        "data-size": data_size(),
    }
    marked = re.compile(r"(<!-- table: ([\w-]+) -->\n).*?(<!-- end -->)", re.DOTALL)
    return {
        path: marked.sub(
            lambda m: f"{m[1]}\n{made[m[2]].strip()}\n\n{m[3]}", path.read_text("utf-8")
        )
        for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    }


def pictures() -> dict[str, bytes]:
    from compjax.report import drawing
    from compjax.report.charts import accuracies
    from compjax.transfer.report import charts, illustrations

    standard, proposed = (
        Run(RESULTS / "transfer" / f"overlap-{name}") for name in ("standard", "proposed")
    )
    with drawing.style():
        drawn = {
            "table2": accuracies(_runs(meta_table2.plan("quick"))),
            "cost": charts.costs({task: _costs(task) for task in ("overlap", "colored")}),
            "search": next(charts.search(proposed, [standard])),
            "memory": next(charts.memory_sweeps(_runs(transfer_memory.plan("paper")))),
            "components": next(illustrations.recovered(proposed.illustrations)),
            "chessboard": next(
                illustrations.chessboard(proposed.illustrations["seen_combinations"])
            ),
            "latents-standard": next(illustrations.latents(standard.illustrations)),
            "latents-proposed": next(illustrations.latents(proposed.illustrations)),
        }
        return {name: picture.saved("png") for name, picture in drawn.items()}


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text, "utf-8")
    for name, png in pictures().items():
        (ROOT / "docs" / "figures" / f"{name}.png").write_bytes(png)
