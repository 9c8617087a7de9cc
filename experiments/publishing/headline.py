"""The README's table of results, and the lists of the results that differ from the papers."""

from collections import defaultdict
from collections.abc import Sequence

from benchmarking.tables import markdown
from cells import Cell

from compjax.report.runs import Run
from publishing.caveats import NOTE
from publishing.columns import (
    SEEDS,
    Column,
    finished,
    listed,
    mean,
    ours,
    papers,
    signed,
    study,
    table,
)

_FAR = 5  # points from the paper's test accuracy, past which a result counts as different

_NEW_VERB = "SCAN: follow commands with a verb that training shows only by itself"
_COGS = "COGS: translate English into logical forms"
_DIGITS = "Name two overlaid digits, in pairs that training lacks"
_PACS = "PACS: name a picture's object and its style, in pairs that training lacks"
# For each result's folder, its problem and its method.
_ROWS = {
    "meta/A-paper": (_NEW_VERB, "meta seq2seq, with all four verbs shuffled (the meta paper)"),
    "meta/B-quick": (
        _NEW_VERB,
        "a smaller meta seq2seq, with only the other three verbs shuffled (the meta paper)",
    ),
    "meta/B-quick-align": (_NEW_VERB, "`align`, with only the other three verbs shuffled (ours)"),
    "meta/quick-grammar-mcd2": (
        "SCAN: follow commands with new combinations of phrases "
        "(MCD 2, a split with maximum compound divergence)",
        "`grammar` (ours)",
    ),
    "meta/quick-grammar-cogs": (_COGS, "`grammar` (ours)"),
    "meta/quick-grammar-cfq-mcd1": (
        "CFQ: translate questions into SPARQL, with new combinations of phrases (MCD 1)",
        "`grammar` (ours)",
    ),
    "meta/quick-grammar-geoquery-template": (
        "GeoQuery: translate questions into database queries whose templates training lacks",
        "`grammar` (ours)",
    ),
    "transfer/overlap-standard": (
        _DIGITS,
        "an ordinary classifier (the transfer paper's baseline)",
    ),
    "transfer/overlap-proposed": (_DIGITS, "latent search at test time (the transfer paper)"),
    "transfer/overlap-best": (_DIGITS, "training on recombined images (ours)"),
    "transfer/linear-quick-pacs": (_PACS, "linear probes on the features of DINOv2-small"),
    "transfer/ridge-quick-pacs": (_PACS, "calibrated ridge probes on the same features (ours)"),
}


def _headline(papers_cells: Sequence[Cell]) -> str:
    names = "align", "grammar", "recombine", "real-data"
    planned = [*papers_cells, *(cell for name in names for cell in study(name))]
    by_folder = {cell.folder: cell for cell in planned}
    problem = Column("Problem", lambda run: _ROWS[run.name][0])
    method = Column("Method", lambda run: _ROWS[run.name][1])
    return table(
        [by_folder[folder]._replace(title=folder) for folder in _ROWS],
        *(problem, method, SEEDS, ours("Measured here", "test_accuracy")),
        *(papers("The paper's figure", "test_accuracy"), NOTE),
    )


def _gap(run: Run) -> float:
    """Returns our test accuracy minus the paper's."""
    return mean(run) - run.result["paper"]["test_accuracy"]


def _far_line(far: Sequence[Run]) -> str:
    rows = {run.config["row"] for run in far if run.method == "meta"}
    tasks = defaultdict(list)
    for run in far:
        if run.method == "transfer":
            tasks[run.config["variant"]].append(f"`{run.config['task']}`")
    variants = "; ".join(f"`{variant}` on {listed(each)}" for variant, each in tasks.items())
    in_order = listed(sorted(rows, key=lambda row: (row.isdigit(), row)))
    return (
        f"Our test accuracy [differs from the papers'](docs/differences.md) by more than {_FAR} "
        f"points in the set-ups that the meta paper's tables call {in_order}, and in these "
        f"[ablations](docs/transfer.md) of the transfer paper's method, each named with its data "
        f"sets: {variants}."
    )


def _far_table(far: Sequence[Run]) -> str:
    rows = (
        [
            run.method,
            f"row {run.name}" if run.method == "meta" else run.name,
            f"`{run.config['preset']}`",
            SEEDS.text(run),
            signed(_gap(run)),
        ]
        for run in far
    )
    return markdown(
        ["Method", "Set-up", "Preset", "Seeds", "Our test accuracy minus the paper's"], rows
    )


def tables(papers_cells: Sequence[Cell]) -> dict[str, str]:
    """Returns the tables by name, given the cells that repeat the papers' own tables."""
    runs = finished([*papers_cells, *study("colored-mixed")])
    far = [run for run in runs if abs(_gap(run)) > _FAR]
    return {"headline": _headline(papers_cells), "far-line": _far_line(far), "far": _far_table(far)}
