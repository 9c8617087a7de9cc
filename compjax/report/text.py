"""Results as text for a terminal."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from compjax.runner.store.configs import config_from_json
from compjax.settings import spelled

Result = Mapping[str, Any]
_CASES = 40  # past which only the result and the report list them


def in_order(metrics: Iterable[str]) -> list[str]:
    """By what they measure, and then from `train_` to `test_`."""

    def place(name: str) -> tuple[str, int]:
        for rank, start in enumerate(["train_", "dev_", "in_distribution_", "test_"]):
            if name.startswith(start):
                return name.removeprefix(start), rank
        return name, 0

    return sorted(metrics, key=place)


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
    cases = result.get("by_case", {}) if len(result.get("by_case", ())) <= _CASES else {}
    if cases:
        rows += [[""] * 5, ["test accuracy by case", "", "", "", ""]]
    for name, metric in cases.items():
        seeds = " ".join("-" if x is None else f"{x:.1f}" for x in metric["per_seed"])
        samples = f"{max(result['group_sizes']['by_case'][name]):,}"
        rows.append([name, mean_std(metric | {"per_seed": []}), "-", samples, seeds])
    return "\n".join([title(result), table(rows), *result["notes"], *_divergence(result)])


def verdict(example: Mapping[str, str]) -> str:
    is_same = example["prediction"] == example["target"]
    return example.get("verdict", "right" if is_same else "wrong")


def examples(result: Result) -> str:
    """The first seed's few stored test items, which were drawn at random."""
    lines = [f"Test examples, seed {result['seeds'][0]}:"]
    for example in result["examples"][0]:
        shown = f"  {example.get('input', example['target'])} -> {example['prediction']}"
        lines.append(f"{shown}  ({verdict(example)})")
        if verdict(example) == "wrong" and "input" in example:
            lines.append(f"    expected {example['target']}")
    return "\n".join(lines)


def _value(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else spelled(value)


def sweep_summary(sweep: Mapping[str, Any]) -> str:
    names, cells = list(sweep["sweep"]), sweep["cells"]
    metrics = [x for x in in_order(cells[0]["metrics"]) if all(x in y["metrics"] for y in cells)]
    metrics = [name for name in metrics if name.endswith("_accuracy")] or metrics[:2]
    rows = [[*names, *(name.replace("_", " ") for name in metrics), "diverged seeds"]]
    for cell in cells:
        values = [_value(cell["config"][name]) for name in names]
        scores = [mean_std(cell["metrics"][name]) for name in metrics]
        rows.append([*values, *scores, " ".join(map(str, cell["diverged"])) or "none"])
    titles = [title(cell).split(", ") for cell in cells]
    shared = ", ".join(word for word in titles[0] if all(word in other for other in titles))
    notes = dict.fromkeys(note for cell in cells for note in cell["notes"])
    return "\n".join([shared, table(rows), *notes])
