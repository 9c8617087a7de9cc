"""Writes the tables and pictures of the README and the docs from `experiments/results/`.

    python experiments/published.py

A table stands between the lines `<!-- table: NAME -->` and `<!-- end -->`.
"""

import json
import re
import statistics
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
from studies import STUDIES, baselines

from compjax.report import meta as meta_tables
from compjax.report import summaries
from compjax.report.runs import Run
from compjax.report.transfer import tables as transfer_tables
from compjax.settings import spelled

ROOT = Path(__file__).parents[1]
_FAR = 5  # points from the paper's test accuracy, past which the README shows a cell
_STRUCTURAL = ("obj_pp_to_subj_pp", "pp_recursion", "cp_recursion")
_TASKS = {
    "overlap": "two overlaid digits",
    "words": "two joined months",
    "colored": "a digit and its colour",
    "occluded": "a digit painted over another",
    None: "a sprite's shape, scale and position",
}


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


def _is_far(run: Run) -> bool:
    paper = run.result["paper"].get("test_accuracy")
    return paper is not None and abs(run.result["metrics"]["test_accuracy"]["mean"] - paper) > _FAR


def _problem(run: Run) -> str:
    config = run.config
    if config["method"] == "transfer":
        return _TASKS[config["task"]]
    if not config["row"]:
        named = config["dataset"] or (config["split"] and f"SCAN's split {config['split']}")
        return named or f"GeoQuery's {Path(config['test']).parent.name} split"
    commands, targets = (spelled(config[f"{side}_words"]) for side in ("command", "target"))
    commands = commands.replace(" and after", ", `and`, `after`")
    return f"permutes {commands} / {targets}; {config['test_support']} supports"


def _headline(runs: Sequence[Run], *more: str) -> str:
    rows = (
        [
            run.name,
            _problem(run),
            len(run.result["seeds"]),
            summaries.ours(run, "test_accuracy"),
            *(summaries.papers(run, "test_accuracy") for _ in more),
        ]
        for run in runs
    )
    return markdown(["Run", "Problem", "Seeds", "Ours", *more], rows)


def _as_named(plan: Sequence[Cell], name: str) -> list[Run]:
    return _runs([cell._replace(title=name.format(cell.title)) for cell in plan])


def papers_headline() -> str:
    """Each paper's main figures, and every cell that is far from its paper's."""
    rows = _as_named(meta_table2.plan("quick") + meta_table3.plan("quick"), "meta, row {}")
    rows += _as_named(STUDIES["every-word"].plan("quick"), "meta, row {}")
    rows.sort(key=lambda run: (run.config["row"].isdigit(), run.config["row"]))
    variants = _runs(transfer_table1.plan("paper") + STUDIES["colored-mixed"].plan("paper"))
    shown = _runs([cells.meta("meta, row A, paper size", "A", "paper")])
    shown += [run for run in rows if run.config["row"] in "ABI" or _is_far(run)]
    shown += [run for run in variants if run.config["variant"] == "proposed" or _is_far(run)]
    return _headline(shown, "The paper's")


def our_headline() -> str:
    rows = [cell for cell in STUDIES["align"].plan("quick") if cell.title in ("B", "K")]
    splits = [
        cell for cell in STUDIES["splits"].plan("quick") if re.match("mcd., align", cell.title)
    ]
    planned = STUDIES["recombine"].plan("paper") + STUDIES["beyond-sums"].plan("quick")
    recombined = [cell for cell in planned if re.fullmatch("(?!rotated).*, best", cell.title)]
    on_splits = _runs([cell._replace(title=f"align, MCD {cell.title[3]}") for cell in splits])
    grammars = [
        cell._replace(title="grammar")
        for cell in STUDIES["grammar"].plan("quick")
        if re.search("mcd|cogs|slog|geoquery", cell.title)
    ]
    return _headline([*_as_named(rows, "align, row {}"), *on_splits, *_runs(grammars + recombined)])


def side_by_side() -> str:
    """Each baseline and `best`, wherever the baselines have run."""
    planned = STUDIES["baselines"].plan("quick") + STUDIES["grammar"].plan("quick")
    shown = {}
    for cell in planned:
        if run := cell.run():
            seeds = len(run.result["seeds"])
            few = f" ({seeds} of {cell.seeds} seeds)" if seeds < cell.seeds else ""
            shown[run.name] = summaries.ours(run, "test_accuracy") + few
    methods = [*baselines.BASELINES, "grammar"]
    rows = (
        [benchmark, *(shown.get(f"{method}, {benchmark}", "not run") for method in methods)]
        for benchmark in baselines.BENCHMARKS
        if f"seq2seq, {benchmark}" in shown
    )
    return markdown(["Data set", "seq2seq", "transformer", "seq2seq + GECA", "best"], rows)


def grammar_cases() -> str:
    """COGS's structural cases, the mean of its others, and all of SLOG's."""
    rows = []
    for run in _runs(STUDIES["grammar"].plan("quick")):
        cases = {name: each["per_seed"] for name, each in run.result.get("by_case", {}).items()}
        if cases.keys() >= set(_STRUCTURAL):
            structural = {name: cases.pop(name) for name in _STRUCTURAL}
            lexical = list(map(statistics.mean, zip(*cases.values(), strict=True)))
            cases = {"lexical": lexical} | structural
        rows += [
            [
                run.config["dataset"],
                name,
                f"{statistics.mean(x):.1f}",
                ", ".join(f"{y:.1f}" for y in x),
            ]
            for name, x in cases.items()
        ]
    return markdown(["Data set", "Case", "Test", "Each seed"], rows)


def supports() -> str:
    """Whether the paper's train column could be the mean of accuracy on supports and on queries."""
    rows = []
    planned = meta_table2.plan("quick") + meta_table3.plan("quick")
    planned += STUDIES["unfitted"].plan("quick") + STUDIES["every-word"].plan("quick")
    for run in _runs(planned):
        if on_supports := run.share("support_accuracy"):
            both = on_supports["mean"], run.result["metrics"]["train_accuracy"]["mean"]
            rows.append(
                [
                    run.name,
                    *(f"{x:.1f}" for x in (*both, sum(both) / 2)),
                    summaries.papers(run, "train_accuracy"),
                    *summaries.beside_paper(run, "test_accuracy"),
                ]
            )
    header = ["Row", "Supports", "Queries", "Their mean", "Paper's train", "Test", "Paper's test"]
    return markdown(header, rows)


def shown_alone() -> str:
    rows = (
        [
            kind,
            shown,
            summaries.spread({"mean": statistics.mean(x), "std": statistics.stdev(x)}),
            ", ".join(f"{y:.1f}" for y in x),
        ]
        for kind, each in _read("shown-alone.json")["accuracy"].items()
        for shown, x in each.items()
    )
    return markdown(["Long queries", "The support shows the verb", "Accuracy", "Each seed"], rows)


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


def choices() -> str:
    """What `best` chose on each data set, and the fidelity of each form that it tried."""
    studies = (STUDIES[name] for name in ("recombine", "beyond-sums", "elsewhere"))
    rows = (
        [
            run.name.removesuffix(", best"),
            choice["chosen"],
            ", ".join(f"{name} {value:.2f}" for name, value in choice["fidelity"].items()),
            choice["real_share"],
            "yes" if choice["jitter"] else "no",
        ]
        for study in studies
        for run in _runs(study.plan(study.preset))
        if (choice := run.result["choice"])
    )
    return markdown(
        ["Data", "Chosen", "Fidelity, in the order tried", "Real share", "Jitter"], rows
    )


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
        "papers-headline": papers_headline(),
        "our-headline": our_headline(),
        "supports": supports(),
        "shown-alone": shown_alone(),
        "side-by-side": side_by_side(),
        "grammar-cases": grammar_cases(),
        "one-task-paper": _results(STUDIES["one-task"].plan("paper")),
        "several-tasks-paper": _results(STUDIES["several-tasks"].plan("paper")),
        "table2": _results(quick),
        "table3": _results(meta_table3.plan("quick")),
        "paper-size": _results(paper),
        "paper-size-ablations": _results(STUDIES["ablations"].plan("paper")),
        "exposed": meta_tables.exposure(_runs(quick), ["pairs"]).markdown(),
        "audit": audit(),
        "table1": _results(transfer_table1.plan("paper"), before_search=True),
        "memory-sweep": _results(transfer_memory.plan("paper")),
        "cost": cost(),
        "choices": choices(),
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
    from cost_chart import costs

    from compjax.report import drawing
    from compjax.report.charts import accuracies, learning_curves
    from compjax.report.transfer import charts, illustrations

    standard, proposed = (
        Run(RESULTS / "transfer" / f"overlap-{name}") for name in ("standard", "proposed")
    )
    overlap, occluded = (
        Run(RESULTS / "transfer" / name) for name in ("overlap-best", "occluded-best-quick")
    )
    with drawing.style():
        drawn = {
            "table2": accuracies(_runs(meta_table2.plan("quick"))),
            "row-j": next(learning_curves(*_runs(STUDIES["every-word"].plan("quick")))),
            "cost": costs({task: _costs(task) for task in ("overlap", "colored")}),
            "search": next(charts.search(proposed, [standard])),
            "memory": next(charts.memory_sweeps(_runs(transfer_memory.plan("paper")))),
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


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text, "utf-8")
    for name, png in pictures().items():
        (ROOT / "docs" / "figures" / f"{name}.png").write_bytes(png)
