"""Times the command line's start-up and its `quick` training, optionally in two checkouts."""

import collections
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from benchmarking.harness import spread, time_to_checkpoint

STARTS = {
    "meta": ["meta", "--row=A", "--episodes=2"],
    "overlap": ["transfer", "--task=overlap", "--steps=2", "--batch-size=20"],
}
# Runs of these numbers of episodes are timed. Their difference is the time for training alone.
_SHORT, _LONG = 50, 1_050


def _one_round(checkout: Path, seeds: int, kept_cache: Path) -> dict[str, float]:
    """Times a start with a cold and a warm compilation cache, and then training alone."""
    seconds = {}
    for name, line in STARTS.items():
        with tempfile.TemporaryDirectory() as cache:
            for state in ("cold", "warm"):
                arguments = [*line, f"--seeds={seeds}"]
                seconds[f"{name}_{state}"] = time_to_checkpoint(arguments, Path(cache), checkout)

    def train(episodes: int) -> float:
        arguments = ["meta", "--row=A", f"--episodes={episodes}", f"--seeds={seeds}"]
        return time_to_checkpoint(arguments, kept_cache, checkout)

    if not kept_cache.exists():
        train(_SHORT), train(_LONG)
    return seconds | {"meta_episodes": train(_LONG) - train(_SHORT)}


def compare(other: Path | None, rounds: int, cores: int) -> dict[str, Any]:
    """Times this checkout and any `other`, with one seed for each core.

    The checkouts take turns, and each speed-up is a ratio of two times from the same round.
    """
    checkouts = {"ours": Path(__file__).parents[2]} | ({"other": other} if other else {})
    times: dict[str, dict[str, list[float]]] = collections.defaultdict(dict)
    with tempfile.TemporaryDirectory() as caches:
        for _ in range(rounds):
            for name, checkout in checkouts.items():
                for part, seconds in _one_round(checkout, cores, Path(caches, name)).items():
                    times[part].setdefault(name, []).append(seconds)
    for each in times.values():
        if other:
            each["speedup"] = [a / b for a, b in zip(each["other"], each["ours"], strict=True)]
    command = ["git", "rev-parse", "--short", "HEAD"]
    return {
        "other": other and subprocess.check_output(command, cwd=other, text=True).strip(),
        "episodes": _LONG - _SHORT,
        "seconds": {
            part: {name: spread(x) for name, x in each.items()} for part, each in times.items()
        },
    }
