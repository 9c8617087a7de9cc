"""The tables of speed and memory."""

from collections.abc import Mapping
from typing import Any

from benchmarking import tables as benchmark_tables
from benchmarking.tables import markdown
from cells import RESULTS

from publishing.columns import NOTHING_YET, read


def _memory() -> str:
    methods = [read(f"memory-{name}.json")["cases"] for name in ("meta", "transfer")]
    rows = ([case, *(f"{each[case]['peak_mib']:,}" for each in methods)] for case in methods[0])
    return markdown(["Peak MiB at `quick`", "meta, row A", "transfer, overlap"], rows)


def _accelerator() -> str:
    if not (RESULTS / "accelerator.json").exists() or read("accelerator.json")["rehearsal"]:
        return "No accelerator has been measured."
    return benchmark_tables.accelerator(read("accelerator.json"))


def _data_size() -> str:
    sizes = list(read("data-size.json")["copies"].values())
    rows = (
        [name, *(f"{x[name]['seconds']:.0f} s, {x[name]['peak_mib']:,} MiB" for x in sizes)]
        for name in sizes[0]
    )
    return markdown(["Command", "SCAN's size", "Ten times that"], rows)


def _grammar_cost() -> str:
    if not (RESULTS / "grammar-cost.json").exists():
        return NOTHING_YET
    rows = (
        [
            f"`{name}`",
            *(
                f"{x[size]['seconds']:.0f} s, {x[size]['peak_mib']:,} MiB"
                for size in ("tenth", "whole")
            ),
            x["cpu"],
        ]
        for name, x in read("grammar-cost.json")["benchmarks"].items()
    )
    return markdown(["`--dataset`", "A tenth of the lines", "All lines", "Processor"], rows)


def _photographs() -> str:
    report = read("photographs.json")
    rows = ([name, f"{peak:,}"] for name, peak in report["peak_mib"].items())
    return markdown([f"{report['pictures']:,} pictures", "Peak MiB"], rows)


def _timings(report: Mapping[str, Any]) -> str:
    return f"{benchmark_tables.machine(report)}\n\n{benchmark_tables.benchmark(report)}"


def tables() -> dict[str, str]:
    """Returns the tables by name."""
    report = read("benchmark.json")
    return {
        "speed-ups": benchmark_tables.speed_ups(report),
        "benchmark": _timings(report),
        "command-line": _timings(read("command-line.json")),
        "encoding": _timings(read("encoding.json")),
        "t5": _timings(read("t5.json")),
        "photographs": _photographs(),
        "grammar-cost": _grammar_cost(),
        "launches": benchmark_tables.launches(read("launches.json")),
        "launches-t5": benchmark_tables.launches(read("launches-t5.json")),
        "accelerator": _accelerator(),
        "memory": _memory(),
        "data-size": _data_size(),
    }
