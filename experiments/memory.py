"""Measures peak memory at the quick preset, and at ten times its steps, samples and seeds.

    python experiments/memory.py [--method meta|transfer] [--out DIR]

On one core, meta takes about 25 minutes and transfer 12. Runs that vary samples or seeds are brief.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarking.harness import MIB, RSS_UNIT

BRIEF = {"meta": "--episodes 50", "transfer": "--steps 5 --inference-steps 2"}
COMMANDS = {"meta": "meta --row A", "transfer": "transfer --task overlap --validation"}
TENFOLD_STEPS = {"meta": "--episodes 70000", "transfer": "--steps 6000 --batch-size 20"}
TENFOLD_SAMPLES = {"meta": "--eval-samples 20000", "transfer": "--eval-samples 2000"}


def measure(arguments: list[str]) -> dict[str, float]:
    """A command's time and peak memory. It has no compilation cache, so all compile alike."""
    with tempfile.TemporaryDirectory() as out:
        flags = ["--cpu-devices=1", "--no-compilation-cache", "--no-progress", "--out", out]
        command = [sys.executable, "-m", "compjax", *arguments, *flags * (arguments[0] != "audit")]
        start = time.perf_counter()
        _, status, usage = os.wait4(subprocess.Popen(command).pid, 0)
    if status:
        raise RuntimeError(f"{command} failed.")
    return {"seconds": time.perf_counter() - start, "peak_mib": usage.ru_maxrss * RSS_UNIT // MIB}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--method", nargs="+", choices=list(COMMANDS), default=list(COMMANDS))
    parser.add_argument("--out", type=Path, default=Path("runs"))
    flags = parser.parse_args()
    flags.out.mkdir(parents=True, exist_ok=True)
    for method in flags.method:
        brief = BRIEF[method]
        cases = {
            "usual": "",
            "10 times the samples": f"{brief} {TENFOLD_SAMPLES[method]}",
            "10 seeds": f"{brief} --seeds 10",
            "10 seeds, all vmapped": f"{brief} --seeds 10 --seeds-per-device 10",
            "10 times the steps": TENFOLD_STEPS[method],
        }
        lines = {name: f"{COMMANDS[method]} {extra}".strip() for name, extra in cases.items()}
        peaks = {
            name: {"command": line, "peak_mib": measure(line.split())["peak_mib"]}
            for name, line in lines.items()
        }
        report = json.dumps({"format": 1, "cases": peaks}, indent=1)
        (flags.out / f"memory-{method}.json").write_text(report + "\n")
        print(report)


if __name__ == "__main__":
    main()
