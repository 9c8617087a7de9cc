"""A report's tables of meta runs."""

import itertools
from collections.abc import Iterator, Sequence

from compjax.meta.learners import LEARNERS
from compjax.report.runs import Run
from compjax.report.summaries import beside_paper, each_seed, ours
from compjax.settings import spelled
from compjax.tables import Numbers, Table, number

_SIDES = ("commands", "targets", "pairs")
_LONGEST_TARGET = 70  # characters of a support's target that a table shows


def accuracies(runs: Sequence[Run]) -> Table:
    header = ["Run", "Episodes", "Train", "Paper's", "Dev", "In distribution", "Test", "Paper's"]
    header += ["Test, each seed", "Exposed commands / targets / pairs"]
    rows = []
    for run in runs:
        shares = {name: (run.share(f"exposed_{name}") or {}).get("mean") for name in _SIDES}
        exposed = " / ".join(f"{x:.1f}" for x in shares.values() if x is not None)
        rows.append(
            [
                run.name,
                number(run.config["episodes"]),
                *beside_paper(run, "train_accuracy"),
                *(ours(run, f"{name}_accuracy") for name in ("dev", "in_distribution")),
                *beside_paper(run, "test_accuracy"),
                each_seed(run),
                Numbers(exposed, {f"({name})": x for name, x in shares.items()}),
            ]
        )
    caption = (
        "Meta: accuracy in percent. Exposed is the percentage of distinct test items "
        "that a seed's training episodes held."
    )
    return Table("meta-accuracy", caption, header, rows).without_empty_columns()


def exposure(runs: Sequence[Run], sides: Sequence[str] = _SIDES) -> Table:
    header = ["Run", "Permuted commands", "Permuted targets", "Supports in training, test"]
    kinds = list(itertools.product(sides, ["exposed", "unexposed"]))
    rows = [
        [
            run.name,
            *(spelled(run.config[f"{side}_words"]) for side in ("command", "target")),
            f"{run.config['train_support']}, {run.config['test_support']}",
            *(ours(run, f"accuracy_on_{kind}_{items}") for items, kind in kinds),
        ]
        for run in runs
    ]
    header += [f"On {kind} {items}" for items, kind in kinds]
    caption = "Meta: test accuracy on what training exposed, and on the rest; blank if it is none."
    return Table("exposure", caption, header, rows).without_empty_columns()


def details(run: Run) -> list[Table]:
    """Returns the attention over the support, and the tables of the run's own learner."""
    spec = LEARNERS.get(run.config["learner"])
    return [*attention(run), *(spec.tables(run.illustrations) if spec else [])]


def attention(run: Run) -> Iterator[Table]:
    shown = run.illustrations
    if "attention" not in shown:
        return
    weights = shown["attention"].T.tolist()
    rows = [
        [
            *(number(100 * weight, ".0f") for weight in row),
            command,
            target if len(target) <= _LONGEST_TARGET else f"{target[:_LONGEST_TARGET]} …",
        ]
        for row, command, target in zip(
            weights,
            shown["support_commands"].tolist(),
            shown["support_targets"].tolist(),
            strict=True,
        )
    ]
    caption = (
        "How much each word of a test command reads each support example, in percent "
        f"(seed {shown['seed']})."
    )
    header = [*shown["command"].tolist(), "(the end)", "Support command", "Its target"]
    yield Table("attention", caption, header, rows, shades=weights)
