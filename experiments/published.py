"""Writes the tables and pictures of the README and the docs from `experiments/results/`.

    python experiments/published.py

A table stands between the lines `<!-- table: NAME -->` and `<!-- end -->`.
"""

import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import cells
import meta_ablations
import meta_connectives
import meta_hold_out
import meta_languages
import meta_learners
import meta_longer
import meta_repeats
import meta_row_d
import meta_splits
import meta_table2
import meta_table3
import transfer_elsewhere
import transfer_manifold
import transfer_memory
import transfer_noise
import transfer_readings
import transfer_recombine
import transfer_recombine_ablations
import transfer_table1
import transfer_words
from benchmarking import tables
from benchmarking.tables import markdown
from cells import RESULTS, Cell

from compjax.report import papers, summaries
from compjax.report.runs import Run
from compjax.report.tables import Table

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


def _results(plan: Sequence[Cell], table: Callable[[Sequence[Run]], Table]) -> str:
    """The cells that have a result, and the names of those that have none."""
    runs, lacking = _runs(plan), "; ".join(cell.title for cell in plan if not cell.run())
    if not runs:
        return "None of these has been run yet."
    return table(runs).markdown() + f"\nNot run yet: {lacking}." * bool(lacking)


def headline() -> str:
    rows = (
        [
            run.name,
            len(run.result["seeds"]),
            summaries.ours(run, "test_accuracy"),
            papers.text(run, "test_accuracy"),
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

    def after_search(runs: Sequence[Run]) -> Table:
        return summaries.transfer(runs, before_search=False)

    made = {
        "headline": headline(),
        "table2": _results(meta_table2.plan("quick"), summaries.meta),
        "table3": _results(meta_table3.plan("quick"), summaries.meta),
        "paper-size": _results(
            meta_table2.plan("paper") + meta_table3.plan("paper"), summaries.meta
        ),
        "exposed": summaries.exposure(_runs(meta_table2.plan("quick")), ["pairs"]).markdown(),
        "audit": audit(),
        "hold-out": _results(meta_hold_out.plan("quick"), summaries.meta),
        "ablations": _results(meta_ablations.plan("quick"), summaries.meta),
        "paper-size-ablations": _results(meta_ablations.plan("paper"), summaries.meta),
        "repeats": _results(meta_repeats.plan("quick"), summaries.meta),
        "row-d": _results(meta_row_d.plan("quick"), summaries.meta),
        "connectives": _results(meta_connectives.plan("quick"), summaries.meta),
        "table1": _results(transfer_table1.plan("paper"), summaries.transfer),
        "words": _results(transfer_words.plan("paper"), after_search),
        "manifold": _results(transfer_manifold.plan("paper"), after_search),
        "noise": _results(transfer_noise.plan("paper"), after_search),
        "memory-sweep": _results(transfer_memory.plan("paper"), after_search),
        "readings": _results(transfer_readings.plan("paper"), after_search),
        **{
            name: _results(meta_learners.rows("quick", name), summaries.meta)
            for name in ("align", "fit")
        },
        "controls": _results(meta_learners.controls("quick"), summaries.meta),
        "languages": _results(meta_languages.plan("quick"), summaries.meta),
        "splits": _results(meta_splits.plan("quick"), summaries.meta),
        "longer": _results(meta_longer.plan("quick"), summaries.meta),
        "recombine": _results(transfer_recombine.plan("paper"), after_search),
        "recombine-ablations": _results(transfer_recombine_ablations.plan("quick"), after_search),
        "elsewhere": _results(transfer_elsewhere.plan("quick"), after_search),
        "cost": cost(),
        "speed-ups": tables.speed_ups(report),
        "benchmark": f"{tables.machine(report)}\n\n{tables.benchmark(report)}",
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
    from compjax.report import charts, drawing, plates

    standard, proposed = (
        Run(RESULTS / "transfer" / f"overlap-{name}") for name in ("standard", "proposed")
    )
    with drawing.style():
        drawn = {
            "table2": charts.accuracies(_runs(meta_table2.plan("quick"))),
            "cost": charts.costs({task: _costs(task) for task in ("overlap", "colored")}),
            "search": next(charts.search(proposed, [standard])),
            "memory": next(charts.memory_sweeps(_runs(transfer_memory.plan("paper")))),
            "components": next(plates.recovered(proposed.illustrations)),
            "chessboard": next(plates.chessboard(proposed.illustrations["seen_combinations"])),
            "latents-standard": next(plates.latents(standard.illustrations)),
            "latents-proposed": next(plates.latents(proposed.illustrations)),
        }
        return {name: picture.saved("png") for name, picture in drawn.items()}


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text, "utf-8")
    for name, png in pictures().items():
        (ROOT / "docs" / "figures" / f"{name}.png").write_bytes(png)
