"""Formats the benchmark's results as Markdown."""

import statistics
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from benchmarking.harness import speed_up

WORKS = {
    "meta_training": "meta training, one episode",
    "overlap_training": "training on overlap, one step of 500",
    "overlap_search": "latent optimization on overlap, one step of 500",
    "meta_training_at_quick": "meta training at `quick`, one episode",
    "overlap_training_at_quick": "training on overlap at `quick`, one step of 80",
}


def markdown(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def _spread(values: Mapping[str, float], scale: float = 1, digits: int = 0) -> str:
    median, low, high = (f"{values[key] * scale:,.{digits}f}" for key in ("median", "min", "max"))
    return f"{median} ({low} to {high})"


def _contenders(work: Mapping[str, Any]) -> str:
    header = [
        "Contender",
        "ms",
        "Speed-up over `pytorch`",
        "Share of peak",
        "Warm-up, s",
        "Memory, MiB",
    ]
    rows = (
        [
            name,
            _spread(result["seconds_per_step"], 1000),
            _spread(result["speedup"], digits=2),
            f"{result['share_of_peak']:.0%}",
            f"{result['warm_up_seconds']:.0f}",
            f"{result['peak_device_memory_mib'] or result['peak_memory_mib']:,}",
        ]
        for name, result in work["contenders"].items()
    )
    return markdown(header, rows)


def _command_line(timed: Mapping[str, Any]) -> str:
    def title(part: str) -> str:
        name, state = part.split("_")
        what = f"{timed['episodes']:,} episodes" if state == "episodes" else f"start, {state} cache"
        return f"{name}: {what}"

    header = ["The command line at `quick`", "Seconds"]
    header += [f"At commit {timed['other']}", "Speed-up"] if timed["other"] else []
    rows = (
        [title(part), *(_spread(x, digits=1 + (name == "speedup")) for name, x in each.items())]
        for part, each in timed["seconds"].items()
    )
    return markdown(header, rows)


def _encoding(timed: Mapping[str, Any]) -> str:
    rows = (
        [name, _spread(x["seconds_per_step"], 1000), f"{x['peak_memory_mib']:,}"]
        for name, x in timed["contenders"].items()
    )
    title = f"DINOv2-small, beside transformers {timed['transformers']}"
    return markdown([title, "ms for a picture", "Memory, MiB"], rows)


def _t5(timed: Mapping[str, Any]) -> str:
    titles = {"training": "a step of fine-tuning", "decoding": "decoding", "lora": "a step of LoRA"}

    def ratio(theirs: Mapping[str, Any], ours: Mapping[str, Any] | None) -> str:
        return "" if ours is None or ours is theirs else _spread(speed_up(theirs, ours), digits=2)

    rows = (
        [
            *(titles[work], name, _spread(x["seconds_per_step"], digits=2)),
            *(ratio(x, contenders.get("compjax")), f"{x['peak_memory_mib']:,}"),
        ]
        for work, contenders in timed["works"].items()
        for name, x in contenders.items()
    )
    title = f"T5-small, beside transformers {timed['transformers']}"
    header = [title, "Contender", "Seconds for each seed", "Our speed-up over it", "Memory, MiB"]
    return markdown(header, rows)


def benchmark(report: Mapping[str, Any]) -> str:
    """Formats each workload that the benchmark's report contains."""
    parts = []
    for name in (name for name in WORKS if name in report):
        work = report[name]
        peak, flops = _spread(work["matmul_gflops"]), work["useful_gflop_per_step"]
        caption = f"**{WORKS[name]}**: {flops:.1f} GFLOP, with the peak at {peak} GFLOP/s."
        parts += [caption, _contenders(work)]
    if decoding := report.get("decoding"):
        parts.append(
            f"**decoding all 7,706 test commands**: {_spread(decoding['seconds'], digits=1)} s, "
            f"or 1/{1 / decoding['share_of_training']:.0f} of the training time."
        )
    if timed := report.get("encoding"):
        parts.append(_encoding(timed))
    if timed := report.get("t5"):
        parts.append(_t5(timed))
    if timed := report.get("command_line"):
        parts.append(_command_line(timed))
    return "\n\n".join(parts)


def speed_ups(report: Mapping[str, Any]) -> str:
    """Tabulates our speed-up over plain PyTorch, and over the fastest PyTorch set-up."""
    rows = []
    for name, work in WORKS.items():
        contenders = report[name]["contenders"]
        speedups = {key: each["speedup"]["median"] for key, each in contenders.items()}
        ours, best = speedups["tuned"], max(x for key, x in speedups.items() if "pytorch" in key)
        rows.append([work, f"{ours:.1f}x", f"{ours / best:.1f}x"])
    return markdown(["Work", "Against PyTorch", "Against its fastest set-up"], rows)


def launches(report: Mapping[str, Any]) -> str:
    columns = {
        "kernels": "Kernels",
        "iterations": "Serial iterations",
        "host_loops": "Loops that wait for the host",
        "temporary_mb": "Temporary MB",
        "decoding_loops": "Decoding loops in scoring",
    }
    counted = {key for found in report["counts"].values() for key in found}
    columns = {key: title for key, title in columns.items() if key in counted}
    rows = (
        [name, *(f"{found[key]:,}" if key in found else "" for key in columns)]
        for name, found in report["counts"].items()
    )
    return markdown(
        [f"Counts, compiled for an {report['target'].upper()}", *columns.values()], rows
    )


def accelerator(report: Mapping[str, Any]) -> str:
    """Formats the result of `accelerator.py`, which may have stopped early."""

    def case(row: Mapping[str, Any]) -> list[str]:
        return [WORKS[row["work"]], row["kernels"], row["precision"]]

    def accuracy(values: Sequence[float]) -> str:
        return f"{statistics.mean(values):.1f} ({', '.join(f'{x:.1f}' for x in values)})"

    errors = (
        [*case(row), f"{row['loss_error']:.0e}", f"{row['gradient_error']:.0e}"]
        for row in report["agreement"]
    )
    times = (
        [*case(row), row["seeds"], _spread(row["seconds_per_step"], 1000, digits=2)]
        for row in sorted(report.get("timings", []), key=lambda row: row["work"])
    )
    trainings = (
        [
            *(row["config"]["method"], row["precision"], f"{row['seconds']:.0f}"),
            *(accuracy(row["per_seed"][f"{x}_accuracy"]) for x in ("train", "test")),
        ]
        for row in report.get("trainings", [])
    )
    environment, first = report["environment"], ["Work", "Kernels", "Precision"]
    return "\n\n".join(
        [
            f"Measured on one {environment['device_kind']}, with JAX "
            f"{environment['versions']['jax']} and PyTorch {report['torch']}.",
            markdown([*first, "Loss error", "Gradient error"], errors),
            markdown([*first, "Seeds", "ms for each seed"], times),
            markdown(
                ["Method", "Precision", "Seconds", "Train accuracy", "Test accuracy"], trainings
            ),
        ]
    )


def machine(report: Mapping[str, Any]) -> str:
    environment = report["environment"]
    versions = environment["versions"]
    return (
        f"Measured on {environment['cores']} cores of an {environment['cpu']}, with JAX "
        f"{versions['jax']} and PyTorch {versions['torch']}."
    )
