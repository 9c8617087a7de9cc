"""The pictures of the result pages."""

from collections.abc import Sequence

import cells
from cells import RESULTS, Cell
from cost_chart import costs

from compjax.report import drawing
from compjax.report.charts import accuracies, learning_curves
from compjax.report.runs import Run
from compjax.report.transfer import charts, illustrations
from publishing.columns import finished, read, study


def _costs(task: str) -> list[tuple[Run, float, float]]:
    """Returns each run, with a prediction's milliseconds before any search and after it."""
    timed = read("transfer-cost.json")["tasks"][task]
    ms = {variant: each["prediction_ms"]["median"] for variant, each in timed.items()}
    runs = finished(cells.transfer(variant, task, variant, "paper") for variant in ms)
    return [(run, ms["standard"], ms[run.name]) for run in runs]


def draw(table2: Sequence[Cell], memory_sizes: Sequence[Cell]) -> dict[str, bytes]:
    """Returns each picture as a PNG file, by name."""
    standard, proposed, overlap, occluded = (
        Run(RESULTS / "transfer" / name)
        for name in ("overlap-standard", "overlap-proposed", "overlap-best", "occluded-best-quick")
    )
    with drawing.style():
        drawn = {
            "table2": accuracies(finished(table2)),
            "row-j": next(learning_curves(*finished(study("every-word")))),
            "cost": costs({task: _costs(task) for task in ("overlap", "colored")}),
            "search": next(charts.search(proposed, [standard])),
            "memory": next(charts.memory_sweeps(finished(memory_sizes))),
            "components": next(illustrations.recovered(proposed.illustrations)),
            "parts-overlap": next(illustrations.recovered(overlap.illustrations)),
            "parts-occluded": next(illustrations.recovered(occluded.illustrations)),
            "chessboard": next(
                illustrations.chessboard(proposed.illustrations["seen_combinations"])
            ),
            "latents-standard": next(illustrations.latents(standard.illustrations)),
            "latents-proposed": next(illustrations.latents(proposed.illustrations)),
        }
        return {name: picture.saved("png") for name, picture in drawn.items()}
