"""The tables that runs make."""

import itertools
from collections.abc import Iterator, Sequence

from compjax.report import papers
from compjax.report.runs import Run, groups
from compjax.report.tables import Table
from compjax.report.text import mean_std

_SIDES = ("commands", "targets", "pairs")
SPLIT_GAP = 30  # points between two seeds with none between, which part successes from failures


def ours(run: Run, name: str) -> str:
    """Mean ± std, and where the seeds fall into two camps, how many are in the upper one."""
    share = run.share(name)
    if share is None or (share["mean"] is None and name not in run.result["metrics"]):
        return ""
    if name not in run.result["metrics"]:  # a null here is a share of nothing
        return mean_std(share | {"per_seed": []})
    values = sorted(value for value in share["per_seed"] if value is not None)
    gap, below = max(
        ((b - a, i) for i, (a, b) in enumerate(itertools.pairwise(values), 1)), default=(0, 0)
    )
    camps = f" ({len(values) - below} of {len(values)} succeed)" * (gap >= SPLIT_GAP)
    return mean_std(share) + camps


def each_seed(run: Run, name: str = "test_accuracy") -> str:
    values = run.result["metrics"][name]["per_seed"]
    return ", ".join("diverged" if value is None else f"{value:.1f}" for value in values)


def _beside_paper(run: Run, *names: str) -> list[str]:
    return [cell for name in names for cell in (ours(run, name), papers.text(run, name))]


def meta(runs: Sequence[Run]) -> Table:
    header = ["Run", "Episodes", "Train", "Paper's", "Test", "Paper's", "Test, each seed"]
    header.append("Exposed commands / targets / pairs")
    rows = []
    for run in runs:
        shares = [run.share(f"exposed_{name}") for name in _SIDES]
        exposed = [
            f"{share['mean']:.1f}" for share in shares if share and share["mean"] is not None
        ]
        accuracies = _beside_paper(run, "train_accuracy", "test_accuracy")
        episodes = f"{run.config['episodes']:,}"
        rows.append([run.name, episodes, *accuracies, each_seed(run), " / ".join(exposed)])
    caption = (
        "Meta: exact-match accuracy in percent. Exposed is the percentage of distinct test items "
        "that a seed's training episodes held."
    )
    return Table("meta", caption, header, rows).without_empty_columns()


def exposure(runs: Sequence[Run], sides: Sequence[str] = _SIDES) -> Table:
    header = ["Run", "Permuted commands", "Permuted targets", "Supports in training, test"]
    kinds = list(itertools.product(sides, ["exposed", "unexposed"]))
    rows = [
        [
            run.name,
            *(groups(run.config[f"{side}_words"]) for side in ("command", "target")),
            f"{run.config['train_support']}, {run.config['test_support']}",
            *(ours(run, f"accuracy_on_{kind}_{items}") for items, kind in kinds),
        ]
        for run in runs
    ]
    header += [f"On {kind} {items}" for items, kind in kinds]
    caption = "Meta: test accuracy on what training exposed, and on the rest; blank if it is none."
    return Table("exposure", caption, header, rows).without_empty_columns()


def transfer(runs: Sequence[Run], before_search: bool = True) -> Table:
    header = ["Run", "Seen", "Paper's", "Unseen", "Paper's", "Unseen, each seed"]
    rows = []
    for run in runs:
        stages = {"": ""}
        if before_search and run.config["variant"] == "proposed" and run.config["inference_steps"]:
            stages["_before_search"] = ", before the search"
        for suffix, words in stages.items():
            train, test = f"train_accuracy{suffix}", f"test_accuracy{suffix}"
            rate = _beside_paper(run, f"transfer_error_rate{suffix}")
            rows.append(
                [run.name + words, *_beside_paper(run, train, test), each_seed(run, test), *rate]
            )
    caption = (
        "Transfer: accuracy in percent on seen and unseen combinations. The transfer error rate is "
        "the percentage of errors on unseen ones that name a seen one."
    )
    header += ["Transfer error rate", "Paper's"]
    return Table("transfer", caption, header, rows).without_empty_columns()


def seeds(runs: Sequence[Run]) -> Table:
    numbers = sorted({seed for run in runs for seed in run.result["seeds"]})
    rows = []
    for run, name in ((each, name) for each in runs for name in each.result["metrics"]):
        metric = run.result["metrics"][name]
        texts = ["diverged" if x is None else f"{x:.2f}" for x in metric["per_seed"]]
        by_seed = dict(zip(run.result["seeds"], texts, strict=True))
        spread = ["" if metric[key] is None else f"{metric[key]:.2f}" for key in ("mean", "std")]
        start = [run.name, name.replace("_", " "), str(run.result["samples"][name]), *spread]
        rows.append(start + [by_seed.get(seed, "") for seed in numbers])
    header = ["Run", "Metric", "Samples", "Mean", "Std", *(f"Seed {seed}" for seed in numbers)]
    return Table("seeds", "Every seed, in percent.", header, rows)


def overview(runs: Sequence[Run]) -> Iterator[Table]:
    if chosen := [run for run in runs if run.config["method"] == "meta"]:
        yield from (meta(chosen), exposure(chosen))
    if chosen := [run for run in runs if run.config["method"] == "transfer"]:
        yield transfer(chosen)


def details(run: Run) -> Iterator[Table]:
    """One run's examples and errors."""
    rows = [
        [
            str(seed),
            *(example.get(key, "") for key in ("input", "target", "prediction")),
            "right" if example["target"] == example["prediction"] else "wrong",
        ]
        for seed, examples in list(zip(run.result["seeds"], run.result["examples"], strict=True))[
            :2
        ]
        for example in examples
    ]
    if rows:
        header = ["Seed", "Command", "Target", "Prediction", "Verdict"]
        yield Table(
            "examples", "Test items, drawn at random.", header, rows
        ).without_empty_columns()
    rows = [
        [
            str(seed),
            *(error[key] or "(the end)" for key in ("expected", "predicted")),
            str(error["count"]),
        ]
        for seed, errors in zip(run.result["seeds"], run.result.get("errors", []), strict=False)
        for error in errors[:3]
    ]
    if rows:
        caption = "Each seed's commonest errors, at the first place where a prediction goes wrong."
        yield Table("errors", caption, ["Seed", "Expected", "Predicted", "Test lines"], rows)
