"""Results as text for a terminal."""

from collections.abc import Mapping, Sequence
from typing import Any

Result = Mapping[str, Any]

_METRICS = [
    "train_accuracy",
    "test_accuracy",
    "train_accuracy_before_search",
    "test_accuracy_before_search",
]


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  " + "   ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def mean_std(metric: Mapping[str, Any]) -> str:
    if metric["mean"] is None:
        return "diverged"
    spread = "" if metric["std"] is None else f" ± {metric['std']:.1f}"
    lost = metric["per_seed"].count(None)
    return f"{metric['mean']:.1f}{spread}" + (f" ({lost} diverged)" if lost else "")


def title(result: Result) -> str:
    config, count = result["config"], len(result["seeds"])
    if config["method"] == "meta":
        data = config["split"] or config["train"]
        parts = [config["learner"], data, config["row"] and f"row {config['row']}"]
    else:
        parts = [config["task"], config.get("images") or config.get("data"), config["variant"]]
    parts += [f"own {name}" for name in result.get("parts", {})]
    parts += [f"preset {config['preset']}", f"{count} seed{'s' * (count > 1)}"]
    return ", ".join(filter(None, parts))


def _paper(result: Result, name: str) -> str:
    return f"{result['paper'][name]:.1f}" if name in result["paper"] else "-"


def _divergence(result: Result) -> list[str]:
    seeds = ", ".join(map(str, result["diverged"]))
    return [f"Diverged, and left out of every mean: seed {seeds}."] if seeds else []


def summary(result: Result) -> str:
    """Every metric and every seed, beside the paper's figures."""
    rows = [["percent", "ours", "the paper's", "samples", "per seed"]]
    for name in sorted(result["metrics"], key=_METRICS.index):
        metric = result["metrics"][name]
        seeds = " ".join("-" if x is None else f"{x:.1f}" for x in metric["per_seed"])
        samples = f"{result['samples'][name]:,}"
        rows.append(
            [name.replace("_", " "), mean_std(metric), _paper(result, name), samples, seeds]
        )
    return "\n".join([title(result), table(rows), *result["notes"], *_divergence(result)])


def examples(result: Result) -> str:
    """The first seed's few stored test items, which were drawn at random."""
    lines = [f"Test examples, seed {result['seeds'][0]}:"]
    for example in result["examples"][0]:
        shown = f"  {example.get('input', example['target'])} -> {example['prediction']}"
        if example["prediction"] == example["target"]:
            lines.append(f"{shown}  (right)")
        else:
            lines.append(f"{shown}  (wrong)")
            lines += [f"    expected {example['target']}"] * ("input" in example)
    return "\n".join(lines)


def sweep_summary(sweep: Mapping[str, Any]) -> str:
    names, cells = list(sweep["sweep"]), sweep["cells"]
    rows = [[*names, "train accuracy", "test accuracy", "diverged seeds"]]
    for cell in cells:
        values = [f"{cell['config'][name]:g}" for name in names]
        scores = [mean_std(cell["metrics"][name]) for name in _METRICS[:2]]
        rows.append([*values, *scores, " ".join(map(str, cell["diverged"])) or "none"])
    return "\n".join([title(cells[0]), table(rows), *cells[0]["notes"]])


def audit(found: Mapping[str, Any]) -> str:
    rows = [[name, f"{found[name]:.1f}%"] for name in ("commands", "targets", "pairs")]
    tasks = "over 10^4000" if found["tasks"] is None else f"{found['tasks']:,}"
    heading = (
        f"From {found['train_examples']:,} training lines, {tasks} tasks can make this "
        f"share of the distinct items in {found['test_examples']:,} test lines:"
    )
    return "\n".join([heading, table(rows), *found["notes"]])
