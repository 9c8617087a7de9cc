"""Results as text for a terminal."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from compjax.runner.configs import config_from_json
from compjax.settings import spelled

Result = Mapping[str, Any]


def in_order(metrics: Iterable[str]) -> list[str]:
    """By what they measure, with a `train_` metric before its `test_` one."""
    halves = {name: name.partition("_") for name in metrics}
    return sorted(halves, key=lambda name: (halves[name][2], halves[name][0] != "train", name))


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
    config, count = config_from_json(result["config"]), len(result["seeds"])
    words = [config.title, *(f"own {name}" for name in result["parts"]), f"preset {config.preset}"]
    return ", ".join([*filter(None, words), f"{count} seeds" if count > 1 else "1 seed"])


def _paper(result: Result, name: str) -> str:
    return f"{result['paper'][name]:.1f}" if name in result["paper"] else "-"


def _divergence(result: Result) -> list[str]:
    seeds = ", ".join(map(str, result["diverged"]))
    return [f"Diverged, and left out of every mean: seed {seeds}."] if seeds else []


def summary(result: Result) -> str:
    """Every metric and every seed, beside the paper's figures."""
    rows = [["percent", "ours", "the paper's", "samples", "per seed"]]
    for name in in_order(result["metrics"]):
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
            if "input" in example:
                lines.append(f"    expected {example['target']}")
    return "\n".join(lines)


def _value(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else spelled(value)


def sweep_summary(sweep: Mapping[str, Any]) -> str:
    names, cells = list(sweep["sweep"]), sweep["cells"]
    metrics = in_order(cells[0]["metrics"])[:2]
    rows = [[*names, *(name.replace("_", " ") for name in metrics), "diverged seeds"]]
    for cell in cells:
        values = [_value(cell["config"][name]) for name in names]
        scores = [mean_std(cell["metrics"][name]) for name in metrics]
        rows.append([*values, *scores, " ".join(map(str, cell["diverged"])) or "none"])
    titles = [title(cell).split(", ") for cell in cells]
    shared = ", ".join(word for word in titles[0] if all(word in other for other in titles))
    notes = dict.fromkeys(note for cell in cells for note in cell["notes"])
    return "\n".join([shared, table(rows), *notes])
